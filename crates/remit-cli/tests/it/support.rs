//! What several modules of tests share.

use std::{path::Path, process::Command};

use remit_testkit::{
    model::Turn,
    world::{Api, until},
};
use serde_json::{Value, json};

/// Everything is allowed but `publish`, which asks, and `forbidden`, which is denied.
pub const ASKS: &str = "default: allow
rules:
  - { tools: [Bash], commands: [publish], verdict: approve }
  - { tools: [Bash], commands: [forbidden], verdict: deny, reason: not here }
";

pub fn budget(cap: i64, max_task: i64) -> Value {
    json!({"cap_micro_usd": cap, "period": "total", "max_task_micro_usd": max_task})
}

pub fn command(line: &str) -> Value {
    json!({"command": line})
}

pub fn done() -> Turn {
    Turn::text("Done.")
}

/// A call that needs no sandbox and changes nothing.
pub fn idle_call() -> Turn {
    Turn::call("nothing", json!({}))
}

/// One field of each item.
pub fn each(items: &[Value], field: &str) -> Vec<Value> {
    items.iter().map(|item| item[field].clone()).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// Waits until a command of the task has put `mark` in its files.
pub fn wait_for_change(api: &Api, task: &str, mark: &str) {
    until(mark, || api.diff(task).contains(mark).then_some(()));
}

pub fn git(folder: &Path, args: &[&str]) {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    assert!(git.args(args).current_dir(folder).output().unwrap().status.success(), "git {args:?}");
}
