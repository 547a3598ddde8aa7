//! What each main input costs the server at a usual size, and at ten times that.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{MockModel, Options, Turn},
    world::{Server, World, write},
};
use serde_json::json;

use crate::measure::{cpu_time, row, world};

/// Processor time comes in ticks of 10 ms, so a job is repeated until it has taken this much.
const ENOUGH: Duration = Duration::from_millis(500);
const MOST_ROUNDS: u32 = 200;

type Job<'a> = Box<dyn Fn() + 'a>;
/// Prepares one round's input at a size, outside the measurement.
type Prepare = for<'a> fn(&'a World, &'a Server, usize) -> Job<'a>;

const INPUTS: &[(&str, usize, Prepare)] = &[
    ("task text, KB", 50, |_, server, size| task(server, "word ".repeat(size * 200))),
    ("policy, rules", 100, policy),
    ("shell line, commands allowed", 190, |_, server, size| shell(server, "grep -rn 'some words' src/n && ", size)),
    ("shell line, commands that ask", 190, |_, server, size| shell(server, "git push \"$remote\" n && ", size)),
    ("tool output, MB", 10, |_, server, size| task(server, format!("run yes | head -c {size}MB"))),
    ("stream, deltas", 2_000, |_, server, size| task(server, format!("say {size}"))),
    ("diff, lines that differ from each other", 20_000, |world, server, size| diff(world, server, size, size)),
    ("diff, lines of 100 kinds", 20_000, |world, server, size| diff(world, server, size, 100)),
    ("upload, files", 1_000, upload),
];

pub fn run() {
    for (name, usual, prepare) in INPUTS {
        for size in [*usual, 10 * usual] {
            let world = world(model());
            let server = world.serve();
            let (idle, mut rounds, mut wall, mut cpu) = (peak(&server), 0, Duration::ZERO, Duration::ZERO);
            while cpu < ENOUGH && wall < 20 * ENOUGH && rounds < MOST_ROUNDS {
                let job = prepare(&world, &server, size);
                let before = (Instant::now(), cpu_time(server.pid()));
                job();
                (rounds, wall, cpu) = (rounds + 1, wall + before.0.elapsed(), cpu + cpu_time(server.pid()) - before.1);
            }
            let (wall, cpu, grown) = (wall / rounds, cpu / rounds, (peak(&server) - idle) / 1024);
            row(&format!("{name}: {size}"), format!("{wall:.1?}, {cpu:.1?} of the server's CPU, {grown} MiB more"));
        }
    }
}

/// The most memory that the server has held, in KiB.
fn peak(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).expect("a living process");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).expect("the field")
}

/// It does what the first word of its task says.
fn model() -> MockModel {
    MockModel::start_with(Options { record: false, ..Options::default() }, |request| {
        match request.last_user_text().split_once(' ').filter(|_| request.turn == 0) {
            Some(("run", command)) => Turn::call("Bash", json!({"command": command})),
            Some(("say", count)) => Turn::chunks(vec!["word "; count.parse().expect("a count")]),
            _ => Turn::text("Done."),
        }
    })
}

fn task(server: &Server, text: String) -> Job<'_> {
    let agent = server.agent(json!({}));
    Box::new(move || {
        let events = server.stream("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": text}));
        let (_, last) = events.last().expect("events");
        assert_eq!(last["data"]["status"], "done", "{last}");
    })
}

fn policy<'a>(_: &World, server: &'a Server, size: usize) -> Job<'a> {
    let rule = |n| match n % 3 {
        0 => format!("  - {{ tools: [Bash], commands: [tool{n} publish, git sub{n}], verdict: approve }}\n"),
        1 => format!("  - {{ tools: [Write, Edit], paths: ['**/secret{n}/**'], verdict: deny }}\n"),
        _ => format!("  - {{ tools: [refund{n}], when: 'input.amount > {n}', verdict: deny }}\n"),
    };
    let yaml = format!("rules:\n{}", (0..size).map(rule).collect::<String>());
    Box::new(move || drop(server.policy(&yaml)))
}

fn shell<'a>(server: &'a Server, command: &str, size: usize) -> Job<'a> {
    let line: String = (0..size).map(|n| command.replace("n &", &format!("{n} &"))).collect();
    let call = json!({"tool": "Bash", "input": {"command": format!("({line}true)")}});
    Box::new(move || assert_ne!(server.post("/v1/policies/default/check", call.clone())["verdict"], "deny"))
}

/// Every tenth line of one file changes.
fn diff<'a>(world: &World, server: &'a Server, lines: usize, kinds: usize) -> Job<'a> {
    let text: String =
        (0..lines).map(|n| format!("let value = {};\n", (n * 7_919 + n * n / 3) % 1_000_003 % kinds)).collect();
    let workspace = json!({"kind": "local_copy", "path": world.project("project", &[("a", &text)])});
    let task = server.send(&server.agent(json!({"workspace": workspace})), "run sed -i 0~10s/let/const/ a");
    server.wait(&task, "done");
    Box::new(move || assert!(server.diff(&task).matches("\n+const").count() == lines / 10))
}

fn upload<'a>(world: &World, server: &'a Server, files: usize) -> Job<'a> {
    let folder = world.path("folder");
    if !folder.exists() {
        (0..files).for_each(|n| write(&folder.join(format!("{}/{n}", n / 50)), format!("line {n}\n").repeat(400)));
    }
    // The same archive again would not be unpacked.
    write(&folder.join("time"), jiff::Timestamp::now().to_string());
    let archive = Command::new("tar").args(["-cz", "."]).current_dir(folder).output().expect("tar").stdout;
    Box::new(move || drop(server.try_raw("POST", "/v1/uploads", archive.clone()).expect("an answer").ok()))
}
