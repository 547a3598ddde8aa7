//! How long a person or a client waits: for a first result, for a token, and for an approval to take effect.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant, UNIX_EPOCH},
};

use remit_testkit::{
    model::{Hold, MockModel, Turn},
    world::Stream,
};
use serde_json::{Value, json};

use crate::measure::{median, row, world};

const ROUNDS: usize = 301;
/// While SQLite's log first grows its flushes are slower, so these first rounds are also given apart.
const EARLY: usize = 15;

fn reach(stream: &mut Stream, kind: &str) -> Value {
    stream.find(|(_, event)| event["kind"] == kind).expect("the event").1
}

pub fn run() {
    let holds = Arc::new(Mutex::new(Hold::new()));
    let current = holds.clone();
    let world = world(MockModel::start(move |request| match request.turn {
        0 => Turn::call("Bash", json!({"command": "true"})),
        1 => Turn::call("Bash", json!({"command": "echo $EPOCHREALTIME; publish 2>/dev/null; true"})),
        _ => Turn::chunks(["One", " two"]).held_after(0, &current.lock().expect("no panic")),
    }));
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy("default: allow\nrules: [{ tools: Bash, commands: publish, verdict: approve }]")}));
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..ROUNDS {
        let hold = Hold::new();
        *holds.lock().expect("no panic") = hold.clone();
        let started = Instant::now();
        let mut stream = server.stream("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work"}));
        assert_eq!(reach(&mut stream, "tool_result")["data"]["is_error"], false);
        times[0].push(started.elapsed());

        let approval = json!({"id": reach(&mut stream, "approval_requested")["data"]["approval_id"]});
        reach(&mut stream, "status_changed");
        let decided = UNIX_EPOCH.elapsed().expect("a clock");
        server.decide(&approval, "once");

        reach(&mut stream, "turn_started");
        hold.block_for(1);
        let said = world.mock.last().results[1].text.trim().parse().expect("the time at which the tool started");
        times[1].push(Duration::from_secs_f64(said) - decided);
        let started = Instant::now();
        hold.release();
        reach(&mut stream, "text_delta");
        times[2].push(started.elapsed());
        stream.for_each(drop);
    }
    let early = median(times[0][..EARLY].to_vec());
    let names = [
        "request to first tool result, empty workspace (target 20 ms)",
        "approval to the tool's start, from sleep (target 25 ms)",
        "provider's first token to a watching client (target 2 ms)",
    ];
    names.into_iter().zip(times).for_each(|(name, times)| row(name, format!("{:.2?}", median(times))));
    row(&format!("request to first tool result, in a server's first {EARLY} tasks"), format!("{early:.2?}"));
}
