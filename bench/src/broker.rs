//! The time that a step with a brokered MCP call adds to a bare loop.
//!
//! The bare loop sends the same requests to the same mock model and MCP server, with no gate, budget or record. Remit's
//! figure is its whole step, so it holds the loop's two commits as well as the broker.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use remit_testkit::{
    mcp::McpServer,
    model::{MockModel, Turn},
    world::{Api, block_on},
};
use serde_json::json;

use crate::measure::{median, row, world};

const STEPS: usize = 100;
const ROUNDS: usize = 7;
const TOKEN: &str = "a-dummy-token";

pub fn run() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    let world = world(MockModel::start(move |request| {
        noted.lock().expect("no panic").push(Instant::now());
        if request.turn < STEPS { Turn::call("mcp__shop__pay", json!({})) } else { Turn::text("Done.") }
    }));
    let gap = || -> Duration {
        let times = std::mem::take(&mut *arrivals.lock().expect("no panic"));
        median(times.windows(2).map(|pair| pair[1] - pair[0]).collect())
    };
    world.configure(r#"allow_private_hosts = ["127.0.0.1"]"#);
    let (server, mcp) = (world.serve(), block_on(McpServer::start(&["pay"], &[TOKEN])));
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": TOKEN}));
    let agent = server.agent(json!({"connections": [{"name": "shop"}], "policy": server.policy("default: allow")}));

    mcp.state().sessions.insert("bare".to_owned());
    let direct = Api::new(&mcp.url(), TOKEN)
        .with_header("content-type", "application/json")
        .with_header("mcp-session-id", "bare");
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {}}});
    let model = Api::new(&world.mock.url(), "").with_header("anthropic-version", "2023-06-01");
    let (mut governed, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let sent = world.mock.count();
        let task = server.send(&agent, "step");
        world.mock.block_for(sent + STEPS + 1);
        server.wait(&task, "done");
        governed.push(gap());
        for request in &world.mock.requests()[sent..] {
            assert_eq!(model.try_raw("POST", "/v1/messages", request.body.to_vec()).expect("the mock").status, 200);
            direct.post(&mcp.url(), call.clone());
        }
        bare.push(gap());
    }
    assert_eq!(mcp.state().calls.len(), ROUNDS * (2 * STEPS + 1));
    let (governed, bare) = (median(governed), median(bare));
    row("bare loop with an MCP call", format!("{bare:.2?}"));
    row("Remit", format!("{governed:.2?}"));
    row("added by Remit (target 1 ms)", format!("{:.2?}", governed.saturating_sub(bare)));
}
