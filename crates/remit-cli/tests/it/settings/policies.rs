//! A policy's examples and file, and the fields of `check`, `replay` and `revert`.

use remit_testkit::world::write;
use serde_json::{Value, json};

use super::{calls, obedient, output, with};
use crate::support::{command, each, text};

/// Each of a call's tool, input, metadata and autonomy is needed for it to be allowed.
fn picky() -> Value {
    let rule = json!({"tools": "refund", "when": "has(input.amount) && has(metadata.team)", "verdict": "approve"});
    json!({"default": "deny", "autonomous": "allow", "rules": [rule]})
}

fn allowed_call() -> Value {
    json!({"tool": "refund", "input": {"amount": 1}, "metadata": {"team": "ops"}, "autonomous": true})
}

fn other_calls() -> [Value; 4] {
    [json!({"tool": "pay"}), json!({"input": {}}), json!({"metadata": {}}), json!({"autonomous": false})]
        .map(|change| with(&allowed_call(), &change))
}

#[test]
fn an_example_and_a_check_are_judged_by_each_of_their_fields() {
    let world = obedient();
    let server = world.serve();
    let publishes = |call: Value, verdict: &str| {
        let yaml = with(&picky(), &json!({"examples": [with(&call, &json!({"verdict": verdict}))]})).to_string();
        server.request("POST", "/v1/policies", json!({"name": "picky", "yaml": yaml})).status < 300
    };
    assert!(publishes(allowed_call(), "allow") && !publishes(allowed_call(), "deny"));
    assert_eq!(other_calls().map(|call| publishes(call, "allow")), [false; 4]);

    let check = |call: Value| server.post("/v1/policies/picky/check", call)["verdict"].take();
    assert_eq!(check(allowed_call()), "allow");
    assert_eq!(other_calls().map(check), ["deny", "deny", "deny", "approve"]);
    assert_eq!(check(with(&allowed_call(), &json!({"yaml": "default: deny"}))), "deny");
}

#[test]
fn a_rule_is_refused_for_a_name_that_no_rule_is_asked_about() {
    let world = obedient();
    let server = world.serve();
    for (tool, advice) in
        [("network", "network.allow"), ("Budget", "budget.hard"), ("Patch", "Write"), ("Poll", "waits")]
    {
        let yaml = format!("rules: [{{ tools: [Bash, {tool}], verdict: deny }}]");
        let reply = server.request("POST", "/v1/policies", json!({"name": "p", "yaml": yaml}));
        assert!(text(&reply.refused(400, "invalid_input")["message"]).contains(advice), "{}", reply.text());
    }
    let shouted = json!({
        "tool": "open_pull_request", "input": {}, "yaml": "rules: [{ tools: OPEN_PULL_REQUEST, verdict: deny }]",
    });
    assert_eq!(server.post("/v1/policies/default/check", shouted)["verdict"], "deny");
}

#[test]
fn a_replay_has_pages_and_a_revert_has_a_base_and_a_summary() {
    let world = obedient();
    let server = world.serve();
    let policy = server.policy("default: deny");
    let agent = server.agent(json!({"policy": policy}));
    for line in ["first", "second"] {
        output(&server, &agent, calls(&[("Bash", command(line))]));
    }
    let replay = |after: &Value| {
        server.post(
            &format!("/v1/policies/{policy}/replay"),
            json!({"yaml": "default: allow", "limit": 1, "after": after}),
        )
    };
    let newest = replay(&Value::Null);
    let inputs =
        [&newest, &replay(&newest["next_cursor"])].map(|page| each(page["items"].as_array().unwrap(), "input"));
    assert_eq!(inputs, [[command("second")], [command("first")]]);

    let revert = |base: u32| {
        server.request(
            "POST",
            &format!("/v1/policies/{policy}/revert"),
            json!({"version": 1, "base_version": base, "summary": "Back"}),
        )
    };
    assert_eq!(revert(1).ok()["summary"], "Back");
    revert(1).refused(409, "conflict");
}

#[test]
fn a_file_is_of_the_kind_and_name_that_it_says() {
    let world = obedient();
    let apply = |yaml: &str| {
        write(&world.path("file.yaml"), yaml);
        world.run(&["apply", "-f", "file.yaml", "--dry-run"])
    };
    assert_eq!(apply("kind: policy\nautonomous: refuse").expect(0), "policy file: would be created\n");
    assert_eq!(apply("kind: policy\nname: strict\nautonomous: refuse").expect(0), "policy strict: would be created\n");
    for (kind, missing) in [("agent", "model"), ("trigger", "agent")] {
        let ran = apply(&format!("kind: {kind}\nname: a"));
        assert!(ran.stderr.contains(&format!("`{missing}`")), "{ran:?}");
    }
}
