use remit_testkit::{
    model::Turn,
    world::{Api, Reply, until},
};
use serde_json::{Value, json};

use crate::{bash, scripted, world};

const POLICY: &str = "default: allow
rules:
  - { tools: refund, when: 'input.amount > 1000', verdict: deny }
  - { tools: refund, when: 'input.amount > 100', verdict: approve }";

fn tools() -> Value {
    let schema = json!({"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]});
    json!([
        {"name": "refund", "description": "Refunds an order.", "schema": schema},
        {"name": "balance", "description": "Reads the balance.", "schema": {"type": "object"}, "read_only": true},
    ])
}

fn shop(api: &Api) -> String {
    api.agent(json!({"client_tools": tools(), "policy": api.policy(POLICY), "delegate_models": ["mock/small"]}))
}

fn pending(api: &Api, task: &str, count: usize) -> Vec<Value> {
    until("client calls", || {
        api.task(task)["pending_tool_calls"].as_array().filter(|calls| calls.len() == count).cloned()
    })
}

fn post(api: &Api, task: &str, results: &[(&Value, Value)]) -> Reply {
    let results: Vec<_> =
        results.iter().map(|(call, output)| json!({"tool_call_id": call["tool_call_id"], "output": output})).collect();
    api.request("POST", &format!("/v1/tasks/{task}/tool_results"), json!({"results": results}))
}

#[test]
fn a_task_parks_through_a_restart_until_each_allowed_call_has_its_one_result() {
    let calls = bash("echo first")
        .and_call("refund", json!({"amount": 5}))
        .and_call("refund", json!({"amount": 5000}))
        .and_call("refund", json!({"amount": "five"}))
        .and_call("balance", json!({}))
        .and_call("refund", json!({"amount": 500}));
    let world = scripted([calls, Turn::text("Done.")]);
    let server = world.serve();
    let task = server.send(&shop(&server), json!({"text": "Go.", "metadata": {"customer": "c-7"}}));
    let parked = server.wait(&task, "waiting");
    assert_eq!((&parked["blocked_reason"], &parked["metadata"]), (&json!("tool_result"), &json!({"customer": "c-7"})));
    drop(server);

    let server = world.serve();
    let calls = pending(&server, &task, 2);
    assert_eq!(
        (&calls[0]["tool"], &calls[0]["input"], &calls[1]["tool"]),
        (&json!("refund"), &json!({"amount": 5}), &json!("balance"))
    );
    let approval = server.pending(&task, 1).remove(0);
    // An unapproved call takes no result, and the good result beside it is not taken either.
    post(&server, &task, &[(&calls[0], json!("lost")), (&approval, json!("early"))]).refused(409, "conflict");
    post(&server, &task, &[(&calls[1], json!("x".repeat(300 << 10)))]).refused(400, "invalid_input");
    for _ in 0..2 {
        let waiting = post(&server, &task, &[(&calls[1], json!({"usd": 12}))]).ok();
        assert_eq!((&waiting["status"], &waiting["wakes"]), (&parked["status"], &parked["wakes"]));
        assert_eq!(waiting["spent_micro_usd"], parked["spent_micro_usd"]);
    }
    post(&server, &task, &[(&calls[1], json!({"usd": 13}))]).refused(409, "duplicate_request");
    post(&server, &task, &[(&calls[0], json!(""))]).ok();

    server.decide(&approval, "once");
    let last = pending(&server, &task, 1).remove(0);
    world
        .run(&["task", "tool-result", &task, last["tool_call_id"].as_str().unwrap(), "card-closed", "--error"])
        .expect(0);
    server.wait(&task, "done");
    post(&server, &task, &[(&calls[1], json!({"usd": 12}))]).ok();
    let results = world.mock.last().results.clone();
    assert_eq!([1, 4, 5].map(|at| results[at].text.as_str()), ["(no output)", r#"{"usd":12}"#, "card-closed"]);
    assert_eq!(
        results.iter().map(|result| result.is_error).collect::<Vec<_>>(),
        [false, false, true, true, false, true]
    );
    assert_eq!(server.facts(&task, "result_posted").len(), 3);
    assert!(!world.stores_in_clear("card-closed"));
}

#[test]
fn the_calls_of_children_are_read_and_answered_at_the_root() {
    let world = world(|request| match (request.last_user_text(), request.turn) {
        ("Go.", 0) => ["1", "2"]
            .iter()
            .fold(Turn::empty(), |turn, text| turn.and_call("delegate", json!({"model": "mock/small", "text": text}))),
        (amount, 0) => Turn::call("refund", json!({"amount": amount.parse::<u32>().unwrap()})),
        _ => Turn::text(request.results.iter().map(|result| result.text.as_str()).collect::<Vec<_>>().join("+")),
    });
    let server = world.serve();
    let task = server.send(&shop(&server), "Go.");
    assert_eq!(server.wait(&task, "waiting")["blocked_reason"], "tool_result");
    for _ in 0..2 {
        let call = until("a call", || server.task(&task)["pending_tool_calls"].get(0).cloned());
        assert_ne!(call["task_id"], task);
        post(&server, &task, &[(&call, json!(format!("paid {}", call["input"]["amount"])))]).ok();
    }
    assert_eq!(server.wait(&task, "done")["result"], "paid 1+paid 2");
}

#[test]
fn a_call_that_is_cancelled_in_the_applications_hands_may_have_run() {
    let world = scripted([Turn::call("balance", json!({}))]);
    let server = world.serve();
    let agent = shop(&server);
    let [task, other] = [(); 2].map(|()| server.send(&agent, json!({"text": "Go.", "mode": "ask"})));
    let call = pending(&server, &task, 1).remove(0);
    assert!(!world.mock.last().offers("refund"));
    post(&server, &other, &[(&call, json!("misplaced"))]).refused(409, "conflict");
    assert_eq!(server.post(&format!("/v1/tasks/{task}/cancel"), json!({}))["pending_tool_calls"], json!([]));
    assert_eq!(server.facts(&task, "tool_result")[0]["outcome"], "may_have_run");
    post(&server, &task, &[(&call, json!("late"))]).refused(409, "conflict");
}

#[test]
fn a_call_that_gets_no_result_in_time_may_have_run() {
    let world =
        scripted([Turn::call("refund", json!({"amount": 5})).and_call("balance", json!({})), Turn::text("Done.")]);
    let server = world.serve();
    let (agent, mut tools) = (shop(&server), tools());
    tools[0]["timeout_ms"] = 100.into();
    server.patch(&format!("/v1/agents/{agent}"), json!({"client_tools": tools}));
    let task = server.send(&agent, "Go.");
    let expired = until("a time-out", || server.facts(&task, "tool_result").pop());
    assert_eq!([&expired["tool"], &expired["outcome"]], ["refund", "may_have_run"]);
    post(&server, &task, &[(&expired, json!("late"))]).refused(409, "conflict");

    let (parked, call) = (server.wait(&task, "waiting"), pending(&server, &task, 1).remove(0));
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time(&call["expires_at"]).duration_since(time(&parked["created_at"])).as_hours(), 24);
    assert_eq!(parked["wake_at"], call["expires_at"]);
    post(&server, &task, &[(&call, json!("12"))]).ok();
    server.wait(&task, "done");
    assert!(world.mock.last().results[0].text.contains("may have run"));

    tools[1]["timeout_ms"] = 100.into();
    server.patch(&format!("/v1/agents/{agent}"), json!({"client_tools": tools}));
    server.wait(&server.send(&agent, "Go."), "done");
}

#[test]
fn a_bad_declaration_is_refused_by_field() {
    let world = scripted([]);
    let server = world.serve();
    let path = format!("/v1/agents/{}", shop(&server));
    let mistakes = [
        ("name", json!("bash")),
        ("name", json!("storage")),
        ("name", json!("mcp__a__b")),
        ("name", json!("a.b")),
        ("name", json!("Refund")),
        ("timeout_ms", json!(0)),
        ("schema", json!({"type": "string"})),
        ("schema", json!({"type": "object", "required": 7})),
    ];
    for (field, value) in mistakes {
        let mut tools = tools();
        tools[1][field] = value;
        let refused = server.request("PATCH", &path, json!({"client_tools": tools}));
        assert_eq!(refused.refused(400, "invalid_input")["details"]["field"], format!("client_tools[1].{field}"));
    }
}
