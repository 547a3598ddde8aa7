//! Things that pile up over many requests.

use std::thread;

use remit_testkit::world::Api;
use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::scripted;

/// Posts `count` bodies that are taken, and then one that is not.
#[track_caller]
fn fill(api: &Api, path: &str, count: usize, body: impl Fn(usize) -> Value + Sync, (status, words): (u16, &str)) {
    const CLIENTS: usize = 8;
    let client = |first| (first..count).step_by(CLIENTS).for_each(|number| drop(api.post(path, body(number))));
    thread::scope(|scope| (0..CLIENTS).for_each(|first| drop(scope.spawn(move || client(first)))));
    assert_refused(&api.request("POST", path, body(count)), status, words);
}

#[test]
fn messages_that_wait_for_one_task() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let steer = format!("/v1/tasks/{}/steer", server.send(&server.agent(json!({})), "work"));
    fill(&server, &steer, 100, |_| json!({"text": "faster"}), (429, "100 messages"));
}

#[test]
#[ignore = "makes 12,000 requests"]
fn full_triggers_their_unfinished_tasks_and_tokens() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let agent = server.agent(json!({}));
    let trigger = |number| json!({"name": format!("n{number}"), "agent": agent, "text": "work"});
    fill(&server, "/v1/triggers", 1_000, trigger, (400, "the limit is 1000"));
    fill(&server, "/v1/triggers/n0/invoke", 1_000, |_| json!({}), (429, "1000"));
    let token = |number| json!({"name": format!("n{number}"), "kind": "service"});
    fill(&server, "/v1/tokens", 10_000, token, (429, "10000"));
}
