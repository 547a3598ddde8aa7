//! Workspaces, changed in real sandboxes, and checked with git.

mod apply;
mod checkpoint;
mod diff;
mod fetch;
mod fuzz;
mod keeping;
mod snapshot;
mod toolchains;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use remit_core::{
    id::{Id, OrgId, TaskId},
    workspace::{Workspace, WorkspaceSpec},
};
use remit_sandbox::{
    SandboxConfig, Sandboxes,
    workspace::{Tree, Workspaces},
};
use tempfile::TempDir;
use tokio::{io::AsyncReadExt, runtime::Runtime};

/// A data folder, and beside it a project that a shell script has made.
struct Site {
    root: TempDir,
    project: PathBuf,
    workspaces: Workspaces,
}

fn org() -> OrgId {
    OrgId::from_bits(1)
}

impl Site {
    fn new(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().join("project");
        fs::create_dir(&project).unwrap();
        sh(&project, script);
        Self { workspaces: Workspaces::open(&root.path().join("data")).unwrap(), root, project }
    }

    fn roots(&self) -> [PathBuf; 1] {
        [self.root.path().to_owned()]
    }

    fn source(&self) -> Workspace {
        Workspace::local_copy(self.project.to_str().unwrap())
    }

    fn freeze(&self) -> WorkspaceSpec {
        self.workspaces.freeze(org(), &self.source(), &self.roots()).unwrap()
    }

    fn tree(&self, spec: &WorkspaceSpec) -> Tree {
        static TASKS: AtomicU64 = AtomicU64::new(1);
        self.workspaces.tree(org(), TaskId::from_bits(TASKS.fetch_add(1, Ordering::Relaxed).into()), spec)
    }

    fn task(&self) -> Tree {
        self.tree(&self.freeze())
    }

    /// What a part of the organisation's data holds.
    fn stored(&self, part: &str) -> Vec<PathBuf> {
        let folder = self.root.path().join("data/workspaces").join(org().to_string()).join(part);
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

const COMMIT: &str = "git init -qb main && git add -A && git commit -qm first";

/// A script that adds 1,100 commits to `branch`, on top of `HEAD`.
fn long_history(branch: &str) -> String {
    format!(
        r"{{ printf 'reset refs/heads/{branch}\nfrom %s\n' $(git rev-parse HEAD)
        printf 'commit refs/heads/{branch}\ncommitter a <a@b> %s +0000\ndata 0\n' $(seq 2000000001 2000001100)
        }} | git fast-import --quiet"
    )
}

/// Prints every file and link with its content and whether it runs, as git would see them.
const LISTING: &str = r"find . -name .git -prune -o -type l -printf '%p -> %l\n' -o -type f -perm -100 -printf '%p runs\n' |
    LC_ALL=C sort; find . -name .git -prune -o -type f -exec cksum {} + | LC_ALL=C sort";

/// Runs a script on the host, as the user.
fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Tester").env(format!("GIT_{role}_EMAIL"), "tester@example.com");
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy_owned(output.stdout)
}

/// Runs a script in a task's sandbox, as the agent.
fn agent(tree: &Tree, overlay: bool, script: &str) -> String {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static SANDBOXES: LazyLock<Sandboxes> = LazyLock::new(|| {
        Sandboxes::new(SandboxConfig::default(), &Path::new(env!("CARGO_TARGET_TMPDIR")).join("workspaces")).unwrap()
    });
    RUNTIME.block_on(async {
        let sandbox = SANDBOXES.start(tree.mounts(overlay).unwrap(), None).await.unwrap();
        let mut process = sandbox.spawn(&["sh", "-ec", script].map(String::from), &[]).await.unwrap();
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        tokio::try_join!(process.stdout.read_to_end(&mut output), process.stderr.read_to_end(&mut errors)).unwrap();
        let status = process.exit.wait().await.unwrap();
        sandbox.stop().await;
        assert_eq!(status, 0, "{script}: {}", text(&errors));
        text(&output)
    })
}

fn text(patch: &[u8]) -> String {
    String::from_utf8_lossy(patch).into_owned()
}

/// The paths in a task's diff.
fn changed(tree: &Tree) -> Vec<String> {
    let patch = text(&tree.diff().unwrap());
    let names = patch.lines().filter_map(|line| line.strip_prefix("diff --git a/")?.split(" b/").next());
    names.map(str::to_owned).collect()
}
