//! What waiting costs: memory, CPU and start-up with many idle agents and parked tasks, and many tasks at once.

use std::{
    fs::File,
    thread,
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{Hold, MockModel, Turn},
    world::{Server, until},
};
use rustix::fs::{Advice, fadvise};
use serde_json::{Value, json};

use crate::{
    measure::{binary, cpu_time, in_parallel, memory, row, world},
    quick::{MODEL, Quick},
};

const AGENTS: usize = 100_000;
const PARKED: usize = 10_000;
const QUIET: Duration = Duration::from_secs(10);

fn mebibytes(kibibytes: u64) -> String {
    format!("{:.1} MiB", kibibytes as f64 / 1024.0)
}

pub fn idle() {
    // Each task uses its sandbox before it parks.
    let quick = Quick::calling("Bash", &[json!({"command": "ls /"}), json!({"command": "git push"})]);
    let world = quick.world(None);
    let resident = |server: &Server| {
        format!(
            "{}, of which its own {}",
            mebibytes(memory(server.pid(), "Rss")),
            mebibytes(memory(server.pid(), "Anonymous"))
        )
    };
    row("a new server, with the binary as the page cache has it now", resident(&world.serve()));
    // The kernel caches a file that was just written in large pieces, and counts each piece that is touched as resident.
    let file = File::open(binary()).expect("the binary");
    file.sync_all().and_then(|()| Ok(fadvise(&file, 0, None, Advice::DontNeed)?)).expect("the binary");
    let world = quick.world(None);
    let server = world.serve();
    row("a new server, with the binary read from disk (target 25 MiB)", resident(&server));
    let started = Instant::now();
    in_parallel(AGENTS, |n| drop(server.agent(json!({"name": format!("a{n}"), "model": MODEL, "policy": "default"}))));
    row(&format!("creating {AGENTS} agents"), format!("{:.1?}", started.elapsed()));
    let park = |from: usize, count: usize| {
        in_parallel(count, |n| drop(server.send(&format!("a{}", from + n), "publish")));
        quick.take(2 * count);
        until("all to park", || server.get("/v1/agents?status=running&limit=1")["items"][0].is_null().then_some(()));
        until("the sandboxes to end", || server.descendants().is_empty().then_some(()));
        memory(server.pid(), "Rss")
    };
    // The first tasks fill the caches and pools that any load would.
    let (warm, all) = (park(0, PARKED / 5), park(PARKED / 5, PARKED * 4 / 5));
    row("the nursery (PSS), which the first sandbox starts", mebibytes(memory(server.nursery().expect("one"), "Pss")));
    row(&format!("with {PARKED} tasks parked on an approval (target 100 MiB)"), mebibytes(all));
    row(
        "each further parked task (target 4 KiB)",
        format!("{:.2} KiB", (all as f64 - warm as f64) / (PARKED * 4 / 5) as f64),
    );
    drop(server);

    let started = Instant::now();
    let server = world.serve();
    server.get("/v1/agents/a0");
    row("from start to a first answer, after SIGKILL (target 1 s)", format!("{:.0?}", started.elapsed()));
    let cpu = cpu_time(server.pid());
    thread::sleep(QUIET);
    row(
        &format!("CPU in the next {QUIET:?}, and memory"),
        format!("{:.2?}, {}", cpu_time(server.pid()) - cpu, mebibytes(memory(server.pid(), "Rss"))),
    );
    assert_eq!(world.sql("SELECT COUNT(*) FROM tasks WHERE status = 'waiting'"), [PARKED.to_string()]);
}

pub fn wide() {
    const TASKS: usize = 1_000;
    let hold = Hold::new();
    let world =
        world(MockModel::scripted([Turn::call("Bash", json!({"command": "true"})), Turn::text("Done.").held(&hold)]));
    let server = world.serve();
    let agent = server.agent(json!({"concurrency": TASKS}));
    let started = Instant::now();
    let watch = |_| server.stream("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work"}));
    let watchers: Vec<_> = (0..TASKS).map(watch).collect();
    hold.block_for(TASKS);
    row(&format!("until {TASKS} tasks each hold a sandbox and a watcher"), format!("{:.1?}", started.elapsed()));
    row(
        "memory (PSS) of the server, and of all the sandboxes",
        format!("{}, {}", mebibytes(memory(server.pid(), "Pss")), mebibytes(sandboxes(&server))),
    );
    assert!(server.descendants().len() >= TASKS);
    hold.release();
    let done = watchers
        .into_iter()
        .filter_map(Iterator::last)
        .filter(|(_, last): &(_, Value)| last["data"]["status"] == "done")
        .count();
    assert_eq!(done, TASKS);
}

fn sandboxes(server: &Server) -> u64 {
    server.descendants().into_iter().chain(server.nursery()).map(|pid| memory(pid, "Pss")).sum()
}
