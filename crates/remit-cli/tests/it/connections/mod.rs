//! Connections and the network. Every server here is the test's own, on loopback.

mod mcp;
mod network;
mod oauth;
mod peers;
mod personal;
mod registry;
mod search;

use remit_testkit::{
    mcp::McpServer,
    model::Turn,
    world::{Api, World, block_on},
};
use serde_json::{Value, json};

const PLANTED: &str = "planted-credential-7f3a";
const LOOPBACK: &str = r#"allow_private_hosts = ["127.0.0.1"]"#;

/// A world that may reach loopback. Its model plays `turns`, and then ends.
fn open_world(turns: impl IntoIterator<Item = Turn>) -> World {
    let world = crate::scripted(turns.into_iter().chain([Turn::text("Done.")]));
    world.configure(LOOPBACK);
    world
}

fn stand_in(tools: &[&str]) -> McpServer {
    block_on(McpServer::start(tools, &[PLANTED]))
}

fn connect(api: &Api, server: &McpServer) -> Value {
    api.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": server.url(), "token": PLANTED}))
}

/// An agent with the connection `shop`, whose policy allows every call, unless `fields` say otherwise.
fn shopper(api: &Api, fields: Value) -> String {
    let mut agent = json!({"connections": [{"name": "shop"}], "policy": api.policy("default: allow")});
    agent.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    api.agent(agent)
}

fn shop(tool: &str) -> Turn {
    Turn::call(&format!("mcp__shop__{tool}"), json!({}))
}

/// Sends a task, waits until it is done, and returns its id.
#[track_caller]
fn finish(api: &Api, agent: &str) -> String {
    let task = api.send(agent, "Go.");
    api.wait(&task, "done");
    task
}

/// One field of each of a task's events of one kind.
fn column(api: &Api, task: &str, kind: &str, field: &str) -> Vec<Value> {
    api.facts(task, kind).into_iter().map(|mut fact| fact[field].take()).collect()
}

/// Each tool result of a task, as text.
fn outputs(api: &Api, task: &str) -> Vec<String> {
    column(api, task, "tool_result", "output").iter().map(|output| output.as_str().unwrap().to_owned()).collect()
}

/// A server that ends with its test.
struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
