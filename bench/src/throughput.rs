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
    measure::{expect_no_failure, median, row},
    quick::{MODEL, Quick, Seen},
};

const TASKS: usize = 32;
const STEPS: usize = 200;
const ROUNDS: usize = 7;

pub fn run() {
    let quick = Quick::start(STEPS, "Read", json!({"file_path": "note.txt"}));
    let mut world = quick.world(None);
    measure("SQLite (target 2,600)", &quick, &world, Some(Duration::ZERO));

    write(&world.path("slow.c"), include_str!("../peers/slow_flush.c"));
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o", "slow.so", "slow.c"]).current_dir(world.path("")).status();
    assert!(built.expect("a C compiler").success());
    world.env.push(("LD_PRELOAD".to_owned(), world.path("slow.so").display().to_string()));
    measure("SQLite, every flush delayed by 5 ms (target 1,000)", &quick, &world, Some(Duration::from_millis(5)));

    let postgres = std::env::var("REMIT_TEST_POSTGRES").expect("REMIT_TEST_POSTGRES, which `make bench` sets");
    measure("PostgreSQL (target 1,000)", &quick, &quick.world(Some(postgres)), None);
}

/// Remit takes turns with its floors, if it has any, whose flushes are delayed by `delay`.
fn measure(name: &str, quick: &Quick, world: &World, delay: Option<Duration>) {
    let folder = world.project("notes", &[("note.txt", "A line.\n")]);
    let (server, note) = (world.serve(), &folder.join("note.txt"));
    let (workspace, limits) = (json!({"kind": "local_copy", "path": folder}), json!({"maxTurnsPerTask": STEPS + 1}));
    let agent = server.agent(
        json!({"model": MODEL, "policy": "default", "concurrency": TASKS, "workspace": workspace, "limits": limits}),
    );
    let floors = delay.map(|delay| Stores::ALL.map(|it| Floor::new(&world.path(""), it, delay)));
    let (api, mut times): (&Api, [Vec<Duration>; 6]) = (&server, Default::default());
    for round in 0..ROUNDS {
        let before = used(world, server.pid());
        let (tasks, seen, took) = at_once(quick, |_| api.send(&agent, "read"));
        let after = used(world, server.pid());
        tasks.iter().for_each(|task| drop(server.wait(task, "done")));
        expect_no_failure(&server, &tasks[0]);
        let like: Vec<_> = (0..=STEPS).filter_map(|turn| seen.iter().copied().find(|it| it.turn == turn)).collect();
        let least = |floor: &Floor| at_once(quick, |task| floor.run(round * TASKS + task, quick, &like, Some(note))).2;
        let figures = [took, after[0] - before[0], after[1] - before[1]].into_iter();
        for (times, time) in times.iter_mut().zip(figures.chain(floors.iter().flatten().map(least))) {
            times.push(time / (TASKS * STEPS) as u32);
        }
    }
    let rate = |each: Duration, cores: usize| format!("{:.0}", cores as f64 / each.as_secs_f64());
    let rates = |times: &[Duration]| {
        let mut times = times.to_vec();
        times.sort();
        let [most, usual, fewest] = [0, ROUNDS / 2, ROUNDS - 1].map(|at| rate(times[at], 1));
        format!("{usual} steps a second, from {fewest} to {most}")
    };
    row(name, rates(&times[0]));
    let cores = thread::available_parallelism().expect("Linux").get();
    for (times, (whose, cores)) in times[1..].iter().zip([("the writer's", 1), ("the machine's", cores)]) {
        let each = median(times.clone());
        row(&format!("    {whose} CPU for each"), format!("{each:.2?}, so at most {}", rate(each, cores)));
    }
    if floors.is_some() {
        Stores::ALL.iter().zip(&times[3..]).for_each(|(stores, times)| row(stores.name(), rates(times)));
    }
}

/// Starts every task. Gives what each start returned, the model's requests, and the time until the last of those.
fn at_once<T: Send>(quick: &Quick, start: impl Fn(usize) -> T + Sync) -> ([T; TASKS], Vec<Seen>, Duration) {
    let (start, started) = (&start, Instant::now());
    let tasks = thread::scope(|scope| {
        std::array::from_fn(|task| scope.spawn(move || start(task))).map(|it| it.join().expect("a task"))
    });
    let seen = quick.take(TASKS * (STEPS + 1));
    let took = seen[seen.len() - 1].at - started;
    (tasks, seen, took)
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
