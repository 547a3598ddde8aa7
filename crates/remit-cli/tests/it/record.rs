//! Receipts and erasure.

use remit_core::digest::Digest;
use remit_testkit::{
    model::{Hold, Turn},
    world::{Ran, World, write},
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

fn verify(world: &World, receipt: &Value, key: &Value) -> Ran {
    write(&world.path("receipt.json"), format!("\u{feff}{receipt:#}").replace('\n', "\r\n"));
    world.run(&["verify", "receipt.json", "--key", text(key), "--data", "/nonexistent"])
}

#[test]
fn a_receipt_verifies_offline_and_the_first_flaw_is_named() {
    let world = scripted([bash("echo secret-output"), done()]);
    let server = world.serve();
    let task = server.send(
        &server.agent(json!({})),
        json!({"text": "yes", "metadata": {"ratio": 0.1, "large": 18_446_744_073_709_551_615_u64, "é": "\u{1f600}"}}),
    );
    server.wait(&task, "done");
    let (receipt, key) =
        (server.get(&format!("/v1/tasks/{task}/receipt")), server.get("/v1/receipt-key")["public_key"].clone());
    assert_eq!(receipt["spec"], server.get(&format!("/v1/tasks/{task}/spec")));
    drop(server);

    assert!(verify(&world, &receipt, &key).expect(0).contains("ended as done"));
    assert!(
        !receipt.to_string().contains("secret-output")
            && !receipt.to_string().contains(&Digest::sha256("yes").to_string())
    );
    let flaw = |change: fn(&mut Vec<Value>)| {
        let mut receipt = receipt.clone();
        change(receipt["events"].as_array_mut().unwrap());
        verify(&world, &receipt, &key).expect(1).trim().to_owned()
    };
    assert_eq!(flaw(|events| events[3]["data"]["capMicroUsd"] = json!(1)), "invalid: event 4 was altered");
    assert_eq!(flaw(|events| drop(events.remove(5))), "invalid: event 6 is missing");
    assert_eq!(flaw(|events| events.swap(6, 8)), "invalid: event 7 is out of order");
    let stranger = json!(scripted([]).run(&["task", "receipt-key"]).expect(0).trim());
    assert!(verify(&world, &receipt, &stranger).expect(1).contains("signature"));
}

#[test]
fn a_ledger_edited_in_the_database_gets_no_signature() {
    let world = scripted([done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "done");
    world.sql("UPDATE events SET doc = REPLACE(doc, 'estimated\":false', 'estimated\":true')");
    let refused = server.request("GET", &format!("/v1/tasks/{task}/receipt"), Value::Null);
    assert!(text(&refused.refused(409, "conflict")["message"]).contains("was altered"));
}

#[test]
fn a_row_deleted_from_the_ledger_is_named_and_hides_no_others_quietly() {
    let world = scripted([bash("true"), done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    for kind in ["tool_result", "task_finished"] {
        let task = server.send(&agent, "work");
        server.wait(&task, "done");
        let row = format!("FROM events WHERE task_id = '{task}' AND doc LIKE '%[\"{kind}\",%'");
        let last = world.sql(&format!("SELECT task_seq {row}")).remove(0);
        world.sql(&format!("DELETE {row}"));
        for route in ["receipt", "events"] {
            let refused = server.request("GET", &format!("/v1/tasks/{task}/{route}"), Value::Null);
            assert!(text(&refused.refused(409, "conflict")["message"]).ends_with(&format!("event {last} is missing")));
        }
    }
}

#[test]
fn the_same_words_have_another_digest_in_each_task() {
    let world = scripted([done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let [first, second] =
        [(); 2].map(|()| server.get(&format!("/v1/tasks/{}/spec", server.send(&agent, "yes")))["text_digest"].clone());
    assert!(first.is_string() && first != second);
}

#[test]
fn erasing_destroys_every_copy_names_what_was_built_on_it_and_leaves_the_receipt_valid() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match (request.last_user_text(), request.turn) {
        ("canary text", 0) => bash("echo canary-file > kept.txt; publish")
            .and_call("deliver", json!({"kind": "doc", "title": "canary", "text": "canary artifact"}))
            .and_call("delegate", json!({"model": "mock/small", "text": "canary child"}))
            .held(&held),
        ("canary text" | "canary child", _) => Turn::text("canary result"),
        _ => done(),
    });
    let server = world.serve();
    let agent =
        server.agent(json!({"memory": "shared", "policy": server.policy(ASKS), "delegate_models": ["mock/small"]}));
    let task = server.send(&agent, "canary text");
    let erase = format!("/v1/tasks/{task}/content");
    server.request("DELETE", &erase, Value::Null).refused(409, "conflict");
    hold.release();
    server.with_header("Idempotency-Key", "k").decide(&server.pending(&task, 1)[0], "once");
    server.wait(&task, "done");
    let remembering = server.send(&agent, "later");
    server.wait(&remembering, "done");
    assert!(world.mock.last().mentions("canary result"));
    let deliverable =
        format!("/v1/deliverables/{}", text(&server.list(&format!("/v1/agents/{agent}/deliverables"))[0]["id"]));
    let (link, before) =
        (server.get(&deliverable)["download_url"].clone(), server.get(&format!("/v1/tasks/{task}/receipt")));

    let erasure = server.delete(&erase);
    assert_eq!((erasure["erased"].as_array().unwrap().len(), &erasure["built_on"]), (2, &json!([remembering])));
    assert_eq!(server.delete(&erase), erasure);
    let lists = [
        format!("/v1/agents/{agent}/events"),
        "/v1/tasks".into(),
        "/v1/approvals".into(),
        format!("/v1/agents/{agent}/deliverables"),
    ];
    for path in lists.into_iter().chain([&task, &remembering].map(|task| format!("/v1/tasks/{task}/transcript"))) {
        assert!(!json!(server.list(&path)).to_string().contains("canary"), "{path}");
    }
    for gone in [&deliverable, text(&link)] {
        server.request("GET", gone, Value::Null).refused(404, "resource_not_found");
    }
    server.request("GET", &format!("/v1/tasks/{task}/diff"), Value::Null).refused(409, "conflict");
    server
        .request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "more", "continues": task}))
        .refused(409, "conflict");
    server.wait(&server.send(&agent, "last"), "done");
    assert!(!world.mock.last().mentions("canary") && !world.stores_in_clear("canary"));
    for table in ["task_keys", "contents", "requests"] {
        assert_eq!(world.sql(&format!("SELECT COUNT(*) FROM {table} WHERE task_id = '{task}'")), ["0"]);
    }

    let after = server.get(&format!("/v1/tasks/{task}/receipt"));
    assert!(after["chain"].as_array().unwrap().starts_with(before["chain"].as_array().unwrap()));
    verify(&world, &after, &before["public_key"]).expect(0);
}

#[test]
fn no_answer_that_is_kept_for_an_idempotency_key_outlasts_an_erasure() {
    let world = scripted([bash("echo canary > kept.txt"), done()]);
    let server = world.serve();
    let policy = server.policy(ASKS);
    let task = server.send(&server.agent(json!({"policy": policy})), "work");
    server.wait(&task, "done");
    let requests = [
        (format!("/v1/policies/{policy}/replay"), json!({"yaml": "default: deny"})),
        (format!("/v1/tasks/{task}/check"), command("cat kept.txt")),
    ];
    let shows = |(path, body): &(String, Value)| {
        server.with_header("Idempotency-Key", path).request("POST", path, body.clone()).text().contains("canary")
    };
    assert!(requests.iter().all(shows));
    server.delete(&format!("/v1/tasks/{task}/content"));
    assert!(!requests.iter().any(shows));
}
