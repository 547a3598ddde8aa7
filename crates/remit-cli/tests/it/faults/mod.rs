//! Faults under mixed load, and a checker that confirms the promises from the outside.
//!
//! `REMIT_TEST_SEED` repeats a run's choices. How they meet the server's own timing differs from run to run.

mod check;
mod client;
mod forgeries;
mod keys;
mod machine;
mod outside;
mod rig;
mod soak;

use std::collections::BTreeMap;

use serde_json::Value;

use self::{
    check::{Evidence, check},
    rig::{Fault, Rig},
};

/// Whether an event shows that the fault has met work in flight. The others see to that as they strike.
fn is_trace_of(fault: Fault, event: &Value) -> bool {
    let data = &event["data"];
    match fault {
        Fault::Kill => data["cause"] == "recovered",
        Fault::Stall | Fault::Cut | Fault::Garble => data["cause"] == "model_call",
        Fault::Sandbox => data["outcome"] == "may_have_run" && data["tool"] == "Bash",
        Fault::HungTool => data["outcome"] == "may_have_run" && data["tool"] != "Bash",
        Fault::FullDisk | Fault::Database | Fault::Clock | Fault::IdleReader => true,
    }
}

/// One round, which must keep every promise.
fn endure(rig: &mut Rig, faults: &[Fault], strikes: usize) -> Evidence {
    let evidence = rig.round(faults, strikes, |event| faults.iter().any(|fault| is_trace_of(*fault, event)));
    let breaches = check(&evidence);
    if let Some((_, first)) = breaches.first() {
        let log = evidence.accounts.iter().flat_map(|account| &account.log);
        for event in log.filter(|event| event["task_id"].as_str().is_some_and(|task| first.contains(task))) {
            eprintln!("{} {} {:.300}", event["seq"], event["kind"], event["data"].to_string());
        }
        panic!("REMIT_TEST_SEED={}: {breaches:#?}", rig.seed);
    }
    rig.dismiss(&evidence);
    evidence
}

fn survives(faults: &[Fault], strikes: usize) {
    endure(&mut Rig::start(faults), faults, strikes);
}

#[test]
fn the_promises_hold_through_kills() {
    survives(&[Fault::Kill], 6);
}

#[test]
fn the_promises_hold_through_a_full_disk() {
    survives(&[Fault::FullDisk], 2);
}

#[test]
fn the_promises_hold_through_a_locked_or_restarted_database() {
    survives(&[Fault::Database], 1);
}

#[test]
fn the_promises_hold_through_a_jumping_clock() {
    survives(&[Fault::Clock], 4);
}

#[test]
fn the_promises_hold_through_a_provider_that_stalls_cuts_and_garbles() {
    survives(&[Fault::Stall, Fault::Cut, Fault::Garble], 6);
}

#[test]
fn the_promises_hold_through_sandboxes_that_die() {
    survives(&[Fault::Sandbox], 6);
}

#[test]
fn the_promises_hold_through_a_hung_mcp_server() {
    survives(&[Fault::HungTool], 2);
}

#[test]
fn the_promises_hold_through_a_reader_that_never_reads() {
    survives(&[Fault::IdleReader], 1);
}

/// What many rounds came to.
#[derive(Debug, Default)]
struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    fn add(&mut self, evidence: &Evidence) {
        let log = || evidence.accounts.iter().flat_map(|account| &account.log);
        let count = |field: &str, value: Value| log().filter(|event| event["data"][field] == value).count();
        let counts = [
            ("rounds", 1),
            ("tasks", evidence.tasks.len()),
            ("events", log().count()),
            ("model calls", evidence.seen.bills.len()),
            ("effects", evidence.seen.effects.len()),
            ("effects held against the live log", evidence.seen.heads.len()),
            ("decisions", evidence.acknowledged.decisions.len()),
            ("scheduled tasks", count("source", "schedule".into())),
            ("recoveries", count("cause", "recovered".into())),
            ("reserves charged", count("estimated", true.into())),
            ("calls that may have run", count("outcome", "may_have_run".into())),
            ("brakes", count("status", "braked".into())),
            ("restores", log().filter(|event| event["kind"] == "files_restored").count()),
        ];
        counts.into_iter().for_each(|(name, count)| *self.0.entry(name).or_default() += count);
    }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
#[ignore = "make test-full"]
fn full_a_thousand_kills() {
    let (mut rig, mut tally, mut receipts) = (Rig::start(&[Fault::Kill]), Tally::default(), Vec::new());
    while rig.kills < setting("REMIT_TEST_KILLS", 1000) {
        let evidence = endure(&mut rig, &[Fault::Kill], 20);
        tally.add(&evidence);
        receipts.extend(evidence.tasks.into_iter().map(|(id, record)| (id, record.receipt.chain)));
        eprintln!("{} kills", rig.kills);
    }
    // No later kill has touched an earlier round's record.
    for (task, chain) in receipts {
        let now: Vec<_> =
            serde_json::from_value(rig.api().get(&format!("/v1/tasks/{task}/receipt"))["chain"].take()).unwrap();
        assert!(now.starts_with(&chain), "{task}");
    }
    eprintln!("{} kills: {tally:?}", rig.kills);
}

#[test]
#[ignore = "make test-full"]
fn full_every_fault_mixed() {
    use Fault::*;
    // SQLite cannot be locked from outside the small disk's namespace.
    for last in [FullDisk, Database] {
        let faults = [Kill, Clock, Stall, Cut, Garble, Sandbox, HungTool, IdleReader, last];
        let (mut rig, mut tally) = (Rig::start(&faults), Tally::default());
        (0..setting("REMIT_TEST_ROUNDS", 5)).for_each(|_| tally.add(&endure(&mut rig, &faults, 2 * faults.len())));
        eprintln!("{tally:?}");
    }
}
