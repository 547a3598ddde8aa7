use std::sync::Arc;

use remit_core::{
    gate::{Gate, Request},
    id::{AgentId, Id, TaskId},
    model::{Dialect, ModelSpec},
    spec::RunSpec,
    task::{Mode, Trust},
    tool::{Effect, Tool},
    verdict::{
        Ask, Stage,
        Verdict::{self, Allow, Approve, Deny},
    },
    window::Window,
};
use serde_json::{Value, json};

use crate::{policy, shell::POLICY};

fn gate(yaml: &str, change: impl FnOnce(&mut RunSpec)) -> Gate {
    let command =
        json!({ "type": "object", "required": ["command"], "properties": { "command": { "type": "string" } } });
    let tools = [
        Tool::new("Bash", Effect::Write, "", command),
        Tool { alias: Some("mcp__a__b_c".to_owned()), ..Tool::new("mcp__a__b.c", Effect::Read, "", json!({})) },
        Tool::new("broken", Effect::Read, "", json!({ "type": 7 })),
    ];
    let mut spec = serde_json::from_value(json!({
        "task_id": TaskId::from_bits(1), "agent_id": AgentId::from_bits(1), "revision": 1, "depth": 0, "source": "api",
        "invoked_by": "test", "created_at": "2027-01-01T00:00:00Z", "text_digest": "0".repeat(64), "harness": "builtin",
        "model": ModelSpec::free("a/b", Dialect::Anthropic, 1, 1), "delegate_models": [],
        "window": "asap", "strategy": Window::Asap.strategy(), "instructions": "", "system": "",
        "policy": { "name": "test", "version": 1, "yaml": yaml }, "mode": "act", "trust": "full", "autonomous": false,
        "budget": { "max_tool_calls": 10 }, "rates": {}, "limits": {}, "workspace": { "kind": "scratch" },
        "tools": tools, "connections": [], "send_to": [], "metadata": {},
    }))
    .unwrap();
    change(&mut spec);
    Gate::new(Arc::new(spec), Arc::new(policy(yaml)))
}

fn call<'a>(name: &'a str, input: &'a Value) -> Request<'a> {
    Request { name, input: Ok(input), calls_used: 9, index_in_turn: 7, links: &[], granted: &|_| false }
}

fn outcome(gate: &Gate, call: Request) -> (Verdict, Verdict, Stage) {
    let judgement = gate.judge(&call);
    (judgement.original, judgement.verdict, judgement.stage)
}

#[test]
fn stages_come_in_order_and_no_approval_undoes_them() {
    let (ls, wrong) = (json!({ "command": "ls" }), json!({ "command": 7 }));
    for gate in [gate(POLICY, |spec| spec.mode = Mode::Ask), gate(POLICY, |spec| spec.trust = Trust::ReadOnly)] {
        for (request, stage) in [
            (Request { calls_used: 10, ..call("unknown", &wrong) }, Stage::Budget),
            (Request { index_in_turn: 8, ..call("Bash", &wrong) }, Stage::Surface),
            (call("unknown", &wrong), Stage::Surface),
            (Request { input: Err("cut off"), ..call("Bash", &ls) }, Stage::Schema),
            (call("Bash", &wrong), Stage::Schema),
            (call("broken", &ls), Stage::Schema),
            (call("Bash", &ls), Stage::Mode),
        ] {
            assert_eq!(outcome(&gate, Request { granted: &|_| true, ..request }), (Deny, Deny, stage));
        }
        assert_eq!(outcome(&gate, call("mcp__a__b_c", &ls)), (Approve, Approve, Stage::Policy));
    }
    assert_eq!(outcome(&gate(POLICY, |_| {}), call("Bash", &ls)), (Allow, Allow, Stage::Policy));
}

#[test]
fn a_wrong_argument_is_named() {
    let explanation = gate(POLICY, |_| {}).judge(&call("Bash", &json!({ "command": 7 }))).explanation;
    assert!(explanation.contains("input/command") && explanation.contains("string"), "{explanation}");
}

#[test]
fn the_policy_sees_a_tool_s_real_name() {
    let gate = gate("rules: { tools: mcp__a__b.c, verdict: allow }", |_| {});
    assert_eq!(outcome(&gate, call("mcp__a__b_c", &json!({}))), (Allow, Allow, Stage::Policy));
    assert_eq!(outcome(&gate, call("mcp__a__b.c", &json!({}))), (Deny, Deny, Stage::Surface));
}

#[test]
fn a_remembered_approval_covers_only_what_was_shown() {
    let gate = gate(POLICY, |_| {});
    let granted = |ask: &Ask| ask.rule.as_str() == "rules[3]" && ask.subject == "git push";
    let judge = |line| gate.judge(&Request { granted: &granted, ..call("Bash", &json!({ "command": line })) });
    let again = judge("ls && git push");
    assert_eq!((again.original, again.verdict, again.stage), (Approve, Allow, Stage::Approval));
    assert_eq!(judge("git push --force").verdict, Approve);
    assert_eq!(judge("git push; touch m").verdict, Deny);
    let more = judge("git push && ./deploy");
    assert_eq!(more.asks.iter().map(|ask| &ask.subject).collect::<Vec<_>>(), ["./deploy"]);
    assert!(more.explanation.contains("./deploy") && more.rule.unwrap().as_str() == "default");
}

#[test]
fn autonomy_rewrites_approve_and_keeps_the_original() {
    for (setting, expected) in [("deny", Deny), ("allow", Allow), ("refuse", Deny)] {
        let gate = gate(&format!("autonomous: {setting}\n{POLICY}"), |spec| spec.autonomous = true);
        assert_eq!(
            outcome(&gate, call("Bash", &json!({ "command": "git push" }))),
            (Approve, expected, Stage::Approval)
        );
        assert_eq!(outcome(&gate, call("Bash", &json!({ "command": "touch m" }))), (Deny, Deny, Stage::Policy));
    }
}
