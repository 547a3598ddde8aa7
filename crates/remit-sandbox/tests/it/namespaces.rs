//! What only the default back end does.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use remit_core::isolation::{Backend, HeldBy};
use remit_sandbox::{Layers, Mount, SandboxConfig, Sandboxes, Source, doctor, owner};
use rustix::fs::{FlockOperation, flock};
use serde_json::json;

use crate::rig::{Host, PATIENCE, Rig, config, until};

/// Every back end has this filter, but not every image has Perl.
#[tokio::test]
async fn the_filter_closes_its_first_and_last_calls_and_passes_others() {
    let calls = [libc::SYS_unshare, libc::SYS_keyctl, libc::SYS_acct, libc::SYS_getpid];
    let each = calls.map(|call| format!("print syscall({call}, -1) < 0 ? $! + 0 : 0, ' ';")).concat();
    let said = Rig::new().await.sh(&format!("perl <<'END'\n{each}\nEND")).await;
    assert_eq!(said, format!("{0} {0} {0} 0 ", libc::ENOSYS));
}

#[tokio::test]
async fn overlays_leave_their_lower_layers_alone() {
    let host = Host::new(config());
    assert!(host.sandboxes.probe().await.unwrap().overlays);
    let layers = |name: &str, lower| Layers {
        lower,
        upper: host.make(&format!("{name},upper")),
        work: host.make(&format!("{name}:work")),
    };
    let (top, base) = (host.make("top"), host.make("base"));
    host.make("base/old");
    fs::write(top.join("f"), "top").unwrap();
    fs::write(base.join("f"), "base").unwrap();
    // These belong to the user who runs Remit, even if that is root.
    let modules = host.folder.path().join("modules");
    fs::create_dir(&modules).unwrap();
    fs::write(modules.join("m"), "m").unwrap();
    let mut mounts = host.mounts("unused");
    mounts.workspace = layers("task", vec![top, base.clone()]);
    let extra = [
        ("/root/.cargo/registry", Source::CopyOnWrite(layers("modules", vec![modules.clone()]))),
        ("/home/me/project", Source::Link("/workspace".into())),
    ];
    mounts.extra = extra.map(|(target, source)| Mount { target: target.into(), source }).into();
    let rig = host.start(mounts, None).await;
    let script =
        "cat /home/me/project/f && rmdir old && cd /root/.cargo && : >lock && echo + >>registry/m && cat registry/m";
    assert_eq!(rig.sh(script).await, "topm+\n");
    assert!(base.join("old").exists() && fs::read(modules.join("m")).unwrap() == b"m");
}

#[tokio::test]
async fn a_link_left_in_the_workspace_sends_no_mount_to_the_host() {
    let host = Host::new(config());
    let (mut mounts, outside) = (host.mounts("task"), host.make("outside"));
    std::os::unix::fs::symlink(&outside, mounts.workspace.upper.join("web")).unwrap();
    mounts.extra.push(Mount { target: "/workspace/web/node_modules".into(), source: Source::ReadOnly(host.make("m")) });
    drop(host.sandboxes.start(mounts, None).await);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[tokio::test]
async fn etc_holds_only_what_programs_need() {
    let rig = Rig::new().await;
    assert_eq!(rig.sh("id -un; hostname; getent hosts 127.0.0.1 | wc -l").await, "agent\nsandbox\n1\n");
    rig.sh(
        "cd /etc; for f in shadow machine-id ssh pip.conf npmrc gitconfig ssl/private; do [ ! -e $f ] || exit; done",
    )
    .await;
    if rig.host.sandboxes.probe().await.unwrap().landlock {
        rig.sh_fails("echo >>/etc/passwd", "Permission denied").await;
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_listed_does_not_escape_the_disk_limit() {
    let mut config = config();
    config.limits.disk_mb = 2;
    let rig = Rig::with(config, None).await;
    let fill = "mkdir -m 300 closed; for n in $(seq 600); do head -c 200000 /dev/zero >closed/$n; sleep 0.1; done";
    rig.sh_fails(fill, "files passed the disk limit").await;
    fs::set_permissions(rig.workspace.join("closed"), rig.workspace.metadata().unwrap().permissions()).unwrap();
}

fn locked(path: &Path) -> bool {
    flock(fs::File::open(path).unwrap(), FlockOperation::NonBlockingLockExclusive).is_err()
}

/// Leaves a process that has left its session and holds a lock, which the host can see.
async fn hold_lock(rig: &Rig) {
    rig.sh("setsid flock lock sh -c ': >held; sleep 1000' &").await;
    rig.sh_until("[ -e held ]").await;
    assert!(locked(&rig.workspace.join("lock")));
}

#[tokio::test]
async fn stopping_or_dropping_kills_everything() {
    let rig = Rig::new().await;
    hold_lock(&rig).await;
    rig.sandbox.stop().await;
    assert!(!locked(&rig.workspace.join("lock")));

    let rig = Rig::new().await;
    hold_lock(&rig).await;
    drop(rig.sandbox);
    until("the lock is free", || !locked(&rig.workspace.join("lock"))).await;
}

#[tokio::test]
async fn killing_the_server_kills_its_sandboxes() {
    if std::env::var_os("REMIT_TEST_AS_SERVER").is_some() {
        let rig = Rig::new().await;
        hold_lock(&rig).await;
        println!("\nlock {}", rig.workspace.join("lock").display());
        return tokio::time::sleep(PATIENCE).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut server = Command::new(std::env::current_exe().unwrap());
    server.args(["killing_the_server", "--nocapture"]).env_clear().env("REMIT_TEST_AS_SERVER", "1");
    let mut server = server.env("TMPDIR", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let lock = lines.find_map(|line| line.unwrap().strip_prefix("lock ").map(str::to_owned)).unwrap();
    assert!(locked(Path::new(&lock)));
    server.kill().unwrap();
    server.wait().unwrap();
    until("the lock is free", || !locked(Path::new(&lock))).await;
}

#[tokio::test]
async fn a_setting_is_enforced_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let new = |config| Sandboxes::new(serde_json::from_value(config).unwrap(), folder.path());
    for (config, field) in
        [(json!({ "image": "x" }), "sandbox.image"), (json!({ "limits": { "processes": 0 } }), "processes")]
    {
        assert!(new(config).err().unwrap().message.contains(field));
    }
    assert!(serde_json::from_value::<SandboxConfig>(json!({ "network": true })).is_err());
    match new(json!({ "limits": { "cpus": 1 } })).unwrap().probe().await {
        Ok(isolation) => assert!(isolation.limits.iter().any(|held| held.name == "cpus" && held.by == HeldBy::Cgroup)),
        Err(refusal) => assert!(refusal.message.contains("needs a delegated cgroup"), "{refusal}"),
    }
    let host = Host::new(config());
    let mut mounts = host.mounts("task");
    mounts.image = Some("node".into());
    assert!(host.sandboxes.start(mounts.clone(), None).await.err().unwrap().message.contains("docker, podman or"));
    (mounts.image, mounts.workspace) = (None, Layers::plain("/no/such/folder"));
    assert!(host.sandboxes.start(mounts, None).await.err().unwrap().message.contains("/workspace: No such file"));
}

#[test]
fn the_doctor_names_the_cause() {
    let system = tempfile::tempdir().unwrap();
    let kernel = system.path().join("proc/sys/kernel");
    fs::create_dir_all(&kernel).unwrap();
    fs::write(kernel.join("osrelease"), "5.4.0-1-generic\n").unwrap();
    fs::write(kernel.join("apparmor_restrict_unprivileged_userns"), "1\n").unwrap();
    let diagnose = |as_root| doctor::diagnose_system(Backend::Namespaces, system.path(), as_root);
    assert!(diagnose(false).fixable && diagnose(false).advice.contains("remit doctor --fix"));
    assert!(!diagnose(true).fixable && diagnose(true).advice.contains("5.14"));
    assert!(
        doctor::Profile::new("/opt/my tools/remit".as_ref()).unwrap().text.contains("\"/opt/my tools/remit\" flags")
    );
    assert!(doctor::Profile::new("/opt/*/remit".as_ref()).is_err());
}

/// Root and ordinary users take different paths, so a run as root goes through the suites again as `nobody`.
#[test]
fn an_ordinary_user_gets_the_same() {
    use std::os::unix::{fs::PermissionsExt, process::CommandExt};
    if owner().is_none() {
        return assert!(!rustix::process::geteuid().is_root());
    }
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let binary = folder.path().join("tests");
    // Another process copies it, so that no fork of this one holds it open for writing when it is run.
    assert!(Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&binary).status().unwrap().success());
    let mut suite = Command::new(binary);
    suite.args(["contract::", "namespaces::"]).env_clear().env("TMPDIR", folder.path()).current_dir("/");
    crate::backends::passes(suite.uid(65_534).gid(65_534), json!({}));
}
