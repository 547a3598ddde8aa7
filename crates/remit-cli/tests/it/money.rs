//! Caps, ceilings, credit and the report of spend.

use std::sync::atomic::{AtomicUsize, Ordering};

use remit_testkit::{
    model::{Hold, MODEL, PLAIN_MODEL, Turn, Usage},
    world::{Api, until},
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

/// 1,000 tokens in and 2,000 out, at $3 and $15 a million.
const CALL: i64 = 33_000;

fn costly(turn: Turn) -> Turn {
    turn.usage(1_000, 2_000)
}

#[test]
fn a_cap_of_one_micro_dollar_lets_no_request_through() {
    let world = scripted([done()]);
    let server = world.serve();
    let outcome = |cap, max_task, status| {
        server.wait(&server.send(&server.agent(json!({"budget": budget(cap, max_task)})), "work"), status)
    };
    assert_eq!(outcome(1, 1_000_000, "braked")["blocked_reason"], "budget");
    assert_eq!(outcome(1, 1, "braked")["spent_micro_usd"], 0);
    let error = outcome(1_000_000, 1, "budget_exceeded")["error"].clone();
    assert!(
        ["spend of $0.00", "reserve of $0.0", "ceiling of $0.000001"].iter().all(|part| text(&error).contains(part)),
        "{error}"
    );
    assert_eq!(world.mock.count(), 0);
}

#[test]
fn thirty_two_tasks_at_once_stay_under_one_cap_and_some_finish() {
    const CAP: i64 = 1_000_000;
    let world = world(|_| done().whole_limit());
    let server = world.serve();
    let agent = server.agent(json!({"budget": budget(CAP, CAP), "concurrency": 32}));
    std::thread::scope(|scope| (0..32).for_each(|_| drop(scope.spawn(|| server.send(&agent, "work")))));
    let settled = |task: &Value| task["status"] == "done" || task["status"] == "braked";
    let tasks = until("all to settle", || Some(server.list("/v1/tasks")).filter(|tasks| tasks.iter().all(settled)));
    let spent: i64 = tasks.iter().map(|task| number(&task["spent_micro_usd"])).sum();
    assert_eq!(spent, world.mock.billed_micro_usd());
    assert!(spent <= CAP && spent > CAP * 9 / 10, "{spent}");
    assert!(tasks.iter().filter(|task| task["status"] == "done").count() >= 7);
    assert_eq!(server.get(&format!("/v1/agents/{agent}"))["period_spent_micro_usd"], spent);
}

#[test]
fn a_call_waits_in_turn_for_other_reserves_and_stays_running() {
    let hold = Hold::new();
    let world = scripted([done().held(&hold)]);
    let server = world.serve();
    let agent = server.agent(json!({"budget": budget(250_000, 250_000)}));
    let tasks: Vec<_> = (0..4).map(|_| server.send(&agent, "work")).collect();
    hold.block_for(1);
    tasks.iter().for_each(|task| drop(server.wait(task, "running")));
    assert_eq!(world.mock.count(), 1);
    hold.release();
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    assert!(world.mock.requests().iter().all(|request| request.max_output == Some(8_192)));
}

#[test]
fn a_stream_without_usage_is_charged_its_reserve_once() {
    let (hold, tries) = (Hold::new(), AtomicUsize::new(0));
    let held = hold.clone();
    let world = world(move |_| match tries.fetch_add(1, Ordering::Relaxed) {
        0 => Turn::chunks(["word "; 60]).cut_after(50),
        1 => Turn::chunks(["word "; 60]).held_after(50, &held),
        _ => costly(done()),
    });
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    hold.block_for(1);
    drop(server);
    let server = world.serve();
    server.wait(&task, "done");
    drop(server);

    let server = world.serve();
    let (usage, reserves) = (server.facts(&task, "usage"), each(&server.facts(&task, "budget"), "reserveMicroUsd"));
    assert_eq!(each(&usage, "estimated"), [true, true, false]);
    assert_eq!(each(&usage, "cost_micro_usd"), [number(&reserves[0]), number(&reserves[1]), CALL]);
    assert_eq!(server.task(&task)["spent_micro_usd"], number(&reserves[0]) + number(&reserves[1]) + CALL);
}

#[test]
fn each_kind_of_token_is_charged_at_its_own_rate() {
    let usage = Usage {
        input_tokens: 10,
        output_tokens: 40,
        cache_read_tokens: 900,
        cache_write_tokens: 100,
        cache_write_long_tokens: 50,
    };
    let world = scripted([done().full_usage(usage)]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    assert_eq!(server.wait(&task, "done")["spent_micro_usd"], 30 + 600 + 270 + 375 + 300);
    assert_eq!(serde_json::from_value::<Usage>(server.facts(&task, "usage").remove(0)).unwrap(), usage);
}

#[test]
fn the_output_limit_is_lowered_to_fit_and_each_call_announces_both_ceilings() {
    let world = world(|_| costly(idle_call()));
    let server = world.serve();
    let task = server.send(&server.agent(json!({"budget": budget(9_000_000, 200_000)})), "work");
    assert!(number(&server.wait(&task, "budget_exceeded")["spent_micro_usd"]) <= 200_000);
    let limits: Vec<_> = world.mock.requests().iter().map(|request| request.max_output.unwrap()).collect();
    assert!(limits[0] == 8_192 && (2_048..8_192).contains(limits.last().unwrap()), "{limits:?}");
    for (calls, event) in server.facts(&task, "budget").iter().enumerate() {
        let figures =
            ["spentMicroUsd", "capMicroUsd", "taskMicroUsd", "maxTaskMicroUsd"].map(|field| number(&event[field]));
        assert_eq!(figures, [calls as i64 * CALL, 9_000_000, calls as i64 * CALL, 200_000]);
    }
}

#[test]
fn a_policy_an_agent_and_a_task_can_only_tighten() {
    let world = world(|_| costly(bash("echo x >> log")));
    let server = world.serve();
    let policy =
        server.policy("default: allow\nbudget: { max_task_micro_usd: 900000, max_tool_calls: 3, max_tokens: 900000 }");
    let agent = server.agent(json!({"policy": policy, "budget": {"cap_micro_usd": 9_000_000, "period": "day", "max_task_micro_usd": 2_000_000, "max_tokens": 800_000}}));
    let task = server.send(&agent, json!({"text": "work", "budget": {"max_tool_calls": 50, "max_wall_ms": 600_000}}));
    let budget =
        json!({"max_task_micro_usd": 900_000, "max_tool_calls": 3, "max_tokens": 800_000, "max_wall_ms": 600_000});
    assert_eq!(server.get(&format!("/v1/tasks/{task}/spec"))["budget"], budget);
    assert!(text(&server.wait(&task, "budget_exceeded")["error"]).contains("max_tool_calls"));
    assert_eq!(
        (server.diff(&task).matches("+x").count(), server.facts(&task, "verdict")[3]["stage"].clone()),
        (3, json!("budget"))
    );
}

#[test]
fn the_token_ceiling_is_never_crossed() {
    let world = world(|_| idle_call().whole_limit());
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), json!({"text": "work", "budget": {"max_tokens": 40_000}}));
    assert!(text(&server.wait(&task, "budget_exceeded")["error"]).contains("40000 tokens"));
    let used: u64 = world.mock.requests().iter().map(|request| request.billed.total()).sum();
    assert!((20_000..=40_000).contains(&used), "{used}");
}

#[test]
fn a_braked_task_resumes_when_the_cap_is_raised() {
    let world = scripted([done()]);
    let server = world.serve();
    let agent = server.agent(json!({"budget": budget(1, 1_000_000)}));
    let task = server.send(&agent, "work");
    assert!(text(&server.wait(&task, "braked")["error"]).starts_with("budget_exhausted"));
    let live = server.get(&format!("/v1/agents/{agent}"));
    assert_eq!(
        (&live["status"], &live["blocked_reason"], &live["attention"]),
        (&json!("braked"), &json!("budget"), &json!(true))
    );
    server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget(1_000_000, 1_000_000)}));
    assert!(server.wait(&task, "done")["error"].is_null());
    assert_eq!(each(&server.facts(&task, "cap_lifted"), "author"), ["owner"]);
}

#[test]
fn a_braked_task_resumes_when_the_period_turns_and_the_alert_fires_once_in_each() {
    let world = scripted([costly(done())]);
    let server = world.serve();
    let agent = server.agent(
        json!({"budget": {"cap_micro_usd": 150_000, "period": "day", "max_task_micro_usd": 150_000, "alert_at": 0.2}}),
    );
    let settle = || {
        let task = server.send(&agent, "work");
        until("an outcome", || {
            Some(server.task(&task)).filter(|task| task["status"] == "done" || task["status"] == "braked")
        })
    };
    let braked = std::iter::repeat_with(settle).find(|task| task["status"] == "braked").unwrap();
    let alerts = |api: &Api| {
        api.list(&format!("/v1/agents/{agent}/events")).iter().filter(|event| event["kind"] == "budget_alert").count()
    };
    assert!(world.mock.count() >= 2 && alerts(&server) == 1);
    let turns_at = server.get(&format!("/v1/agents/{agent}"))["next_wake_at"].clone();
    assert!(text(&turns_at).ends_with("T00:00:00Z"));
    drop(server);

    // A day passes: the stored period is an earlier one, and the time to wake has come.
    world.sql(&format!(
        "UPDATE agents SET doc = REPLACE(doc, '\"period_start\":\"{}', '\"period_start\":\"2000')",
        &text(&braked["created_at"])[..4]
    ));
    world.sql(&format!(
        "UPDATE tasks SET wake_at = 1, doc = REPLACE(doc, '{}', '2000-01-01T00:00:00Z') WHERE wake_at IS NOT NULL",
        text(&turns_at)
    ));
    let server = world.serve();
    server.wait(text(&braked["id"]), "done");
    assert_eq!(
        (server.get(&format!("/v1/agents/{agent}"))["period_spent_micro_usd"].clone(), alerts(&server)),
        (json!(CALL), 2)
    );
}

#[test]
fn changing_the_period_does_not_forget_what_was_spent_in_it() {
    let world = scripted([costly(done())]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    server.wait(&server.send(&agent, "work"), "done");
    for period in ["day", "week", "month", "year", "total"] {
        let budget = json!({"cap_micro_usd": CALL + 1, "period": period, "max_task_micro_usd": 1_000_000});
        assert_eq!(
            server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget}))["period_spent_micro_usd"],
            CALL
        );
        server.wait(&server.send(&agent, "more"), "braked");
    }
    assert_eq!(world.mock.count(), 1);
}

#[test]
fn a_soft_cap_asks_for_a_stated_amount_and_then_holds_there() {
    let world = world(|_| idle_call().whole_limit());
    let server = world.serve();
    let agent = server.agent(
        json!({"budget": {"cap_micro_usd": 1_000, "period": "month", "max_task_micro_usd": 9_000_000, "hard": false}}),
    );
    let task = server.send(&agent, "work");
    let first = server.pending(&task, 1).remove(0);
    assert_eq!((server.wait(&task, "braked")["blocked_reason"].clone(), world.mock.count()), (json!("budget"), 0));
    let cap = number(&first["input"]["new_cap_micro_usd"]);
    assert_eq!((&first["tool"], number(&first["input"]["extra_micro_usd"])), (&json!("budget"), cap - 1_000));

    // Credit is not what holds it, so a grant leaves the question open.
    server.admin.post("/v1/admin/orgs/default/credit", json!({"amount_micro_usd": 900_000_000}));
    server.decide(&first, "once");
    let second = server.pending(&task, 1).remove(0);
    assert!(second["input"]["cap_micro_usd"] == cap && (1..=cap).contains(&world.mock.billed_micro_usd()));
    server.decide(&second, "deny");
    assert_eq!(
        (
            server.task(&task)["status"].clone(),
            server.get(&format!("/v1/agents/{agent}"))["period_cap_micro_usd"].clone()
        ),
        (json!("braked"), json!(cap))
    );
}

#[test]
fn credit_binds_across_agents_and_agrees_with_the_report() {
    let world = scripted([costly(done())]);
    let server = world.serve();
    let grant = |amount: i64| {
        server.admin.post("/v1/admin/orgs/default/credit", json!({"amount_micro_usd": amount}))["credit_micro_usd"]
            .clone()
    };
    assert_eq!(grant(1_000), 1_000);
    let tasks = [(); 2].map(|()| server.send(&server.agent(json!({})), "work"));
    for task in &tasks {
        assert!(text(&server.wait(task, "braked")["error"]).starts_with("insufficient_credits"));
    }
    assert_eq!(world.mock.count(), 0);
    grant(499_000);
    tasks.iter().for_each(|task| drop(server.wait(task, "done")));
    assert_eq!(server.admin.get("/v1/admin/orgs/default")["credit_micro_usd"], 500_000 - 2 * CALL);
    let spend = server.get("/v1/spend");
    assert_eq!(
        [&spend["spent_micro_usd"], &spend["spent_credits"], &spend["billed_credits"]],
        ["66000", "0.066000", "0.066000"]
    );
}

#[test]
fn usage_past_the_reserve_is_recorded_truly_and_flagged() {
    let world = scripted([idle_call().usage(100_000, 100), done()]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({"budget": budget(9_000_000, 200_000)})), "work");
    assert_eq!(server.wait(&task, "budget_exceeded")["spent_micro_usd"], 301_500);
    assert_eq!(each(&server.facts(&task, "cost_disagreement"), "reported_micro_usd"), [301_500]);
}

#[test]
fn spend_is_reported_by_each_grouping_and_as_csv() {
    let world = scripted([costly(bash("true")), costly(done())]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let first = server.send(&agent, json!({"text": "work", "metadata": {"customer": "=cmd(),\"x\""}}));
    server.patch(&format!("/v1/agents/{agent}"), json!({"model": PLAIN_MODEL}));
    let second = server.send(&agent, "work");
    for task in [&first, &second] {
        server.wait(task, "done");
    }

    let path = format!("/v1/agents/{agent}/spend");
    let groups = |by: &str| server.get(&format!("{path}?by={by}"))["groups"].as_array().unwrap().clone();
    let components = groups("component");
    assert_eq!(each(&components, "key"), ["inference", "sandbox", "web_search", "browser", "storage", "wakes"]);
    assert_eq!(each(&components, "calls"), [4, 2, 0, 0, 0, 2]);
    assert_eq!(each(&components, "spent_micro_usd"), ["132000", "0", "0", "0", "0", "0"]);
    assert_eq!(each(&components, "rate_configured"), [true, false, false, false, false, false]);
    for (by, keys) in
        [("task", [&*first, &*second]), ("model", [PLAIN_MODEL, MODEL]), ("metadata.customer", ["", "=cmd(),\"x\""])]
    {
        assert_eq!(
            (each(&groups(by), "key"), each(&groups(by), "spent_micro_usd")),
            (keys.map(Value::from).into(), vec![json!("66000"); 2])
        );
        let after = server.get(&format!("{path}?by={by}&limit=1"))["next_cursor"].clone();
        assert_eq!(server.get(&format!("{path}?by={by}&after={}", text(&after)))["groups"][0]["key"], keys[1]);
    }
    assert_eq!(groups("day").iter().map(|day| number(&day["calls"])).sum::<i64>(), 4);
    assert_eq!(server.get(&format!("{path}?to=2020-01-01"))["spent_micro_usd"], "0");
    let csv = "metadata.customer,calls,spent_micro_usd,spent_usd\n,2,66000,0.066000\n\"'=cmd(),\"\"x\"\"\",2,66000,0.066000\n";
    assert_eq!(
        server
            .with_header("Accept", "text/csv")
            .request("GET", &format!("{path}?by=metadata.customer"), Value::Null)
            .text(),
        csv
    );
    assert_eq!(world.run(&["spend", "--by", "metadata.customer", "--csv"]).expect(0), csv);
}

#[test]
fn other_components_have_rates_and_count_against_the_caps() {
    let world = scripted([
        bash("sleep 0.05").and_call("deliver", json!({"kind": "doc", "title": "t", "text": "12345"})),
        done(),
    ]);
    world.configure("rates = { wakes_usd_per_1000 = '10', sandbox_usd_per_hour = '3.6', storage_usd_per_gb = '1' }");
    let server = world.serve();
    let agent = server.agent(json!({}));
    let spent = server.wait(&server.send(&agent, "work"), "done")["spent_micro_usd"].clone();
    let groups = server.get(&format!("/v1/agents/{agent}/spend"))["groups"].clone();
    let millis = number(&groups[1]["units"]);
    assert!(millis >= 50 && groups[1]["rate_configured"] == true);
    assert_eq!(
        [1, 4, 5].map(|at| text(&groups[at]["spent_micro_usd"]).to_owned()),
        [millis.to_string(), "1".into(), "10000".into()]
    );
    assert_eq!(spent, world.mock.billed_micro_usd() + millis + 10_001);

    let requests = world.mock.count();
    let ceiling = |micros: i64| server.send(&agent, json!({"text": "work", "budget": {"max_task_micro_usd": micros}}));
    assert_eq!(
        (server.wait(&ceiling(9_999), "budget_exceeded")["spent_micro_usd"].clone(), world.mock.count()),
        (json!(0), requests)
    );
    // There is room for the model call, and none for two minutes of sandbox.
    let task = ceiling(125_000);
    server.wait(&task, "budget_exceeded");
    assert_eq!(each(&server.facts(&task, "tool_result"), "outcome"), ["not_run", "not_run"]);
}

#[test]
fn a_repeated_grant_of_credit_adds_nothing() {
    let world = scripted([]);
    let server = world.serve();
    let grant = |key: &str, amount: i64| {
        let keyed = server.admin.with_header("Idempotency-Key", key);
        keyed.request("POST", "/v1/admin/orgs/default/credit", json!({"amount_micro_usd": amount}))
    };
    assert_eq!(["one", "one", "two"].map(|key| grant(key, 5).ok()["credit_micro_usd"].clone()), [5, 5, 10]);
    grant("one", 6).refused(409, "duplicate_request");
}
