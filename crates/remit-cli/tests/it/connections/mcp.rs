use remit_testkit::{
    mcp::tool,
    model::{Hold, Turn},
    world::until,
};
use serde_json::{Value, json};

use super::{LOOPBACK, PLANTED, column, connect, finish, open_world, outputs, shop, shopper, stand_in};
use crate::{bash, world};

#[test]
fn a_planted_credential_is_used_and_shows_nowhere() {
    let search = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'; grep -rs 'planted-cred[e]' /workspace /home /tmp /etc";
    let (world, mcp) = (open_world([shop("leak"), bash(search)]), stand_in(&["leak"]));
    let server = world.serve();
    let new = json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": format!("{PLANTED}\r\n")});
    let mut replies = vec![server.with_header("Idempotency-Key", "one").post("/v1/connections", new)];
    let agent = shopper(&server, json!({}));
    let task = server.send(&agent, json!({"text": "Go.", "metadata": {"user": "ann"}}));
    server.wait(&task, "done");

    let call = mcp.state().calls[0].clone();
    assert_eq!(
        (&call["token"], &call["params"]["_meta"]["remit/metadata"]),
        (&json!(PLANTED), &json!({"user": "ann"}))
    );
    let outputs = outputs(&server, &task);
    assert!(outputs[0] == "you sent [secret]" && outputs[1].contains("HOME=/home/agent"), "{outputs:?}");
    let of_task = ["", "/spec", "/events", "/transcript", "/receipt"].map(|part| format!("/v1/tasks/{task}{part}"));
    let others = ["/v1/connections".to_owned(), "/v1/connections/shop".to_owned(), format!("/v1/agents/{agent}")];
    replies.extend(of_task.iter().chain(&others).map(|path| server.get(path)));
    assert!(!json!(replies).to_string().contains(PLANTED) && !server.log().contains(PLANTED));
    assert!(world.mock.requests().iter().all(|request| !request.mentions(PLANTED)));
    assert!(!world.stores_in_clear(PLANTED));
    until("the session to end with the task", || mcp.state().sessions.is_empty().then_some(()));
}

#[test]
fn the_model_sees_aliases_and_the_policy_and_server_see_real_names() {
    let (long_a, long_b) = ("x".repeat(69) + "a", "x".repeat(69) + "b");
    let mcp = stand_in(&["files.read", "files/read", "files_read", &long_a, &long_b]);
    let world = world(|request| {
        let offered = request.tools.iter().filter(|name| name.starts_with("mcp__") && request.turn == 0);
        offered.fold(Turn::text("Hm."), |turn, name| turn.and_call(name, json!({})))
    });
    world.configure(LOOPBACK);
    let server = world.serve();
    connect(&server, &mcp);
    let policy = server.policy("default: allow\nrules: [{tools: mcp__shop__files/read, verdict: deny}]");
    let task = finish(&server, &shopper(&server, json!({"policy": policy})));
    assert_eq!(column(&server, &task, "verdict", "verdict"), ["allow", "deny", "allow", "allow", "allow"]);
    let ran: Vec<_> = mcp.state().calls.iter().map(|call| call["params"]["name"].clone()).collect();
    assert_eq!(ran, ["files.read", "files_read", &long_a, &long_b]);
    assert_eq!(world.mock.refusals(), [""; 0]);
}

#[test]
fn an_expired_session_is_retried_once_and_a_timeout_never() {
    let hold = Hold::new();
    let (world, mcp) = (open_world([shop("pay"), shop("pay").held(&hold), shop("hang")]), stand_in(&["pay", "hang"]));
    let server = world.serve();
    connect(&server, &mcp);
    let task = server.send(&shopper(&server, json!({"limits": {"toolTimeoutMs": 5000}})), "Go.");
    hold.block_for(1);
    mcp.state().sessions.clear();
    hold.release();
    server.wait(&task, "done");
    assert_eq!(column(&server, &task, "tool_result", "outcome"), ["ran", "ran", "may_have_run"]);
    assert_eq!(mcp.state().calls.len(), 3);
}

#[test]
fn a_call_in_flight_at_a_crash_is_never_sent_again() {
    let (world, mcp) = (open_world([shop("hang")]), stand_in(&["hang"]));
    let server = world.serve();
    connect(&server, &mcp);
    let task = server.send(&shopper(&server, json!({})), "Go.");
    until("the call to arrive", || mcp.state().calls.first().cloned());
    drop(server);
    let server = world.serve();
    server.wait(&task, "done");
    assert_eq!(column(&server, &task, "tool_result", "outcome"), ["may_have_run"]);
    assert_eq!(mcp.state().calls.len(), 1);
}

#[test]
fn a_tool_that_appears_or_changes_is_not_callable_until_a_refresh() {
    let (world, mcp) = (open_world([shop("pay"), shop("new")]), stand_in(&["pay"]));
    let server = world.serve();
    connect(&server, &mcp);
    mcp.state().tools[0]["inputSchema"]["required"] = json!([]);
    mcp.state().tools.push(tool("new"));
    let agent = shopper(&server, json!({}));
    assert_eq!(column(&server, &finish(&server, &agent), "tool_result", "outcome"), ["not_run", "denied"]);
    assert_eq!(mcp.state().calls.len(), 0);
    server.post("/v1/connections/shop/refresh", Value::Null);
    assert_eq!(column(&server, &finish(&server, &agent), "tool_result", "outcome"), ["ran", "ran"]);
    finish(&server, &shopper(&server, json!({"connections": [{"name": "shop", "tools": ["new"]}]})));
    assert!(!world.mock.last().offers("mcp__shop__pay"));
}

#[test]
fn a_new_token_is_used_at_once_and_revoking_stops_the_next_call() {
    let holds = [Hold::new(), Hold::new()];
    let turns = [shop("pay"), shop("pay").held(&holds[0]), shop("pay").held(&holds[1]), shop("pay")];
    let (world, mcp) = (open_world(turns), stand_in(&["pay"]));
    let server = world.serve();
    let id = connect(&server, &mcp)["id"].take();
    let task = server.send(&shopper(&server, json!({})), "Go.");
    holds[0].block_for(1);
    mcp.state().tokens.insert("second".to_owned());
    server.request("PATCH", "/v1/connections/shop", json!({"token": "wrong"})).refused(400, "invalid_input");
    server.patch("/v1/connections/shop", json!({"token": "second"}));
    holds[0].release();
    holds[1].block_for(1);
    assert_eq!(server.delete("/v1/connections/shop")["status"], "revoked");
    // The name is free again, and the task stays bound to what it had.
    connect(&server, &mcp);
    holds[1].release();
    server.wait(&task, "done");
    assert_eq!(column(&server, &task, "tool_result", "outcome"), ["ran", "ran", "not_run", "not_run"]);
    assert_eq!(mcp.state().calls.iter().map(|call| call["token"].clone()).collect::<Vec<_>>(), [PLANTED, "second"]);
    let revoked = json!({"connection_id": id, "connection": "shop", "author": "owner"});
    assert_eq!(server.facts(&task, "connection_revoked"), [revoked]);
}

#[test]
fn brokered_calls_count_as_subrequests_and_ask_mode_has_only_trusted_reads() {
    let three = shop("look").and_call("mcp__shop__look", json!({})).and_call("mcp__shop__look", json!({}));
    let (world, mcp) = (open_world([three]), stand_in(&["look", "pay"]));
    mcp.state().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let server = world.serve();
    let ask = |agent: &str| server.wait(&server.send(agent, json!({"text": "Go.", "mode": "ask"})), "done");
    connect(&server, &mcp);
    let agent = shopper(&server, json!({"limits": {"maxSubrequestsPerSlice": 2}}));
    assert_eq!((&ask(&agent)["wakes"], mcp.state().calls.len()), (&json!(1), 0));
    server.delete("/v1/connections/shop");
    let trusted = json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": PLANTED, "trust_hints": true});
    server.post("/v1/connections", trusted);
    assert_eq!((&ask(&agent)["wakes"], mcp.state().calls.len()), (&json!(3), 3));
    assert!(!world.mock.last().offers("mcp__shop__pay"));
}

#[test]
fn what_cannot_work_is_refused_before_any_spend() {
    let (world, mcp) = (open_world([]), stand_in(&["pay"]));
    let server = world.serve();
    let url = mcp.url();
    for (new, field) in [
        (json!({"name": "a__b", "kind": "mcp", "url": url}), "name"),
        (json!({"name": "a", "kind": "mcp"}), "url"),
        (json!({"name": "a", "kind": "mcp", "url": format!("{url}/missing"), "token": PLANTED}), "url"),
        (json!({"name": "a", "kind": "mcp", "url": url, "token": "wrong"}), "token"),
        (json!({"name": "a", "kind": "mcp", "url": url, "token": "two\nlines"}), "token"),
        (json!({"name": "a", "kind": "git", "url": url}), "token"),
        (json!({"name": "a", "kind": "git", "url": url, "token": PLANTED, "format": "npm"}), "format"),
        (
            json!({"name": "a", "kind": "git", "url": url.replace("//", &format!("//me:{PLANTED}@")), "token": "t"}),
            "url",
        ),
    ] {
        let reply = server.request("POST", "/v1/connections", new);
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], field, "{}", reply.text());
        assert!(!reply.text().contains(PLANTED));
    }
    let id = connect(&server, &mcp)["id"].take();
    server
        .request("POST", "/v1/connections", json!({"name": "SHOP", "kind": "mcp", "url": url}))
        .refused(409, "conflict");
    for needs in
        [json!({"name": "bank"}), json!({"name": "shop", "tools": ["ship"]}), json!({"name": "shop", "owner": "user"})]
    {
        let agent = server.agent(json!({"connections": [needs]}));
        let reply = server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "Go."}));
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], "connections");
    }
    assert_eq!(world.mock.count(), 0);
    let stranger =
        server.with_token(server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"].as_str().unwrap());
    for method in ["GET", "DELETE"] {
        stranger
            .request(method, &format!("/v1/connections/{}", id.as_str().unwrap()), Value::Null)
            .refused(404, "resource_not_found");
    }
}

#[test]
fn the_command_line_connects_and_runs_once_the_operator_allows_the_address() {
    let (world, mcp) = (open_world([shop("pay")]), stand_in(&["pay"]));
    let url = mcp.url();
    let create = ["connection", "create", "shop", "--kind", "mcp", "--url", &url, "--token-file", "-"];
    world.configure("");
    assert!(world.run_with_input(&create, PLANTED).stderr.contains("allow_private_hosts"));
    assert_eq!(mcp.state().sessions_opened, 0);
    world.configure(LOOPBACK);
    assert!(world.run_with_input(&create, &format!("\u{feff}{PLANTED}\r\n")).expect(0).contains("pay"));
    assert!(world.run(&["connection", "list"]).expect(0).contains("active"));
    let ran = world.run_with_input(&["run", "Pay.", "--model", "mock/small", "--connection", "shop"], "y\n");
    assert!(ran.expect(0).contains("mcp__shop__pay needs approval"));
    assert_eq!(mcp.state().calls.len(), 1);
    assert!(world.run(&["connection", "revoke", "shop"]).expect(0).contains("revoked"));
}

#[test]
fn a_brokered_call_leaves_the_sandbox_so_the_sandboxed_policy_asks() {
    let (world, remote) = (open_world([shop("refund")]), stand_in(&["refund"]));
    let server = world.serve();
    connect(&server, &remote);
    let task = server.send(&shopper(&server, json!({"policy": "sandboxed"})), "Go.");
    server.pending(&task, 1);
    assert_eq!(column(&server, &task, "verdict", "verdict"), ["approve"]);
}
