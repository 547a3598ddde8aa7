//! Publishing, versions, `check` and `replay`.

use remit_testkit::{model::Hold, world::write};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*};

#[test]
fn versions_are_appended_and_a_moved_head_is_a_conflict() {
    let world = scripted([]);
    let server = world.serve();
    let publish = |yaml: &str, base: Value| {
        server.request(
            "POST",
            "/v1/policies",
            json!({"name": "p", "yaml": yaml, "summary": yaml, "base_version": base}),
        )
    };
    assert_eq!(publish("default: deny", json!(0)).ok()["version"], 1);
    assert_eq!(publish("default: allow", json!(1)).ok()["version"], 2);
    assert_eq!(publish("default: approve", json!(1)).refused(409, "conflict")["details"]["head_version"], 2);
    let mistake = publish("default: deny\nrules:\n  - { tools: Bash, verdict: maybe }", Value::Null);
    assert_eq!(mistake.refused(400, "invalid_input")["details"]["line"], 3);
    publish("default: deny\nexamples: [{ tool: Bash, input: { command: ls }, verdict: allow }]", Value::Null)
        .refused(400, "invalid_input");

    assert_eq!(server.post("/v1/policies/p/revert", json!({"version": 1}))["version"], 3);
    server.request("POST", "/v1/policies/p/revert", json!({"version": 9})).refused(404, "resource_not_found");
    let versions = server.list("/v1/policies/p/versions");
    assert_eq!(each(&versions, "yaml"), ["default: deny", "default: allow", "default: deny"]);
    assert_eq!(
        (each(&versions, "author"), &versions[1]["summary"]),
        (vec![json!("owner"); 3], &json!("default: allow"))
    );
    assert_eq!(each(&server.list("/v1/policies"), "name"), ["default", "p", "read-only", "sandboxed"]);
}

#[test]
fn a_running_task_keeps_its_snapshot_and_replay_lists_what_would_change() {
    let hold = Hold::new();
    let world = scripted([
        bash("echo kept").and_call("Bash", command("rm -f x")).and_call("Bash", command("forbidden")).held(&hold),
        done(),
    ]);
    let server = world.serve();
    let policy = server.policy(ASKS);
    let agent = server.agent(json!({"policy": policy}));
    let task = server.send(&agent, "work");
    hold.block_for(1);
    server.post("/v1/policies", json!({"name": policy, "yaml": "default: deny"}));
    hold.release();
    server.wait(&task, "done");
    assert_eq!(each(&server.facts(&task, "verdict"), "verdict"), ["allow", "allow", "deny"]);

    let draft = "default: allow\nrules: [{ tools: Bash, commands: rm, verdict: approve }]";
    let replayed = server.post(&format!("/v1/policies/{policy}/replay"), json!({"yaml": draft}));
    let changes: Vec<_> = replayed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| ["/input/command", "/before", "/after"].map(|field| text(call.pointer(field).unwrap())))
        .collect();
    assert_eq!(
        (changes, &replayed["calls_judged"]),
        (vec![["rm -f x", "allow", "approve"], ["forbidden", "deny", "allow"]], &json!(3))
    );

    let later = server.send(&agent, "again");
    server.wait(&later, "done");
    assert_eq!(each(&server.facts(&later, "verdict"), "verdict"), ["deny"; 3]);
}

#[test]
fn check_explains_one_call_from_the_api_and_from_a_file() {
    let world = scripted([]);
    write(&world.path("asks.yaml"), ASKS);
    let check = |line: &str| {
        world.run(&["policy", "check", "asks.yaml", "--tool", "Bash", "--input", &command(line).to_string()])
    };
    assert!(check("ls && forbidden").expect(0).starts_with("deny rules[1]"));
    assert!(check("ls").expect(0).starts_with("allow default") && !world.data().exists());
    write(&world.path("asks.yaml"), "default: allow\nrule: []");
    let mistake = check("ls");
    assert!(mistake.code == Some(2) && mistake.stderr.contains("line 2"), "{mistake:?}");

    let server = world.serve();
    let path = format!("/v1/policies/{}/check", server.policy(ASKS));
    let checked = server.post(&path, json!({"tool": "Bash", "input": command("ls && forbidden")}));
    assert_eq!([&checked["verdict"], &checked["rule"], &checked["reason"]], ["deny", "rules[1]", "not here"]);
    let unwatched = server.post(&path, json!({"tool": "Bash", "input": command("publish"), "autonomous": true}));
    assert_eq!([&unwatched["verdict"], &unwatched["original_verdict"]], ["deny", "approve"]);
    assert!(
        world
            .run(&["policy", "check", "default", "--tool", "Bash", "--input", r#"{"command": "git push"}"#])
            .expect(0)
            .starts_with("approve")
    );
}
