//! A sandbox with a workspace, on the back end that `REMIT_TEST_SANDBOX` describes in JSON.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use remit_core::transcript::Output;
use remit_sandbox::{Answer, Call, Checked, Doors, Layers, Mounts, Sandbox, SandboxConfig, Sandboxes, owner};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(180);

pub fn config() -> SandboxConfig {
    std::env::var("REMIT_TEST_SANDBOX").map(|json| serde_json::from_str(&json).unwrap()).unwrap_or_default()
}

/// A host folder with a data folder in it.
pub struct Host {
    pub sandboxes: Sandboxes,
    pub folder: TempDir,
}

impl Host {
    pub fn new(config: SandboxConfig) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { sandboxes: Sandboxes::new(config, &folder.path().join("data")).unwrap(), folder }
    }

    /// Makes a folder that a sandbox can write to.
    pub fn make(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(&path).unwrap();
        let (uid, gid) = owner().unzip();
        std::os::unix::fs::chown(&path, uid, gid).unwrap();
        path
    }

    pub fn mounts(&self, name: &str) -> Mounts {
        Mounts { workspace: Layers::plain(self.make(name)), ..Mounts::default() }
    }

    pub async fn start(self, mounts: Mounts, doors: Option<Arc<dyn Doors>>) -> Rig {
        let workspace = mounts.workspace.upper.clone();
        Rig { sandbox: self.sandboxes.start(mounts, doors).await.unwrap(), workspace, host: self }
    }
}

pub struct Rig {
    pub sandbox: Sandbox,
    pub workspace: PathBuf,
    pub host: Host,
}

pub fn call<'a>(tool: &'a str, input: &'a Value, checked: Checked<'a>) -> Call<'a> {
    Call { tool, input, timeout: PATIENCE, background_max: PATIENCE, checked }
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(config(), None).await
    }

    pub async fn with(config: SandboxConfig, doors: Option<Arc<dyn Doors>>) -> Self {
        let host = Host::new(config);
        let mounts = host.mounts("data/task, \"one\"");
        host.start(mounts, doors).await
    }

    pub async fn answer(&self, tool: &str, input: Value) -> Answer {
        self.sandbox.call(call(tool, &input, Checked::default())).await.unwrap()
    }

    pub async fn tool(&self, tool: &str, input: Value) -> Output {
        match self.answer(tool, input).await {
            Answer::Done(output) => output,
            Answer::Found(found) => found.render(|_| true),
            other => panic!("{other:?}"),
        }
    }

    pub async fn ok(&self, tool: &str, input: Value) -> String {
        let output = self.tool(tool, input.clone()).await;
        assert!(!output.is_error, "{input}: {}", output.text());
        output.text()
    }

    pub async fn refused(&self, tool: &str, input: Value, why: &str) {
        let output = self.tool(tool, input.clone()).await;
        assert!(output.is_error && output.text().contains(why), "{input}: {output:?}");
    }

    pub async fn sh(&self, command: &str) -> String {
        self.ok("Bash", json!({ "command": command })).await
    }

    pub async fn sh_fails(&self, command: &str, why: &str) {
        self.refused("Bash", json!({ "command": command }), why).await;
    }

    pub async fn sh_until(&self, condition: &str) {
        self.sh(&format!("until {condition}; do sleep 0.02; done")).await;
    }

    pub async fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.sandbox.put_file(path, bytes.as_ref()).await.unwrap();
    }

    pub fn on_host(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.workspace.join(path)).unwrap()
    }
}

pub async fn until(what: &str, condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
