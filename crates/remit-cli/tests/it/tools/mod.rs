//! The tools beyond files and shell.

mod browser;
mod bundles;
mod client;
mod grants;
mod storage;

use remit_testkit::{
    model::Turn,
    world::{Api, World},
};
use serde_json::{Value, json};

/// A world whose model makes the calls that a task's text lists as `[tool, input]` pairs, one a turn.
fn obedient() -> World {
    crate::world(|request| {
        let calls: Vec<(String, Value)> = serde_json::from_str(&request.user_texts[0]).unwrap();
        calls.get(request.turn).map_or(Turn::text("Done."), |(tool, input)| Turn::call(tool, input.clone()))
    })
}

/// Runs a task with these calls and other `fields`. Returns its id and the results as the model saw them.
#[track_caller]
fn perform(world: &World, api: &Api, agent: &str, calls: &[Value], mut fields: Value) -> (String, Vec<String>) {
    fields["text"] = json!(calls).to_string().into();
    let task = api.send(agent, fields);
    api.wait(&task, "done");
    (task, world.mock.last().results.iter().map(|result| result.text.clone()).collect())
}
