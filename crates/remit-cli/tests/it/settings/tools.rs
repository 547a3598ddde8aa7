//! Grants and flags, and the tools that an agent or a bundle declares.

use remit_testkit::{
    mcp::McpServer,
    model::{MODEL, Request},
    world::block_on,
};
use serde_json::{Value, json};

use super::{LOOPBACK, Witness, calls, obedient, output, refused_field, with};
use crate::support::{command, each, text};

const GRANTS: &str = "/v1/admin/orgs/default/tools";

#[test]
fn each_flag_and_each_grant_takes_its_tool_away() {
    let (world, engine, shop) = (obedient(), Witness::start(|_| ()), block_on(McpServer::start(&["pay"], &["key"])));
    world.configure(&format!("{LOOPBACK}\nsearch = {{ engine = 'searxng', url = '{}' }}", engine.url));
    let server = world.serve();
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": shop.url(), "token": "key"}));
    let flags = json!({"web_search": true, "browser": true, "storage": true});
    let agent =
        |tools| server.agent(json!({"tools": tools, "delegate_models": [MODEL], "connections": [{"name": "shop"}]}));
    let offers = |agent: &str, tool| {
        output(&server, agent, "work");
        world.mock.last().offers(tool)
    };
    let full = agent(flags.clone());
    for (flag, off, tool) in [
        ("sandbox", json!("none"), "Bash"),
        ("web_search", json!(false), "web_search"),
        ("browser", json!(false), "browser"),
        ("storage", json!(false), "storage"),
        ("delegation", json!(false), "delegate"),
        ("connections", json!(false), "mcp__shop__pay"),
    ] {
        assert!(offers(&full, tool) && !offers(&agent(with(&flags, &json!({flag: off}))), tool), "{flag}");
        server.admin.patch(GRANTS, json!({flag: false}));
        if flag == "connections" {
            server
                .request("POST", &format!("/v1/agents/{full}/tasks"), json!({"text": "work"}))
                .refused(403, "forbidden");
        } else {
            assert!(!offers(&full, tool), "{flag}");
        }
        server.admin.patch(GRANTS, json!({flag: true}));
    }
}

#[test]
fn without_the_sandbox_no_check_runs_and_no_task_leaves_its_named_workspace_behind() {
    let world = obedient();
    let server = world.serve();
    server.post("/v1/workspaces", json!({"name": "desk"}));
    let agent = server.agent(json!({"tools": {"sandbox": "desk"}}));
    let task = server.send(&agent, "work");
    server.wait(&task, "done");
    server.admin.patch(GRANTS, json!({"sandbox": false}));
    server.request("POST", &format!("/v1/tasks/{task}/check"), command("true")).refused(403, "forbidden");
    server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work"})).refused(403, "forbidden");
}

fn description(request: &Request, tool: &str) -> Value {
    request.json()["tools"].as_array().unwrap().iter().find(|it| it["name"] == tool).unwrap()["description"].clone()
}

#[test]
fn a_declared_tool_is_offered_and_checked_as_it_is_declared() {
    let world = obedient();
    let server = world.serve();
    let schema = json!({"type": "object", "required": ["order"]});
    let tool = |name, hint| {
        json!({
            "name": name, "description": format!("Does {name}."), "schema": schema, "read_only_hint": hint,
        })
    };
    let desk = json!({
        "name": "desk", "command": ["desk"], "trust_hints": true, "tools": [tool("look", true), tool("pay", false)],
    });
    server.post("/v1/capabilities", json!({"name": "kit", "servers": [desk]}));
    let refund = json!({"name": "refund", "description": "Refunds.", "schema": schema});
    let agent = server
        .agent(json!({"capabilities": ["kit@1"], "client_tools": [refund], "policy": server.policy("default: allow")}));

    let task = server.send(&agent, calls(&[("refund", json!({})), ("mcp__desk__pay", json!({}))]));
    server.wait(&task, "done");
    assert_eq!(each(&server.facts(&task, "verdict"), "stage"), ["schema"; 2]);
    assert_eq!(
        ["refund", "mcp__desk__pay"].map(|tool| description(&world.mock.last(), tool)),
        ["Refunds.", "Does pay."]
    );
    output(&server, &agent, json!({"text": "look", "mode": "ask"}));
    assert_eq!(["mcp__desk__look", "mcp__desk__pay"].map(|tool| world.mock.last().offers(tool)), [true, false]);
}

#[test]
fn a_bundle_keeps_a_new_summary_and_refuses_what_it_would_not_use() {
    let world = obedient();
    let server = world.serve();
    let tool = json!({"name": "look", "description": "", "schema": {"type": "object"}, "read_only_hint": false});
    let desk = json!({"name": "desk", "command": ["desk"], "tools": [tool]});
    let publish = |summary| {
        let published = server.post("/v1/capabilities", json!({"name": "kit", "summary": summary, "servers": [desk]}));
        format!("{} {}", text(&published["pin"]), text(&published["summary"]))
    };
    assert_eq!(["Old", "Old", "", "New"].map(publish), ["kit@1 Old", "kit@1 Old", "kit@1 Old", "kit@2 New"]);

    for (fields, field) in [
        (json!({"image": "debian"}), "servers[0].image"),
        (json!({"tools": [with(&tool, &json!({"title": "Look"}))]}), "servers[0].tools[0].title"),
    ] {
        let bundle = json!({"name": "kit", "servers": [with(&desk, &fields)]});
        assert_eq!(refused_field(&server, "POST", "/v1/capabilities", bundle), field);
    }
}
