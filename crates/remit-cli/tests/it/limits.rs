//! Each of the eleven limits is enforced. `maxDepth` is with the tests of delegation.

use remit_testkit::{
    model::{Hold, Turn},
    world::{World, until},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

/// Runs one task under `limits`, and returns it with its tool results.
fn ended(world: &World, limits: Value, status: &str) -> (Value, Vec<Value>) {
    let server = world.serve();
    let task = server.send(&server.agent(json!({"limits": limits})), "work");
    (server.wait(&task, status), server.facts(&task, "tool_result"))
}

fn background(line: &str) -> Turn {
    Turn::call("Bash", json!({"command": line, "background": true}))
}

#[test]
fn a_slice_ends_on_turns_or_requests_and_the_task_goes_on() {
    let world = world(|request| if request.turn < 6 { idle_call() } else { done() });
    assert_eq!(ended(&world, json!({}), "done").0["wakes"], 1);
    assert_eq!(ended(&world, json!({"maxTurnsPerSlice": 2}), "done").0["wakes"], 4);
    assert_eq!(ended(&world, json!({"maxSubrequestsPerSlice": 3}), "done").0["wakes"], 3);
}

#[test]
fn a_slice_ends_on_its_wall_clock() {
    for (slice_ms, wakes) in [(30_000, 2), (600_000, 1)] {
        let hold = Hold::new();
        let world = scripted([idle_call().held(&hold), done()]);
        let server = world.serve();
        let limits = json!({"sliceWallMs": slice_ms, "turnWallMs": 30_000, "toolTimeoutMs": 1_000});
        let task = server.send(&server.agent(json!({"limits": limits})), "work");
        hold.block_for(1);
        // Half a minute passes.
        let mut doc: Value = serde_json::from_str(&world.sql("SELECT doc FROM tasks")[0]).unwrap();
        doc["used"]["slice"]["wall_ms"] = 30_000.into();
        world.sql(&format!("UPDATE tasks SET doc = '{doc}'"));
        world.sql("UPDATE orgs SET writer = NULL");
        hold.release();
        assert_eq!(server.wait(&task, "done")["wakes"], wakes);
    }
}

#[test]
fn a_slice_that_runs_out_yields_to_queued_work() {
    let hold = Hold::new();
    let world = scripted([idle_call().held(&hold), idle_call(), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"concurrency": 1, "limits": {"maxTurnsPerSlice": 1}}));
    let tasks = ["a", "b"].map(|text| server.send(&agent, text));
    hold.release();
    for task in tasks {
        server.wait(&task, "done");
    }
    assert_eq!(world.mock.requests().iter().map(|request| request.last_user_text()).collect::<String>(), "ababab");
}

#[test]
fn turns_end_a_task_at_their_ceiling() {
    let world = world(|_| idle_call());
    let (task, _) = ended(&world, json!({"maxTurnsPerTask": 3}), "budget_exceeded");
    assert!(task["turns"] == 3 && world.mock.count() == 3 && text(&task["error"]).contains("maxTurnsPerTask"));
}

#[test]
fn calls_past_the_limit_of_a_turn_are_denied() {
    let world = scripted([bash("true").and_call("Bash", command("true")).and_call("Bash", command("true")), done()]);
    assert_eq!(each(&ended(&world, json!({"maxToolCallsPerTurn": 2}), "done").1, "outcome"), ["denied", "ran", "ran"]);
}

#[test]
fn a_model_call_that_outlasts_its_turn_is_cut_off_and_charged() {
    let world = scripted([done().held(&Hold::new())]);
    let (task, _) = ended(&world, json!({"turnWallMs": 200}), "failed");
    assert!(text(&task["error"]).contains("turnWallMs") && number(&task["spent_micro_usd"]) > 0);
}

#[test]
fn a_tool_is_stopped_at_its_time_out_whatever_the_model_asks_for() {
    let world = scripted([Turn::call("Bash", json!({"command": "sleep 30", "timeout_ms": 400_000})), done()]);
    let (_, results) = ended(&world, json!({"toolTimeoutMs": 200}), "done");
    assert!(
        results[0]["is_error"] == true && text(&results[0]["output"]).to_lowercase().contains("time"),
        "{results:?}"
    );
}

#[test]
fn the_lower_wall_clock_ends_a_task_even_in_a_call() {
    let world = world(|_| bash("sleep 600"));
    let (task, _) = ended(&world, json!({"taskWallMs": 500}), "budget_exceeded");
    assert!(text(&task["error"]).contains("500 ms"));
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), json!({"text": "work", "budget": {"max_wall_ms": 400}}));
    assert!(text(&server.wait(&task, "budget_exceeded")["error"]).contains("400 ms"));
}

#[test]
fn waiting_for_a_person_is_not_charged_to_the_wall_clock() {
    let world = scripted([bash("publish"), done()]);
    let server = world.serve();
    let policy = server.policy(&format!("{ASKS}approvals: {{ expires_after: 5s }}"));
    server
        .wait(&server.send(&server.agent(json!({"policy": policy, "limits": {"taskWallMs": 4_000}})), "work"), "done");
}

#[test]
fn a_background_command_is_awaited_without_model_calls() {
    let world = scripted([background("sleep 2; echo built"), Turn::text("Waiting."), Turn::text("It is built.")]);
    let (task, _) = ended(&world, json!({}), "done");
    assert!(world.mock.last().last_user_text().contains("built"));
    assert_eq!((&task["result"], world.mock.count()), (&json!("It is built."), 3));
}

#[test]
fn waiting_for_a_background_command_is_bounded_by_time_and_by_polls() {
    let world = world(|request| if request.turn == 0 { background("sleep 600") } else { done() });
    ended(&world, json!({"deferredMaxMs": 300}), "done");
    assert!(world.mock.last().user_texts.len() == 2 && !world.mock.last().mentions("maxPollAttempts"));
    ended(&world, json!({"maxPollAttempts": 1}), "done");
    assert!(world.mock.last().last_user_text().contains("maxPollAttempts"));
}

#[test]
fn a_task_that_waits_for_a_background_command_can_be_cancelled() {
    let world = scripted([background("sleep 600"), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    until("the last reply", || (server.task(&task)["turns"] == 2).then_some(()));
    server.post(&format!("/v1/tasks/{task}/cancel"), Value::Null);
    assert!(server.wait(&task, "cancelled")["result"].is_null() && server.descendants().is_empty());
}

#[test]
fn a_server_left_running_does_not_cost_a_task_its_result() {
    let question = bash("sleep 0.01").and_call("message_user", json!({"text": "Serve?"}));
    let world = scripted([question, background("sleep 600"), done(), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "waiting");
    // 55 minutes of its hour have passed.
    world.sql(r#"UPDATE tasks SET doc = replace(doc, '"wall_ms":', '"wall_ms":3300000,"was":')"#);
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
    assert_eq!(server.wait(&task, "done")["result"], "Done.");
    assert!(world.mock.last().last_user_text().contains("wall clock"));
}

#[test]
fn a_task_stops_waiting_for_background_commands_when_its_sandbox_dies() {
    let world = world(|request| if request.turn == 0 { background("sleep 600") } else { done() });
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    until("the last reply", || (server.task(&task)["turns"] == 2).then_some(()));
    let launcher = Pid::from_raw(server.descendants()[0] as i32).unwrap();
    kill_process(launcher, Signal::KILL).unwrap();
    server.wait(&task, "done");
    assert!(world.mock.last().last_user_text().contains("ended its background commands"));
}
