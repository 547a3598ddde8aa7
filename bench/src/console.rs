//! How long the console's pages take with 100,000 tasks stored, one of which has 10,000 events. The target is 50 ms.
//!
//! `REMIT_BENCH_TASKS` sets another number of tasks.

use std::time::Instant;

use remit_testkit::{
    model::{MockModel, Options, Turn},
    world::until,
};
use serde_json::{Value, json};

use crate::measure::{in_parallel, median, row, world};

const AGENTS: usize = 20;
const EVENTS: usize = 10_000;
/// Of approvals, and of questions.
const WAITING: usize = 20;
const ROUNDS: usize = 21;

pub fn run() {
    let tasks: usize = std::env::var("REMIT_BENCH_TASKS").map_or(100_000, |count| count.parse().expect("a number"));
    // A turn of the long task makes four calls, which is more than 16 events.
    let turns = EVENTS / 16;
    let options = Options { context: 1_000_000, record: false, ..Options::default() };
    let world = world(MockModel::start_with(options, move |request| match request.user_texts[0].as_str() {
        "long" if request.turn < turns => {
            (0..4).fold(Turn::text("Looking **further**."), |turn, _| turn.and_call("Glob", json!({"pattern": "*.rs"})))
        }
        "approval" => Turn::call("Bash", json!({"command": "ls && ./deploy"})),
        "question" => Turn::call("message_user", json!({"text": "Which one?"})),
        _ => Turn::text("Done."),
    }));
    let server = world.serve();
    let agent = json!({"policy": "default", "limits": {"maxTurnsPerTask": 2_000}});
    server.post("/v1/policies", json!({"name": "default", "yaml": "default: approve\nrules: [{tools: [Glob, message_user], verdict: allow}]\nbudget: {max_tool_calls: 10000}"}));
    let agents: Vec<_> = (0..AGENTS).map(|_| server.agent(agent.clone())).collect();
    let long = server.send(&agents[0], "long");
    in_parallel(tasks, |at| drop(server.send(&agents[at % AGENTS], "short")));
    for text in ["approval", "question"] {
        (0..WAITING).for_each(|at| drop(server.send(&agents[at % AGENTS], text)));
    }
    // Each wait has a deadline, so it is for progress and not for the end.
    let unfinished = || world.sql("SELECT COUNT(*) FROM tasks WHERE status IN ('queued', 'running')")[0].clone();
    let mut left = unfinished();
    while left != "0" {
        let seen = (left, world.mock.count());
        left = until("the tasks to run", || {
            Some(unfinished()).filter(|left| (left, world.mock.count()) != (&seen.0, seen.1))
        });
    }
    server.wait(&long, "done");
    let events = server.events(&long).len();
    assert!(events >= EVENTS, "the long task has only {events} events");
    row(
        "tasks stored, and events of the long task",
        format!("{}, {events}", world.sql("SELECT COUNT(*) FROM tasks")[0]),
    );

    let (agent, task) = (format!("/agents/{}", agents[0]), format!("/tasks/{long}"));
    let pages = [
        ("floor: /healthz", "/healthz".to_owned()),
        ("inbox, with 20 approvals and 20 questions", "/".to_owned()),
        ("agents", "/agents".to_owned()),
        ("an agent's board", agent.clone()),
        ("an agent's tasks", format!("{agent}?tab=tasks")),
        ("the long task's timeline", task.clone()),
        ("the long task's time and cost", format!("{task}?tab=cost")),
        ("the long task's changes", format!("{task}?tab=changes")),
        ("the long task's receipt", format!("{task}?tab=receipt")),
        ("a policy", "/governance/default".to_owned()),
        ("spend", "/spend".to_owned()),
    ];
    for (name, path) in pages {
        let time = |_| {
            let start = Instant::now();
            assert_eq!(server.request("GET", &path, Value::Null).status, 200, "{path}");
            start.elapsed()
        };
        let times: Vec<_> = (0..ROUNDS).map(time).collect();
        let slowest = times.iter().max().copied().unwrap_or_default();
        row(name, format!("{:.2?}, slowest {slowest:.2?}", median(times)));
    }
}
