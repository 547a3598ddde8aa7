//! SIGKILL at any moment, and SIGTERM.

use std::{collections::BTreeMap, fs, path::Path, thread};

use remit_core::receipt::Receipt;
use remit_testkit::{
    model::{Hold, MODEL, Request, Turn},
    world::{Api, Server, World, until},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

fn is_alive(pid: u32) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_finished_call_keeps_its_result_and_a_cut_off_one_may_have_run() {
    let world = scripted([
        bash("echo a >> log; echo first")
            .and_call("Bash", command("echo b >> log; sleep 600"))
            .and_call("Bash", command("cat log")),
        done(),
    ]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    wait_for_change(&server, &task, "+b");
    let mut sandbox = server.descendants();
    assert!(!sandbox.is_empty());
    sandbox.push(server.nursery().unwrap());
    drop(server);
    until("the sandbox to go", || (!sandbox.iter().copied().any(is_alive)).then_some(()));

    let server = world.serve();
    server.wait(&task, "done");
    let results: Vec<_> = world.mock.last().results.iter().map(|result| result.text.trim().to_owned()).collect();
    assert!(results[0] == "first" && results[1].contains("may have run") && results[2] == "a\nb", "{results:?}");
    assert_eq!(
        (each(&server.facts(&task, "tool_result"), "outcome"), world.mock.count()),
        (["ran", "may_have_run", "ran"].map(Value::from).into(), 2)
    );
}

#[test]
fn a_nursery_that_is_killed_is_replaced_and_takes_no_sandbox_along() {
    let hold = Hold::new();
    let world = scripted([bash("echo kept > /tmp/note"), bash("cat /tmp/note").held(&hold), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"concurrency": 2}));
    let first = server.send(&agent, "work");
    hold.block_for(1);
    let nursery = server.nursery().unwrap();
    kill_process(Pid::from_raw(nursery as i32).unwrap(), Signal::KILL).unwrap();
    let second = server.send(&agent, "work");
    hold.block_for(2);
    hold.release();
    for task in [first, second] {
        server.wait(&task, "done");
        assert_eq!(each(&server.facts(&task, "tool_result"), "is_error"), [false, false]);
    }
    assert!(server.nursery().unwrap() != nursery && server.descendants().is_empty());
}

#[test]
fn a_restart_while_parked_and_a_second_approval_repeat_nothing() {
    let world =
        scripted([bash("echo appended >> log").and_call("Bash", command("echo published >> log; publish")), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"policy": server.policy(ASKS)})), "work");
    server.wait(&task, "waiting");
    drop(server);
    let server = world.serve();
    let approval = server.pending(&task, 1).remove(0);
    assert_eq!(server.decide(&approval, "once"), server.decide(&approval, "once"));
    server.wait(&task, "done");
    assert!(server.diff(&task).ends_with("@@\n+appended\n+published\n"));
}

#[test]
fn sigterm_lets_the_running_call_finish_and_the_next_start_goes_on() {
    let world =
        scripted([bash("touch begun; sleep 2; echo finished").and_call("Bash", command("echo second")), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    let _watcher = server.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    wait_for_change(&server, &task, "begun");
    server.terminate();
    assert!(server.wait_for_exit().success());
    assert_eq!((world.sql("SELECT status FROM tasks"), world.mock.count()), (vec!["queued".to_owned()], 1));
    let server = world.serve();
    server.wait(&task, "done");
    assert_eq!(each(&server.facts(&task, "tool_result"), "outcome"), ["ran", "ran"]);
}

#[test]
fn a_drain_waits_for_children_and_no_longer_than_it_is_told() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match (request.user_texts[0].as_str(), request.turn) {
        ("root", 0) => Turn::call("delegate", json!({"model": MODEL, "text": "child"})),
        ("child", 0) => idle_call().held(&held),
        _ => done(),
    });
    world.configure("drain_seconds = 0");
    let server = world.serve();
    let task = server.send(&server.agent(json!({"delegate_models": [MODEL]})), "root");
    hold.block_for(1);
    server.terminate();
    assert!(server.wait_for_exit().success());

    world.configure("");
    let server = world.serve();
    hold.block_for(2);
    server.terminate();
    until("the drain to begin", || (server.request("GET", "/readyz", Value::Null).status == 503).then_some(()));
    hold.release();
    assert!(server.wait_for_exit().success());
    assert_eq!(world.sql("SELECT status FROM tasks"), ["queued", "queued"]);
    world.serve().wait(&task, "done");
}

/// A task with an approval, a child and a deliverable. Each command with effects leaves one line.
fn eventful(request: &Request) -> Turn {
    match (request.user_texts[0].as_str(), request.turn) {
        ("root", 0) => bash("echo allowed >> log")
            .and_call("Bash", command("echo approved >> log; publish"))
            .and_call("Bash", command("echo denied >> log; forbidden")),
        ("root", 1) => {
            Turn::call("delegate", json!({"model": MODEL, "text": "child"})).and_call("Glob", json!({"pattern": "*"}))
        }
        ("root", 2) => {
            Turn::call("deliver", json!({"kind": "report", "title": "Report", "text": "The report.", "final": true}))
        }
        ("child", 0) => bash("echo child >> log"),
        _ => done(),
    }
}

/// Does what a user's program would. None if the server died on the way.
fn see_through(api: &Api) -> Option<Value> {
    let task =
        api.try_request("POST", "/v1/agents/worker/tasks", json!({"text": "root", "idempotency_key": "once"}))?.ok();
    let path = format!("/v1/tasks/{}", text(&task["id"]));
    let look = || {
        for approval in api.try_request("GET", "/v1/approvals?status=pending", Value::Null)?.json["items"].as_array()? {
            api.try_request(
                "POST",
                &format!("/v1/approvals/{}/decision", text(&approval["id"])),
                json!({"decision": "once"}),
            )?
            .ok();
        }
        api.try_request("GET", &path, Value::Null).map(|reply| reply.json)
    };
    until("the task to end", || {
        Some(look()).filter(|task| task.as_ref().is_none_or(|task| !task["finished_at"].is_null()))
    })
}

/// Kills the server at one point, and in some runs again at a seeded one. Says whether the task got that far.
fn survives(point: u64) -> bool {
    let world = world(eventful);
    let setup = world.serve();
    setup
        .agent(json!({"name": "worker", "policy": setup.policy(ASKS), "delegate_models": [MODEL], "memory": "shared"}));
    drop(setup);
    let dies_at = |point| world.serve_until(point).is_none_or(|server| see_through(&server).is_none());
    let died = dies_at(point);
    let mut random = fastrand::Rng::with_seed(point);
    if died && random.bool() {
        dies_at(random.u64(1..12));
    }
    let server = world.serve();
    check(&world, &server, &see_through(&server).unwrap(), point);
    died
}

fn check(world: &World, server: &Server, task: &Value, point: u64) {
    let (id, tasks) = (text(&task["id"]), server.list("/v1/tasks"));
    assert_eq!((each(&tasks, "status"), &task["result"]), (vec![json!("done"); 2], &json!("Done.")), "point {point}");
    assert_eq!(world.mock.refusals(), [""; 0], "point {point}");
    let log = server.list("/v1/agents/worker/events");
    assert_eq!(each(&log, "seq"), Vec::from_iter(1..=log.len()), "point {point}");

    let mut calls: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for event in log.iter().filter(|event| ["tool_call", "verdict", "tool_result"].contains(&text(&event["kind"]))) {
        calls.entry(text(&event["data"]["tool_call_id"])).or_default().push(event);
    }
    let diff = server.diff(id);
    assert_eq!(calls.len(), 7, "point {point}");
    for events in calls.values() {
        assert_eq!(
            events.iter().map(|event| text(&event["kind"])).collect::<Vec<_>>(),
            ["tool_call", "verdict", "tool_result"],
            "point {point}"
        );
        let outcome = text(&events[2]["data"]["outcome"]);
        let Some(line) = events[0]["data"]["input"]["command"].as_str().and_then(|line| line.split(' ').nth(1)) else {
            assert_eq!(outcome, "ran", "point {point}");
            continue;
        };
        let times = diff.matches(&format!("+{line}\n")).count();
        assert!(
            matches!(
                (line == "denied", outcome, times),
                (true, "denied", 0) | (false, "ran", 1) | (false, "may_have_run", 0 | 1)
            ),
            "point {point}: {line} {outcome} {times}"
        );
    }
    let deliverables = server.list("/v1/agents/worker/deliverables");
    assert_eq!((deliverables.len(), server.list("/v1/approvals").len()), (1, 1), "point {point}");
    assert_eq!(server.get(&format!("/v1/deliverables/{}", text(&deliverables[0]["id"])))["content"], "The report.");

    let metered: i64 =
        log.iter().filter(|event| event["kind"] == "usage").map(|event| number(&event["data"]["cost_micro_usd"])).sum();
    let agent = server.get("/v1/agents/worker");
    assert!(metered >= world.mock.billed_micro_usd(), "point {point}");
    assert_eq!([&task["spent_micro_usd"], &agent["period_spent_micro_usd"]], [metered; 2], "point {point}");
    assert!(
        agent["status"] == "idle" && world.sql("SELECT doc FROM agents")[0].contains("\"reserved\":0"),
        "point {point}"
    );
    let receipt: Receipt = serde_json::from_value(server.get(&format!("/v1/tasks/{id}/receipt"))).unwrap();
    assert_eq!(receipt.verify(&receipt.public_key), Ok(()), "point {point}");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has crash points")]
fn killed_just_before_or_after_any_commit_the_outcome_is_right() {
    let reached = thread::scope(|scope| {
        let lanes = [1, 2, 3]
            .map(|first| scope.spawn(move || (first..).step_by(3).take_while(|point| survives(*point)).count()));
        lanes.map(|lane| lane.join().unwrap()).iter().sum::<usize>()
    });
    assert!(reached >= 40, "only {reached} points were reached");
}
