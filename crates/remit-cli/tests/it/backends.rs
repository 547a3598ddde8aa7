//! `remit run` on the other back ends. The scripts in `scripts/full` provide what they need.

use std::{fs, process::Command};

use remit_testkit::{
    model::{MODEL, Turn},
    world::{World, until},
};
use serde_json::json;

use crate::{bash, scripted, support::*};

fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test through scripts/full"))
}

/// A world with these keys under `[sandbox]`, which also has these variables of the script's.
fn on(keys: &str, variables: &[&str], turns: impl IntoIterator<Item = Turn>) -> World {
    let mut world = scripted(turns);
    world.env.extend(variables.iter().map(|name| (name.to_string(), provided(name))));
    world.configure(&format!("[sandbox]\n{keys}"));
    world
}

fn fix() -> [Turn; 3] {
    let edit = json!({"file_path": "sum.sh", "old_string": "2 - 3", "new_string": "2 + 3"});
    [Turn::call("Edit", edit), bash("sh sum.sh >sum.txt && rm old.txt"), done()]
}

fn completes_a_task(world: &World, backend: &str) {
    let project = world.project("sum", &[("sum.sh", "echo $((2 - 3))\n"), ("old.txt", "stale\n")]);
    let (folder, check) = (project.to_str().unwrap(), "grep -x 5 sum.txt");
    let options = ["--model", MODEL, "--policy", "sandboxed", "--workspace", folder, "--check", check, "--apply"];
    let ran = world.run(&[&["run", "Fix the sum"], &options[..]].concat());
    let shown = ran.expect(0);
    assert!(["+echo $((2 + 3))", "+5", "-stale"].iter().all(|line| shown.contains(line)), "{shown}");
    assert_eq!(fs::read_to_string(project.join("sum.txt")).unwrap(), "5\n");
    assert!(!project.join("old.txt").exists());
    assert!(world.run(&["doctor"]).expect(0).contains(&format!("sandbox  {backend}")));
}

#[test]
#[ignore = "make test-full"]
fn full_docker_completes_a_task() {
    let keys = format!("backend = 'docker'\nimage = '{}'", provided("REMIT_TEST_IMAGE"));
    completes_a_task(&on(&keys, &["PATH", "DOCKER_HOST"], fix()), "docker");
}

#[test]
#[ignore = "make test-full"]
fn full_microvm_completes_a_task() {
    let world = on("backend = 'microvm'\nruntime = 'tcg'\nlimits = { memory_mb = 512, cpus = 1 }", &[], fix());
    assert!(world.run(&["doctor"]).expect(1).contains("remit doctor --build-guest"));
    assert!(world.run(&["doctor", "--build-guest", &provided("REMIT_TEST_KERNEL")]).expect(0).contains("from kernel"));
    completes_a_task(&world, "microvm");
}

fn in_pods(turns: impl IntoIterator<Item = Turn>) -> World {
    let (image, helper) = (provided("REMIT_TEST_IMAGE"), provided("REMIT_TEST_HELPER_IMAGE"));
    let keys = format!("backend = 'kubernetes'\nimage = '{image}'\n");
    let keys = format!("{keys}kubernetes = {{ namespace = 'sandboxes', helper_image = '{helper}' }}");
    on(&keys, &["PATH", "KUBECONFIG"], turns)
}

#[test]
#[ignore = "make test-full"]
fn full_kubernetes_completes_a_task() {
    completes_a_task(&in_pods(fix()), "kubernetes");
}

#[test]
#[ignore = "make test-full"]
fn full_kubernetes_keeps_the_files_and_no_pod_of_a_killed_run() {
    let world = in_pods([bash("echo kept >survivor.txt; sleep 1000")]);
    let mut run = world.command().args(["run", "Wait", "--model", MODEL, "--policy", "sandboxed"]).spawn().unwrap();
    let output = |command: &mut Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
    let survivor = || output(Command::new("find").arg(world.data()).args(["-name", "survivor.txt"]));
    let pods = || output(Command::new("kubectl").args(["get", "pods", "--namespace=sandboxes", "-o=name"]));
    until("the file to come back", || (!survivor().is_empty()).then_some(()));
    assert_ne!(pods(), "");
    run.kill().and_then(|()| run.wait()).unwrap();
    until("the pod to go", || pods().is_empty().then_some(()));
    assert_eq!(fs::read_to_string(survivor().trim()).unwrap(), "kept\n");
}

/// `scripts/full/packages.sh` runs this as an ordinary user, on each installed binary.
#[test]
#[ignore = "make test-full"]
fn full_packages_run_the_demo_and_a_task() {
    let mock = remit_testkit::model::MockModel::scripted(fix());
    let world = World::new(provided("REMIT_TEST_INSTALLED"), mock, remit_testkit::model::Dialect::Anthropic);
    assert!(world.run(&["demo", "--yes"]).expect(0).contains("+    echo $(( $1 * $2 ))"));
    completes_a_task(&world, "namespaces");
}
