//! The time that a step with a brokered MCP call adds to a bare loop.
//!
//! The bare loop sends the same requests to the same mock model and MCP server, with no gate, budget or record. A whole
//! step holds the loop's two commits as well as the broker, so a step whose call is denied is measured beside it.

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
        if request.turn < STEPS { Turn::call(request.last_user_text(), json!({})) } else { Turn::text("Done.") }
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
    let measure = |tool: &str, is_brokered: bool| {
        let (mut governed, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let sent = world.mock.count();
            let task = server.send(&agent, tool);
            world.mock.block_for(sent + STEPS + 1);
            server.wait(&task, "done");
            governed.push(gap());
            for request in &world.mock.requests()[sent..] {
                assert_eq!(model.try_raw("POST", "/v1/messages", request.body.to_vec()).expect("the mock").status, 200);
                if is_brokered {
                    direct.post(&mcp.url(), call.clone());
                }
            }
            bare.push(gap());
        }
        let bare = median(bare);
        (bare, median(governed).saturating_sub(bare))
    };
    let ((bare, step), (_, denied)) = (measure("mcp__shop__pay", true), measure("nothing", false));
    assert_eq!(mcp.state().calls.len(), ROUNDS * (2 * STEPS + 1));
    row("bare loop with an MCP call", format!("{bare:.2?}"));
    row("added by a whole step with a brokered call", format!("{step:.2?}"));
    row("added by a whole step whose call is denied", format!("{denied:.2?}"));
    row("so, added by the brokered call (target 1 ms)", format!("{:.2?}", step.saturating_sub(denied)));
}
