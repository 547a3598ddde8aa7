//! The time that a step with a shell command adds to a bare loop, and whether it grows with the transcript.
//!
//! A step's time is the gap between the mock's reply and the next request. A bare loop calls the model and runs
//! `bash -c true`, with no gate, budget, record or sandbox. Each contender is set against the bare loop in its language.

use std::{process::Command, time::Duration};

use serde_json::json;

use crate::{
    floor::{Floor, Stores, bash},
    measure::{expect_no_failure, median, python, row},
    quick::{MODEL, Quick, Seen},
};

const STEPS: usize = 100;
const ROUNDS: usize = 9;
const PEERS: &[&str] = &["langgraph==1.3.7", "langgraph-checkpoint-sqlite", "dbos==3.9.0"];

fn gap(seen: &[Seen]) -> Duration {
    median(seen.iter().filter(|seen| seen.turn > 0).map(|seen| seen.gap).collect())
}

pub fn run() {
    let quick = Quick::start(STEPS, "Bash", json!({"command": "true"}));
    let (world, python) = (quick.world(None), python("step-peers", PEERS));
    let server = world.serve();
    let agent = server.agent(json!({"model": MODEL, "policy": "default"}));
    let floors = Stores::ALL.map(|it| Floor::new(&world.path(""), it, Duration::ZERO));
    let mut rounds = [(); 8].map(|()| Vec::new());
    for round in 0..ROUNDS {
        let task = server.send(&agent, "step");
        let seen = quick.take(STEPS + 1);
        server.wait(&task, "done");
        expect_no_failure(&server, &task);
        rounds[0].push(gap(&seen));
        quick.bare_loop(&seen, |_| bash());
        rounds[1].push(gap(&quick.take(STEPS + 1)));
        for (gaps, floor) in rounds[2..].iter_mut().zip(&floors) {
            floor.run(round, &quick, &seen, None);
            gaps.push(gap(&quick.take(STEPS + 1)));
        }
        for (gaps, peer) in rounds[5..].iter_mut().zip(["bare", "langgraph", "dbos"]) {
            let mut command = Command::new(&python);
            command.env_clear().env("LANG", "C.UTF-8").current_dir(world.path("projects"));
            let ran = command
                .args(["-c", include_str!("../peers/step.py"), peer, &quick.address.to_string()])
                .output()
                .expect("python");
            assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
            gaps.push(gap(&quick.take(STEPS + 1)));
        }
    }
    let [remit, bare, least @ .., bare_python, langgraph, dbos] = rounds.map(median);
    let added = |step: Duration, bare: Duration| format!("{step:.2?}, adds {:.2?}", step.saturating_sub(bare));
    row("bare loop, in Rust and in Python", format!("{bare:.2?}, {bare_python:.2?}"));
    row("Remit (target: adds 1 ms at most)", added(remit, bare));
    Stores::ALL.iter().zip(least).for_each(|(stores, step)| row(stores.name(), added(step, bare)));
    row("LangGraph on SQLite, durability sync", added(langgraph, bare_python));
    row("DBOS on SQLite", added(dbos, bare_python));
    let best = (langgraph.min(dbos) - bare_python).div_duration_f64(remit.saturating_sub(bare));
    row("the best peer adds, as a multiple of what Remit adds", format!("{best:.1}x"));
}

pub fn long() {
    const TURNS: usize = 1_020;
    let quick = Quick::start(TURNS, "Bash", json!({"command": "true"}));
    let world = quick.world(None);
    let server = world.serve();
    let agent = server.agent(json!({"model": MODEL, "limits": {"maxTurnsPerTask": 2_000}}));
    let [mut remit, mut bare] = [Vec::new(), Vec::new()];
    for round in 0..=ROUNDS {
        let (task, seen) = (server.send(&agent, "step"), quick.take(TURNS + 1));
        server.wait(&task, "done");
        expect_no_failure(&server, &task);
        // While SQLite's log first grows its flushes are slower, which would flatter late turns.
        if round > 0 {
            quick.bare_loop(&seen, |_| bash());
            bare.extend(quick.take(TURNS + 1));
            remit.extend(seen);
        }
    }
    for (name, turns) in [("turns 2 to 40", 2..40), ("turns 982 to 1,020", 982..TURNS)] {
        let within = |seen: &[Seen]| gap(&Vec::from_iter(seen.iter().copied().filter(|it| turns.contains(&it.turn))));
        let (step, kilobytes) = (within(&remit), remit[turns.end].bytes / 1000);
        row(
            &format!("{name}, requests of up to {kilobytes} kB"),
            format!("{step:.2?}, adds {:.2?}", step.saturating_sub(within(&bare))),
        );
    }
    let [short, long] = [100, 1_000].map(stored);
    row("the database grows, each turn of a task of 100 turns and of 1,000", format!("{short} bytes, {long} bytes"));
}

/// The bytes that a turn adds to the database, with its indexes.
fn stored(turns: usize) -> usize {
    let quick = Quick::start(turns, "Bash", json!({"command": "true"}));
    let world = quick.world(None);
    let server = world.serve();
    let agent = server.agent(json!({"model": MODEL, "limits": {"maxTurnsPerTask": 2_000}}));
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let size = || world.sql(sql)[0].parse::<usize>().expect("a size");
    let before = size();
    server.wait(&server.send(&agent, "step"), "done");
    (size() - before) / turns
}
