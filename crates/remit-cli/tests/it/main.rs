//! The real binary, with real sandboxes and a real database, against a scripted model.

mod apply;
mod approvals;
mod backends;
mod backup;
mod board;
mod bounds;
mod cluster;
mod collection;
mod connections;
mod console;
mod context;
mod crashes;
mod delegation;
mod deliverables;
mod demo;
mod faults;
mod harness;
mod limits;
mod lists;
mod llama;
mod manual;
mod money;
mod objects;
mod operator;
mod people;
mod planes;
mod policies;
mod projects;
mod record;
mod replicas;
mod replies;
mod run;
mod sdks;
mod settings;
mod sign_on;
mod storage_format;
mod streams;
mod support;
mod team;
mod telemetry;
mod tools;
mod triggers;
mod windows;
mod workspaces;

use remit_testkit::{
    model::{Dialect, MockModel, Request, Turn},
    world::World,
};
use serde_json::json;

const REMIT: &str = env!("CARGO_BIN_EXE_remit");

/// A world whose model answers turn `n` of every task with the `n`th of `turns`.
fn scripted(turns: impl IntoIterator<Item = Turn>) -> World {
    World::new(REMIT, MockModel::scripted(turns), Dialect::Anthropic)
}

fn world(script: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> World {
    World::new(REMIT, MockModel::start(script), Dialect::Anthropic)
}

fn bash(command: &str) -> Turn {
    Turn::call("Bash", json!({"command": command}))
}
