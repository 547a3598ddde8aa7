//! Steps a second with 32 tasks, each reading a file in its own sandbox. The mock shares the machine.

use std::{process::Command, time::Instant};

use remit_testkit::world::{World, write};
use serde_json::json;

use crate::{
    measure::{cpu_time, expect_no_failure, row},
    quick::{MODEL, Quick},
};

const TASKS: usize = 32;
const STEPS: usize = 200;

pub fn run() {
    let quick = Quick::start(STEPS, "Read", json!({"file_path": "note.txt"}));
    let mut world = quick.world(None);
    measure("SQLite (target 2,600)", &quick, &world);

    write(&world.path("slow.c"), include_str!("../peers/slow_flush.c"));
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o", "slow.so", "slow.c"]).current_dir(world.path("")).status();
    assert!(built.expect("a C compiler").success());
    world.env.push(("LD_PRELOAD".to_owned(), world.path("slow.so").display().to_string()));
    measure("SQLite, every flush delayed by 5 ms (target 1,000)", &quick, &world);

    let postgres = std::env::var("REMIT_TEST_POSTGRES").expect("REMIT_TEST_POSTGRES, which `make bench` sets");
    measure("PostgreSQL (target 1,000)", &quick, &quick.world(Some(postgres)));
}

fn measure(name: &str, quick: &Quick, world: &World) {
    let workspace = json!({"kind": "local_copy", "path": world.project("notes", &[("note.txt", "A line.\n")])});
    let server = world.serve();
    let limits = json!({"maxTurnsPerTask": STEPS + 1});
    let agent = server.agent(
        json!({"model": MODEL, "policy": "default", "concurrency": TASKS, "workspace": workspace, "limits": limits}),
    );
    let (started, cpu) = (Instant::now(), cpu_time(server.pid()));
    let tasks: Vec<_> = (0..TASKS).map(|_| server.send(&agent, "read")).collect();
    let seen = quick.take(TASKS * (STEPS + 1));
    let (elapsed, cpu) = (seen[seen.len() - 1].at - started, cpu_time(server.pid()) - cpu);
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    expect_no_failure(&server, &tasks[0]);
    let steps = (TASKS * STEPS) as u32;
    row(
        name,
        format!(
            "{:.0} steps a second; {:.0?} of the server's CPU each",
            f64::from(steps) / elapsed.as_secs_f64(),
            cpu / steps
        ),
    );
}
