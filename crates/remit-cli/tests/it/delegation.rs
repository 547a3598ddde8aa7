//! Child tasks, and tasks that tasks ask for.

use remit_testkit::{
    model::{Hold, MODEL, PLAIN_MODEL, Request, Turn},
    world::{Api, until},
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

fn delegate(texts: &[&str]) -> Turn {
    texts.iter().fold(Turn::empty(), |turn, text| turn.and_call("delegate", json!({"model": MODEL, "text": text})))
}

fn at(request: &Request) -> (&str, usize) {
    (&request.user_texts[0], request.turn)
}

fn children(api: &Api, task: &str) -> Vec<Value> {
    api.list(&format!("/v1/tasks?parent_id={task}")).into_iter().rev().collect()
}

#[test]
fn the_tool_exists_only_where_a_child_could_run() {
    let world = scripted([done()]);
    let server = world.serve();
    let cases = [
        (json!({"delegate_models": [MODEL]}), true),
        (json!({}), false),
        (json!({"delegate_models": [MODEL], "tools": {"delegation": false}}), false),
        (json!({"delegate_models": [MODEL], "completion_window": "flex"}), false),
        (json!({"delegate_models": [MODEL], "limits": {"maxDepth": 0}}), false),
    ];
    for (fields, offered) in cases {
        let agent = server.agent(fields.clone());
        server.wait(&server.send(&agent, "work"), "done");
        assert_eq!(world.mock.last().offers("delegate"), offered, "{fields}");
        assert_eq!(server.get(&format!("/v1/agents/{agent}"))["tools"]["delegation"]["effective"], offered);
    }
}

#[test]
fn children_run_side_by_side_with_their_own_context_and_the_same_files() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match at(request) {
        ("root", 0) => delegate(&["a", "b", "c"])
            .and_call("delegate", json!({"model": PLAIN_MODEL, "text": "unlisted"}))
            .and_call("Bash", command("ls")),
        ("root", _) => done(),
        (name, 0) => bash(&format!("touch {name}.txt")).and_call("Bash", command("forbidden")).held(&held),
        (name, _) => Turn::text(format!("{name} is done")),
    });
    let server = world.serve();
    let agent = server.agent(json!({"delegate_models": [MODEL], "completion_window": "standard", "concurrency": 1, "policy": server.policy(ASKS)}));
    let task = server.send(&agent, "root");
    hold.block_for(2);
    assert_eq!(each(&children(&server, &task), "status"), ["running", "running"]);
    hold.release();
    assert_eq!(server.wait(&task, "done")["spent_micro_usd"], world.mock.billed_micro_usd());

    let results: Vec<_> = world.mock.last().results.iter().map(|result| result.text.clone()).collect();
    assert_eq!(results[..3], ["a is done", "b is done", "c is done"]);
    assert!(
        results[3].starts_with("Denied") && results[4].split_whitespace().eq(["a.txt", "b.txt", "c.txt"]),
        "{results:?}"
    );
    for request in world.mock.requests().iter().filter(|request| at(request).0 != "root") {
        assert!(request.user_texts.len() == 1 && !request.offers("delegate") && !request.offers("schedule_task"));
        assert!(request.turn == 0 || request.results[1].text.starts_with("Denied"));
    }
    assert_eq!(each(&children(&server, &task), "source"), ["agent"; 3]);
    assert_eq!([server.facts(&task, "subagent_started").len(), server.facts(&task, "subagent_finished").len()], [3, 3]);
    assert_eq!(
        each(server.get(&format!("/v1/agents/{agent}/spend?by=task"))["groups"].as_array().unwrap(), "key"),
        [task]
    );
}

fn background(line: &str) -> Turn {
    Turn::call("Bash", json!({"command": line, "background": true}))
}

#[test]
fn each_task_waits_for_its_own_background_commands_and_no_others() {
    let world = world(|request| match at(request) {
        ("root", 0) => background("until [ -e go ]; do sleep 0.02; done; echo served"),
        ("root", 1) => delegate(&["builder", "idler"]),
        ("root", 2) => bash("cat made; touch go"),
        ("builder", 0) => background("sleep 1; echo built | tee made"),
        _ => Turn::text(request.last_user_text()),
    });
    let server = world.serve();
    let task = server.send(&server.agent(json!({"delegate_models": [MODEL]})), "root");
    assert!(text(&server.wait(&task, "done")["result"]).ends_with("served\n"));
    let last = world.mock.last();
    let [built, idled, made] = [1, 2, 3].map(|at| last.results[at].text.trim());
    assert!(built.starts_with("Job 2") && built.ends_with("built"), "{built}");
    assert_eq!((idled, made, last.user_texts.len()), ("idler", "built", 2));
}

#[test]
fn a_child_that_stops_waiting_parks_or_is_cancelled_ends_only_its_own_commands() {
    let world = world(|request| match at(request) {
        ("root", 0) => background("echo $$ > root; exec sleep 600"),
        ("root", 1) => delegate(&["tired", "asker", "cancelled", "busy"]),
        ("root", 2) => bash("for name in *; do if kill -0 $(cat $name) 2>/dev/null; then echo $name; fi; done"),
        ("root", 3) => bash("kill $(cat root)"),
        // It keeps the sandbox up until the others have ended.
        ("busy", 0) => bash("until [ -e /tmp/answered ]; do sleep 0.02; done"),
        (name @ ("tired" | "asker" | "cancelled"), 0) => background(&format!("echo $$ > {name}; exec sleep 600")),
        ("asker", 1) => Turn::call("message_user", json!({"text": "Well?"})),
        ("asker", 2) => bash("touch /tmp/answered"),
        ("cancelled", _) => bash("until [ -s cancelled ]; do sleep 0.02; done; echo ready > cue; sleep 600"),
        _ => Turn::text(request.last_user_text()),
    });
    let server = world.serve();
    let task =
        server.send(&server.agent(json!({"delegate_models": [MODEL], "limits": {"maxPollAttempts": 1}})), "root");
    wait_for_change(&server, &task, "ready");
    let ids = each(&children(&server, &task), "id");
    server.post(&format!("/v1/tasks/{}/cancel", text(&ids[2])), json!({"force": true}));
    server.wait(text(&ids[1]), "waiting");
    server.post(&format!("/v1/tasks/{}/reply", text(&ids[1])), json!({"text": "Yes."}));
    server.wait(&task, "done");
    let results: Vec<_> = world.mock.last().results.iter().map(|result| result.text.trim().to_owned()).collect();
    assert!(results[1].contains("maxPollAttempts") && results[2].contains("ended its background"), "{results:?}");
    assert_eq!(results[5], "root");
}

#[test]
fn depth_is_bounded() {
    let world = world(|request| if request.turn == 0 { delegate(&["deeper"]) } else { done() });
    let server = world.serve();
    server.wait(
        &server.send(&server.agent(json!({"delegate_models": [MODEL], "limits": {"maxDepth": 3}})), "root"),
        "done",
    );
    assert_eq!(each(&server.list("/v1/tasks"), "status"), ["done"; 4]);
}

#[test]
fn children_spend_from_the_roots_ceilings() {
    const CEILING: i64 = 900_000;
    let world =
        world(
            |request| if at(request).0 == "root" { delegate(&["a", "b", "c", "d"]) } else { idle_call().whole_limit() },
        );
    let server = world.serve();
    let agent = server.agent(json!({"delegate_models": [MODEL]}));
    let task = server.send(&agent, json!({"text": "root", "budget": {"max_task_micro_usd": CEILING}}));
    let spent = number(&server.wait(&task, "budget_exceeded")["spent_micro_usd"]);
    assert!(spent == world.mock.billed_micro_usd() && (CEILING * 8 / 10..=CEILING).contains(&spent), "{spent}");

    let task = server.send(&agent, json!({"text": "root", "budget": {"max_tool_calls": 9}}));
    assert!(text(&server.wait(&task, "budget_exceeded")["error"]).contains("max_tool_calls"));
}

#[test]
fn a_parent_parks_with_its_children_and_people_reach_them_through_it() {
    let world = world(|request| match at(request) {
        ("root", 0) => delegate(&["asker", "publisher"]),
        ("asker", 0) => Turn::call("message_user", json!({"text": "Which?"})),
        ("publisher", 0) => bash("touch begun").and_call("Bash", command("publish")),
        (name, _) => Turn::text(format!("{name} heard {} and {}", request.results[0].text, request.last_user_text())),
    });
    let server = world.serve();
    let task = server.send(&server.agent(json!({"delegate_models": [MODEL], "policy": server.policy(ASKS)})), "root");
    let parked = server.wait(&task, "waiting");
    assert_eq!([&parked["blocked_reason"], &parked["question"]], ["needs_input", "Which?"]);
    assert_eq!(server.descendants(), [0; 0]);
    server.post(&format!("/v1/tasks/{task}/steer"), json!({"text": "hurry"}));
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "blue"}));
    until("the other reason", || (server.task(&task)["blocked_reason"] == "approval").then_some(()));
    server.decide(&server.pending(&task, 1)[0], "once");
    assert_eq!(server.wait(&task, "done")["result"], "root heard asker heard blue and hurry and hurry");
}

#[test]
fn a_braked_child_brakes_its_parent_and_both_resume() {
    let world = world(|request| if at(request) == ("root", 0) { delegate(&["child"]).whole_limit() } else { done() });
    let server = world.serve();
    let agent = server.agent(json!({"delegate_models": [MODEL], "budget": budget(100_000, 9_000_000)}));
    let task = server.send(&agent, "root");
    assert!(text(&server.wait(&task, "braked")["error"]).starts_with("budget_exhausted"));
    assert_eq!(each(&children(&server, &task), "status"), ["braked"]);
    server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget(9_000_000, 9_000_000)}));
    server.wait(&task, "done");
}

#[test]
fn cancelling_a_parent_ends_its_children_and_cancelling_a_child_only_it() {
    let world = world(|request| match at(request) {
        ("root", 0) => delegate(&["sleeper", "publisher"]),
        ("root", _) => done(),
        ("sleeper", _) => bash("touch begun; sleep 600"),
        _ => bash("publish"),
    });
    let server = world.serve();
    let agent = server.agent(json!({"delegate_models": [MODEL], "policy": server.policy(ASKS)}));
    let start = || {
        let task = server.send(&agent, "root");
        wait_for_change(&server, &task, "begun");
        server.pending(&task, 1);
        task
    };
    let cancel = |task: &str| server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true}));
    let task = start();
    cancel(&task);
    server.wait(&task, "cancelled");
    assert_eq!(
        (each(&children(&server, &task), "status"), server.descendants()),
        (vec![json!("cancelled"); 2], vec![])
    );

    let task = start();
    children(&server, &task).iter().for_each(|child| drop(cancel(text(&child["id"]))));
    server.wait(&task, "done");
    assert!(world.mock.last().results.iter().all(|result| result.text.contains("cancelled")));
}

#[test]
fn a_task_can_leave_work_for_later_and_for_named_agents() {
    let world = world(|request| match at(request) {
        ("root", 0) => Turn::call("schedule_task", json!({"text": "soon", "delay_seconds": 1}))
            .and_call("schedule_task", json!({"text": "tomorrow", "delay_seconds": 86_400}))
            .and_call("send_task", json!({"agent": "friend", "text": "yours"}))
            .and_call("send_task", json!({"agent": "stranger", "text": "not yours"})),
        _ => done(),
    });
    let server = world.serve();
    for name in ["friend", "stranger"] {
        server.agent(json!({"name": name}));
    }
    let agent = server.agent(json!({"send_to": ["friend"], "policy": server.policy(ASKS)}));
    server.wait(&server.send(&agent, json!({"text": "root", "metadata": {"team": "a"}})), "done");
    let tasks = server.list("/v1/tasks?metadata.team=a");
    assert_eq!(
        (each(&tasks, "text"), each(&tasks, "source")),
        (
            ["yours", "tomorrow", "soon", "root"].map(Value::from).into(),
            ["agent", "self", "self", "api"].map(Value::from).into()
        )
    );
    for index in [0, 2] {
        server.wait(text(&tasks[index]["id"]), "done");
    }
    let live = server.get(&format!("/v1/agents/{agent}"));
    assert_eq!(
        (&live["status"], &live["next_wake_at"], &server.task(text(&tasks[1]["id"]))["status"]),
        (&json!("idle"), &tasks[1]["wake_at"], &json!("queued"))
    );
}

#[test]
fn tasks_that_ask_for_tasks_cannot_go_on_for_ever() {
    let again = || {
        Turn::call("schedule_task", json!({"text": "again"}))
            .and_call("send_task", json!({"agent": "echo", "text": "again"}))
    };
    let world = scripted([again(), done()]);
    let server = world.serve();
    server.agent(json!({"name": "echo", "send_to": ["echo"], "policy": server.policy(ASKS)}));
    server.send("echo", "start");
    until("the agent to rest", || (server.get("/v1/agents/echo")["status"] == "idle").then_some(()));
    assert_eq!(each(&server.list("/v1/tasks"), "status"), ["done"; 65]);
}
