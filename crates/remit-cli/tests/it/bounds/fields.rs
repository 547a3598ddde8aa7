//! Each field of a request is taken at its limit, and refused by name one past it.

use remit_testkit::world::Api;
use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::{scripted, support::*};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A field as its error names it, its limit, and a body with that field at a given size.
type Case = (&'static str, usize, fn(usize) -> Value);

fn x(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn list(count: usize, item: impl Fn(String) -> Value) -> Value {
    (0..count).map(|number| item(format!("n{number}"))).collect()
}

fn map(count: usize) -> Value {
    (0..count).map(|number| (format!("n{number}"), "x")).collect()
}

fn schema(bytes: usize) -> Value {
    json!({"type": "object", "title": x(bytes - r#"{"type":"object","title":""}"#.len())})
}

/// Tries each case on top of `base`, in which a `name` is made unique.
#[track_caller]
fn check(api: &Api, route: &str, base: Value, cases: &[Case]) {
    let (method, path) = route.split_once(' ').unwrap();
    let send = |fields: Value| {
        let mut body = base.as_object().unwrap().clone();
        body.entry("name").and_modify(|name| *name = json!(format!("n{}", fastrand::u64(..))));
        body.extend(fields.as_object().unwrap().clone());
        api.request(method, path, body.into())
    };
    let wrong = cases.iter().filter_map(|(field, limit, body)| {
        let (at, past) = (send(body(*limit)), send(body(limit + 1)));
        let names_it = past.status == 400 && past.json["error"]["details"]["field"] == *field;
        (at.status >= 300 || !names_it).then(|| format!("{field} at {limit}: {:.200}\n{:.200}", at.text(), past.text()))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{route}\n{}", wrong.join("\n\n"));
}

#[test]
fn of_a_task() {
    let world = scripted([done()]);
    let server = capped(&world);
    let agent = server.agent(json!({}));
    let ended = server.send(&agent, "work");
    server.wait(&ended, "done");
    check(
        &server,
        &format!("POST /v1/tasks/{ended}/check"),
        json!({}),
        &[("command", 64 * KIB, |n| json!({"command": format!("#{}", x(n - 1))}))],
    );
    // From here on, tasks only queue.
    server.admin.post("/v1/admin/stop", json!({}));
    let messages: &[Case] = &[
        ("text", MIB, |n| json!({"text": x(n)})),
        ("files", 20, |n| json!({"files": list(n, |name| json!({"name": name, "text": "x"}))})),
        ("files[0].name", 255, |n| json!({"files": [{"name": x(n), "text": "x"}]})),
    ];
    let tasks: &[Case] = &[
        ("files", 20 * MIB, |n| json!({"files": [{"name": "a", "text": x(n)}]})),
        ("idempotency_key", 255, |n| json!({"idempotency_key": x(n)})),
        ("memory_key", 255, |n| json!({"memory_key": x(n)})),
        ("metadata", 32, |n| json!({"metadata": map(n)})),
        ("metadata", 64, |n| json!({"metadata": {x(n): 1}})),
        ("metadata.a", KIB, |n| json!({"metadata": {"a": x(n - 2)}})),
        ("output_schema", 64 * KIB, |n| json!({"output_schema": schema(n)})),
        ("budget.max_tokens", (1 << 53) - 1, |n| json!({"budget": {"max_tokens": n}})),
        ("workspace.env", 100, |n| json!({"workspace": {"kind": "scratch", "env": map(n)}})),
        ("workspace.env", 200, |n| json!({"workspace": {"kind": "scratch", "env": {x(n): ""}}})),
        ("workspace.env.a", 8 * KIB, |n| json!({"workspace": {"kind": "scratch", "env": {"a": x(n)}}})),
        ("workspace.setup", 16 * KIB, |n| json!({"workspace": {"kind": "scratch", "setup": x(n)}})),
    ];
    let work = json!({"text": "work"});
    check(&server, &format!("POST /v1/agents/{agent}/tasks"), work.clone(), &[messages, tasks].concat());
    check(&server, &format!("POST /v1/tasks/{}/steer", server.send(&agent, "work")), work, messages);
}

#[test]
fn of_an_agent() {
    fn tool(name: String, description: String, schema: Value) -> Value {
        json!({"name": name, "description": description, "schema": schema})
    }
    fn entry(text: String) -> Value {
        json!({"cron": "0 9 1 1 *", "text": text, "enabled": false})
    }
    fn receiver(path: String) -> Value {
        json!({"url": format!("http://127.0.0.1:1/{path}")})
    }
    let world = scripted([]);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let base = json!({"name": "", "model": "mock/small", "budget": budget(1, 1)});
    let cases: &[Case] = &[
        ("name", 64, |n| json!({"name": x(n)})),
        ("instructions", 256 * KIB, |n| json!({"instructions": x(n)})),
        ("concurrency", 10_000, |n| json!({"concurrency": n})),
        ("delegate_models", 16, |n| json!({"delegate_models": vec!["mock/small"; n]})),
        ("send_to", 64, |n| json!({"send_to": list(n, Value::from)})),
        ("connections", 32, |n| json!({"connections": list(n, |name| json!({"name": name}))})),
        ("connections.tools", 256, |n| json!({"connections": [{"name": "a", "tools": list(n, Value::from)}]})),
        ("connections.tools", 128, |n| json!({"connections": [{"name": "a", "tools": [x(n)]}]})),
        ("schedule", 100, |n| json!({"schedule": list(n, entry)})),
        ("schedule[0].text", 64 * KIB, |n| json!({"schedule": [entry(x(n))]})),
        ("deliver_to", 8, |n| json!({"deliver_to": list(n, receiver)})),
        ("deliver_to.url", 2 * KIB, |n| json!({"deliver_to": receiver(x(n - 19))})),
        (
            "deliver_to.events",
            64,
            |n| json!({"deliver_to": {"url": "http://127.0.0.1:1", "events": vec!["braked"; n]}}),
        ),
        ("client_tools", 64, |n| json!({"client_tools": list(n, |name| tool(name, x(1), schema(30)))})),
        ("client_tools[0].name", 64, |n| json!({"client_tools": [tool(x(n), x(1), schema(30))]})),
        ("client_tools[0].description", 16 * KIB, |n| json!({"client_tools": [tool(x(1), x(n), schema(30))]})),
        ("client_tools[0].schema", 64 * KIB, |n| json!({"client_tools": [tool(x(1), x(1), schema(n))]})),
        ("harness.command", 256, |n| json!({"harness": {"command": vec!["x"; n]}})),
        ("harness.command", 64 * KIB, |n| json!({"harness": {"command": ["x", x(n - 1)]}})),
        ("harness.tools", 128, |n| json!({"harness": {"command": ["x"], "tools": list(n, Value::from)}})),
        ("limits.sliceWallMs", 840_000, |n| json!({"limits": {"sliceWallMs": n}})),
        ("limits.turnWallMs", 600_000, |n| json!({"limits": {"turnWallMs": n}})),
        ("limits.toolTimeoutMs", 300_000, |n| json!({"limits": {"toolTimeoutMs": n}})),
        ("limits.maxTurnsPerSlice", 100_000, |n| json!({"limits": {"maxTurnsPerSlice": n}})),
        ("limits.maxSubrequestsPerSlice", 100_000, |n| json!({"limits": {"maxSubrequestsPerSlice": n}})),
        ("limits.maxTurnsPerTask", 100_000, |n| json!({"limits": {"maxTurnsPerTask": n}})),
        ("limits.maxToolCallsPerTurn", 32, |n| json!({"limits": {"maxToolCallsPerTurn": n}})),
        ("limits.taskWallMs", 30 * 86_400_000, |n| json!({"limits": {"taskWallMs": n}})),
        ("limits.maxDepth", 8, |n| json!({"limits": {"maxDepth": n}})),
        ("limits.deferredMaxMs", 86_400_000, |n| json!({"limits": {"deferredMaxMs": n}})),
        ("limits.maxPollAttempts", 1_000, |n| json!({"limits": {"maxPollAttempts": n}})),
    ];
    check(&capped(&world), "POST /v1/agents", base, cases);
}

#[test]
fn of_a_policy() {
    fn policy(policy: Value) -> Value {
        json!({"yaml": policy.to_string()})
    }
    fn rule(field: &str, value: String) -> Value {
        policy(json!({"rules": [{"tools": "Bash", "verdict": "deny", field: value}]}))
    }
    let world = scripted([]);
    let server = capped(&world);
    let cases: &[Case] = &[
        ("summary", 2_000, |n| json!({"summary": x(n)})),
        ("yaml", 1_000, |n| policy(json!({"rules": list(n, |tool| json!({"tools": tool, "verdict": "deny"}))}))),
        ("yaml", 1_000, |n| policy(json!({"network": {"allow": list(n, |host| json!(host + ".test"))}}))),
        ("yaml", 1_000, |n| policy(json!({"examples": list(n, |tool| json!({"tool": tool, "verdict": "approve"}))}))),
        ("yaml", 1_000, |n| rule("commands", x(n))),
        ("yaml", 1_000, |n| rule("reason", x(n))),
        ("yaml", KIB, |n| rule("when", format!("tool == '{}'", x(n - 10)))),
        ("yaml", 365, |n| policy(json!({"approvals": {"expires_after": format!("{n}d")}}))),
    ];
    check(&server, "POST /v1/policies", json!({"name": "", "yaml": "default: deny"}), cases);
    check(
        &server,
        "POST /v1/policies/default/check",
        json!({"input": {}}),
        &[("tool", 256, |n| json!({"tool": x(n)}))],
    );
    let replay = json!({"yaml": "default: deny"});
    check(&server, "POST /v1/policies/default/replay", replay, &[("limit", 1_000, |n| json!({"limit": n}))]);
    let padded = |bytes: usize| json!({"name": "long", "yaml": format!("default: deny #{}", x(bytes - 15))});
    server.post("/v1/policies", padded(MIB));
    assert_refused(&server.request("POST", "/v1/policies", padded(MIB + 1)), 413, "the limit is 1048576");
}

#[test]
fn of_everything_else() {
    fn server(name: String, argument: String, tools: usize) -> Value {
        let tool = |name| json!({"name": name, "description": "", "schema": schema(30), "read_only_hint": false});
        json!({"name": name, "command": ["x", argument], "tools": list(tools, tool)})
    }
    let world = scripted([]);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let api = capped(&world);
    let triggers: &[Case] = &[
        ("text", 64 * KIB, |n| json!({"text": x(n)})),
        (
            "repositories",
            100,
            |n| json!({"repositories": list(n, |name| json!({"url": format!("https://127.0.0.1:1/{name}")}))}),
        ),
        ("repositories[0]", KIB, |n| json!({"repositories": [{"url": format!("https://127.0.0.1:1/{}", x(n - 20))}]})),
    ];
    check(&api, "POST /v1/triggers", json!({"name": "", "agent": api.agent(json!({})), "text": "work"}), triggers);
    let previews: &[Case] =
        &[("count", 1_000, |n| json!({"count": n})), ("cron", 512, |n| json!({"cron": format!("{:n$}", "0 9 * * *")}))];
    check(&api, "POST /v1/schedules/preview", json!({"cron": "0 9 * * *"}), previews);
    let bundles: &[Case] = &[
        ("summary", 2_000, |n| json!({"summary": x(n)})),
        ("servers", 16, |n| json!({"servers": list(n, |name| server(name, x(1), 1))})),
        ("servers[0].tools", 128, |n| json!({"servers": [server(x(1), x(1), n)]})),
        ("servers[0].command", 64 * KIB, |n| json!({"servers": [server(x(1), x(n - 3), 1)]})),
    ];
    check(&api, "POST /v1/capabilities", json!({"name": "", "servers": [server(x(1), x(1), 1)]}), bundles);
    let connections: &[Case] = &[
        ("token", 16 * KIB, |n| json!({"token": x(n)})),
        ("username", 255, |n| json!({"username": x(n)})),
        ("url", 2 * KIB, |n| json!({"url": format!("https://127.0.0.1:1/{}", x(n - 20))})),
    ];
    let git = json!({"name": "", "kind": "git", "url": "https://127.0.0.1:1", "token": "dummy-token"});
    check(&api, "POST /v1/connections", git, connections);
    let name: Case = ("name", 64, |n| json!({"name": x(n)}));
    check(
        &api,
        "POST /v1/members",
        json!({"name": ""}),
        &[name, ("email", 254, |n| json!({"email": x(n - 2) + "@a"}))],
    );
    check(&api, "POST /v1/tokens", json!({}), &[name]);
    check(&api, "POST /v1/workspaces", json!({}), &[name]);
    check(&api.admin, "POST /v1/admin/orgs", json!({}), &[name]);
    check(
        &api.admin,
        "PATCH /v1/admin/orgs/default/limits",
        json!({}),
        &[("max_agents", 1_000_000_000, |n| json!({"max_agents": n}))],
    );
    check(&api.admin, "POST /v1/admin/stop", json!({}), &[("reason", 500, |n| json!({"reason": x(n)}))]);
}

/// At their limits, these would need something to exist.
#[test]
fn that_are_refused_before_anything_is_looked_up() {
    let world = scripted([]);
    let server = capped(&world);
    let (agent, none) = (format!("/v1/agents/{}", server.agent(json!({"name": "ada"}))), "0".repeat(32));
    let (tasks, results) = (format!("{agent}/tasks"), format!("/v1/tasks/tsk_{none}/tool_results"));
    let result = |bytes| json!({"tool_call_id": format!("call_{none}"), "output": x(bytes)});
    let copy =
        |path, include| json!({"text": "x", "workspace": {"kind": "local_copy", "path": path, "include": include}});
    let mcp = |oauth| json!({"name": "a", "kind": "mcp", "url": "https://127.0.0.1:1", "oauth": oauth});
    let github = json!({"connection": "a", "repositories": vec!["a/b"; 1_001]});
    for (method, path, body, words) in [
        ("PATCH", &*agent, json!({"capabilities": vec!["a@1"; 17]}), "the limit is 16"),
        ("PATCH", &agent, json!({"model": format!("mock/{}", x(196))}), "x[…]"),
        ("POST", &tasks, copy(x(4_097), vec![]), "the limit is 4096"),
        ("POST", &tasks, copy(x(1), vec!["a"; 101]), "the limit is 100"),
        ("POST", &results, json!({"results": vec![result(1); 257]}), "to 256"),
        ("POST", &results, json!({"results": [result(256 * KIB + 1)]}), "the limit is 262144"),
        (
            "POST",
            &format!("/v1/approvals/apr_{none}/decision"),
            json!({"decision": "deny", "note": x(16 * KIB + 1)}),
            "16384",
        ),
        ("POST", "/v1/connections", mcp(json!({"scopes": vec!["a"; 65]})), "the limit is 64"),
        ("POST", "/v1/triggers", json!({"name": "a", "agent": "ada", "text": "x", "github": github}), "to 1000"),
        ("GET", "/v1/tasks?limit=1001", Value::Null, "to 1000"),
        ("GET", &format!("/v1/tasks?after={}", x(513)), Value::Null, "the limit is 512"),
        ("GET", "/v1/tasks?metadata.a=&metadata.b=&metadata.c=&metadata.d=&metadata.e=", Value::Null, "the limit is 4"),
    ] {
        assert_refused(&server.request(method, path, body), 400, words);
    }
    let keyed = server.with_header("Idempotency-Key", &x(256));
    assert_refused(&keyed.request("POST", "/v1/tokens", json!({"name": "a"})), 400, "the limit is 255");
}

#[test]
fn a_list_is_not_taken_for_an_object() {
    let world = scripted([]);
    let server = capped(&world);
    let agent = format!("/v1/agents/{}", server.agent(json!({})));
    let tasks = format!("{agent}/tasks");
    for (method, path, body, field) in [
        ("PATCH", &agent, json!({"tools": []}), "tools"),
        ("PATCH", &agent, json!({"budget": [1, "total", 1]}), "budget"),
        ("POST", &tasks, json!({"text": "work", "budget": []}), "budget"),
        ("POST", &tasks, json!({"text": "work", "files": [["a", "words", null]]}), "files[0]"),
    ] {
        assert_eq!(server.request(method, path, body).refused(400, "invalid_input")["details"]["field"], field);
    }
}
