//! A user's own harness: the example, through all that a task can meet.

use remit_testkit::{
    mcp::McpServer,
    model::{Finish, Hold, Turn},
    world::{Api, block_on, until},
};
use serde_json::{Value, json};

use super::{calls, python};
use crate::{
    bash, scripted,
    support::{ASKS, budget, command, done, each, number, text, wait_for_change},
    world,
};

fn example(api: &Api, mut fields: Value) -> String {
    fields["harness"] = python(include_str!("../../../../../examples/harness/agent.py"));
    if fields["policy"].is_null() {
        fields["policy"] = api.policy(ASKS).into();
    }
    api.agent(fields)
}

#[test]
fn a_denied_call_never_runs_and_the_model_sees_its_own_call_and_the_reason() {
    let turns = [bash("echo one > kept").thinking("First."), bash("touch made; forbidden").thinking("Next.")];
    let world = scripted(turns.into_iter().chain([bash("echo $REMIT_TASK").thinking("Last."), done()]));
    let server = world.serve();
    let task = server.send(&example(&server, json!({"instructions": "Be brief."})), "Write it.");
    let ended = server.wait(&task, "done");
    assert_eq!((&ended["result"], &ended["spent_micro_usd"]), (&json!("Done."), &json!(world.mock.billed_micro_usd())));
    assert_eq!(calls(&server, &task), ["Bash allow ran", "Bash deny denied", "Bash allow ran"]);
    let (last, diff) = (world.mock.last(), server.diff(&task));
    assert_eq!(last.calls[1].1, command("touch made; forbidden"));
    assert!(last.results[1].is_error && last.results[1].text.contains("not here") && last.mentions("Be brief."));
    assert_eq!((last.thinking.len(), last.results[2].text.trim()), (3, "Write it."));
    assert!(diff.contains("+one") && diff.matches("diff --git").count() == 1, "{diff}");
    server.get(&format!("/v1/tasks/{task}/receipt"));
    server.delete(&format!("/v1/tasks/{task}/content"));
    assert!(!world.stores_in_clear("Write it."), "the harness's history outlived the task's content");
}

#[test]
fn a_link_is_judged_by_where_it_leads() {
    let world = scripted([bash("touch .env; ln -s .env plain"), bash("echo key > plain"), done()]);
    let server = world.serve();
    let policy = server.policy("default: allow\nrules: [{ tools: [Write], paths: ['**/.env'], verdict: deny }]");
    let task = server.send(&example(&server, json!({"policy": policy})), "Go.");
    server.wait(&task, "done");
    assert_eq!(calls(&server, &task), ["Bash allow ran", "Bash deny denied"]);
}

#[test]
fn an_approval_outlives_a_restart_and_carries_over_once() {
    let world =
        scripted([bash("echo a >> log"), bash("echo b >> log; publish"), bash("echo b >> log; publish"), done()]);
    world.configure("harness_hold_seconds = 0");
    let server = world.serve();
    let task = server.send(&example(&server, json!({})), "Go.");
    server.wait(&task, "waiting");
    until("the sandbox to end", || server.descendants().is_empty().then_some(()));
    drop(server);
    let server = world.serve();
    let first = server.pending(&task, 1).remove(0);
    server.decide(&first, "once");
    let second = server.pending(&task, 1).remove(0);
    assert!(world.mock.last().mentions("A person has now approved it"));
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    server.wait(&task, "cancelled");
    assert_ne!(first["id"], second["id"]);
    assert_eq!(
        calls(&server, &task),
        ["Bash allow ran", "Bash approve not_run", "Bash allow ran", "Bash approve not_run"]
    );
    assert!(server.diff(&task).ends_with("+a\n+b\n"));
}

#[test]
fn a_brake_ends_the_process_and_a_raised_cap_resumes_it() {
    let world = scripted([bash("echo a >> log").whole_limit(), done()]);
    let server = world.serve();
    let agent = example(&server, json!({"budget": budget(160_000, 160_000)}));
    server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget(160_000, 5_000_000)}));
    let task = server.send(&agent, "Go.");
    server.wait(&task, "braked");
    assert_eq!(world.mock.count(), 1);
    server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget(5_000_000, 5_000_000)}));
    server.wait(&task, "done");
    assert_eq!((calls(&server, &task), world.mock.count()), (vec!["Bash allow ran".to_owned()], 2));
}

#[test]
fn after_a_crash_a_call_may_have_run_and_a_cut_off_reply_is_charged_its_reserve() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match request.mentions("may have run") {
        false => bash("echo started > mark; sleep 600"),
        true => done().held(&held),
    });
    let server = world.serve();
    let task = server.send(&example(&server, json!({})), "Go.");
    wait_for_change(&server, &task, "started");
    drop(server);
    let server = world.serve();
    hold.block_for(1);
    drop(server);
    hold.release();
    let server = world.serve();
    server.wait(&task, "done");
    assert_eq!(calls(&server, &task), ["Bash allow may_have_run"]);
    assert_eq!(each(&server.facts(&task, "usage"), "estimated"), [false, true, false]);
}

#[test]
fn a_steer_reaches_the_next_turn_and_stays_where_it_was_put() {
    let hold = Hold::new();
    let world = scripted([bash("true").held(&hold), bash("true").thinking("Told."), bash("true"), done(), done()]);
    let server = world.serve();
    let agent = example(&server, json!({}));
    let task = server.send(&agent, "Go.");
    hold.block_for(1);
    server.post(&format!("/v1/tasks/{task}/steer"), json!({"text": "Use tabs."}));
    hold.release();
    assert_eq!(server.wait(&task, "done")["wakes"], 1);
    assert_eq!(world.mock.requests()[1].user_texts, ["Go.", "Use tabs."]);
    server.wait(&server.send(&agent, json!({"text": "More.", "continues": task})), "done");
    assert_eq!(world.mock.last().user_texts, ["Go.", "Use tabs.", "More."]);
    let fork = server.request("POST", &format!("/v1/tasks/{task}/fork"), json!({"turn": 1, "text": "Again."}));
    assert!(fork.status == 400 && fork.text().contains("outside harness"), "{}", fork.text());
}

#[test]
fn a_cancel_lets_the_running_tool_finish_unless_it_is_forced() {
    let world = world(|request| bash(&format!("echo started > mark; {}; echo finished > mark", request.user_texts[0])));
    let server = world.serve();
    for (wait, force, outcome) in [("sleep 3", false, "Bash allow ran"), ("sleep 600", true, "Bash allow may_have_run")]
    {
        let task = server.send(&example(&server, json!({})), wait);
        until("the call", || server.facts(&task, "verdict").pop());
        server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": force}));
        server.wait(&task, "cancelled");
        assert_eq!(calls(&server, &task)[0], outcome);
        assert_eq!(server.diff(&task).contains("finished"), !force);
    }
}

#[test]
fn remits_own_tools_are_served_and_a_question_parks_the_task() {
    let world = world(|request| match request.turn {
        _ if request.user_texts[0] == "Count." => Turn::text("Seven."),
        0 => bash("echo figures > report.txt")
            .and_call("deliver", json!({"kind": "report", "title": "Report", "path": "report.txt"}))
            .and_call("delegate", json!({"model": "mock/plain", "text": "Count."})),
        1 => Turn::call("message_user", json!({"text": "Which colour?"})),
        _ => done(),
    });
    let server = world.serve();
    let agent = example(&server, json!({"delegate_models": ["mock/plain"]}));
    let task = server.send(&agent, "Go.");
    assert_eq!(server.wait(&task, "waiting")["question"], "Which colour?");
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Ochre."}));
    server.wait(&task, "done");
    let expected = ["Bash allow ran", "deliver allow ran", "delegate allow ran", "message_user allow ran"];
    assert_eq!(calls(&server, &task), expected);
    assert!(world.mock.last().mentions("Ochre.") && world.mock.last().mentions("Seven."));
    assert_eq!(each(&server.list(&format!("/v1/agents/{agent}/deliverables")), "bytes"), [8]);
}

#[test]
fn brokered_and_client_tools_are_served_and_sandbox_time_is_charged() {
    let (shop, look_up) = (block_on(McpServer::start(&["order"], &["shop-key"])), Turn::call("look_up", json!({})));
    let world = scripted([Turn::call("shop__order", json!({})), look_up, done()]);
    world.configure("allow_private_hosts = ['127.0.0.1']\n[rates]\nsandbox_usd_per_hour = '3.6'");
    let server = world.serve();
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": shop.url(), "token": "shop-key"}));
    let client_tools = json!([{"name": "look_up", "description": "Looks up.", "schema": {"type": "object"}}]);
    let task =
        server.send(&example(&server, json!({"connections": [{"name": "shop"}], "client_tools": client_tools})), "Go.");
    let id = server.wait(&task, "waiting")["pending_tool_calls"][0]["tool_call_id"].clone();
    server.post(
        &format!("/v1/tasks/{task}/tool_results"),
        json!({"results": [{"tool_call_id": id, "output": "Found it."}]}),
    );
    let spent = number(&server.wait(&task, "done")["spent_micro_usd"]);
    assert_eq!(calls(&server, &task), ["mcp__shop__order allow ran", "look_up allow ran"]);
    assert!(!world.mock.last().results[0].is_error && world.mock.last().mentions("Found it."));
    let charged: i64 = each(&server.facts(&task, "charged"), "cost_micro_usd").iter().map(number).sum();
    assert!(charged > 0 && spent == charged + world.mock.billed_micro_usd());
}

#[test]
fn the_facade_is_reached_even_where_loopback_goes_to_the_proxy() {
    let world = scripted([done()]);
    let server = world.serve();
    let policy = server.policy("default: allow\nnetwork: { allow: ['127.0.0.1:9'] }");
    server.wait(&server.send(&example(&server, json!({"policy": policy})), "Go."), "done");
}

#[test]
fn limits_and_the_output_schema_hold() {
    let world = world(|request| match &*request.user_texts[0] {
        "Loop." => bash("true"),
        "Hang." => bash("sleep 600"),
        "Cut." => Turn::text("Half a").finish(Finish::Length),
        _ if request.mentions("does not meet the schema") => Turn::text("7"),
        _ => Turn::text("Seven."),
    });
    let server = world.serve();
    let cases = [
        (json!({"limits": {"maxTurnsPerTask": 3}}), json!({"text": "Loop."}), "maxTurnsPerTask"),
        (json!({}), json!({"text": "Loop.", "budget": {"max_tool_calls": 2}}), "max_tool_calls"),
        (json!({}), json!({"text": "Hang.", "budget": {"max_wall_ms": 500}}), "wall clock"),
        (json!({}), json!({"text": "Cut.", "budget": {"max_task_micro_usd": 100_000}}), "cut off"),
    ];
    for (fields, task, cause) in cases {
        let ended = server.ended(&server.send(&example(&server, fields), task));
        assert!(text(&ended["error"]).contains(cause), "{ended}");
    }
    let task = server.send(&example(&server, json!({})), json!({"text": "Go.", "output_schema": {"type": "integer"}}));
    assert_eq!(server.wait(&task, "done")["result_json"], 7);
}

#[test]
fn a_program_that_fails_or_is_missing_says_why() {
    let world = scripted([]);
    let server = world.serve();
    let cases = [
        (json!(["sh", "-c", "echo oops >&2; exit 3"]), "status 3. oops"),
        (json!(["no-such-program"]), "no-such-program"),
    ];
    for (command, cause) in cases {
        let task = server.send(&server.agent(json!({"harness": {"command": command}})), "Go.");
        let ended = server.wait(&task, "failed");
        assert!(text(&ended["error"]).contains(cause), "{ended}");
    }
}

#[test]
fn a_setting_that_a_harness_cannot_honour_is_refused() {
    let world = scripted([]);
    let server = world.serve();
    let agent = server.agent(json!({"harness": {"command": ["true"]}}));
    let cases = [
        (json!({"harness": "aider"}), "harness"),
        (json!({"harness": {"command": []}}), "harness.command"),
        (json!({"harness": {"command": ["true"], "tools": ["bash"]}}), "harness.tools"),
        (json!({"harness": "codex"}), "model"),
        (json!({"tools": {"sandbox": "none"}}), "tools.sandbox"),
        (json!({"limits": {"toolTimeoutMs": 1000}}), "limits.toolTimeoutMs"),
        (json!({"limits": {"deferredMaxMs": 1000}}), "limits.deferredMaxMs"),
    ];
    for (patch, field) in cases {
        let reply = server.request("PATCH", &format!("/v1/agents/{agent}"), patch);
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], field);
    }
    let reply = server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "x".repeat(200_000)}));
    assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], "text");
}

#[test]
fn run_asks_while_the_harness_waits() {
    let world = scripted([bash("publish"), done()]);
    let agent = example(&world.serve(), json!({}));
    let ran = world.run_with_input(&["run", "Go.", "--agent", &agent], "y\n");
    assert!(ran.expect(0).contains("Done.") || ran.stderr.contains("Done."), "{ran:?}");
    assert_eq!(world.mock.count(), 2, "the harness was stopped, and the call made again");
}
