//! The settings of the back ends that run images.

use std::{env, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use remit_testkit::world::World;
use serde_json::json;

use super::{obedient, output, shell};
use crate::support::text;

fn program(world: &World, name: &str, script: &str) -> PathBuf {
    let path = world.project("bin", &[(name, &format!("#!/bin/sh\n{script}\n"))]).join(name);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Why no task can be made.
fn refusal(world: &World) -> String {
    let server = world.serve();
    let reply =
        server.request("POST", &format!("/v1/agents/{}/tasks", server.agent(json!({}))), json!({"text": "work"}));
    text(&reply.refused(503, "agent_runtime_unavailable")["message"]).to_owned()
}

/// The cluster is a `kubectl` that keeps what it is asked for and refuses it. Real pods are in `make test-full`.
#[test]
#[cfg(feature = "kubernetes")]
fn a_pod_is_asked_for_with_each_setting() {
    let mut world = obedient();
    let script =
        r#"case "$*" in *create*) echo "$@" > "$0.args"; /bin/cat > "$0.pod";; esac; echo no room >&2; exit 1"#;
    let kubectl = program(&world, "kubectl", script);
    world.env.push(("PATH".into(), kubectl.parent().unwrap().display().to_string()));
    world.configure(
        "[sandbox]
        backend = 'kubernetes'
        image = 'for-commands'
        [sandbox.kubernetes]
        helper_image = 'for-remit'
        namespace = 'sandboxes'
        context = 'staging'
        image_pull_secrets = ['registry']
        node_selector = { pool = 'agents' }
        tolerations = [{ key = 'agents', operator = 'Equal', value = 'only', effect = 'NoSchedule' }]",
    );
    assert!(refusal(&world).contains("no room"));
    let [args, pod] = ["args", "pod"].map(|kept| fs::read_to_string(kubectl.with_extension(kept)).unwrap());
    assert!(["--namespace=sandboxes ", "--context=staging "].iter().all(|option| args.contains(option)), "{args}");
    let pod: serde_json::Value = serde_json::from_str(&pod).unwrap();
    for (place, expected) in [
        ("/containers/0/image", json!("for-commands")),
        ("/initContainers/0/image", json!("for-remit")),
        ("/imagePullSecrets", json!([{"name": "registry"}])),
        ("/nodeSelector", json!({"pool": "agents"})),
        ("/tolerations", json!([{"key": "agents", "operator": "Equal", "value": "only", "effect": "NoSchedule"}])),
    ] {
        assert_eq!(pod["spec"].pointer(place), Some(&expected), "{place}");
    }
}

#[test]
#[ignore = "make test-full"]
fn full_docker_runs_the_image_and_the_helper_that_are_named() {
    let provided = |name| env::var(name).expect("scripts/full/docker.sh");
    let (mut world, image) = (obedient(), provided("REMIT_TEST_IMAGE"));
    world.env.extend(["PATH", "DOCKER_HOST"].map(|name| (name.to_owned(), provided(name))));
    let (docker, other) = (format!("[sandbox]\nbackend = 'docker'\nimage = '{image}'\n"), format!("{image}-other"));
    world.configure(&docker);
    let server = world.serve();
    let agent = server.agent(json!({}));
    for (image, name) in [(None, "usual"), (Some(&other), "other")] {
        let task = json!({"text": shell("echo ${IMAGE:-usual}"), "workspace": {"kind": "scratch", "image": image}});
        assert_eq!(output(&server, &agent, task), name);
        let desk =
            json!({"name": "desk", "image": image, "command": ["sh", "-c", "echo in ${IMAGE:-usual} >&2; exit 1"]});
        let published = server.request("POST", "/v1/capabilities", json!({"name": "kit", "servers": [desk]}));
        assert!(published.text().contains(&format!("in {name}")), "{}", published.text());
    }
    drop(server);

    world.configure(&format!("{docker}helper = {:?}", program(&world, "helper", "echo our own helper >&2; exit 1")));
    assert!(refusal(&world).contains("our own helper"));
}
