//! Steps a second with 32 tasks, each reading a file in its own sandbox. The mock shares the machine.
//!
//! An organisation's writes take turns, so the CPU time of the store's one writer sets a ceiling. On PostgreSQL that
//! includes its back end, which it waits for. The CPU time of the whole machine, mock and sandboxes too, sets another.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use remit_testkit::world::{Api, World, write};
use serde_json::json;

use crate::{
    floor::{Floor, Stores},
    measure::{expect_no_failure, row},
    quick::{MODEL, Quick, Seen},
};

const TASKS: usize = 32;
const STEPS: usize = 200;
const NOTE: &str = "A line.\n";

pub fn run() {
    let quick = Quick::start(STEPS, "Read", json!({"file_path": "note.txt"}));
    let mut world = quick.world(None);
    let seen = measure("SQLite (target 2,600)", &quick, &world);
    floors(&quick, &world, &seen, Duration::ZERO);

    write(&world.path("slow.c"), include_str!("../peers/slow_flush.c"));
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o", "slow.so", "slow.c"]).current_dir(world.path("")).status();
    assert!(built.expect("a C compiler").success());
    world.env.push(("LD_PRELOAD".to_owned(), world.path("slow.so").display().to_string()));
    measure("SQLite, every flush delayed by 5 ms (target 1,000)", &quick, &world);
    floors(&quick, &world, &seen, Duration::from_millis(5));

    let postgres = std::env::var("REMIT_TEST_POSTGRES").expect("REMIT_TEST_POSTGRES, which `make bench` sets");
    measure("PostgreSQL (target 1,000)", &quick, &quick.world(Some(postgres)));
}

/// `seen` has Remit's requests.
fn floors(quick: &Quick, world: &World, seen: &[Seen], delay: Duration) {
    let like: Vec<_> = (0..=STEPS).filter_map(|turn| seen.iter().copied().find(|it| it.turn == turn)).collect();
    let note = world.path("note.txt");
    write(&note, NOTE);
    Stores::show_each(|stores| {
        let (floor, like, note) = (&Floor::new(&world.path(""), stores, delay), &like, &note);
        let started = Instant::now();
        thread::scope(|scope| {
            (0..TASKS).for_each(|task| drop(scope.spawn(move || floor.run(task, quick, like, Some(note)))));
        });
        rate(&quick.take(TASKS * (STEPS + 1)), started)
    });
}

fn rate(seen: &[Seen], started: Instant) -> String {
    format!("{:.0} steps a second", (TASKS * STEPS) as f64 / (seen[seen.len() - 1].at - started).as_secs_f64())
}

fn measure(name: &str, quick: &Quick, world: &World) -> Vec<Seen> {
    let workspace = json!({"kind": "local_copy", "path": world.project("notes", &[("note.txt", NOTE)])});
    let server = world.serve();
    let limits = json!({"maxTurnsPerTask": STEPS + 1});
    let agent = server.agent(
        json!({"model": MODEL, "policy": "default", "concurrency": TASKS, "workspace": workspace, "limits": limits}),
    );
    let api: &Api = &server;
    let (before, started) = (used(world, server.pid()), Instant::now());
    let tasks = thread::scope(|scope| {
        [(); TASKS].map(|()| scope.spawn(|| api.send(&agent, "read"))).map(|sent| sent.join().expect("a task"))
    });
    let seen = quick.take(TASKS * (STEPS + 1));
    let after = used(world, server.pid());
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    expect_no_failure(&server, &tasks[0]);
    let steps = (TASKS * STEPS) as u32;
    row(name, rate(&seen, started));
    let cores = thread::available_parallelism().expect("Linux").get();
    for (at, (whose, cores)) in [("the writer's", 1), ("the machine's", cores)].into_iter().enumerate() {
        let each = (after[at] - before[at]) / steps;
        row(
            &format!("    {whose} CPU for each"),
            format!("{each:.2?}, so at most {:.0}", cores as f64 / each.as_secs_f64()),
        );
    }
    seen
}

/// The CPU time so far of the server's writer, and of the machine.
fn used(world: &World, server: u32) -> [Duration; 2] {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let mut threads = fs::read_dir(format!("/proc/{server}/task")).expect("the server").flatten().map(|it| it.path());
    let writer = threads.find(|thread| read(thread.join("comm")) == "store-writer\n").expect("its writer");
    let numbers = |path| read(path).split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<u64>>();
    let ticks = numbers("/proc/stat".into());
    // The fourth and fifth are idle time.
    let busy: u64 = ticks[..3].iter().chain(&ticks[5..7]).sum();
    let back_ends =
        world.database_url().map(|_| world.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'remit'"));
    let back_end = back_ends.iter().flatten().map(|pid| numbers(format!("/proc/{pid}/schedstat").into())[0]).max();
    [
        Duration::from_nanos(numbers(writer.join("schedstat"))[0] + back_end.unwrap_or(0)),
        Duration::from_millis(10 * busy),
    ]
}
