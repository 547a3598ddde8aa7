//! The contract suite on the other back ends. The scripts in `scripts/full` provide what they need.

use std::{path::PathBuf, process::Command};

use remit_core::isolation::HeldBy;
use serde_json::{Value, json};

use crate::rig::Host;

/// Runs this binary's tests again, on the sandbox that `config` describes.
pub fn passes(suite: &mut Command, config: Value) {
    let run = suite.env("REMIT_TEST_SANDBOX", config.to_string()).output().unwrap();
    let report = String::from_utf8_lossy(&run.stdout);
    println!("{report}");
    assert!(run.status.success() && report.contains("test contract::"), "{}", String::from_utf8_lossy(&run.stderr));
}

pub fn contract(config: Value) {
    passes(Command::new(std::env::current_exe().unwrap()).arg("contract::"), config);
}

pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test through scripts/full"))
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_docker() {
    let config = json!({ "backend": "docker", "image": provided("REMIT_TEST_IMAGE"), "runtime": "runc", "limits": { "cpus": 1 } });
    let host = Host::new(serde_json::from_value(config.clone()).unwrap());
    let isolation = host.sandboxes.probe().await.unwrap();
    assert!(!isolation.overlays && isolation.limits[..3].iter().all(|held| held.by == HeldBy::Cgroup), "{isolation:?}");
    let mut mounts = host.mounts("task");
    mounts.image = Some("--privileged".into());
    assert!(host.sandboxes.start(mounts, None).await.err().unwrap().message.contains("invalid reference"));
    contract(config);
    let none_left = || Command::new("docker").args(["ps", "--all", "--quiet"]).output().unwrap().stdout.is_empty();
    crate::rig::until("every container is gone", none_left).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn full_microvm() {
    let image = tempfile::tempdir().unwrap();
    remit_sandbox::build_guest_image(&PathBuf::from(provided("REMIT_TEST_KERNEL")), image.path()).unwrap();
    let mut config = json!({ "backend": "microvm", "image": image.path(), "limits": { "memory_mb": 512, "cpus": 1 } });
    let isolation = Host::new(serde_json::from_value(config.clone()).unwrap()).sandboxes.probe().await.unwrap();
    assert!(isolation.overlays && isolation.limits[0].by == HeldBy::Machine, "{isolation:?}");
    config["runtime"] = json!(isolation.runtime);
    contract(config);
}
