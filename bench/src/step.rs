//! The time that a step with a shell command adds to a bare loop.
//!
//! A step's time is the gap between two requests as the mock model sees them. The bare loop sends the same requests to
//! the same mock and runs the same command, with no gate, budget, record or sandbox.

use std::{
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{MockModel, Turn},
    world::Api,
};
use serde_json::json;

use crate::measure::{median, row, world};

const STEPS: usize = 100;
const ROUNDS: usize = 7;

pub fn run() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    let world = world(MockModel::start(move |request| {
        noted.lock().expect("no panic").push(Instant::now());
        if request.turn < STEPS { Turn::call("Bash", json!({"command": "true"})) } else { Turn::text("Done.") }
    }));
    let gap = || -> Duration {
        let times = std::mem::take(&mut *arrivals.lock().expect("no panic"));
        median(times.windows(2).map(|pair| pair[1] - pair[0]).collect())
    };
    let server = world.serve();
    let agent = server.agent(json!({"policy": "default"}));
    let (mut governed, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let sent = world.mock.count();
        let task = server.send(&agent, "step");
        world.mock.block_for(sent + STEPS + 1);
        server.wait(&task, "done");
        governed.push(gap());
        let model = Api::new(&world.mock.url(), "").with_header("anthropic-version", "2023-06-01");
        for request in &world.mock.requests()[sent..] {
            assert_eq!(model.try_raw("POST", "/v1/messages", request.body.to_vec()).expect("the mock").status, 200);
            Command::new("bash").args(["-c", "true"]).env_clear().env("LANG", "C.UTF-8").output().expect("bash");
        }
        bare.push(gap());
    }
    let (governed, bare) = (median(governed), median(bare));
    row("bare loop", format!("{bare:.2?}"));
    row("Remit", format!("{governed:.2?} ({:.2}x)", governed.div_duration_f64(bare)));
    row("added by Remit (target 1 ms)", format!("{:.2?}", governed.saturating_sub(bare)));
}
