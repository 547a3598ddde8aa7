//! What a verdict costs under a policy of 100 rules.

use std::{hint::black_box, time::Instant};

use remit_core::policy::{Facts, Policy};
use serde_json::json;

use crate::measure::{median, row};

const COMMANDS: &str = include_str!("../../crates/remit-core/tests/data/ordinary-untuned.txt");
const ROUNDS: u32 = 200;

pub fn run() {
    let rule = |n| match n % 4 {
        0 => format!("  - {{ tools: [Bash], commands: [tool{n} publish, git sub{n}], verdict: approve }}\n"),
        1 => format!("  - {{ tools: [Bash], commands: [tool{n}], verdict: deny }}\n"),
        2 => format!("  - {{ tools: [Write, Edit], paths: ['**/secret{n}/**'], verdict: deny }}\n"),
        _ => format!("  - {{ tools: [Bash], commands: [tool{n} check], verdict: allow }}\n"),
    };
    let last =
        "  - { tools: [Bash], commands: [git status, cargo test, npm test, grep, ls, cat, cd], verdict: allow }\n";
    let policy = Policy::parse(&format!("default: approve\nrules:\n{}{last}", (1..100).map(rule).collect::<String>()))
        .expect("a policy");
    let time = |command: &str| {
        let (input, started) = (json!({"command": command}), Instant::now());
        (0..ROUNDS).for_each(|_| drop(black_box(policy.judge("Bash", &input, &Facts::default()))));
        started.elapsed() / ROUNDS
    };
    for command in
        ["git status -sb", "cd src && cargo test 2>&1 | grep -v warning", "for f in a b; do cat \"$f\"; done"]
    {
        row(command, format!("{:.1?}", time(command)));
    }
    let mut times: Vec<_> =
        COMMANDS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(time).collect();
    times.sort();
    let name = format!("{} ordinary commands: median, slowest (target 20 µs)", times.len());
    row(&name, format!("{:.1?}, {:.1?}", median(times.clone()), times[times.len() - 1]));
}
