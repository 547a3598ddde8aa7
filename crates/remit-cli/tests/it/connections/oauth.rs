use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use remit_testkit::{
    mcp::McpServer,
    model::Hold,
    world::{Api, Reply, block_on},
};
use serde_json::{Value, json};

use super::{LOOPBACK, column, finish, open_world, outputs, shop, shopper};

/// Plays the browser of a person who agrees, and returns where it is sent.
fn agree(page: &str) -> String {
    Api::new(page, "").request("GET", page, Value::Null).headers["location"].to_str().unwrap().to_owned()
}

pub(super) fn sign_in(api: &Api, connection: &Value) -> Reply {
    let back = agree(connection["authorization_url"].as_str().expect("a page"));
    api.request("POST", "/v1/connections/shop/callback", json!({"url": back}))
}

#[test]
fn tasks_in_two_processes_share_one_refresh() {
    let hold = Hold::new();
    let (world, mcp) = (open_world([shop("leak").held(&hold)]), block_on(McpServer::start(&["leak"], &[])));
    world.configure(&format!("{LOOPBACK}\nmax_running_tasks = 4"));
    let (server, _second) = (world.serve(), world.serve());
    let created = server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url()}));
    assert_eq!((&created["auth"], &created["status"]), (&json!("oauth"), &json!("needs_authorization")));
    let agent = shopper(&server, json!({}));
    let send = || server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "Go."}));
    send().refused(400, "invalid_input");
    let forged = json!({"url": "http://127.0.0.1/callback?code=code&state=guess"});
    server.request("POST", "/v1/connections/shop/callback", forged).refused(400, "invalid_input");
    assert_eq!(sign_in(&server, &created).ok()["tools"][0]["name"], "leak");
    sign_in(&server, &created).refused(400, "invalid_input");

    // Each process has room for four, so both take part.
    let tasks: Vec<_> = (0..8).map(|_| server.send(&agent, "Go.")).collect();
    hold.block_for(8);
    mcp.state().tokens.clear();
    hold.release();
    for task in &tasks {
        server.wait(task, "done");
        assert_eq!(outputs(&server, task), ["you sent [secret]"]);
    }
    assert_eq!(mcp.state().authority.issued, 2);
    assert_eq!(mcp.state().calls.len(), 8);
    assert!(!world.stores_in_clear("planted-") && !server.get("/v1/connections/shop").to_string().contains("planted-"));

    mcp.state().tokens.clear();
    mcp.state().authority.refresh = None;
    assert!(outputs(&server, &finish(&server, &agent))[0].contains("remit connection authorize shop"));
    send().refused(400, "invalid_input");
    sign_in(&server, &server.post("/v1/connections/shop/authorize", Value::Null)).ok();
    assert_eq!(column(&server, &finish(&server, &agent), "tool_result", "outcome"), ["ran"]);
}

#[test]
fn the_command_line_takes_the_browser_back_on_loopback() {
    let (world, mcp) = (open_world([]), block_on(McpServer::start(&["pay"], &[])));
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = world.command();
    command.args(["connection", "create", "shop", "--kind", "mcp", "--url", &mcp.url(), "--redirect-url"]);
    let mut child =
        command.arg(format!("http://{free}/back")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    let back = agree(&lines.find(|line| line.starts_with("http")).unwrap());
    assert_eq!(Api::new(&back, "").request("GET", &back, Value::Null).status, 200);
    assert!(child.wait().unwrap().success());
    assert!(world.run(&["connection", "get", "shop"]).expect(0).contains("pay"));
}
