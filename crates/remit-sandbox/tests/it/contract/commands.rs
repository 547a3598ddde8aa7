use std::time::Duration;

use remit_sandbox::{Answer, Call, Checked};
use serde_json::json;

use crate::rig::{PATIENCE, Rig, call};

#[tokio::test]
async fn each_command_starts_afresh_and_reports_how_it_ended() {
    let rig = Rig::new().await;
    assert_eq!(rig.sh("cd /tmp; export X=1; echo out; echo err >&2; cat").await, "out\nerr\n");
    assert_eq!(rig.sh("echo $PWD ${X-unset}").await, "/workspace unset\n");
    assert_eq!(rig.sh("yes | head -1").await, "y\n");
    rig.sh_fails("echo so far; exit 3", "so far\n[Exit status 3]").await;
    rig.sh_fails("kill -TERM $$", "Exit status 143").await;
    rig.sh_fails("echo \0", "Could not start").await;
    rig.sh_fails(&"#".repeat(200_000), "the limit is").await;
    rig.refused("Bash", json!({ "cmd": "ls" }), "unknown field").await;
}

#[tokio::test]
async fn a_time_out_or_a_dropped_call_kills_the_whole_command() {
    let rig = Rig::new().await;
    rig.refused("Bash", json!({ "command": "sleep 1000", "timeout_ms": 50 }), "timed out after 50 ms").await;
    let input = json!({ "command": "sleep 1000", "timeout_ms": 999_999 });
    let capped = Call { timeout: Duration::from_millis(60), ..call("Bash", &input, Checked::default()) };
    assert!(
        matches!(rig.sandbox.call(capped).await, Ok(Answer::Done(output)) if output.text().contains("after 60 ms"))
    );

    tokio::select! {
        _ = rig.sh("setsid sh -c 'echo $$ >pid; exec sleep 1000' & wait") => panic!("the command ended by itself"),
        () = rig.sh_until("[ -s pid ]") => {}
    }
    rig.sh_until("[ ! -e /proc/$(cat pid) ]").await;
}

#[tokio::test]
async fn a_child_that_holds_the_pipe_does_not_hold_the_call() {
    let rig = Rig::new().await;
    let leftover =
        "(until [ -e go ]; do sleep 0.02; done; echo late && : >wrote; exec sleep 1000) & echo $! >pid; echo early";
    assert_eq!(rig.sh(leftover).await, "early\n");
    rig.sh(": >go").await;
    rig.sh_until("[ -e wrote ]").await;
    assert!(rig.sandbox.kill_jobs(None).await.unwrap().is_empty());
    rig.sh_until("[ ! -e /proc/$(cat pid) ]").await;
}

#[tokio::test]
async fn background_jobs_are_reported_once() {
    let rig = Rig::new().await;
    let background = |command: &str| rig.ok("Bash", json!({ "command": command, "background": true }));
    let started = background("until [ -e go ]; do sleep 0.02; done; echo built; exit 2").await;
    assert!(started.contains("job 1") && started.contains("/tmp/remit-jobs/1.log"), "{started}");
    background("sleep 1000").await;
    let jobs = rig.sandbox.jobs(None, Duration::ZERO).await.unwrap();
    assert_eq!((jobs.finished.len(), jobs.running), (0, 2));

    rig.sh(": >go").await;
    let jobs = rig.sandbox.jobs(None, PATIENCE).await.unwrap();
    assert!(jobs.finished[0].contains("Exit status 2") && jobs.finished[0].ends_with("built\n"), "{jobs:?}");
    assert_eq!(jobs.running, 1);

    let input = json!({ "command": "sleep 1000", "background": true });
    let brief = Call { background_max: Duration::from_millis(50), ..call("Bash", &input, Checked::default()) };
    rig.sandbox.call(brief).await.unwrap();
    assert!(rig.sandbox.jobs(None, PATIENCE).await.unwrap().finished[0].contains("timed out"));

    let killed = rig.sandbox.kill_jobs(None).await.unwrap();
    assert!(killed.len() == 1 && killed[0].starts_with("Job 2 (sleep 1000)"), "{killed:?}");
    let jobs = rig.sandbox.jobs(None, PATIENCE).await.unwrap();
    assert_eq!((jobs.finished.len(), jobs.running), (0, 0));
}

#[tokio::test]
async fn stopping_fails_calls_in_flight_and_later_ones() {
    let rig = Rig::new().await;
    let input = json!({ "command": ": >began; sleep 1000" });
    let stop = async {
        rig.sh_until("[ -e began ]").await;
        rig.sandbox.stop().await;
    };
    let (in_flight, ()) = tokio::join!(rig.sandbox.call(call("Bash", &input, Checked::default())), stop);
    assert_eq!(in_flight.unwrap_err().message, "the sandbox was stopped");
    assert!(rig.sandbox.put_file("a", b"").await.is_err() && rig.sandbox.jobs(None, PATIENCE).await.is_err());
}
