//! Every field of the API, the policy and the configuration changes behaviour. `fields.txt` names the test that shows
//! it for each, and these are the tests of the fields that no other test shows.

mod agents;
mod budgets;
mod connections;
mod github;
mod lists;
mod map;
mod models;
mod policies;
mod sandboxes;
mod server;
mod tools;
mod triggers;
mod workspaces;

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, Uri},
    response::IntoResponse,
};
use remit_testkit::{
    model::Turn,
    site,
    world::{Api, World, block_on, until},
};
use serde_json::{Value, json};

use crate::support::{done, text};

const LOOPBACK: &str = "allow_private_hosts = ['127.0.0.1']";
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// A world that may reach loopback. Its model makes the [`calls`] that end a task's text, all in its first turn.
fn obedient() -> World {
    let world = crate::world(|request| {
        let read = |said: &String| serde_json::from_str::<Vec<(String, Value)>>(said.lines().last()?).ok();
        let asked = request.user_texts.iter().rev().find_map(read).filter(|_| request.turn == 0);
        asked.map_or_else(done, |calls| {
            calls.into_iter().fold(Turn::empty(), |turn, (tool, input)| turn.and_call(&tool, input))
        })
    });
    world.configure(LOOPBACK);
    world
}

fn calls(calls: &[(&str, Value)]) -> String {
    json!(calls).to_string()
}

fn shell(line: &str) -> String {
    calls(&[("Bash", json!({"command": line}))])
}

fn question() -> String {
    calls(&[("message_user", json!({"text": "Which?"}))])
}

fn own_harness() -> Value {
    json!({"command": ["python3", "-c", include_str!("../../../../../examples/harness/agent.py")]})
}

fn id(made: &Value) -> &str {
    text(&made["id"])
}

/// `base`, with `fields` in place of its own.
fn with(base: &Value, fields: &Value) -> Value {
    Value::Object([base, fields].into_iter().flat_map(|it| it.as_object().unwrap().clone()).collect())
}

/// Waits until the task has ended or parked.
#[track_caller]
fn settled(api: &Api, task: &str) -> Value {
    until("a task to settle", || {
        Some(api.task(task)).filter(|it| !["queued", "running"].contains(&text(&it["status"])))
    })
}

/// Runs a task until it is done, and returns its tools' results, joined.
#[track_caller]
fn output(api: &Api, agent: &str, task: impl Into<Value>) -> String {
    let task = api.send(agent, task);
    api.wait(&task, "done");
    api.facts(&task, "tool_result").iter().map(|result| text(&result["output"]).trim()).collect()
}

/// The field for which a request is refused as invalid.
#[track_caller]
fn refused_field(api: &Api, method: &str, path: &str, body: Value) -> String {
    text(&api.request(method, path, body).refused(400, "invalid_input")["details"]["field"]).to_owned()
}

/// A server on loopback that keeps what it is sent.
struct Witness {
    url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

#[derive(Clone, Debug)]
struct Heard {
    path: String,
    headers: HeaderMap,
    body: String,
}

impl Witness {
    fn start<R: IntoResponse + 'static>(answer: fn(&str) -> R) -> Self {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let kept = heard.clone();
        let hear = async move |uri: Uri, headers: HeaderMap, body: String| {
            kept.lock().unwrap().push(Heard { path: uri.path().to_owned(), headers, body });
            answer(uri.path()).into_response()
        };
        Self { url: block_on(site::serve(|_| Router::new().fallback(hear))), heard }
    }

    #[track_caller]
    fn last(&self) -> Heard {
        self.heard.lock().unwrap().last().cloned().expect("a request")
    }
}

impl Heard {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
