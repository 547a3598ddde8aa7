use remit_core::isolation::Backend;
use remit_sandbox::SandboxLimits;
use serde_json::json;

use crate::rig::{Rig, config};

async fn limited(change: impl FnOnce(&mut SandboxLimits)) -> Rig {
    let mut config = config();
    change(&mut config.limits);
    Rig::with(config, None).await
}

#[tokio::test]
async fn output_keeps_its_start_and_end() {
    let rig = limited(|limits| limits.output_bytes = 4000).await;
    let text = rig.sh("echo first; yes é | head -c 3000000; echo last").await;
    assert!(text.starts_with("first\né") && text.ends_with("é\nlast\n") && text.contains("3000011 bytes"), "{text}");
    assert!(text.len() < 4100);
    assert!(rig.sh("head -c 3900 /dev/zero | tr '\\0' '\\377'").await.len() < 4100);
}

#[tokio::test]
async fn a_command_that_exhausts_memory_fails_alone() {
    let memory_mb = if config().backend == Backend::MicroVm { 256 } else { 64 };
    let rig = limited(|limits| limits.memory_mb = memory_mb).await;
    let hungry = |mb: u64| format!("dd if=/dev/zero of=/dev/null bs={mb}M count=1");
    rig.sh(&hungry(8)).await;
    rig.sh_fails(&hungry(memory_mb * 2), "memory").await;
    assert_eq!(rig.sh("echo alive").await, "alive\n");
}

#[tokio::test]
async fn a_sandbox_full_of_processes_recovers() {
    let rig = limited(|limits| limits.processes = 16).await;
    rig.sh_fails("exec sh -c 'for n in $(seq 40); do sleep 1000 & done'", "fork").await;
    let job = json!({ "command": "exec sleep 1000", "background": true });
    let mut full = None;
    for _ in 0..16 {
        full = Some(rig.tool("Bash", job.clone()).await).filter(|output| output.is_error);
        if full.is_some() {
            break;
        }
    }
    assert!(full.unwrap().text().contains("limit of 16 processes"));
    assert_eq!(rig.sh("echo alive").await, "alive\n");
}

#[tokio::test]
async fn a_command_that_exhausts_cpu_time_fails_alone() {
    let seconds = if config().backend == Backend::MicroVm { 10 } else { 1 };
    let rig = limited(|limits| limits.cpu_seconds = seconds).await;
    rig.sh_fails("while :; do :; done", "CPU limit").await;
    assert_eq!(rig.sh("echo alive").await, "alive\n");
}

#[tokio::test]
async fn a_command_that_fills_the_disk_is_stopped_and_can_clean_up() {
    let rig = limited(|limits| limits.disk_mb = 2).await;
    rig.sh_fails("head -c 3000000 /dev/zero >one", "disk limit of 2 MB").await;
    rig.sh_fails(
        "for n in $(seq 600); do head -c 100000 /dev/zero >f$n; sleep 0.1; done",
        "files passed the disk limit",
    )
    .await;
    assert_eq!(rig.sh("rm one f*; echo clean").await, "clean\n");
    rig.put("kept", "old").await;
    rig.refused("Write", json!({ "file_path": "kept", "content": "x".repeat(3_000_000) }), "too large").await;
    assert_eq!(rig.sh("ls -A; cat kept").await, "kept\nold");
}
