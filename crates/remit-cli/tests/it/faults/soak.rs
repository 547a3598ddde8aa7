//! One server, under light load and every fault that it outlives, holds no more at the end than it did early on.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use remit_testkit::world::until;
use serde_json::Value;

use super::{
    Tally, endure,
    rig::{Fault::*, Rig},
    setting,
};

/// The sum of `each` over all that lies below a folder.
fn sum_below(folder: &Path, each: &impl Fn(&fs::DirEntry) -> u64) -> u64 {
    let below = |entry: fs::DirEntry| {
        each(&entry) + if entry.file_type().is_ok_and(|it| it.is_dir()) { sum_below(&entry.path(), each) } else { 0 }
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(below).sum()
}

/// What the server holds at rest, each with how much it may grow from the second quarter of the soak to the last.
fn measure(rig: &Rig, events: usize) -> [(&'static str, u64, u64); 9] {
    let (pid, world) = (rig.machine.server().pid(), &rig.machine.world);
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let status = |field: &str| {
        read("status")
            .lines()
            .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
            .unwrap()
    };
    let is_named = |entry: &fs::DirEntry, start: &str| entry.file_name().to_string_lossy().starts_with(start);
    let kib = |entry: &fs::DirEntry| entry.metadata().map_or(0, |file| file.blocks() / 2);
    let database = match world.database_url() {
        Some(_) => world.sql("SELECT pg_database_size(current_database())")[0].parse().unwrap(),
        None => 1024 * sum_below(&world.data(), &|entry| if is_named(entry, "remit.db") { kib(entry) } else { 0 }),
    };
    let cgroup = |entry: &fs::DirEntry| is_named(entry, &format!("remit-sandbox-{pid}-")).into();
    [
        ("memory in KiB", status("RssAnon:"), 4096),
        ("threads", status("Threads:"), 4),
        // Idle connections come and go.
        ("descriptors", fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64, 4),
        (
            "mounts",
            read("mountinfo").lines().filter(|it| it.contains(world.data().to_str().unwrap())).count() as u64,
            0,
        ),
        ("processes", rig.machine.server().descendants().len() as u64, 0),
        ("cgroups", sum_below("/sys/fs/cgroup".as_ref(), &cgroup), 0),
        ("files", sum_below(&world.data(), &|_| 1), 0),
        (
            "files in KiB",
            sum_below(&world.data(), &|entry| if is_named(entry, "remit.db") { 0 } else { kib(entry) }),
            64,
        ),
        // The ledger is kept for ever, so it may grow with the work, and no faster. The fires that a clock's jump
        // leaves behind move this figure by some hundreds.
        ("database bytes for each event", database / events as u64, 500),
    ]
}

#[test]
#[ignore = "make test-full"]
fn full_soak_leaks_nothing() {
    let faults = [Clock, Stall, Cut, Garble, Sandbox, Sandbox, HungTool, IdleReader, Database];
    let length = Duration::from_secs(60 * setting("REMIT_TEST_MINUTES", 30) as u64);
    let (mut rig, mut tally, mut samples, began) = (Rig::start(&faults), Tally::default(), Vec::new(), Instant::now());
    rig.pace = (2, Duration::from_millis(setting("REMIT_TEST_PAUSE_MS", 600) as u64));
    while began.elapsed() < length {
        let evidence = endure(&mut rig, &faults, faults.len());
        tally.add(&evidence);
        // A task's files are kept until it is erased, and after that none may be left.
        for (task, _) in evidence.tasks.iter().filter(|(_, record)| record.task["parent_id"].is_null()) {
            let erase = || rig.api().request("DELETE", &format!("/v1/tasks/{task}/content"), Value::Null);
            until("a task to be erased", || (erase().status < 300).then_some(()));
        }
        let sample = measure(&rig, tally.0["events"]);
        eprintln!("{:4} s: {:?}", began.elapsed().as_secs(), sample.map(|(_, amount, _)| amount));
        samples.push(sample);
    }
    eprintln!("{tally:?}");

    let quarter = samples.len() / 4;
    // Memory grows through the first rounds, and the first quarter is left out for that.
    assert!(quarter >= 5, "{} rounds are too few to tell", samples.len());
    let mut leaks = Vec::new();
    for (index, (name, _, slack)) in samples[0].into_iter().enumerate() {
        let [early, late] = [quarter, samples.len() - quarter].map(|start| {
            let mut amounts: Vec<_> = samples[start..start + quarter].iter().map(|sample| sample[index].1).collect();
            amounts.sort();
            amounts[quarter / 2]
        });
        eprintln!("{name}: {early}, then {late}");
        leaks.extend((late > early + slack).then_some(name));
    }
    assert_eq!(leaks, [""; 0], "REMIT_TEST_SEED={}", rig.seed);
}
