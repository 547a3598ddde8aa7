//! What the loop makes of odd replies and failing providers.

use std::sync::atomic::{AtomicUsize, Ordering};

use remit_testkit::{
    model::{Dialect, Finish, Hold, MockModel, Turn},
    world::World,
};
use serde_json::json;

use crate::{REMIT, bash, scripted, support::*, world};

#[test]
fn broken_calls_are_never_run_and_the_next_request_is_valid() {
    for dialect in [Dialect::Anthropic, Dialect::OpenaiResponses, Dialect::OpenaiChat] {
        let mock = MockModel::scripted([
            Turn::empty()
                .and_raw_call("Bash", "")
                .and_raw_call("Bash", "{\"command\": \"touch cut")
                .and_call("Teleport", json!({})),
            bash("touch length").finish(Finish::Length),
            bash("echo one >> twins").with_id("same").and_call("Bash", command("echo two >> twins")).with_id("same"),
            done(),
        ]);
        let world = World::new(REMIT, mock, dialect);
        let server = world.serve();
        let task = server.send(&server.agent(json!({})), "work");
        server.wait(&task, "done");
        assert_eq!(world.mock.refusals(), [""; 0]);
        let verdicts = server.facts(&task, "verdict");
        assert_eq!(each(&verdicts, "verdict"), ["deny", "deny", "deny", "deny", "allow", "allow"], "{dialect}");
        assert_eq!(each(&verdicts[..3], "stage"), ["schema", "schema", "surface"]);
        assert_ne!(verdicts[4]["tool_call_id"], verdicts[5]["tool_call_id"]);
        let (results, diff) = (&world.mock.last().results, server.diff(&task));
        assert!(
            results[0].text.contains("command")
                && results[1].text.contains("JSON")
                && results[3].text.contains("cut off"),
            "{results:?}"
        );
        assert!(diff.contains("+one\n+two") && diff.matches("diff --git").count() == 1, "{diff}");
    }
}

#[test]
fn a_reply_cut_by_the_limit_never_ends_a_task_as_done() {
    let world = world(|_| Turn::text("And then").finish(Finish::Length));
    let server = world.serve();
    let task = server.wait(&server.send(&server.agent(json!({})), "work"), "failed");
    assert!(text(&task["error"]).contains("cut off") && task["result"].is_null());
    assert_eq!(world.mock.count(), 4);
}

#[test]
fn a_refusal_fails_the_task_and_runs_nothing() {
    let world = scripted([bash("touch ran").finish(Finish::Refusal)]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "failed");
    assert_eq!(server.diff(&task), "");
}

#[test]
fn an_overloaded_provider_is_retried_and_its_reserves_are_released() {
    let tries = AtomicUsize::new(0);
    let world = world(move |_| match tries.fetch_add(1, Ordering::Relaxed) {
        0 => Turn::error(529, "overloaded"),
        1 => Turn::error(429, "slow down").header("retry-after", "0"),
        _ => done(),
    });
    let server = world.serve();
    // The cap has room for one reserve only.
    let task = server.send(&server.agent(json!({"budget": budget(200_000, 200_000)})), "work");
    let ended = server.wait(&task, "done");
    assert_eq!((number(&ended["spent_micro_usd"]), number(&ended["turns"])), (world.mock.billed_micro_usd(), 1));
    assert_eq!(each(&server.facts(&task, "error"), "retrying"), [true, true]);
}

#[test]
fn retries_are_bounded_and_a_refused_request_is_not_repeated() {
    let world = world(|request| {
        if request.mentions("hopeless") {
            Turn::error(500, "down").header("retry-after", "0")
        } else {
            Turn::error(401, "bad key")
        }
    });
    let server = world.serve();
    let agent = server.agent(json!({}));
    for (text, requests) in [("refused", 1), ("hopeless", 8)] {
        assert_eq!(server.wait(&server.send(&agent, text), "failed")["spent_micro_usd"], 0);
        assert_eq!(world.mock.count(), requests);
    }
}

#[test]
fn a_cancelled_task_does_not_wait_to_try_again() {
    let hold = Hold::new();
    let world = scripted([Turn::error(429, "slow down").header("retry-after", "590").held(&hold)]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    hold.block_for(1);
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    hold.release();
    server.wait(&task, "cancelled");
    assert_eq!(each(&server.facts(&task, "error"), "retrying"), [false]);
}
