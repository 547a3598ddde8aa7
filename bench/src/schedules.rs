//! Schedules that all come due in one minute: whether each fires exactly once, and how soon its task exists.
//!
//! The tasks then run against the mock model, beside the firing. `REMIT_BENCH_SCHEDULES` sets another number.

use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use remit_testkit::model::{MockModel, Turn};
use serde_json::{Value, json};

use crate::measure::{median, row, world};

const PER_AGENT: usize = 100;

pub fn run() {
    let count = std::env::var("REMIT_BENCH_SCHEDULES").map_or(10_000, |count| count.parse().expect("a number"));
    let world = world(MockModel::scripted([Turn::text("Done.")]));
    let server = world.serve();
    let due = Timestamp::from_second((Timestamp::now().as_second() + 75) / 60 * 60).expect("a time");
    let entries =
        (0..count).map(|n| json!({"cron": due.strftime("%M %H %d %m *").to_string(), "text": format!("Job {n}")}));
    for schedule in entries.collect::<Vec<_>>().chunks(PER_AGENT) {
        server.agent(json!({"schedule": schedule}));
    }
    assert!(Timestamp::now() < due, "the schedules were not all made before their minute");
    let deadline = Instant::now() + Duration::from_secs(900);
    while world.mock.count() < count {
        assert!(Instant::now() < deadline, "only {} tasks ran", world.mock.count());
        thread::sleep(Duration::from_millis(100));
    }
    let all_ran = Timestamp::now().duration_since(due);

    let tasks = server.list("/v1/tasks");
    let triggers: HashSet<_> = tasks.iter().map(|task| task["trigger_id"].to_string()).collect();
    assert_eq!((tasks.len(), triggers.len()), (count, count), "each schedule has exactly one task");
    assert_eq!(world.sql("SELECT COUNT(*) FROM fires"), [count.to_string()], "each schedule has exactly one fire");
    let created =
        |task: &Value| task["created_at"].as_str().and_then(|at| at.parse::<Timestamp>().ok()).expect("a time");
    let delays: Vec<_> =
        tasks.iter().map(|task| created(task).duration_since(due)).map(SignedDuration::unsigned_abs).collect();
    row("schedules due in one minute, each fired once", count);
    row("from the minute to its task, last (target 60 s)", format!("{:.2?}", delays.iter().max().expect("a task")));
    row("from the minute to its task, median", format!("{:.2?}", median(delays)));
    row("from the minute until all have called the model", format!("{:.2?}", all_ran.unsigned_abs()));
}
