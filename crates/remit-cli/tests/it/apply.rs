//! `remit apply`, and the schemas of its files.

use remit_testkit::world::write;
use serde_json::{Value, json};

use crate::{scripted, support::*};

const FILE: &str = "# A team's set-up.
kind: trigger
name: nightly
agent: ada
text: Tidy up.
autonomous: true
---
name: ada
model: mock/small
policy: careful
budget: { cap_micro_usd: 5000000, period: month, max_task_micro_usd: 1000000 }
workspace: { kind: local_copy, path: projects/p }
client_tools: [{ name: refund, description: Refunds, schema: { type: object } }]
limits:
  maxDepth: 2
--- # the policy
kind: policy
name: careful
default: approve  # by choice
";

#[test]
fn a_second_run_changes_nothing_however_the_file_was_saved() {
    let world = scripted([]);
    world.project("p", &[]);
    let apply = |text: &str, flags: &[&str]| {
        write(&world.path("team.yaml"), text);
        world.run(&[&["apply", "-f", "team.yaml"], flags].concat())
    };
    let dry = apply(FILE, &["--dry-run"]);
    assert_eq!(
        dry.expect(0),
        "policy careful: would be created\nagent ada: would be created\ntrigger nightly: would be created\n"
    );
    assert!(dry.stderr.contains("will deny refund") && world.sql("SELECT id FROM agents").is_empty(), "{dry:?}");
    assert!(apply(FILE, &[]).expect(0).contains("token, shown only now"));

    let unchanged = "policy careful: unchanged\nagent ada: unchanged\ntrigger nightly: unchanged\n";
    let resaved = format!("\u{feff}\n{}\n\n", FILE.replace("month", "Month").replace("kind: trigger", "kind: TRIGGER"))
        .replace('\n', "\r\n");
    assert_eq!([apply(FILE, &[]).expect(0), apply(&resaved, &[]).expect(0)], [unchanged; 2]);

    let edited = FILE
        .replace("limits:\n  maxDepth: 2\n", "")
        .replace("Tidy up.", "Tidy.")
        .replace("default: approve", "default: allow");
    let updated = apply(&edited, &[]);
    assert_eq!(
        (updated.expect(0), &*updated.stderr),
        ("policy careful: updated (yaml)\nagent ada: updated (limits)\ntrigger nightly: updated (text)\n", "")
    );
    let server = world.serve();
    let agent = server.get("/v1/agents/ada");
    assert_eq!([&agent["revision"], &agent["limits"]["maxDepth"]], [2, 1]);
    assert_eq!(agent["workspace"]["path"], json!(world.path("projects/p")));
    assert_eq!(
        each(&server.list("/v1/policies/careful/versions"), "yaml"),
        ["default: approve  # by choice\n", "default: allow  # by choice\n"]
    );
}

#[test]
fn a_mistake_is_named_with_its_line_before_anything_changes() {
    let world = scripted([]);
    let mistakes = [
        ("agent: ada", "agent: bob", 4),
        ("policy: careful", "policy: careless", 10),
        ("period: month", "period: fortnight", 11),
        ("maxDepth: 2", "maxDepth: 99", 15),
        ("maxDepth: 2", "max_depth: 2", 15),
        ("default: approve", "default: maybe", 19),
        ("limits:", "# concurrency: 3\ninstructions: |\n  concurrency: low\nconcurrency: 0\nlimits:", 17),
        ("object } }]", "object } },\n  { name: b c, description: Bad, schema: { type: object } }]", 14),
    ];
    for (right, wrong, line) in mistakes {
        write(&world.path("team.yaml"), FILE.replace(right, wrong));
        let ran = world.run(&["apply", "-f", "team.yaml"]);
        assert!(
            ran.code == Some(2) && ran.stderr.contains("team.yaml") && ran.stderr.contains(&format!("line {line}")),
            "{ran:?}"
        );
    }
    assert_eq!(world.sql("SELECT COUNT(*) FROM policies"), ["0"]);
}

#[test]
fn one_file_reads_the_same_in_any_layout_and_by_any_command() {
    let world = scripted([]);
    let budget = json!({"cap_micro_usd": 5, "period": "month", "max_task_micro_usd": 2});
    let agent =
        json!({"kind": "agent", "name": "ada", "model": "mock/small", "instructions": "Café", "budget": budget});
    let run = |command: &[&str], text: &str| {
        write(&world.path("ada.yaml"), text);
        world.run(&[command, &["-f", "ada.yaml"]].concat())
    };
    run(&["agent", "create"], &agent.to_string()).expect(0);
    let block = format!(
        "  kind : 'Agent' # ours\n  name: ada\n  model: mock/small\n  instructions: Café\n  budget: {budget}\n"
    );
    let last = format!("{{name: ada, model: mock/small, instructions: Café, budget: {budget}, kind: agent}}");
    for text in [agent.to_string(), format!("{agent:#}"), block.replace('\n', "\r"), last] {
        assert_eq!(run(&["apply"], &text).expect(0), "agent ada: unchanged\n");
    }
    let ran = run(&["agent", "update", "ada"], &format!("{block}  concurrency: 0\n"));
    assert!(ran.code == Some(2) && ran.stderr.contains("ada.yaml, line 6: concurrency"), "{ran:?}");
    let ran = run(&["apply"], &format!("{block}  concurrency: '4'\n"));
    assert!(ran.stderr.contains("line 6, column 16: expected a whole number"), "{ran:?}");
}

#[test]
fn a_check_knows_a_tool_in_any_letter_case_as_a_rule_does() {
    let world = scripted([]);
    write(&world.path("p.yaml"), "default: allow\nrules: [{ tools: bash, verdict: deny }]");
    let ran = world.run(&["policy", "check", "p.yaml", "--tool", "bash", "--input", r#"{"command": "ls"}"#]);
    assert!(ran.expect(0).starts_with("deny rules[0]"), "{ran:?}");
    let checked = world.serve().post("/v1/policies/default/check", json!({"tool": "BASH", "input": {"command": "ls"}}));
    assert_eq!(checked["verdict"], "allow");
}

#[test]
fn schemas_and_completions_are_printed() {
    let world = scripted([]);
    let schema: Value = serde_json::from_str(world.run(&["schema", "agent"]).expect(0)).unwrap();
    let fits = |period: &str| {
        let agent = json!({"name": "a", "model": "m", "budget": {"cap_micro_usd": 1, "period": period, "max_task_micro_usd": 1}});
        remit_core::task::structured_result(&schema, &agent.to_string()).is_ok()
    };
    assert!(fits("month") && !fits("fortnight"));
    assert!(world.run(&["completions", "bash"]).expect(0).contains("--max-usd"));
}
