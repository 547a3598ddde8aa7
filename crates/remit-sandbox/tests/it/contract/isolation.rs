use std::{fs, io::ErrorKind, net::TcpListener, os::unix::fs::MetadataExt};

use remit_sandbox::{Checked, Mount, Source};
use serde_json::json;

use crate::rig::{Host, Rig, call, config};

#[tokio::test]
async fn host_files_the_data_folder_and_other_tasks_are_out_of_reach() {
    let rig = Rig::new().await;
    let other = rig.host.sandboxes.start(rig.host.mounts("data/other"), None).await.unwrap();
    let plant = json!({ "command": "echo theirs | tee mine /tmp/mine ~/mine; sleep 987 &" });
    other.call(call("Bash", &plant, Checked::default())).await.unwrap();
    let folder = rig.host.folder.path();
    fs::write(folder.join("host-file"), "private").unwrap();
    fs::write(folder.join("data/key"), "private").unwrap();
    for path in ["host-file", "data/key", "data/other/mine"].map(|name| folder.join(name)) {
        assert!(path.exists());
        rig.sh_fails(&format!("cat {}", path.display()), "No such file").await;
        rig.refused("Read", json!({ "file_path": path }), "No such file").await;
    }
    rig.sh(
        "[ ! -e /tmp/mine ] && [ ! -e ~/mine ] && ! cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -q 'sleep 98[7]'",
    )
    .await;
    rig.sh("[ ! -w /usr ] && [ ! -w /bin/sh ]; : >made").await;
    rig.sh_fails("mkdir /usr/made", "/usr/made").await;
    assert_ne!(rig.workspace.join("made").metadata().unwrap().uid(), 0);
}

#[tokio::test]
async fn a_listener_on_the_host_is_out_of_reach() {
    let rig = Rig::new().await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    rig.sh_fails(&super::streams::client(port), "refused").await;
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(rig.sh("grep -c 00000000 /proc/net/route; true").await, "0\n");
}

#[tokio::test]
async fn commands_get_nothing_of_the_server_or_the_helper() {
    let rig = Rig::new().await;
    let env = rig.sh("env").await;
    assert!(std::env::var_os("REMIT_TEST_SANDBOX").or(std::env::var_os("CARGO_MANIFEST_DIR")).is_some());
    assert!(!["REMIT_TEST", "CARGO", "proxy"].iter().any(|name| env.contains(name)), "{env}");
    let status = rig.sh("grep -E '^(CapEff|CapPrm|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2").await;
    assert_eq!(status, "0000000000000000\n0000000000000000\n1\n2\n");
    assert_eq!(rig.sh("ls /proc/self/fd").await, "0\n1\n2\n3\n");
    for file in ["environ", "mem", "fd/0"] {
        rig.sh_fails(&format!("cat /proc/1/{file}"), "Permission denied").await;
        rig.refused("Read", json!({ "file_path": format!("/proc/1/{file}") }), "only Bash").await;
    }
    rig.sh_fails("unshare -U true", "not implemented").await;
    assert_eq!(rig.sh("kill -STOP 1; kill -KILL 1; kill -TERM 1; echo alive").await, "alive\n");
}

#[tokio::test]
async fn mounts_are_read_only_writable_or_hidden_as_asked() {
    let host = Host::new(config());
    let (tools, cache) = (host.make("tools"), host.make("cache"));
    fs::create_dir(tools.join("keys")).unwrap();
    for name in ["cc", "credentials", "keys/one"] {
        fs::write(tools.join(name), name).unwrap();
    }
    fs::write(host.folder.path().join("data/key"), "private").unwrap();
    let mut mounts = host.mounts("task");
    let extra = [
        ("/opt/tools", Source::ReadOnly(tools)),
        ("/opt/tools/credentials", Source::Hidden),
        ("/opt/tools/keys", Source::Hidden),
        ("/opt/tools/absent", Source::Hidden),
        ("/cache", Source::Writable(cache.clone())),
        ("/all", Source::ReadOnly(host.make("."))),
    ];
    mounts.extra = extra.map(|(target, source)| Mount { target: target.into(), source }).into();
    mounts.env = vec![("LANG".into(), "C".into())];
    let rig = host.start(mounts, None).await;
    assert_eq!(
        rig.sh("cd /opt/tools; cat cc credentials; ls keys; ls /all/data; echo $LANG | tee /cache/f").await,
        "ccC\n"
    );
    assert_eq!(fs::read(cache.join("f")).unwrap(), b"C\n");
    rig.sh_fails("mkdir /opt/tools/new", "Read-only").await;
}
