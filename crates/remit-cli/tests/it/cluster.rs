//! Three replicas on PostgreSQL and S3 finish their tasks while they are killed and paused and the database restarts.
//!
//! Each task pays once through an MCP server, which is the witness of repeated calls. Every fifth also works in a
//! sandbox and asks for approval, and every tenth belongs to an agent whose cap is too small for them all.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use remit_testkit::{
    mcp::McpServer,
    model::{Request, Turn},
    world::{Api, Bucket, Postgres, Ran, Server, World, block_on, until},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{bash, replicas::world_on, support::*};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    RestartDatabase,
}

const FAULTS: [Fault; 10] = {
    use Fault::*;
    [Kill, Pause, RestartDatabase, Kill, Kill, Pause, RestartDatabase, Kill, Pause, Kill]
};

/// A scheduled task has none.
fn order_of(request: &Request) -> Option<usize> {
    request.user_texts.iter().find_map(|text| text.split("order ").nth(1)?.split('.').next()?.parse().ok())
}

fn has_files(order: usize) -> bool {
    order % 5 == 4
}

fn is_capped(order: usize) -> bool {
    order.is_multiple_of(10)
}

fn script(request: &Request) -> Turn {
    let Some(order) = order_of(request) else { return done() };
    match (request.turn, has_files(order)) {
        (0, _) => Turn::call("mcp__shop__pay", json!({"text": order.to_string()})),
        (1, true) => bash(&format!("echo {order} >> log; sleep 1")),
        (2, true) => bash("publish 2>/dev/null; cat log"),
        _ => done(),
    }
    .usage(100, 1000)
}

/// Tries again while the database is away, as a client would.
fn insist(api: &Api, method: &str, path: &str, body: &Value) -> Value {
    until(path, || api.try_request(method, path, body.clone()).filter(|reply| reply.status != 503)).ok()
}

fn approve_all(api: &Api) {
    for approval in
        insist(api, "GET", "/v1/approvals?status=pending&limit=1000", &Value::Null)["items"].as_array().unwrap()
    {
        insist(api, "POST", &format!("/v1/approvals/{}/decision", text(&approval["id"])), &json!({"decision": "once"}));
    }
}

fn count(world: &World, condition: &str) -> usize {
    world.sql(&format!("SELECT COUNT(*) FROM tasks WHERE {condition}"))[0].parse().unwrap()
}

/// Approves what asks until at most `left` tasks meet the condition. It fails only if they stop getting fewer.
fn work_off(world: &World, api: &Api, condition: &str, left: usize) {
    let mut open = count(world, condition);
    while open > left {
        open = until(condition, || {
            approve_all(api);
            std::thread::sleep(std::time::Duration::from_millis(200));
            Some(count(world, condition)).filter(|now| *now < open)
        });
    }
}

#[test]
#[ignore = "make test-full"]
fn full_three_replicas_lose_and_repeat_nothing() {
    let total: usize = std::env::var("REMIT_TEST_TASKS").map_or(1000, |count| count.parse().unwrap());
    let (postgres, bucket, shop) =
        (Postgres::start(), Bucket::start(), block_on(McpServer::start(&["pay"], &["dummy-token"])));
    let mut world = world_on(&postgres, script);
    world.env = [&bucket.env[..], &[("REMIT_LOG_LEVEL".to_owned(), "warn".to_owned())]].concat();
    world.configure("allow_private_hosts = [\"127.0.0.1\"]\nmax_running_tasks = 12");
    let mut replicas: Vec<Server> = vec![world.serve(), world.replica("b"), world.replica("c")];

    let api = Api::clone(&replicas[0]);
    api.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": shop.url(), "token": "dummy-token"}));
    let (policy, project) = (api.policy(ASKS), world.project("app", &[("log", "start\n")]));
    let agent = |budget| {
        api.agent(json!({"policy": policy, "connections": [{"name": "shop"}], "concurrency": 32, "budget": budget}))
    };
    let cap = 150_000 + total as i64 * 500;
    let (free, capped) = (agent(budget(1 << 40, 1 << 30)), agent(budget(cap, cap)));
    let clock = api.post(
        "/v1/triggers",
        json!({"name": "clock", "agent": free, "text": "tick", "schedule": {"cron": "* * * * *"}}),
    );

    let mut tasks = Vec::new();
    for (round, fault) in FAULTS.into_iter().enumerate() {
        let (victim, next) = (round % 3, (round + 1) % 3);
        for order in tasks.len()..total * (round + 1) / FAULTS.len() {
            let mut body = json!({"text": format!("Fill order {order}."), "idempotency_key": order.to_string()});
            if has_files(order) {
                body["workspace"] = json!({"kind": "local_copy", "path": project});
            }
            let path = format!("/v1/agents/{}/tasks", if is_capped(order) { &capped } else { &free });
            tasks
                .push(text(&insist(&replicas[(round + order % 2 * order) % 3], "POST", &path, &body)["id"]).to_owned());
        }
        eprintln!("{fault:?} with {} of {} tasks running", count(&world, "status = 'running'"), tasks.len());
        match fault {
            Fault::Kill => {
                replicas[victim].signal(Signal::KILL);
                replicas[victim] = world.replica(&format!("round-{round}"));
            }
            Fault::Pause => {
                replicas[victim].signal(Signal::STOP);
                // The others take over all that it had, while it is still frozen.
                work_off(&world, &replicas[next], "status = 'running'", 0);
                replicas[victim].signal(Signal::CONT);
            }
            Fault::RestartDatabase => {
                postgres.stop();
                replicas[next].request("GET", "/v1/tasks", Value::Null).refused(503, "agent_runtime_unavailable");
                postgres.resume();
            }
        }
        work_off(&world, &replicas[next], "status = 'queued'", 0);
    }

    let api = &replicas[0];
    work_off(&world, api, "status IN ('queued', 'running', 'waiting')", 0);
    let billed: i64 = world
        .mock
        .requests()
        .iter()
        .filter(|request| order_of(request).is_some_and(is_capped))
        .map(|request| request.billed_micro_usd)
        .sum();
    let spent: i64 = text(&api.get(&format!("/v1/agents/{capped}/spend"))["spent_micro_usd"]).parse().unwrap();
    assert!(billed <= spent && spent <= cap && count(&world, "status = 'braked'") > 0, "{billed}, {spent}, {cap}");
    api.patch(&format!("/v1/agents/{capped}"), json!({"budget": budget(1 << 40, cap)}));
    api.patch(&format!("/v1/triggers/{}", text(&clock["id"])), json!({"enabled": false}));
    work_off(&world, api, "status <> 'done'", 0);

    let mut paid = BTreeMap::<usize, usize>::new();
    for call in &shop.state().calls {
        *paid.entry(text(&call["params"]["arguments"]["text"]).parse().unwrap()).or_default() += 1;
    }
    let (mut recovered, mut doubtful, mut restored) = (0, 0, 0);
    for (order, task) in tasks.iter().enumerate() {
        let events = replicas[order % 3].events(task);
        assert_eq!(each(&events, "task_seq"), Vec::from_iter(1..=events.len()));
        let outcomes: Vec<_> = events
            .iter()
            .filter(|event| event["kind"] == "tool_result")
            .map(|event| text(&event["data"]["outcome"]))
            .collect();
        let payments = paid.get(&order).copied().unwrap_or(0);
        assert!(
            payments == 1 || (payments == 0 && outcomes[0] == "may_have_run"),
            "order {order} was paid {payments} times: {events:#?}"
        );
        recovered += usize::from(events.iter().any(|event| event["data"]["cause"] == "recovered"));
        doubtful += outcomes.iter().filter(|outcome| **outcome == "may_have_run").count();
        if has_files(order) {
            let diffs = BTreeSet::from_iter(replicas.iter().map(|replica| replica.diff(task)));
            let written = diffs.first().unwrap().matches(&format!("\n+{order}\n")).count();
            let told = world
                .mock
                .requests()
                .iter()
                .any(|request| order_of(request) == Some(order) && request.mentions("latest checkpoint"));
            restored += usize::from(told);
            assert!(
                diffs.len() == 1 && (written == 1 || (written == 0 && (told || outcomes[1] == "may_have_run"))),
                "{order}: {diffs:?}, {outcomes:?}"
            );
        }
    }
    for agent in [&free, &capped] {
        let events = api.list(&format!("/v1/agents/{agent}/events"));
        assert_eq!(each(&events, "seq"), Vec::from_iter(1..=events.len()));
    }
    let fires = api.list(&format!("/v1/triggers/{}/fires", text(&clock["id"])));
    assert_eq!(BTreeSet::from_iter(fires.iter().map(|fire| text(&fire["at"]))).len(), fires.len(), "{fires:#?}");
    assert_eq!(count(&world, "TRUE"), total + fires.iter().filter(|fire| fire["outcome"] == "run").count());
    assert!(recovered > 0 && world.mock.refusals().is_empty() && !world.data().join("blobs").exists());
    eprintln!(
        "{total} tasks done; {recovered} recovered, {restored} restored, {doubtful} calls in doubt, {} fires; {spent} of a cap of {cap}",
        fires.len()
    );

    // The cluster fits one machine again.
    Ran::of(world.command().args(["backup", "whole"]), "").expect(0);
    let alone = |args: &[&str]| {
        let mut command = world.command();
        command.env_remove("REMIT_DATABASE").env_remove("REMIT_BLOBS").env("REMIT_DATA", world.path("alone"));
        Ran::of(command.args(args), "").expect(0).to_owned()
    };
    alone(&["restore", "whole"]);
    assert_eq!(alone(&["task", "diff", &tasks[4]]), api.diff(&tasks[4]));
}

#[test]
#[ignore = "make test-full"]
fn full_a_write_that_the_bucket_never_answers_is_sent_again() {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    let write = axum::routing::put(async || {
        if WRITES.fetch_add(1, Ordering::SeqCst) == 0 {
            std::future::pending::<()>().await;
        }
        [("etag", "\"1\"")]
    });
    let url = block_on(remit_testkit::site::serve(|_| axum::Router::new().fallback_service(write)));
    let mut world = crate::scripted([]);
    let env = [
        ("REMIT_BLOBS", "s3://remit/blobs"),
        ("AWS_ENDPOINT_URL", &url),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
    ];
    world.env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let _server = world.serve();
    assert_eq!(WRITES.load(Ordering::SeqCst), 2);
}
