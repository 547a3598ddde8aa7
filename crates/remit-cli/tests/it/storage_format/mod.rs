//! What is on disk: sealed, versioned, and opened only with its own key.

mod freeze;
mod released;

use std::fs;

use remit_testkit::model::Turn;
use serde_json::json;

use crate::{bash, scripted, support::*};

#[test]
fn no_word_of_a_task_is_stored_in_the_clear() {
    let deliver = json!({"kind": "report", "title": "canary-title", "text": "canary-artifact"});
    let world = scripted([
        bash("publish canary-input; echo canary-$((1 + 1))")
            .and_call("canary_tool", json!({}))
            .and_call("deliver", deliver),
        Turn::text("canary-result"),
    ]);
    let server = world.serve();
    let agent =
        server.agent(json!({"policy": server.policy(ASKS), "instructions": "canary-instructions", "memory": "shared"}));
    let task = server
        .send(&agent, json!({"text": "canary-text", "memory_key": "canary-key", "idempotency_key": "canary-business"}));
    let approval = &server.pending(&task, 1)[0];
    server
        .with_header("Idempotency-Key", "k")
        .post(&format!("/v1/tasks/{task}/steer"), json!({"text": "canary-steer"}));
    server.post(
        &format!("/v1/approvals/{}/decision", text(&approval["id"])),
        json!({"decision": "task", "note": "canary-note"}),
    );
    server.wait(&task, "done");
    assert!(world.mock.last().mentions("canary-2"));
    assert!(world.stores_in_clear(&task) && !world.stores_in_clear("canary"));
    assert!(!server.log().contains("canary"));
}

#[test]
fn data_from_a_newer_version_is_refused_and_left_alone() {
    let world = scripted([]);
    let agent = world.serve().agent(json!({}));
    world.sql("UPDATE installation SET format = format + 1");
    let refused = world.run(&["agent", "list"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("newer Remit"), "{refused:?}");
    world.sql("UPDATE installation SET format = format - 1");
    assert!(world.run(&["agent", "list"]).expect(0).contains(&agent));
}

#[test]
fn a_missing_or_wrong_key_is_refused_and_never_replaced() {
    let world = scripted([]);
    let agent = world.serve().agent(json!({}));
    let (path, key) = (world.data().join("sealing.key"), fs::read_to_string(world.data().join("sealing.key")).unwrap());
    fs::remove_file(&path).unwrap();
    assert!(world.run(&["agent", "list"]).stderr.contains("is missing") && !path.exists());
    fs::write(&path, "ab".repeat(32)).unwrap();
    assert!(world.run(&["agent", "list"]).stderr.contains("does not open"));
    fs::write(&path, key.replace('\n', "\r\n")).unwrap();
    assert!(world.run(&["agent", "list"]).expect(0).contains(&agent));
}

#[test]
fn every_row_belongs_to_an_organisation() {
    let world = scripted([]);
    drop(world.serve());
    let without = world.sql(match world.database_url() {
        Some(_) => "SELECT tablename FROM pg_tables t WHERE schemaname = 'public' AND NOT EXISTS (
            SELECT 1 FROM information_schema.columns WHERE table_name = t.tablename AND column_name = 'org_id') ORDER BY 1",
        None => "SELECT name FROM sqlite_master t WHERE type = 'table' AND NOT EXISTS (
            SELECT 1 FROM pragma_table_info(t.name) WHERE name = 'org_id') ORDER BY 1",
    });
    assert_eq!(without, ["installation", "orgs"]);
}

#[test]
fn a_call_whose_verdict_cannot_be_written_does_not_run() {
    let world = scripted([bash("touch ran"), done()]);
    let server = world.serve();
    world.sql(match world.database_url() {
        Some(_) => "ALTER TABLE events ADD CHECK (doc NOT LIKE '%original_verdict%')",
        None => "CREATE TRIGGER refuse BEFORE INSERT ON events WHEN NEW.doc LIKE '%original_verdict%' BEGIN SELECT RAISE(ABORT, 'no'); END",
    });
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "failed");
    assert_eq!((server.diff(&task).as_str(), server.facts(&task, "tool_call").len()), ("", 0));
    assert_eq!(each(&server.facts(&task, "usage"), "estimated"), [true]);
}
