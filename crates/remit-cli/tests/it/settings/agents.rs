//! An agent's fields, each given at creation and by a patch, and those that an outside harness must keep to.

use std::sync::Arc;

use remit_testkit::{
    mcp::McpServer,
    model::{Hold, MODEL, PLAIN_MODEL, Request},
    receiver::Receiver,
    world::block_on,
};
use serde_json::{Value, json};

use super::{calls, id, obedient, output, own_harness, question, settled, shell, with};
use crate::{
    bash, scripted,
    support::{budget, command, done, each, idle_call, text},
};

#[test]
fn each_field_holds_from_creation_and_from_a_patch() {
    let world = obedient();
    let (server, hook, shop) = (world.serve(), Receiver::healthy(), block_on(McpServer::start(&["pay"], &["key"])));
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": shop.url(), "token": "key"}));
    let tool = json!({"name": "look", "description": "", "schema": {"type": "object"}, "read_only_hint": false});
    server.post(
        "/v1/capabilities",
        json!({"name": "kit", "servers": [{"name": "desk", "command": ["desk"], "tools": [tool]}]}),
    );

    let shows = |fields: Value, holds: &dyn Fn(&str) -> bool| {
        let (created, patched) = (server.agent(fields.clone()), server.agent(json!({})));
        assert!(holds(&created) && !holds(&patched), "{fields}");
        server.patch(&format!("/v1/agents/{patched}"), fields.clone());
        assert!(holds(&patched), "{fields}");
    };
    let run = |agent: &str, task: &str| settled(&server, &server.send(agent, task));
    let sent = |agent: &str| -> Arc<Request> {
        run(agent, "work");
        world.mock.last()
    };
    shows(json!({"model": PLAIN_MODEL}), &|agent| sent(agent).model == "plain");
    shows(json!({"instructions": "Be brief."}), &|agent| sent(agent).system.contains("Be brief."));
    shows(json!({"completion_window": "flex"}), &|agent| sent(agent).service_tier.as_deref() == Some("flex"));
    shows(json!({"tools": {"storage": true}}), &|agent| sent(agent).offers("storage"));
    shows(json!({"delegate_models": [MODEL]}), &|agent| sent(agent).offers("delegate"));
    shows(json!({"send_to": ["friend"]}), &|agent| sent(agent).offers("send_task"));
    shows(json!({"capabilities": ["kit@1"]}), &|agent| sent(agent).offers("mcp__desk__look"));
    shows(json!({"connections": [{"name": "shop"}]}), &|agent| sent(agent).offers("mcp__shop__pay"));
    let refund = json!({"name": "refund", "description": "Refunds.", "schema": {"type": "object"}});
    shows(json!({"client_tools": [refund]}), &|agent| sent(agent).offers("refund"));
    let workspace = json!({"kind": "local_copy", "path": world.project("p", &[("AGENTS.md", "Use tabs.")])});
    shows(json!({"workspace": workspace}), &|agent| sent(agent).mentions("Use tabs."));
    shows(json!({"memory": "shared"}), &|agent| {
        run(agent, "heron")["status"] == "done" && sent(agent).mentions("heron")
    });
    shows(json!({"budget": budget(1, 1)}), &|agent| run(agent, "work")["status"] == "braked");
    shows(json!({"policy": server.policy("default: deny")}), &|agent| run(agent, &question())["status"] == "done");
    let two_turns = calls(&[("nothing", json!({}))]);
    shows(json!({"limits": {"maxTurnsPerTask": 1}}), &|agent| run(agent, &two_turns)["status"] == "budget_exceeded");
    shows(json!({"harness": {"command": ["echo", "Mine."]}}), &|agent| run(agent, "work")["result"] == "Mine.");
    shows(json!({"deliver_to": {"url": hook.url}}), &|agent| {
        !server.list(&format!("/v1/deliveries?task_id={}", id(&run(agent, "work")))).is_empty()
    });

    let wakes_at = |agent: &str, time: &str| {
        server.get(&format!("/v1/agents/{agent}"))["next_wake_at"].as_str().is_some_and(|at| at.ends_with(time))
    };
    let leap_day = json!({"cron": "0 9 29 2 *", "text": "work"});
    shows(json!({"schedule": [leap_day]}), &|agent| wakes_at(agent, "-02-29T09:00:00Z"));
    shows(json!({"schedule": [with(&leap_day, &json!({"tz": "Asia/Tokyo"}))]}), &|agent| {
        wakes_at(agent, "-02-29T00:00:00Z")
    });
    assert!(!wakes_at(&server.agent(json!({"schedule": [with(&leap_day, &json!({"enabled": false}))]})), ""));

    let before = format!("/v1/agents/{}", server.agent(json!({})));
    let renamed = server.patch(&before, json!({"name": "ada"}));
    assert_eq!(run("ada", "work")["agent_id"], renamed["id"]);
    server.request("GET", &before, Value::Null).refused(404, "resource_not_found");
}

#[test]
fn an_outside_harness_keeps_to_memory_files_mode_and_limits() {
    let world = obedient();
    let server = world.serve();
    let workspace = json!({"kind": "scratch", "env": {"WORD": "wren"}, "setup": "echo made > file"});
    let limits = json!({"maxToolCallsPerTurn": 2, "maxTurnsPerSlice": 1});
    let agent =
        server.agent(json!({"harness": own_harness(), "memory": "shared", "workspace": workspace, "limits": limits}));
    output(&server, &agent, json!({"text": shell("touch heron"), "mode": "ask"}));
    assert!(world.mock.last().results[0].text.starts_with("Denied"));

    let work = ["echo $WORD", "cat file /tmp/files/hint", "true"].map(|line| ("Bash", command(line)));
    let task = server.send(&agent, json!({"text": calls(&work), "files": [{"name": "hint", "text": "osprey"}]}));
    assert_eq!(server.wait(&task, "done")["wakes"], 2);
    let last = world.mock.last();
    let seen: Vec<_> = last.results.iter().map(|result| result.text.trim()).collect();
    assert!(seen[..2] == ["wren", "made\nosprey"] && seen[2].contains("too many calls"), "{seen:?}");
    assert!(["heron", "osprey"].iter().all(|word| last.user_texts[0].contains(word)), "{:?}", last.user_texts);
}

#[test]
fn an_outside_harnesss_model_call_is_cut_off_at_the_end_of_its_turn() {
    let world = scripted([done().held(&Hold::new())]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"harness": own_harness(), "limits": {"turnWallMs": 200}})), "work");
    assert!(text(&server.wait(&task, "failed")["error"]).contains("turnWallMs"));
    assert_eq!(each(&server.facts(&task, "usage"), "estimated"), [true]);
}

#[test]
fn a_steer_brings_its_files() {
    for harness in [json!("builtin"), own_harness()] {
        let hold = Hold::new();
        let world = scripted([idle_call().held(&hold), bash("cat /tmp/files/hint"), done()]);
        let server = world.serve();
        let task = server.send(&server.agent(json!({"harness": harness})), "work");
        hold.block_for(1);
        let files = json!([{"name": "hint", "text": "wren"}]);
        server.post(&format!("/v1/tasks/{task}/steer"), json!({"text": "Look.", "files": files}));
        hold.release();
        server.wait(&task, "done");
        assert_eq!(world.mock.last().results[1].text.trim(), "wren");
    }
}
