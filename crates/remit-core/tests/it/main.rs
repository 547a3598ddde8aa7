mod built_in;
mod config;
mod gate;
mod generated;
mod language;
mod shell;
mod work;

use remit_core::{
    policy::{Facts, Policy},
    verdict::{Judgement, Verdict},
};
use serde_json::json;

fn policy(yaml: &str) -> Policy {
    Policy::parse(yaml).unwrap()
}

fn bash(policy: &Policy, line: &str) -> Judgement {
    policy.judge("Bash", &json!({ "command": line }), &Facts::default())
}

/// The lines of a data file, without comments. `⏎` stands for a newline within a command.
fn lines(file: &str) -> impl Iterator<Item = String> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).map(|line| line.replace('⏎', "\n"))
}

/// Checks lines that each hold a verdict and a command, and reports all that differ.
#[track_caller]
fn check(policy: &Policy, table: &str) {
    let wrong = lines(table).filter_map(|line| {
        let (verdict, command) = line.trim_start().split_once(' ')?;
        let judgement = bash(policy, command.trim_start());
        (judgement.verdict != verdict.parse::<Verdict>().unwrap())
            .then(|| format!("{line:?}: {}", judgement.explanation))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
