//! Outside harnesses, each in a real sandbox.

mod facade;
mod own;
mod programs;

use std::path::PathBuf;

use remit_testkit::world::Api;
use serde_json::{Value, json};

use crate::support::each;

fn python(source: &str) -> Value {
    json!({"command": ["python3", "-c", source]})
}

/// Where `scripts/lib.sh` installs what tests need.
fn cached(name: &str) -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    let folder = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("remit-tests").join(name);
    assert!(folder.exists(), "{folder:?} is missing: run this test through make");
    folder
}

/// Each call as its tool, verdict and outcome, having checked that it has exactly one of each.
#[track_caller]
fn calls(api: &Api, task: &str) -> Vec<String> {
    let [made, verdicts, results] = ["tool_call", "verdict", "tool_result"].map(|kind| api.facts(task, kind));
    assert_eq!(each(&made, "tool_call_id"), each(&verdicts, "tool_call_id"));
    assert_eq!(results.len(), made.len());
    let describe = |verdict: &Value| {
        let result = results.iter().find(|result| result["tool_call_id"] == verdict["tool_call_id"]).unwrap();
        [&verdict["tool"], &verdict["verdict"], &result["outcome"]].map(crate::support::text).join(" ")
    };
    verdicts.iter().map(describe).collect()
}
