//! Completion windows: prices, fan-out, and a transcript that does not depend on them.

use remit_testkit::model::{PLAIN_MODEL, Turn};
use serde_json::{Value, json};

use crate::{scripted, support::*, world};

#[test]
fn a_task_inherits_its_agents_window_or_picks_its_own_price_tier() {
    let world = scripted([done().usage(1_000, 1_000)]);
    let server = world.serve();
    let agent = server.agent(json!({"completion_window": "flex"}));
    for (asked, window, cost) in
        [(Value::Null, "flex", 9_000), (json!("standard"), "standard", 13_500), (json!("asap"), "asap", 18_000)]
    {
        let task = server.wait(&server.send(&agent, json!({"text": "work", "window": asked})), "done");
        assert_eq!((text(&task["window"]), number(&task["spent_micro_usd"])), (window, cost));
        assert_eq!(world.mock.last().service_tier.as_deref() == Some("flex"), window == "flex");
        assert!(world.mock.last().system.contains("about 8"));
    }
}

#[test]
fn an_undeclared_window_is_refused_with_nothing_spent() {
    let world = scripted([done()]);
    let server = world.serve();
    let agent = server.agent(json!({"model": PLAIN_MODEL}));
    server
        .request("PATCH", &format!("/v1/agents/{agent}"), json!({"completion_window": "flex"}))
        .refused(400, "window_unavailable");
    let send = |window: &str| {
        server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work", "window": window}))
    };
    send("standard").refused(400, "window_unavailable");
    assert!(text(&send("quick").refused(400, "invalid_input")["message"]).contains("asap, standard, flex"));
    assert_eq!((world.mock.count(), server.list("/v1/tasks").len()), (0, 0));
}

/// Twelve calls on three files, drawn from the task's text and the turn.
fn random_turn(seed: u64) -> Turn {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..12).fold(Turn::empty(), |turn, call| {
        let file = format!("{}.txt", random.u8(..3));
        match random.u8(..10) {
            0 => turn.and_call("Write", json!({"file_path": file, "content": format!("written {call}\n")})),
            1 => turn.and_call("Bash", command(&format!("echo appended {call} >> {file}; cat {file}"))),
            2 => turn.and_call("Edit", json!({"file_path": file, "old_string": "written", "new_string": "edited"})),
            3 => turn.and_call("nothing", json!({})),
            4 | 5 => turn.and_call("Grep", json!({"pattern": "ed", "path": file})),
            _ => turn.and_call("Read", json!({"file_path": file})),
        }
    })
}

#[test]
fn every_window_gives_the_transcript_that_sequential_execution_gives() {
    let world = world(|request| match request.turn {
        turn @ ..3 => random_turn(request.user_texts[0].parse::<u64>().unwrap() * 3 + turn as u64),
        _ => done(),
    });
    let server = world.serve();
    let agents = ["flex", "standard", "asap"]
        .map(|window| server.agent(json!({"completion_window": window, "limits": {"maxToolCallsPerTurn": 12}})));
    let mut widest = [1; 3];
    for seed in 0..12 {
        let tasks = agents.each_ref().map(|agent| server.send(agent, seed.to_string()));
        let transcripts = tasks.each_ref().map(|task| {
            server.wait(task, "done");
            (each(&server.list(&format!("/v1/tasks/{task}/transcript")), "parts"), server.diff(task))
        });
        assert!(transcripts[0] == transcripts[1] && transcripts[0] == transcripts[2], "seed {seed}");
        for (widest, task) in widest.iter_mut().zip(&tasks) {
            *widest = server
                .facts(task, "parallel_dispatch")
                .iter()
                .map(|wave| wave["tool_call_ids"].as_array().unwrap().len())
                .fold(*widest, usize::max);
        }
    }
    assert_eq!(widest, [1, 2, 4]);
}
