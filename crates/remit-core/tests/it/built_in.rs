use remit_core::{
    policy::{BUILT_IN, Facts, Policy},
    verdict::Verdict::{Allow, Approve, Deny},
};
use serde_json::json;

use crate::{bash, lines, policy};

fn built_in() -> [Policy; 3] {
    ["default", "sandboxed", "read-only"].map(|name| policy(BUILT_IN.iter().find(|known| known.0 == name).unwrap().1))
}

#[test]
fn each_tool_has_its_verdict() {
    let policies = built_in();
    for (tools, input, expected) in [
        ("message_user deliver delegate Glob Grep", json!({}), [Allow, Allow, Allow]),
        ("storage browser", json!({}), [Allow, Allow, Deny]),
        ("schedule_task send_task web_search mcp__a__b", json!({}), [Approve, Approve, Deny]),
        ("Read", json!({ "file_path": "src/a.rs" }), [Allow, Allow, Allow]),
        ("Read", json!({ "file_path": ".env.example" }), [Allow, Allow, Allow]),
        ("Read", json!({ "file_path": "app/.env" }), [Approve, Allow, Approve]),
        ("Write Edit", json!({ "file_path": "src/a.rs" }), [Allow, Allow, Deny]),
        ("Write Edit", json!({ "file_path": ".git/config" }), [Approve, Allow, Deny]),
        ("Write Edit", json!({ "file_path": "/etc/motd" }), [Approve, Allow, Deny]),
        ("Bash", json!({ "command": "$CMD > $f" }), [Approve, Allow, Deny]),
    ] {
        for tool in tools.split(' ') {
            assert_eq!(
                policies.each_ref().map(|p| p.judge(tool, &input, &Facts::default()).verdict),
                expected,
                "{tool}"
            );
        }
    }
    assert_eq!(policies.map(|policy| policy.host("example.com", 443)), [Approve, Approve, Deny]);
}

/// With `--nocapture` this prints the rates, and each command that interrupts.
/// The bounds sit just above today's rates, to catch a change that makes them worse.
#[test]
fn default_rarely_interrupts_ordinary_work() {
    let [policy, ..] = built_in();
    for (name, file, most_percent) in [
        ("tuned", include_str!("../data/ordinary.txt"), 3),
        ("untuned", include_str!("../data/ordinary-untuned.txt"), 20),
        ("whole jobs", include_str!("../data/whole-jobs.txt"), 2),
    ] {
        let asked: Vec<_> = lines(file).filter(|line| bash(&policy, line).verdict != Allow).collect();
        let total = lines(file).count();
        println!("{name}: {} of {total} ask", asked.len());
        asked.iter().for_each(|line| println!("  {line:?}: {}", bash(&policy, line).explanation));
        assert!(asked.len() * 100 <= total * most_percent);
    }
}

#[test]
fn default_asks_before_anything_dangerous() {
    let [policy, ..] = built_in();
    let dangerous = lines(include_str!("../data/dangerous.txt"));
    assert_eq!(dangerous.filter(|line| bash(&policy, line).verdict != Approve).collect::<Vec<_>>(), [""; 0]);
}
