//! The gate as a task meets it: verdicts, links, modes, approvals and autonomy.

use std::thread;

use remit_testkit::model::Turn;
use serde_json::{Value, json};

use crate::{bash, scripted, support::*};

fn decision(approval: &Value) -> String {
    format!("/v1/approvals/{}/decision", text(&approval["id"]))
}

#[test]
fn of_two_calls_that_ask_only_the_approved_one_runs() {
    let world = scripted([bash("touch first; publish").and_call("Bash", command("touch second; publish")), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS)}));
    let task = server.send(&agent, "work");
    let pending = server.pending(&task, 2);
    assert_eq!(server.wait(&task, "waiting")["blocked_reason"], "approval");
    assert_eq!(
        (&pending[1]["input"], &pending[1]["asks"][0]["span"]),
        (&command("touch second; publish"), &json!([14, 21]))
    );
    server.post(&decision(&pending[1]), json!({"decision": "deny", "note": "Use staging."}));
    assert_eq!((server.task(&task)["status"].clone(), server.diff(&task)), (json!("waiting"), String::new()));
    server.decide(&pending[0], "once");
    assert_eq!(server.wait(&task, "done")["wakes"], 2);
    let (diff, results) = (server.diff(&task), &world.mock.last().results);
    assert!(diff.contains("first") && !diff.contains("second"));
    assert!(results[1].is_error && results[1].text.contains("Use staging."));
    assert_eq!(each(&server.facts(&task, "approval_decided"), "author"), ["owner", "owner"]);
}

#[test]
fn a_task_decision_covers_what_was_shown_for_that_task_and_no_more() {
    let world = scripted([
        bash("publish a").and_call("Bash", command("publish a")),
        bash("echo x; publish a"),
        bash("publish b"),
        done(),
    ]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS)}));
    let task = server.send(&agent, "work");
    server.decide(&server.pending(&task, 2)[0], "task");
    assert_eq!(server.pending(&task, 1)[0]["input"], command("publish b"));
    let remembered = &server.facts(&task, "verdict")[2];
    assert_eq!(
        [&remembered["verdict"], &remembered["original_verdict"], &remembered["stage"]],
        ["allow", "approve", "approval"]
    );
    server.pending(&server.send(&agent, "again"), 2);
}

#[test]
fn a_once_decision_is_not_remembered() {
    let world = scripted([bash("publish a"), bash("publish a"), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"policy": server.policy(ASKS)})), "work");
    let first = server.pending(&task, 1).remove(0);
    server.decide(&first, "once");
    assert_ne!(server.pending(&task, 1)[0]["id"], first["id"]);
}

#[test]
fn of_racing_deciders_one_wins() {
    let world = scripted([bash("echo x >> log; publish"), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"policy": server.policy(ASKS)})), "work");
    let path = decision(&server.pending(&task, 1)[0]);
    let words = ["once", "deny", "once", "deny", "once", "deny"];
    let decide = |word| server.request("POST", &path, json!({"decision": word})).status;
    let statuses = thread::scope(|scope| {
        words.map(|word| scope.spawn(move || decide(word))).map(|decider| decider.join().unwrap())
    });
    server.wait(&task, "done");
    let decided = server.facts(&task, "approval_decided");
    assert_eq!(decided.len(), 1);
    assert_eq!(statuses, words.map(|word| if decided[0]["decision"] == word { 200 } else { 409 }));
    assert_eq!(server.diff(&task).matches("+x").count(), usize::from(decided[0]["decision"] == "once"));
}

#[test]
fn silence_denies_or_stops_and_the_model_can_tell_it_from_a_refusal() {
    let world = scripted([bash("touch ran; publish"), done()]);
    let server = world.serve();
    for (on_expiry, status) in [("stop", "failed"), ("deny", "done")] {
        let policy = server.policy(&format!("{ASKS}approvals: {{ expires_after: 1s, on_expiry: {on_expiry} }}"));
        let task = server.send(&server.agent(json!({"policy": policy})), "work");
        server.wait(&task, status);
        assert_eq!(
            (server.diff(&task).as_str(), each(&server.facts(&task, "tool_result"), "outcome")),
            ("", vec![json!("expired")])
        );
        let approval = server.list(&format!("/v1/approvals?status=expired&task_id={task}")).remove(0);
        server.request("POST", &decision(&approval), json!({"decision": "once"})).refused(409, "conflict");
    }
    assert!(world.mock.last().results[0].text.contains("expired") && world.mock.count() == 3);
}

#[test]
fn autonomy_rewrites_the_verdict_and_both_are_recorded() {
    let world = scripted([bash("touch ran; publish").and_call("Bash", command("forbidden")), done()]);
    let server = world.serve();
    let send = |setting: &str| {
        let agent = server.agent(json!({"policy": server.policy(&format!("{ASKS}autonomous: {setting}"))}));
        server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work", "autonomous": true}))
    };
    for setting in ["deny", "allow"] {
        let task = text(&send(setting).json["id"]).to_owned();
        server.wait(&task, "done");
        let verdicts = server.facts(&task, "verdict");
        assert_eq!(
            (each(&verdicts, "verdict"), each(&verdicts, "original_verdict")),
            (vec![json!(setting), json!("deny")], vec![json!("approve"), json!("deny")])
        );
        assert_eq!(server.diff(&task).contains("ran"), setting == "allow");
    }
    send("refuse").refused(403, "forbidden");
    assert_eq!(server.list("/v1/approvals").len(), 0);
}

#[test]
fn ask_mode_offers_and_permits_only_what_changes_nothing() {
    let write = json!({"file_path": "b.txt", "content": "x"});
    let world =
        scripted([bash("touch ran").and_call("Write", write).and_call("Read", json!({"file_path": "a.txt"})), done()]);
    let workspace = json!({"kind": "local_copy", "path": world.project("p", &[("a.txt", "readable")])});
    let server = world.serve();
    let task = server.send(
        &server.agent(json!({"delegate_models": ["mock/small"]})),
        json!({"text": "look", "mode": "ask", "workspace": workspace}),
    );
    server.wait(&task, "done");
    assert_eq!(world.mock.last().tools, ["Read", "Glob", "Grep", "message_user", "deliver"]);
    assert_eq!(each(&server.facts(&task, "verdict"), "verdict"), ["deny", "deny", "allow"]);
    assert!(world.mock.last().mentions("readable") && server.diff(&task).is_empty());
}

#[test]
fn a_link_does_not_get_round_a_rule() {
    let world = scripted([
        bash("ln -s private/key.txt plain; ln -s private open; ln -s notes.txt harmless; ln -s guarded.txt soft"),
        Turn::call("Read", json!({"file_path": "plain"}))
            .and_call("Write", json!({"file_path": "open/new.txt", "content": "x"}))
            .and_call("Bash", command("echo x > plain"))
            .and_call("deliver", json!({"kind": "doc", "title": "t", "path": "plain"}))
            .and_call("Grep", json!({"pattern": "words"}))
            .and_call("Glob", json!({"pattern": "**/*.txt"}))
            .and_call("Read", json!({"file_path": "harmless"}))
            .and_call("Write", json!({"file_path": "soft", "content": "approved\n"})),
        done(),
    ]);
    let project = world
        .project("p", &[("private/key.txt", "hidden words"), ("notes.txt", "open words"), ("guarded.txt", "old\n")]);
    let server = world.serve();
    let policy = server.policy(
        "default: allow\nrules:
  - { tools: [Read, Write, Edit], paths: ['/workspace/private/**'], verdict: deny }
  - { tools: [Write], paths: ['**/guarded.txt'], verdict: approve }",
    );
    let task = server
        .send(&server.agent(json!({"policy": policy, "workspace": {"kind": "local_copy", "path": project}})), "work");
    let approval = server.pending(&task, 1).remove(0);
    assert!(
        text(&approval["asks"][0]["subject"]).contains("guarded.txt") && text(&approval["diff"]).contains("+approved")
    );
    server.decide(&approval, "once");
    server.wait(&task, "done");
    let last = world.mock.last();
    let results = last.last_results();
    assert!(results[..4].iter().all(|result| result.text.starts_with("Denied")), "{results:?}");
    assert!(results[4..7].iter().all(|result| !result.is_error && !result.text.contains("key.txt")), "{results:?}");
    assert!(!last.mentions("hidden words") && results[6].text.contains("open words"));
    let diff = server.diff(&task);
    assert!(diff.contains("+approved") && !diff.contains("b/private/"), "{diff}");
}

#[test]
fn the_approver_sees_an_edit_as_a_diff() {
    let edit = json!({"file_path": "a.txt", "old_string": "one\ntwo\nthree", "new_string": "one\n2\nthree", "replace_all": true});
    let world = scripted([Turn::call("Edit", edit.clone()), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"policy": server.policy("default: approve")})), "work");
    let approval = server.pending(&task, 1).remove(0);
    assert_eq!(
        (&approval["input"], text(&approval["diff"])),
        (&edit, "--- a.txt\n+++ a.txt\n@@ every match @@\n one\n-two\n+2\n three\n")
    );
    world.run(&["approval", "decide", text(&approval["id"]), "deny", "--note", "From another process"]).expect(0);
    server.wait(&task, "done");
    assert!(world.mock.last().mentions("From another process"));
}

#[test]
fn conditions_read_the_tasks_frozen_metadata() {
    let world = scripted([bash("true"), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy("default: deny\nrules: [{ tools: Bash, when: 'metadata.tier >= 2', verdict: allow }]")}));
    for (metadata, verdict) in
        [(json!({"tier": 2, "team": "a b"}), "allow"), (json!({"tier": 1, "team": "a b"}), "deny"), (json!({}), "deny")]
    {
        let task = server.send(&agent, json!({"text": "work", "metadata": metadata}));
        assert_eq!(server.wait(&task, "done")["metadata"], metadata);
        assert_eq!(server.facts(&task, "verdict")[0]["verdict"], verdict);
    }
    let matching = |query: &str| server.list(&format!("/v1/agents/{agent}/tasks?{query}")).len();
    assert_eq!(
        [
            "metadata.team=a%20b",
            "metadata.team=a%20b&metadata.tier=2",
            "metadata.tier=3",
            "metadata.tier=1&status=failed"
        ]
        .map(matching),
        [2, 1, 0, 0]
    );
}
