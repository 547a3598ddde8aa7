//! The admin plane's levers: limits, the stop switch and the sealing key.

use std::fs;

use remit_testkit::{
    model::{Hold, MODEL, Turn},
    world::until,
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

#[test]
fn quotas_refuse_one_more_and_free_up_again() {
    let world = scripted([Turn::call("message_user", json!({"text": "Well?"}))]);
    let server = world.serve();
    server
        .admin
        .patch("/v1/admin/orgs/default/limits", json!({"max_agents": 2, "max_open_tasks": 3, "max_members": 2}));
    let limit =
        |path: &str, body| server.request("POST", path, body).refused(429, "rate_limited")["details"]["limit"].clone();

    let (agent, spare) = (server.agent(json!({})), server.agent(json!({})));
    assert_eq!(
        limit("/v1/agents", json!({"name": "third", "model": MODEL, "budget": budget(1_000_000, 1_000_000)})),
        "max_agents"
    );
    server.delete(&format!("/v1/agents/{spare}"));
    server.agent(json!({}));

    let path = format!("/v1/agents/{agent}/tasks");
    let sent: Vec<_> = std::thread::scope(|scope| {
        let sends: Vec<_> =
            (0..8).map(|_| scope.spawn(|| server.request("POST", &path, json!({"text": "work"})))).collect();
        sends
            .into_iter()
            .map(|send| send.join().unwrap())
            .filter(|reply| reply.status != 429)
            .map(|reply| reply.ok())
            .collect()
    });
    assert_eq!(sent.len(), 3);
    server.post(&format!("/v1/tasks/{}/cancel", text(&sent[0]["id"])), json!({}));
    server.ended(text(&sent[0]["id"]));
    server.send(&agent, "work");
    assert_eq!(limit(&path, json!({"text": "work"})), "max_open_tasks");

    server.as_member("ann", "member");
    assert_eq!(limit("/v1/members", json!({"name": "bob"})), "max_members");
}

#[test]
fn one_organisations_rate_limit_holds_no_other() {
    let world = scripted([]);
    let server = world.serve();
    let other = server.with_token(text(&server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"]));
    server.admin.patch("/v1/admin/orgs/other/limits", json!({"requests_per_minute": 2}));
    for key in ["a", "b"] {
        other.with_header("Idempotency-Key", key).post("/v1/tokens", json!({"name": key}));
    }
    let refused =
        until("the limit", || Some(other.request("GET", "/v1/me", Value::Null)).filter(|reply| reply.status != 200));
    let wait = number(&refused.refused(429, "rate_limited")["details"]["retry_after_seconds"]);
    assert!((1..=30).contains(&wait) && refused.headers["retry-after"] == wait.to_string());
    (0..5).for_each(|_| drop(server.get("/v1/me")));
}

#[test]
fn the_switch_cuts_off_every_call_and_holds_across_a_restart() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match (request.turn, request.mentions("think")) {
        (0, true) => done().held(&held),
        (0, false) => bash("echo started >> mark; sleep 600"),
        _ => done(),
    });
    let server = world.serve();
    let other = server.with_token(text(&server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"]));
    let (agent, thinker) = (server.agent(json!({})), other.agent(json!({})));
    let (running, thinking) = (server.send(&agent, "run"), other.send(&thinker, "think"));
    wait_for_change(&server, &running, "started");
    hold.block_for(1);

    assert_eq!(server.admin.post("/v1/admin/stop", json!({"reason": "drill"}))["stopped"], true);
    assert_eq!([&server.task(&running)["status"], &other.task(&thinking)["status"]], ["queued", "queued"]);
    until("the sandbox to end", || server.descendants().is_empty().then_some(()));
    assert_eq!(other.list("/v1/audit")[0]["details"]["reason"], "drill");
    let later = other.send(&thinker, "think later");
    drop(server);

    let server = world.serve();
    let other = server.with_token(&other.token);
    assert!(world.run(&["admin", "status"]).expect(0).contains("drill"));
    assert_eq!((&other.task(&later)["wakes"], world.mock.count()), (&json!(0), 2));
    hold.release();
    world.run(&["admin", "resume"]).expect(0);
    for (api, task) in [(&*server, &running), (&other, &thinking), (&other, &later)] {
        api.wait(task, "done");
    }
    assert_eq!(each(&server.facts(&running, "tool_result"), "outcome"), ["may_have_run"]);
    assert_eq!(server.facts(&running, "tool_call").len(), 1);
}

#[test]
fn after_a_rotation_only_the_new_key_opens_the_data() {
    let mut world = scripted([done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "before the rotation");
    server.wait(&task, "done");
    let file = world.data().join("sealing.key");
    let (old, signer) = (fs::read_to_string(&file).unwrap(), server.get("/v1/receipt-key"));
    let mut new = "5e".repeat(32);
    if world.database_url().is_some() {
        // Other replicas need the key too, so Remit does not make it.
        server.admin.request("POST", "/v1/admin/sealing_key/rotate", Value::Null).refused(409, "conflict");
        fs::write(&file, format!("{new}\n{old}")).unwrap();
        world.run(&["admin", "rotate-key"]).expect(0);
    } else {
        server.admin.post("/v1/admin/sealing_key/rotate", Value::Null);
        new = fs::read_to_string(&file).unwrap();
        assert_eq!(new.lines().count(), 1);
    }
    assert_eq!(server.task(&task)["text"], "before the rotation");
    drop(server);

    fs::remove_file(&file).unwrap();
    world.env = vec![("REMIT_SEALING_KEY".to_owned(), old)];
    assert!(world.run(&["agent", "list"]).stderr.contains("does not open"));
    world.env = vec![("REMIT_SEALING_KEY".to_owned(), new)];
    let server = world.serve();
    assert_eq!((&server.task(&task)["text"], server.get("/v1/receipt-key")), (&json!("before the rotation"), signer));
    assert!(!file.exists());
}
