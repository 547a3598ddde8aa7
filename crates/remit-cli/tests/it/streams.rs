//! The log: its two sequences, pages, live streams and retention.

use remit_testkit::{
    model::{Hold, Request, Turn},
    world::{Server, World, until},
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

fn positions(frames: impl Iterator<Item = (Option<u64>, Value)>) -> Vec<u64> {
    frames.filter_map(|(id, _)| id).collect()
}

#[test]
fn both_sequences_are_gapless_when_tasks_run_side_by_side() {
    let world = scripted([bash("true"), idle_call(), done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let tasks: Vec<_> = (0..12).map(|_| server.send(&agent, "work")).collect();
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    let log = server.list(&format!("/v1/agents/{agent}/events"));
    assert_eq!(each(&log, "seq"), Vec::from_iter(1..=log.len()));
    for task in &tasks {
        let own = server.events(task);
        assert_eq!(each(&own, "task_seq"), Vec::from_iter(1..=own.len()));
        assert_eq!(own, log.iter().filter(|event| event["task_id"] == *task).cloned().collect::<Vec<_>>());
    }
    let page = server.get(&format!("/v1/agents/{agent}/events?after=20&limit=5"));
    assert_eq!(page, json!({"items": log[20..25], "next_cursor": "25", "earliest_seq": 1, "truncated": false}));
}

#[test]
fn a_task_records_its_manifest_and_each_kind_of_event_in_order() {
    let world = scripted([Turn::text("Looking.").and_call("Bash", command("echo hi")), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "done");
    let events = server.events(&task);
    let kinds = "declared task_started status_changed budget turn_started tools_offered text_delta usage tool_call verdict tool_result \
        budget turn_started text_delta usage status_changed task_finished";
    assert_eq!(each(&events, "kind"), Vec::from_iter(kinds.split(' ')));
    let manifest = &events[0]["data"];
    assert_eq!(
        (&manifest["transport"], &manifest["strategy"]["fan_out"], &manifest["limits"]["maxDepth"]),
        (&json!("anthropic"), &json!(4), &json!(1))
    );
    assert_eq!(manifest["grants"], json!(world.mock.last().tools));
    assert!(
        text(&manifest["harness_build"]).starts_with("remit ") && text(&manifest["tool_schema_sha256"]).len() == 64
    );
    assert_eq!((&events[8]["data"]["input"], text(&events[10]["data"]["output"]).trim()), (&command("echo hi"), "hi"));
    let transcript = server.list(&format!("/v1/tasks/{task}/transcript"));
    assert_eq!(each(&transcript, "role"), ["user", "assistant", "tool", "assistant"]);
}

#[test]
fn text_streams_live_and_is_stored_once() {
    let (start, hold) = (Hold::new(), Hold::new());
    let world = scripted([idle_call().held(&start), Turn::chunks(["Héllo ", "wörld"]).held_after(1, &hold)]);
    let server = world.serve();
    let stream =
        server.stream("POST", &format!("/v1/agents/{}/tasks", server.agent(json!({}))), json!({"text": "Greet"}));
    let task = stream.header("remit-task-id").to_owned();
    start.release();
    let mut deltas = stream
        .filter(|(_, event)| event["kind"] == "text_delta")
        .map(|(id, event)| (id.is_some(), event["data"]["offset"].clone(), event["data"]["text"].clone()));
    assert_eq!(deltas.next(), Some((false, json!(0), json!("Héllo "))));
    assert_eq!(server.task(&task)["status"], "running");
    hold.release();
    assert_eq!(Vec::from_iter(deltas), [(false, json!(6), json!("wörld")), (true, json!(0), json!("Héllo wörld"))]);
}

#[test]
fn an_ended_tasks_stream_resumes_exactly_after_a_restart() {
    let world = scripted([idle_call(), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "done");
    let last = server.events(&task).len() as u64;
    drop(server);
    let server = world.serve();
    let resume = |id: u64| {
        positions(server.with_header("Last-Event-ID", &id.to_string()).stream(
            "GET",
            &format!("/v1/tasks/{task}/events?after=1"),
            Value::Null,
        ))
    };
    assert_eq!(resume(last - 3), [last - 2, last - 1, last]);
    assert_eq!(resume(last), [0; 0]);
}

#[test]
fn a_dropped_stream_resumes_exactly_while_events_still_come() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match request.turn {
        15 => idle_call().held(&held),
        ..40 => idle_call(),
        _ => done(),
    });
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    let path = format!("/v1/tasks/{task}/events");
    assert_eq!(positions(server.stream("GET", &path, Value::Null).take(70)), Vec::from_iter(1..=70));
    let resumed = server.with_header("Last-Event-ID", "70").stream("GET", &path, Value::Null);
    hold.release();
    let (resumed, all) = (positions(resumed), server.events(&task).len() as u64);
    assert!(all > 200);
    assert_eq!(resumed, Vec::from_iter(71..=all));
}

#[test]
fn a_stream_that_is_refused_creates_no_task() {
    let world = scripted([]);
    let server = world.serve();
    let path = format!("/v1/agents/{}/tasks", server.agent(json!({})));
    let api = server.with_header("accept", "text/event-stream").with_header("Last-Event-ID", "x");
    api.request("POST", &path, json!({"text": "work"})).refused(400, "invalid_input");
    assert!(server.list("/v1/tasks").is_empty());
}

#[test]
fn a_reader_that_never_reads_slows_no_task_and_loses_nothing() {
    let world =
        world(
            |request| {
                if request.turn < 12 { Turn::text("x".repeat(30_000)).and_call("nothing", json!({})) } else { done() }
            },
        );
    let server = world.serve();
    let agent = server.agent(json!({}));
    let stalled = server.stream("GET", &format!("/v1/agents/{agent}/events"), Value::Null);
    let tasks: Vec<_> = (0..24).map(|_| server.send(&agent, "work")).collect();
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    let all = server.list(&format!("/v1/agents/{agent}/events")).len();
    assert_eq!(Vec::from_iter(stalled.filter_map(|(id, _)| id).take(all)), Vec::from_iter(1..=all as u64));
}

#[test]
fn retention_spares_unfinished_tasks_and_says_what_it_removed() {
    let world =
        world(
            |request| {
                if request.mentions("linger") { Turn::call("message_user", json!({"text": "Well?"})) } else { done() }
            },
        );
    world.configure("keep_events = 20");
    let server = world.serve();
    let agent = server.agent(json!({}));
    let parked = server.send(&agent, "linger");
    server.wait(&parked, "waiting");
    let parked_events = server.events(&parked);
    let tasks: Vec<_> =
        (0..6).map(|_| text(&server.wait(&server.send(&agent, "work"), "done")["id"]).to_owned()).collect();

    let path = format!("/v1/agents/{agent}/events");
    let page = until("retention", || {
        Some(server.get(&path))
            .filter(|page| page["items"].as_array().unwrap().len() <= 30 && page["truncated"] == true)
    });
    let earliest = number(&page["earliest_seq"]);
    assert!(page["items"].as_array().unwrap().len() >= 20 && page["items"][0]["seq"] == earliest);
    assert_eq!(server.stream("GET", &path, Value::Null).header("remit-truncated"), "true");
    let last = page["items"].as_array().unwrap().last().unwrap()["seq"].clone();
    assert_eq!(server.get(&format!("{path}?after={}", number(&last) - 20))["truncated"], false);
    assert_eq!(server.events(&parked), parked_events);
    assert_eq!(server.get(&format!("/v1/tasks/{}/events", tasks[0]))["truncated"], true);
    assert_eq!(server.task(&tasks[0])["result"], "Done.");
}

#[test]
fn a_stream_that_retention_overtakes_says_so() {
    let world = world(|request| match request.turn {
        0 if request.mentions("long") => Turn::call("message_user", json!({"text": "Well?"})),
        _ => done(),
    });
    world.configure("keep_events = 0");
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"sandbox": "none"}}));
    let task = server.send(&agent, "long");
    server.wait(&task, "waiting");
    // Far more than a socket holds, so the server's own place in the log falls behind too.
    for _ in 0..24 {
        server.post(&format!("/v1/tasks/{task}/steer"), json!({"text": "x".repeat(1 << 20)}));
    }
    let logs = [format!("/v1/agents/{agent}/events"), format!("/v1/tasks/{task}/events")];
    let stalled = logs.each_ref().map(|log| server.stream("GET", log, Value::Null));
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    let later = server.send(&agent, "work");
    let pruned = |task: &str| server.get(&format!("/v1/tasks/{task}/events?limit=1"))["truncated"] == true;
    until("retention", || (pruned(&task) && pruned(&later)).then_some(()));

    for (log, mut stream) in logs.iter().zip(stalled) {
        assert_eq!(stream.header("remit-truncated"), "false");
        let mut next = 1;
        let (id, gap) = loop {
            match stream.next().expect("word of the gap") {
                (id, event) if event["kind"] == "truncated" => break (id, event),
                (id, _) => assert_eq!(id, Some(next)),
            }
            next += 1;
        };
        assert!(id.is_none() && next > 1 && number(&gap["data"]["earliest_seq"]) > next as i64, "{gap}");
        let (_, first) = server.stream("GET", log, Value::Null).next().unwrap();
        assert_eq!((&first["kind"], &first["data"]["earliest_seq"]), (&gap["kind"], &server.get(log)["earliest_seq"]));
    }
}

/// Two tasks that take turns in the log. One reply of each has more events than a stored row takes.
fn interleaved(world: &World) -> (Server, String, [String; 2]) {
    let server = world.serve();
    let agent = server.agent(json!({"concurrency": 2, "limits": {"maxToolCallsPerTurn": 32}}));
    let tasks = [(); 2].map(|()| server.send(&agent, "work"));
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    (server, agent, tasks)
}

fn busy(request: &Request) -> Turn {
    let read = json!({"file_path": "absent"});
    match request.turn {
        3 => (1..32).fold(Turn::call("Read", read.clone()), |turn, _| turn.and_call("Read", read.clone())),
        0..40 => Turn::call("Read", read),
        _ => done(),
    }
}

#[test]
fn a_page_from_any_position_is_that_part_of_the_whole_log() {
    let world = world(busy);
    let (server, agent, tasks) = interleaved(&world);
    let items = |path: String| server.get(&path)["items"].as_array().unwrap().clone();
    let whole = items(format!("/v1/agents/{agent}/events?limit=1000"));
    assert_eq!(each(&whole, "seq"), (1..=whole.len()).collect::<Vec<_>>());
    let mut logs = vec![(format!("agents/{agent}"), whole.clone())];
    for task in &tasks {
        let own: Vec<_> = whole.iter().filter(|event| event["task_id"] == **task).cloned().collect();
        assert!(own.len() > 300 && own[own.len() - 1]["kind"] == "task_finished");
        server.get(&format!("/v1/tasks/{task}/receipt"));
        logs.push((format!("tasks/{task}"), own));
    }
    for (log, all) in &logs[..2] {
        for after in (0..140).chain(all.len() - 40..=all.len()) {
            let limit = [1, 2, 31, 32, 33, 70, 5][after % 7];
            let page = items(format!("/v1/{log}/events?after={after}&limit={limit}"));
            assert_eq!(page, all[after..all.len().min(after + limit)], "{log} after {after}");
        }
    }
}

#[test]
fn retention_removes_all_of_a_long_log() {
    let world = world(busy);
    world.configure("keep_events = 0");
    let _running = interleaved(&world);
    until("the events to go", || (world.sql("SELECT COUNT(*) FROM events") == ["0"]).then_some(()));
}
