//! The file tools, starts, diffs and forks on Linux's source, which nothing in Remit is tuned to.
//!
//! A tool's time runs from the model's reply until the model receives the result, so it is a whole step. The peers
//! only do the work, on the same files, and each is a new process.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{Dialect, MockModel, Options, Turn},
    world::World,
};
use serde_json::{Value, json};

use crate::measure::{binary, median, row, script};

const ROUNDS: usize = 3;
const FILE: &str = "kernel/sched/fair.c";
/// About 500 files.
const WIDE_EDIT: &str = "find kernel -name '*.[ch]' | xargs sed -i '1a /* Changed. */'";

/// Each with the text that its result must hold, and the commands that do the same.
fn calls(round: usize) -> Vec<(&'static str, Value, &'static str, Vec<String>)> {
    let (file, rg) = (format!("/workspace/{FILE}"), "rg --hidden -g '!.git'");
    let searches = |pattern: &str| vec![format!("{rg} -n {pattern}"), format!("git grep -n {pattern}")];
    let edit = json!({"file_path": file, "old_string": "Completely Fair Scheduling (CFS)", "new_string": format!("Completely Fair Scheduling (CFS) {round}")});
    vec![
        ("Read", json!({"file_path": file}), "Completely Fair", vec![format!("head -n 2000 {FILE}")]),
        ("Write", json!({"file_path": format!("/workspace/kernel/new{round}.c"), "content": "int x;\n"}), "", vec![]),
        ("Edit", edit, "", vec![]),
        ("Glob", json!({"pattern": "**/fair.c"}), FILE, vec![format!("{rg} --files -g '**/fair.c'")]),
        ("Glob", json!({"pattern": "kernel/**/*.h"}), "sched.h", vec![format!("{rg} --files -g '*.h' kernel")]),
        ("Glob", json!({"pattern": "**/*.c"}), "arch/", vec![format!("{rg} --files -g '*.c'")]),
        ("Grep", json!({"pattern": "pick_next_task_fair"}), FILE, searches("pick_next_task_fair")),
        ("Grep", json!({"pattern": "[a-z]+_task_fair\\("}), FILE, vec![format!("{rg} -n '[a-z]+_task_fair\\('")]),
        ("Grep", json!({"pattern": "kmalloc"}), "kmalloc", searches("kmalloc")),
        ("Grep", json!({"pattern": "rq_lock", "path": "kernel"}), "rq_lock", searches("rq_lock kernel")),
    ]
}

pub fn run() {
    let linux = script("bench/peers/linux.sh");
    // When each request of the latest task came.
    let asked = Arc::new(Mutex::new(Vec::new()));
    let (noted, count) = (asked.clone(), calls(0).len());
    let options = Options { context: 10_000_000, record: false, ..Options::default() };
    let mock = MockModel::start_with(options, move |request| {
        noted.lock().expect("no panic").push(Instant::now());
        let bash = |command| Turn::call("Bash", json!({"command": command}));
        let (text, turn) = (request.user_texts.last().map_or("", String::as_str), request.turn);
        match (text, turn) {
            ("start", 0) | ("fork", 2) => bash("true"),
            ("wide edit", 0) => bash(WIDE_EDIT),
            (round, turn) if turn < count && round.parse::<usize>().is_ok() => {
                let (tool, input, ..) = calls(round.parse().expect("a number")).swap_remove(turn);
                Turn::call(tool, input)
            }
            _ => Turn::text("Done."),
        }
    });
    let world = World::on(binary(), mock, Dialect::Anthropic, None);
    let (project, show) = (world.path("projects/linux"), |name: &str, time: Duration| row(name, format!("{time:.1?}")));
    show("cp -a", shell(Path::new(&linux), &format!("cp -a . '{}'", project.display())));
    shell(&project, "git update-index -q --refresh && sync");
    let files = Command::new("git").arg("ls-files").current_dir(&project).output().expect("git").stdout;
    row("files", files.iter().filter(|byte| **byte == b'\n').count());

    let server = world.serve();
    let agent = server.agent(json!({"workspace": {"kind": "local_copy", "path": project}}));
    // A task, and how long it was until each of its requests.
    let timed = |send: &dyn Fn() -> String| {
        asked.lock().expect("no panic").clear();
        let (sent, task) = (Instant::now(), send());
        server.wait(&task, "done");
        (task, asked.lock().expect("no panic").iter().map(|at| *at - sent).collect::<Vec<_>>())
    };
    let start = || timed(&|| server.send(&agent, "start")).1[1];
    show("Remit, request to first tool result, the first time", start());
    show("Remit, the same, warm", rounds(|_| start()));
    let after_edit =
        |round| fs::write(project.join("README"), format!("{round}\n")).map(|()| start()).expect("our file");
    show("Remit, the same, after one file has changed", rounds(after_edit));
    shell(&project, "git checkout -q README");
    show("git status", rounds(|_| shell(&project, "git status")));

    let tasks: Vec<_> = (0..ROUNDS).map(|round| timed(&|| server.send(&agent, round.to_string()))).collect();
    let results = server.facts(&tasks[0].0, "tool_result");
    for (at, (tool, input, expected, peers)) in calls(0).into_iter().enumerate() {
        let output = results[at]["output"].as_str().unwrap_or_default();
        assert!(results[at]["is_error"] != true && output.contains(expected), "{tool} {input}: {output:.500}");
        let what =
            [&input["pattern"], &input["path"], &input["file_path"]].map(|part| part.as_str().unwrap_or_default());
        show(
            &format!("Remit, {tool} {}", what.join(" ").trim()),
            rounds(|round| tasks[round].1[at + 1] - tasks[round].1[at]),
        );
        peers.iter().for_each(|peer| show(&format!("    {peer}"), rounds(|_| shell(&project, peer))));
    }

    let wide = timed(&|| server.send(&agent, "wide edit")).0;
    for (task, edit) in [(&tasks[0].0, format!("echo >> {FILE} && echo >> README")), (&wide, WIDE_EDIT.to_owned())] {
        let changed = server.diff(task).matches("diff --git").count();
        let diff = |_| {
            let asked = Instant::now();
            server.diff(task);
            asked.elapsed()
        };
        show(&format!("Remit, diff of {changed} files over HTTP"), rounds(diff));
        shell(&project, &edit);
        show("    git diff", rounds(|_| shell(&project, "git diff")));
    }
    let fork = || {
        server.post(&format!("/v1/tasks/{wide}/fork"), json!({"text": "fork"}))["id"]
            .as_str()
            .expect("an id")
            .to_owned()
    };
    show("Remit, fork of that task, to its first tool result", rounds(|_| timed(&fork).1[1]));
}

fn rounds(once: impl FnMut(usize) -> Duration) -> Duration {
    median((0..ROUNDS).map(once).collect())
}

/// Its output is read, since a search whose output goes nowhere may stop at the first match.
fn shell(folder: &Path, script: &str) -> Duration {
    let (mut shell, started) = (Command::new("sh"), Instant::now());
    let ran = shell.args(["-c", script]).current_dir(folder).stdin(Stdio::null()).output().expect("a shell");
    assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
    started.elapsed()
}
