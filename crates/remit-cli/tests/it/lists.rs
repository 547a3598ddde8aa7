//! Lists and reports that take short cuts give what reading every row would.

use std::collections::{BTreeMap, BTreeSet};

use remit_testkit::{
    model::{Hold, Turn},
    receiver::Receiver,
    world::{Api, until},
};
use serde_json::{Value, json};

use crate::{scripted, support::*, world};

/// Every page, with a few of `field` on each.
fn paged(api: &Api, path: &str, field: &str, limit: usize) -> Vec<Value> {
    let (mut found, mut after) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}&limit={limit}&after={after}"));
        found.extend(page[field].as_array().unwrap().iter().cloned());
        let Some(next) = page["next_cursor"].as_str() else { return found };
        after = next.replace('>', "%3E");
    }
}

#[test]
fn filters_that_no_one_index_serves_find_every_task_once() {
    let world = scripted([done()]);
    let server = world.serve();
    // Nothing runs, so this is quick.
    server.admin.post("/v1/admin/stop", Value::Null);
    let agents = [(); 2].map(|()| server.agent(json!({})));
    // Which filter passes fewest changes along the way.
    let traits =
        |at: usize| (at < 300 || at.is_multiple_of(50), at >= 200 || at.is_multiple_of(7), !at.is_multiple_of(5));
    let send = |at| {
        let (a, b, first) = traits(at);
        server.send(&agents[usize::from(!first)], json!({"text": "work", "metadata": {"a": a, "b": b}}))
    };
    let tasks: Vec<_> = (0..600).map(send).collect();
    let check = |path: &str, wanted: fn((bool, bool, bool)) -> bool| {
        let wanted: Vec<_> = (0..600).rev().filter(|at| wanted(traits(*at))).map(|at| tasks[at].as_str()).collect();
        for limit in [23, 1000] {
            assert_eq!(each(&paged(&server, path, "items", limit), "id"), wanted, "{path}");
        }
    };
    check("/v1/tasks?metadata.a=true&metadata.b=true", |(a, b, _)| a && b);
    check("/v1/tasks?metadata.a=false&metadata.b=false", |_| false);
    check("/v1/tasks?metadata.b=false&status=queued", |(_, b, _)| !b);
    check(&format!("/v1/agents/{}/tasks?metadata.a=true&metadata.b=true", agents[0]), |(a, b, first)| a && b && first);
    check(&format!("/v1/agents/{}/tasks?metadata.b=true", agents[1]), |(_, b, first)| b && !first);
}

#[test]
fn spend_counts_each_task_once_whether_it_runs_waits_or_has_ended() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| match (request.user_texts[0].as_str(), request.turn) {
        ("ask" | "run", 0) => Turn::call("message_user", json!({"text": "Which?"})),
        ("run", _) => done().held(&held),
        _ => done(),
    });
    let server = world.serve();
    let agents =
        [(); 2].map(|()| text(&server.get(&format!("/v1/agents/{}", server.agent(json!({}))))["id"]).to_owned());
    let teams = [json!({"team": "core", "other": 1}), json!({"team": "web"}), json!({"team": ""}), json!({})];
    let send = |at: usize| {
        let (words, status) = [("end", "done"), ("ask", "waiting"), ("run", "waiting")][at % 3];
        let task = server.send(&agents[at / 6], json!({"text": words, "metadata": teams[at % 4]}));
        server.wait(&task, status);
        if words == "run" {
            server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "That."}));
        }
        task
    };
    let tasks: Vec<_> = (0..12).map(send).collect();
    hold.block_for(4);

    let check = |groupings: &[(&str, &str)], days: &str, test: &str| {
        for (path, agent) in [("/v1/spend".to_owned(), "%"), (format!("/v1/agents/{}/spend", agents[1]), &agents[1])] {
            for (by, key) in groupings {
                let stored = world.sql(&format!(
                    "SELECT {key} || ' ' || SUM(amount) || ' ' || SUM(CASE WHEN component = 'inference' THEN calls ELSE 0 END)
                    FROM spend s LEFT JOIN task_metadata m ON m.task_id = s.task_id AND m.key = 'team'
                    WHERE s.agent_id LIKE '{agent}' AND {test} GROUP BY {key} ORDER BY {key}"
                ));
                let line = |group: &Value| {
                    format!("{} {} {}", text(&group["key"]), text(&group["spent_micro_usd"]), group["calls"])
                };
                let groups = paged(&server, &format!("{path}?by={by}{days}"), "groups", 2);
                assert!(!stored.is_empty());
                assert_eq!(groups.iter().map(line).collect::<Vec<_>>(), stored, "{path} by {by}{days}");
            }
        }
    };
    let all =
        [("task", "s.task_id"), ("agent", "s.agent_id"), ("day", "day"), ("metadata.team", "COALESCE(m.value, '')")];
    check(&all, "", "true");
    check(&all, "&from=2020-01-01", "true");
    hold.release();
    tasks.iter().skip(2).step_by(3).for_each(|task| drop(server.wait(task, "done")));
    server.post(&format!("/v1/tasks/{}/cancel", tasks[1]), Value::Null);
    check(&all, "", "true");
    assert_eq!(text(&server.get("/v1/spend")["spent_micro_usd"]), world.mock.billed_micro_usd().to_string());

    // Tasks that spent on several days, in no order.
    for (at, task) in tasks.iter().enumerate() {
        world.sql(&format!(
            "INSERT INTO spend SELECT org_id, agent_id, task_id, '2020-01-0{}', component, model, calls, units, amount + {at}
            FROM spend WHERE task_id = '{task}' ON CONFLICT DO NOTHING",
            1 + at * 3 % 5
        ));
    }
    check(&all[..1], "", "true");
    check(&all[..1], "&from=2020-01-02&to=2020-01-04", "day BETWEEN '2020-01-02' AND '2020-01-04'");

    // Values that come and go from day to day.
    let org = &world.sql("SELECT id FROM orgs")[0];
    let mut wanted = BTreeMap::<_, usize>::new();
    for (day, value) in (1..=5).flat_map(|day| (0..9).map(move |value| (day, value))) {
        let amount = (day * value + day) % 4 * 10;
        if amount > 0 {
            let row = format!("'{org}', '', 'ticket', 'v{value}', '2020-01-0{day}', 1, 1, {amount}, 1");
            world.sql(&format!("INSERT INTO metadata_totals VALUES ({row})"));
            *wanted.entry(format!("v{value}")).or_default() += if (2..=4).contains(&day) { amount } else { 0 };
        }
    }
    wanted.retain(|_, amount| *amount > 0);
    let groups = paged(&server, "/v1/spend?by=metadata.ticket&from=2020-01-02&to=2020-01-04", "groups", 2);
    let found = groups.iter().map(|it| (text(&it["key"]).to_owned(), text(&it["spent_micro_usd"]).parse().unwrap()));
    assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(wanted));
}

#[test]
fn stored_files_stay_in_order_however_they_come_and_go() {
    let key = |at: usize| format!("k{at:03}");
    let put = |at| json!({"action": "put", "key": key(at), "text": "x"});
    let delete = |at| json!({"action": "delete", "key": key(at)});
    // Scattered, then a gap that empties shelves, then some of them again, then downwards and upwards.
    let calls: Vec<_> = ((0..400).map(|at| put(200 + at * 77 % 400)).chain((250..480).map(delete)))
        .chain((200..600).step_by(9).chain((60..200).rev()).chain(600..740).map(put))
        .collect();
    let mut stored = BTreeSet::new();
    for call in &calls {
        let key = text(&call["key"]);
        _ = if call["action"] == "put" { stored.insert(key) } else { stored.remove(key) };
    }
    let turn = |calls: &[Value]| calls.iter().fold(Turn::empty(), |turn, call| turn.and_call("storage", call.clone()));
    let world = scripted(calls.chunks(32).map(turn).chain([done()]).collect::<Vec<_>>());
    let server = world.serve();
    let (policy, limits) = (server.policy("default: allow"), json!({"maxToolCallsPerTurn": 32}));
    let agent = server.agent(json!({"tools": {"storage": true}, "policy": policy, "limits": limits}));
    server.wait(&server.send(&agent, "store"), "done");

    for prefix in ["", "a", "k1", "k3", "k59", "k739", "z"] {
        let wanted = Vec::from_iter(stored.iter().copied().filter(|key| key.starts_with(prefix)));
        for limit in [13, 1000] {
            let found = paged(&server, &format!("/v1/agents/{agent}/storage?prefix={prefix}"), "items", limit);
            assert_eq!(each(&found, "key"), wanted, "{prefix}");
        }
    }
    assert!(world.sql("SELECT shelf FROM stored_files GROUP BY shelf HAVING COUNT(*) > 128").is_empty());
}

#[test]
fn each_policy_is_listed_once_at_its_latest_version() {
    let world = scripted([]);
    let server = world.serve();
    let versions = BTreeMap::from([("a", 3), ("b", 1), ("default", 2), ("read-only", 0), ("sandboxed", 0), ("z", 4)]);
    for (name, count) in &versions {
        (0..*count).for_each(|_| drop(server.post("/v1/policies", json!({"name": name, "yaml": "default: deny"}))));
    }
    let listed = paged(&server, "/v1/policies?", "items", 2);
    let listed = listed.iter().map(|policy| (text(&policy["name"]), policy["version"].as_i64().unwrap()));
    assert!(listed.eq(versions));
}

#[test]
fn a_long_backlog_for_a_silent_receiver_holds_up_no_other() {
    let (world, silent, healthy) = (scripted([]), Receiver::start(|_| None), Receiver::healthy());
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let server = world.serve();
    server.admin.post("/v1/admin/stop", Value::Null);
    for (receiver, tasks) in [(&silent, 300), (&healthy, 3)] {
        let agent = server.agent(json!({"deliver_to": [{"url": receiver.url}]}));
        (0..tasks).for_each(|_| drop(server.send(&agent, "work")));
        server.delete(&format!("/v1/agents/{agent}"));
    }
    until("the healthy receiver's news", || (server.list("/v1/deliveries?status=delivered").len() == 3).then_some(()));
    assert!(silent.posts().len() < 300 && healthy.posts().len() == 3);
}

#[test]
fn a_triggers_form_keeps_an_agent_that_is_too_old_to_be_suggested() {
    let world = scripted([]);
    let server = world.serve();
    server.agent(json!({"name": "oldest"}));
    server.post("/v1/triggers", json!({"name": "nightly", "agent": "oldest", "text": "work"}));
    (0..50).for_each(|_| drop(server.agent(json!({}))));
    let form = server.request("GET", "/triggers/nightly/edit", Value::Null).text();
    assert!(form.contains(r#"list="agents" value="oldest""#) && !form.contains(r#"<option value="oldest""#), "{form}");
}
