//! Sandboxes that never start, on a server whose clocks the test moves.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use remit_testkit::{
    model::{Dialect, MockModel},
    world::{Reply, World, write},
};
use serde_json::json;

use super::{
    assert_refused,
    times::{MINUTE, Timed, wait_for_file, world},
};
use crate::REMIT;

fn script(path: &Path, text: &str) {
    write(path, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Sends a task to a back end whose `client` is a script, and lets 15 minutes pass once that has made `$begun`.
fn send_with(client: &str, text: &str, config: &str) -> Reply {
    let mut world = world([]);
    script(&world.path("bin").join(client), &format!("begun={:?}\n{text}", world.path("begun")));
    world.env.push(("PATH".to_owned(), format!("{}:/usr/bin:/bin", world.path("bin").display())));
    world.configure(config);
    let server = Timed::start(&world);
    let path = format!("/v1/agents/{}/tasks", server.agent(json!({})));
    server.post_through(&path, json!({"text": "work"}), || wait_for_file(&world, "begun"), 15 * MINUTE)
}

#[test]
fn a_container_that_does_not_start_is_given_up() {
    // The server is counting by the time that it sends a byte.
    let hang = "[ $1 = run ] || exit 0\nhead -c 1 >/dev/null; : > $begun; exec cat >/dev/null";
    assert_refused(&send_with("docker", hang, "[sandbox]\nbackend = 'docker'"), 503, "did not answer in 900 s");
}

#[test]
fn a_pod_that_does_not_start_is_given_up() {
    let pending = r#"[ $1 != get ] || : > $begun; echo '{"status": {"phase": "Pending"}}'"#;
    let config = "[sandbox]\nbackend = 'kubernetes'\nkubernetes.helper_image = 'remit'";
    assert_refused(&send_with("kubectl", pending, config), 503, "did not start in 900 s");
}

/// The nursery is Remit's own binary, so no script can stand in for it. But it starts with no environment, and so
/// reads the loader's cache, which in the server's own mount namespace is a pipe that nothing writes to.
#[test]
#[ignore = "needs Debian's layout of libraries"]
fn full_a_nursery_that_hangs_is_given_up() {
    const STALLED: &str = r#"set -e
        [ "$(id -u)" = 0 ] || user='--map-current-user --keep-caps'
        export LD_LIBRARY_PATH=/usr/lib/$(uname -m)-linux-gnu
        mkfifo pipe
        exec unshare --mount $user sh -ec 'mount --bind bin /usr/local/sbin; mount --bind pipe /etc/ld.so.cache; exec "$@"' sh"#;
    let folder = tempfile::tempdir().unwrap();
    script(&folder.path().join("remit"), &format!(r#"{STALLED} {REMIT:?} "$@""#));
    let emulated = cfg!(target_arch = "x86_64").then_some(("backend = 'microvm'\nruntime = 'tcg'", 300));
    for (config, seconds) in [("backend = 'namespaces'", 120)].into_iter().chain(emulated) {
        let world = World::on(folder.path().join("remit"), MockModel::scripted([]), Dialect::Anthropic, None);
        write(&world.path("bin/qemu-system-x86_64"), "");
        write(&world.data().join("guest/initramfs"), "");
        world.configure(&format!("[sandbox]\n{config}"));
        let server = Timed::start(&world);
        let path = format!("/v1/agents/{}/tasks", server.agent(json!({})));
        let reply = server.post_hurried(&path, json!({"text": "work"}), || (), 10);
        assert_refused(&reply, 503, &format!("did not answer in {seconds} s"));
    }
}
