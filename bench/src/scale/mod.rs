//! Every route, console page, command and SDK call, on a small store and on one with 100,000 tasks and 5 million events.
//!
//! Each case takes turns on the two stores, and its ratio is the large store's median over the small one's. Lists fill
//! a page on both, so a ratio far over 1 shows a scan. The `.txt` files here hold the cases. The run fails if a route,
//! a command or an SDK's method has none.
//!
//! `REMIT_BENCH_TASKS` and `REMIT_BENCH_ROUNDS` set other numbers, and `REMIT_BENCH_CASES` keeps only the cases that
//! hold its text.

mod commands;
mod fixtures;
mod multiply;
mod routes;
mod sdks;
mod store;

use std::{
    env, thread,
    time::{Duration, Instant},
};

use self::store::Store;
use crate::measure::{median, row};

/// A time, or what went wrong.
type Timed = Result<Duration, String>;

pub fn sqlite() {
    run(None, |bench| {
        routes::run(bench);
        commands::run(bench);
        sdks::run(bench);
    });
}

/// Commands and SDKs reach the store through these same routes.
pub fn postgres() {
    run(Some(env::var("REMIT_TEST_POSTGRES").expect("to be run by scripts/with-postgres.sh")), routes::run);
}

fn run(postgres: Option<String>, interfaces: impl FnOnce(&mut Bench)) {
    let tasks = setting("REMIT_BENCH_TASKS", 100_000);
    let events = tasks / 10;
    let started = Instant::now();
    let stores = thread::scope(|scope| {
        let build = |tasks| {
            let postgres = postgres.clone();
            scope.spawn(move || Store::build(postgres, tasks, events))
        };
        [build(0), build(tasks)].map(|built| built.join().expect("a store"))
    });
    let count = |name: &str, sql: &str| {
        let [small, large] = stores.each_ref().map(|store| store.world.sql(sql));
        row(name, format!("{:>9} {:>9}", small[0], large[0]));
    };
    count("events", "SELECT CAST(SUM(n) AS BIGINT) FROM (SELECT MAX(task_seq) AS n FROM events GROUP BY task_id) t");
    for table in ["tasks", "agents", "approvals", "deliveries", "fires", "spend", "audit"] {
        count(&format!("rows of {table}"), &format!("SELECT COUNT(*) FROM {table}"));
    }
    row("building both took", format!("{:.0?}", started.elapsed()));

    let mut bench = Bench { stores: &stores, interfaces: Vec::new(), faults: Vec::new() };
    interfaces(&mut bench);
    println!("\n### On the large store, leaving out the cases marked *");
    bench.interfaces.iter_mut().for_each(Interface::summarise);
    row("the whole run took", format!("{:.0?}", started.elapsed()));
    assert!(bench.faults.is_empty(), "\n{}", bench.faults.join("\n"));
}

struct Bench<'a> {
    /// The small one, and the large one.
    stores: &'a [Store; 2],
    interfaces: Vec<Interface>,
    faults: Vec<String>,
}

struct Interface {
    name: &'static str,
    rounds: usize,
    /// Each case, with its time on the large store and its ratio.
    figures: Vec<(String, Duration, f64)>,
}

impl Bench<'_> {
    fn begin(&mut self, name: &'static str, rounds: usize) {
        println!("\n### {name}: small, large, ratio");
        self.interfaces.push(Interface { name, rounds: setting("REMIT_BENCH_ROUNDS", rounds), figures: Vec::new() });
    }

    /// `once` is told which store to use. A case marked `*` returns all that there is, and runs once.
    fn time(&mut self, case: &str, mut once: impl FnMut(usize) -> Timed) {
        if env::var("REMIT_BENCH_CASES").is_ok_and(|wanted| !case.contains(&wanted)) {
            return;
        }
        let (interface, whole) = (self.interfaces.last_mut().expect("an interface"), case.starts_with('*'));
        let (warming, rounds) = if whole { (0, 1) } else { (1, interface.rounds) };
        let times: Result<Vec<_>, String> = (0..warming + rounds).map(|_| Ok([once(0)?, once(1)?])).collect();
        let [small, large] = match times {
            Ok(times) => [0, 1].map(|store| median(times[warming..].iter().map(|pair| pair[store]).collect())),
            Err(fault) => {
                row(case, "failed");
                return self.faults.push(format!("{}: {case}: {fault:.400}", interface.name));
            }
        };
        let (name, ratio) = (case.split(" {").next().unwrap_or(case), large.div_duration_f64(small));
        row(name, format!("{small:>9.2?} {large:>9.2?} {ratio:>7.2}"));
        interface.figures.extend((!whole).then(|| (name.to_owned(), large, ratio)));
    }

    fn expect_cases(&mut self, uncovered: impl IntoIterator<Item = String>, file: &str) {
        self.faults.extend(uncovered.into_iter().map(|name| format!("{name} has no case in bench/src/scale/{file}")));
    }
}

impl Interface {
    fn summarise(&mut self) {
        let Self { name, figures, .. } = self;
        figures.sort_by_key(|(_, time, _)| *time);
        let Some((slowest, most, _)) = figures.last().cloned() else { return };
        let (count, time) = (figures.len(), figures[figures.len() / 2].1);
        figures.sort_by(|(.., a), (.., b)| a.total_cmp(b));
        let (ratio, (worst, _, highest)) = (figures[count / 2].2, &figures[count - 1]);
        let over = figures.iter().filter(|(.., ratio)| *ratio > 2.0).count();
        println!("{name}: {count} cases, median {time:.2?}, median ratio {ratio:.2}, {over} with a ratio over 2");
        println!("    slowest: {most:.2?}, {slowest}\n    worst ratio: {highest:.2}, {worst}");
    }
}

fn setting(name: &str, usual: usize) -> usize {
    env::var(name).map_or(usual, |count| count.parse().expect("a number"))
}

/// The lines of a table, without its comments.
fn cases(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn unmarked(case: &str) -> &str {
    case.trim_start_matches("* ")
}
