//! The queue, an agent's live state, and what waiting costs.

use remit_testkit::{
    model::{Hold, Turn},
    world::until,
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

#[test]
fn work_beyond_concurrency_queues_until_a_slot_is_free() {
    let hold = Hold::new();
    let world = scripted([done().held(&hold)]);
    let server = world.serve();
    let agent = server.agent(json!({"concurrency": 2}));
    let accepted = server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work"}));
    assert_eq!((accepted.status, &accepted.json["status"]), (202, &json!("queued")));
    let tasks: Vec<_> = (0..4).map(|_| server.send(&agent, "work")).collect();
    hold.block_for(2);
    let queued = || server.list(&format!("/v1/agents/{agent}/tasks?status=queued")).len();
    assert_eq!(queued(), 3);
    server.patch(&format!("/v1/agents/{agent}"), json!({"concurrency": 3}));
    hold.block_for(3);
    assert_eq!(queued(), 2);
    hold.release();
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
}

#[test]
fn a_full_machine_serves_agents_in_turn() {
    let hold = Hold::new();
    let world = scripted([done().held(&hold)]);
    world.configure("max_running_tasks = 1");
    let server = world.serve();
    let mut tasks = Vec::new();
    for (name, count) in [("a", 6), ("b", 2), ("c", 1)] {
        server.agent(json!({"name": name}));
        tasks.extend((0..count).map(|_| server.send(name, name)));
        hold.block_for(1);
    }
    hold.release();
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    assert_eq!(world.mock.requests().iter().map(|request| request.last_user_text()).collect::<String>(), "aabcabaaa");
}

#[test]
fn an_agents_state_is_live_and_the_list_filters_on_it() {
    let hold = Hold::new();
    let world = scripted([Turn::call("message_user", json!({"text": "Which?"})).held(&hold), bash("publish"), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS)}));
    server.agent(json!({"budget": budget(1, 1), "name": "poor"}));
    server.wait(&server.send("poor", "work"), "braked");
    let state = || {
        let live = server.get(&format!("/v1/agents/{agent}"));
        assert_eq!(each(&server.list(&format!("/v1/agents?status={}", text(&live["status"]))), "name"), [&*agent]);
        json!([live["status"], live["blocked_reason"], live["attention"], live["wakes"], live["next_wake_at"]])
    };
    assert_eq!(state(), json!(["idle", null, false, 0, null]));
    let task = server.send(&agent, "work");
    hold.block_for(1);
    assert_eq!(state(), json!(["running", null, false, 1, null]));
    hold.release();
    server.wait(&task, "waiting");
    assert_eq!(state(), json!(["blocked", "needs_input", true, 1, null]));
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "This."}));
    let approval = server.pending(&task, 1).remove(0);
    assert_eq!(state(), json!(["blocked", "approval", true, 2, approval["expires_at"]]));
    server.decide(&approval, "deny");
    server.wait(&task, "done");
    assert_eq!(state(), json!(["idle", null, false, 3, null]));
}

#[test]
fn a_parked_task_gives_up_its_sandbox_and_slot_and_keeps_its_files() {
    let background = json!({"command": "sleep 600", "background": true});
    let world = world(move |request| match request.turn {
        _ if request.last_user_text() == "other" => done(),
        0 => bash("echo kept > note.txt")
            .and_call("Bash", background.clone())
            .and_call("Bash", command("publish; cat note.txt")),
        _ => done(),
    });
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS), "concurrency": 1}));
    let task = server.send(&agent, "work");
    let _watcher = server.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    server.wait(&task, "waiting");
    assert_eq!(server.descendants(), [0; 0]);
    server.wait(&server.send(&agent, "other"), "done");
    server.decide(&server.pending(&task, 1)[0], "once");
    server.wait(&task, "done");
    let last = world.mock.last();
    assert!(
        last.results[2].text.contains("kept") && last.last_user_text().contains("ended its background commands"),
        "{:?}",
        last.user_texts
    );
}

#[test]
fn deleting_an_agent_stops_its_work_and_keeps_its_record() {
    let world =
        world(|request| if request.mentions("linger") { bash("publish") } else { bash("touch begun; sleep 600") });
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS), "concurrency": 1}));
    let parked = server.send(&agent, "linger");
    server.wait(&parked, "waiting");
    let (running, queued) = (server.send(&agent, "work"), server.send(&agent, "work"));
    wait_for_change(&server, &running, "begun");

    let deleted = server.delete(&format!("/v1/agents/{agent}"));
    assert_eq!(deleted["status"], "stopped");
    for task in [parked, running, queued] {
        server.wait(&task, "cancelled");
    }
    until("the sandbox to go", || server.descendants().is_empty().then_some(()));
    let path = format!("/v1/agents/{}", text(&deleted["id"]));
    server.request("POST", &format!("{path}/tasks"), json!({"text": "more"})).refused(409, "conflict");
    assert_eq!(
        (server.list(&format!("{path}/tasks")).len(), server.list("/v1/approvals?status=pending").len()),
        (3, 0)
    );
    assert_eq!(server.get(&format!("{path}/spend"))["spent_micro_usd"], world.mock.billed_micro_usd().to_string());
    assert_eq!((server.list("/v1/agents").len(), server.list("/v1/agents?status=stopped").len()), (0, 1));
    server.agent(json!({"name": agent}));
}

#[test]
fn a_sandbox_that_starts_for_a_call_which_never_runs_is_gone_when_the_task_ends() {
    let hold = Hold::new();
    let world = scripted([bash("touch ran").held(&hold)]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    hold.block_for(1);
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    hold.release();
    server.wait(&task, "cancelled");
    assert_eq!((server.descendants(), server.diff(&task)), (vec![], String::new()));
    assert_eq!(server.facts(&task, "tool_result")[0]["outcome"], "not_run");
}
