//! Agents, revisions, specs, errors, tenants and idempotency, over HTTP.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use remit_testkit::model::{Hold, MODEL};
use serde_json::{Value, json};

use crate::{scripted, support::*};

fn minimal(name: &str) -> Value {
    json!({"name": name, "model": MODEL, "budget": budget(50_000_000, 5_000_000)})
}

#[test]
fn an_agent_is_created_with_every_default_materialised() {
    let world = scripted([]);
    let server = world.serve();
    let created = server.request("POST", "/v1/agents", minimal("ada"));
    assert_eq!(created.status, 201);
    let limits = json!({
        "sliceWallMs": 600_000, "turnWallMs": 300_000, "maxTurnsPerSlice": 40, "maxToolCallsPerTurn": 8, "toolTimeoutMs": 120_000,
        "maxTurnsPerTask": 200, "taskWallMs": 3_600_000, "maxSubrequestsPerSlice": 900, "maxDepth": 1, "deferredMaxMs": 3_600_000,
        "maxPollAttempts": 30,
    });
    let expected = json!({
        "limits": limits, "revision": 1, "status": "idle", "attention": false, "wakes": 0, "policy": "default", "memory": "shared",
        "concurrency": 8, "completion_window": "asap", "next_wake_at": null, "harness_sha256": null, "blocked_reason": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(created.json.get(field), Some(value), "{field}");
    }
    assert_eq!(server.get("/v1/agents/ada"), server.get(&format!("/v1/agents/{}", text(&created.json["id"]))));
    server.request("POST", "/v1/agents", minimal("ada")).refused(409, "conflict");
}

#[test]
fn a_bad_field_is_named() {
    let world = scripted([]);
    let server = world.serve();
    let cases = [
        (json!({"budget": null}), "invalid_input", "budget"),
        (json!({"budget": {"cap_micro_usd": 5, "period": "day"}}), "invalid_input", "budget.max_task_micro_usd"),
        (json!({"budget": budget(0, 1)}), "invalid_input", "budget.cap_micro_usd"),
        (
            json!({"budget": {"cap_micro_usd": 1.5, "period": "day", "max_task_micro_usd": 1}}),
            "invalid_input",
            "budget.cap_micro_usd",
        ),
        (json!({"colour": "red"}), "invalid_input", "colour"),
        (json!({"name": "../x"}), "invalid_input", "name"),
        (json!({"limits": {"slice_wall_ms": 40_000}}), "invalid_input", "limits.slice_wall_ms"),
        (json!({"limits": {"sliceWallMs": 840_001}}), "invalid_input", "limits.sliceWallMs"),
        (json!({"limits": {"maxToolCallsPerTurn": 33}}), "invalid_input", "limits.maxToolCallsPerTurn"),
        (json!({"limits": {"turnWallMs": 600_001}}), "invalid_input", "limits.turnWallMs"),
        (json!({"limits": {"toolTimeoutMs": 300_001}}), "invalid_input", "limits.toolTimeoutMs"),
        (json!({"completion_window": "soon"}), "invalid_input", "completion_window"),
        (json!({"policy": "missing"}), "invalid_input", "policy"),
        (json!({"model": "mock/unpriced"}), "invalid_model", "model"),
        (json!({"delegate_models": ["mock/unpriced"]}), "invalid_model", "delegate_models"),
    ];
    for (change, code, field) in cases {
        let mut agent = minimal("ada");
        agent.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(
            server.request("POST", "/v1/agents", agent).refused(400, code)["details"]["field"],
            field,
            "{change}"
        );
    }
    assert_eq!(server.list("/v1/agents"), [Value::Null; 0]);

    let tasks = format!("/v1/agents/{}/tasks", server.agent(json!({})));
    let outside = json!({"text": "t", "workspace": {"kind": "local_copy", "path": world.data()}});
    for (task, field) in [
        (json!({}), "text"),
        (json!({"text": " "}), "text"),
        (json!({"text": "t", "source": "schedule"}), "source"),
        (outside, "workspace.path"),
    ] {
        let refused = server.request("POST", &tasks, task);
        assert_eq!(
            (refused.status / 100, &refused.json["error"]["details"]["field"]),
            (4, &json!(field)),
            "{}",
            refused.text()
        );
    }
    for query in ["limit=0", "limit=1001", "limit=x", "status=odd", "colour=red"] {
        assert_eq!(
            server.request("GET", &format!("{tasks}?{query}"), Value::Null).refused(400, "invalid_input")["details"]["field"],
            query.split('=').next().unwrap()
        );
    }
    server.try_raw("POST", "/v1/agents", "{\"name\": ").unwrap().refused(400, "invalid_input");
    server.try_raw("POST", "/v1/agents", "[".repeat(100_000)).unwrap().refused(400, "invalid_input");
    server.try_raw("POST", "/v1/agents", " ".repeat((2 << 20) + 1)).unwrap().refused(413, "too_large");
    server.request("GET", "/v1/agents/%00", Value::Null).refused(404, "resource_not_found");
    server.request("GET", "/v1/nothing", Value::Null).refused(404, "resource_not_found");
    assert_eq!(world.mock.count(), 0);
}

#[test]
fn a_patch_appends_a_revision_and_a_task_keeps_the_one_it_began_with() {
    let hold = Hold::new();
    let world = scripted([idle_call().held(&hold), done()]);
    let server = world.serve();
    let agent = server.agent(json!({"instructions": "Be first.", "limits": {"maxDepth": 3}, "send_to": ["a", "b"]}));
    let task = server.send(&agent, "work");
    hold.block_for(1);
    let spec = server.get(&format!("/v1/tasks/{task}/spec"));

    let path = format!("/v1/agents/{agent}");
    let patch = json!({"instructions": "Be second.", "limits": {"maxTurnsPerTask": 1}, "tools": {"delegation": false}, "send_to": ["c"]});
    let patched = server.patch(&path, patch.clone());
    assert_eq!(
        [&patched["limits"]["maxDepth"], &patched["limits"]["maxTurnsPerTask"], &patched["revision"]],
        [3, 1, 2]
    );
    assert_eq!((&patched["tools"]["sandbox"]["requested"], &patched["send_to"]), (&json!("auto"), &json!(["c"])));
    assert_eq!(server.patch(&path, patch)["revision"], 2);
    server.request("PATCH", &path, json!({"budget": {"period": "day"}})).refused(400, "invalid_input");
    server.request("PATCH", &path, json!({"colour": null})).refused(400, "invalid_input");
    assert_eq!(each(&server.list(&format!("{path}/revisions")), "instructions"), ["Be first.", "Be second."]);

    hold.release();
    assert_eq!(server.wait(&task, "done")["revision"], 1);
    assert!(world.mock.last().system.contains("Be first."));
    assert_eq!(server.get(&format!("/v1/tasks/{task}/spec")), spec);
    assert_eq!(server.wait(&server.send(&agent, "again"), "budget_exceeded")["revision"], 2);
}

#[test]
fn lists_page_without_gaps_or_repeats() {
    let world = scripted([]);
    let server = world.serve();
    let mut names: Vec<_> = (0..7).map(|_| server.agent(json!({}))).collect();
    let (mut seen, mut path) = (Vec::new(), "/v1/agents?limit=3".to_owned());
    loop {
        let page = server.get(&path);
        seen.extend(each(page["items"].as_array().unwrap(), "name"));
        let Some(after) = page["next_cursor"].as_str() else { break };
        path = format!("/v1/agents?limit=3&after={after}");
    }
    names.reverse();
    assert_eq!(seen, names);
}

#[test]
fn tokens_open_only_their_own_plane_and_tenant() {
    let world = scripted([done()]);
    let server = world.serve();
    for file in ["token", "admin-token", "sealing.key"] {
        assert_eq!(fs::metadata(world.data().join(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(world.sql("SELECT hash FROM tokens").iter().all(|hash| !server.token.contains(hash.as_str())));
    for open in ["/healthz", "/readyz", "/openapi.json"] {
        assert_eq!(server.with_token("").request("GET", open, Value::Null).status, 200);
    }
    for wrong in [server.with_token(""), server.with_token("remit_wrong"), server.admin.clone()] {
        wrong.request("GET", "/v1/agents", Value::Null).refused(401, "unauthorized");
    }
    server.request("POST", "/v1/admin/orgs", json!({"name": "other"})).refused(401, "unauthorized");

    let agent = server.agent(json!({}));
    let task = server.wait(&server.send(&agent, "work"), "done");
    let other = server.with_token(text(&server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"]));
    for path in [
        format!("/v1/agents/{agent}"),
        format!("/v1/agents/{}/events", text(&task["agent_id"])),
        format!("/v1/tasks/{}/receipt", text(&task["id"])),
    ] {
        other.request("GET", &path, Value::Null).refused(404, "resource_not_found");
    }
    assert_eq!((other.list("/v1/tasks").len(), &other.get("/v1/spend")["spent_micro_usd"]), (0, &json!("0")));
    other.agent(json!({"name": agent}));
}

#[test]
fn a_business_key_is_permanent() {
    let world = scripted([done()]);
    let server = world.serve();
    let (agent, body) = (server.agent(json!({})), json!({"text": "Close July", "idempotency_key": "books-07"}));
    let ids: Vec<_> = thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| server.send(&agent, body.clone()))).map(|sent| sent.join().unwrap()).into()
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(server.wait(&ids[0], "done")["source"], "api");
    server.delete(&format!("/v1/tasks/{}/content", ids[0]));
    drop(server);

    let server = world.serve();
    assert_eq!(server.send(&agent, body.clone()), ids[0]);
    let other = json!({"text": "Close August", "idempotency_key": "books-07"});
    server.request("POST", &format!("/v1/agents/{agent}/tasks"), other).refused(409, "duplicate_request");
    assert_eq!((world.mock.count(), world.sql("SELECT COUNT(expires_at) FROM requests")), (1, vec!["0".to_owned()]));
    assert_ne!(server.send(&server.agent(json!({})), body), ids[0]);
}

#[test]
fn the_idempotency_header_replays_any_request_for_a_day() {
    let world = scripted([done()]);
    let server = world.serve();
    let keyed = |key: &str| server.with_header("Idempotency-Key", key);
    let first = keyed("one").request("POST", "/v1/agents", minimal("ada"));
    let again = keyed("\"one\"").request("POST", "/v1/agents", minimal("ada"));
    assert_eq!((again.status, again.json), (201, first.json));
    keyed("one").request("POST", "/v1/agents", minimal("bob")).refused(409, "duplicate_request");

    let task = keyed("two").send("ada", "work");
    assert_eq!(keyed("two").send("ada", "work"), task);
    keyed("two").request("POST", "/v1/agents/ada/tasks", json!({"text": "other"})).refused(409, "duplicate_request");
    let age =
        |minutes: u64| world.sql(&format!("UPDATE requests SET expires_at = expires_at - {}", minutes * 60_000_000));
    age(24 * 60 - 10);
    assert_eq!(keyed("two").send("ada", "work"), task);
    age(10);
    assert_ne!(keyed("two").send("ada", "work"), task);
}

#[test]
fn the_openapi_document_is_whole() {
    let world = scripted([]);
    let document = world.serve().get("/openapi.json");
    assert!(document["paths"]["/v1/agents/{agent}/tasks"]["post"]["responses"]["202"].is_object());
    for reference in document.to_string().split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference} leads nowhere");
    }
}

#[test]
fn json_too_deep_to_read_back_is_refused() {
    let world = scripted([done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let nested = |depth| (0..depth).fold(json!("[\\\"["), |inner, _| json!([inner]));
    let task = |depth| json!({"text": "work", "metadata": {"key": nested(depth)}});
    server.request("POST", &format!("/v1/agents/{agent}/tasks"), task(99)).refused(400, "invalid_input");
    server.wait(&server.send(&agent, task(98)), "done");
    assert_eq!(server.list("/v1/tasks").len(), 1);
}
