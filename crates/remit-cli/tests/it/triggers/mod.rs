//! Work that starts and reports by itself.

mod deliveries;
pub mod github;
mod invoke;
mod schedules;

use std::{env, fs, path::PathBuf, process::Command};

use remit_testkit::{
    model::{Request, Turn},
    world::{Api, Server, World, until},
};
use serde_json::{Value, json};

/// A world that may reach loopback. Its model asks a question if the task says "ask", and otherwise just answers.
fn world() -> World {
    open(crate::world(|request: &Request| match request.turn {
        0 if request.last_user_text().starts_with("ask") => Turn::call("message_user", json!({"text": "Which <one>?"})),
        _ => Turn::text("All is well."),
    }))
}

fn open(world: World) -> World {
    world.configure(r#"allow_private_hosts = ["127.0.0.1"]"#);
    world
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Creates a trigger, on an agent of its own unless `fields` name one.
fn trigger(api: &Api, fields: Value) -> Value {
    let mut trigger = json!({"name": format!("trigger-{:08x}", fastrand::u32(..)), "text": "go"});
    trigger.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    if trigger["agent"].is_null() {
        trigger["agent"] = api.agent(json!({})).into();
    }
    api.post("/v1/triggers", trigger)
}

fn path(trigger: &Value, rest: &str) -> String {
    format!("/v1/triggers/{}{rest}", text(&trigger["id"]))
}

/// The oldest first.
fn fires(api: &Api, trigger: &Value) -> Vec<Value> {
    api.list(&path(trigger, "/fires")).into_iter().rev().collect()
}

/// Waits until the trigger's fires have these outcomes.
#[track_caller]
fn outcomes(api: &Api, trigger: &Value, wanted: &[&str]) -> Vec<Value> {
    let found = || Some(fires(api, trigger)).filter(|fires| fires.iter().map(|fire| &fire["outcome"]).eq(wanted));
    until(&format!("the outcomes {wanted:?}"), found)
}

/// A server whose clock starts at this time in UTC.
fn at(world: &World, time: &str) -> Command {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
    let mut command = world.command();
    command.env("LD_PRELOAD", library.expect("libfaketime, from scripts/install.sh"));
    command.env("FAKETIME", format!("@{time}")).env("TZ", "UTC").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
}

pub fn serve_at(world: &World, time: &str) -> Server {
    Server::start(at(world, time), &world.data()).expect("the server to start")
}

/// Where scripts/install.sh puts the npm packages that these tests check against.
fn peers() -> PathBuf {
    let home = || PathBuf::from(env::var_os("HOME").expect("HOME")).join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("remit-tests/webhooks")
}
