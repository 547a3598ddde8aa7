//! What pods promise beyond the contract. `scripts/full/kubernetes.sh` provides the cluster.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use remit_core::isolation::HeldBy;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    backends::{contract, provided},
    rig::{Host, Rig, until},
};

fn config() -> Value {
    let cluster = json!({ "namespace": "sandboxes", "helper_image": provided("REMIT_TEST_HELPER_IMAGE") });
    json!({ "backend": "kubernetes", "image": provided("REMIT_TEST_IMAGE"), "kubernetes": cluster })
}

fn pods() -> Vec<Value> {
    let listed = Command::new("kubectl").args(["get", "pods", "--namespace=sandboxes", "-o=json"]).output().unwrap();
    serde_json::from_slice::<Value>(&listed.stdout).unwrap()["items"].as_array().unwrap().clone()
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_kubernetes_contract() {
    contract(config());
    until("every pod is gone", || pods().is_empty()).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_kubernetes_pod() {
    let mut config = config();
    (config["runtime"], config["limits"]) = (json!("plain"), json!({ "cpus": 1 }));
    let rig = Rig::with(serde_json::from_value(config).unwrap(), None).await;
    let held: Vec<_> = rig.host.sandboxes.probe().await.unwrap().limits.iter().map(|limit| limit.by).collect();
    assert_eq!(held[..3], [HeldBy::Cgroup, HeldBy::Rlimit, HeldBy::Cgroup]);
    assert!(pods().iter().any(|pod| pod["spec"]["runtimeClassName"] == "plain"));

    // The script has seen an ordinary pod of this namespace reach its listener, in spite of a deny-all policy.
    rig.sh_fails(&format!("nc {} 8080", provided("REMIT_TEST_LISTENER")), "unreachable").await;
    rig.sh("[ ! -e /var/run/secrets ] && ! env | grep KUBERNETES").await;
    let last_words = pods()[0]["spec"]["containers"][0]["terminationMessagePath"].to_string();
    rig.sh_fails(&format!("echo out >{last_words}"), "Permission denied").await;

    rig.sh("mkdir -p a/b shut; echo 1 >a/b/f; echo 2 >swap; echo 3 >shut/f; ln -s /etc link; chmod 0 shut").await;
    assert_eq!(rig.on_host("shut/f"), b"3\n");
    rig.sh("rm -r a/b swap; mkdir swap; echo 4 >swap/f; chmod 751 swap/f; touch -d @1000000000 swap/f").await;
    assert!(!rig.workspace.join("a/b").exists());
    assert_eq!(fs::metadata(rig.workspace.join("swap/f")).unwrap().permissions().mode() & 0o777, 0o751);
    rig.sandbox.stop().await;
    let mounts = rig.host.mounts("data/task, \"one\"");
    let again = rig.host.start(mounts, None).await;
    let seen = again.sh("cat swap/f shut/f; stat -c '%a %Y' swap/f; readlink link; ls a").await;
    assert_eq!(seen, "4\n3\n751 1000000000\n/etc\n");
    again.sandbox.stop().await;
    until("every pod is gone", || pods().is_empty()).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_kubernetes_refusal() {
    let mut config = config();
    config["runtime"] = json!("absent");
    let refusal = Host::new(serde_json::from_value(config).unwrap()).sandboxes.probe().await.unwrap_err().message;
    assert!(refusal.contains("RuntimeClass \"absent\" not found"), "{refusal}");
}

/// As when the server's whole machine goes, and nothing is left to delete the pod.
#[tokio::test]
#[ignore = "make test-full"]
async fn full_kubernetes_pod_without_a_pilot() {
    let rig = Rig::with(serde_json::from_value(config()).unwrap(), None).await;
    rig.sh("echo kept >file; sleep 1000 &").await;
    let children = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("children")).unwrap_or_default();
    let pilot: String = fs::read_dir("/proc/self/task").unwrap().flatten().map(children).collect();
    let pilot = Pid::from_raw(pilot.trim().parse().expect("one child")).unwrap();
    kill_process(pilot, Signal::KILL).unwrap();
    let ended = |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    until("the pod has ended", || matches!(&pods()[..], [pod] if ended(pod))).await;

    let mounts = rig.host.mounts("data/task, \"one\"");
    let again = rig.host.start(mounts, None).await;
    assert_eq!(again.sh("cat file").await, "kept\n");
    again.sandbox.stop().await;
    until("every pod is gone", || pods().is_empty()).await;
}
