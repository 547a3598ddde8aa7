//! Query parameters: paging, filters, which file or version is meant, and how long a link holds.

use remit_testkit::{
    model::MODEL,
    receiver::Receiver,
    world::{Api, until},
};
use serde_json::{Value, json};

use super::{calls, id, obedient, refused_field, settled};
use crate::{
    support::{ASKS, command, each, text},
    triggers::serve_at,
};

/// Two agents, `a` and `b`, each with a trigger of its name, and at least two of all else that is listed.
struct Stock {
    /// Both are `a`'s, and have a child and a deliverable.
    done: [String; 2],
    /// One for each agent, which its trigger made. Each has two approvals.
    waiting: [String; 2],
}

fn put(key: &str, text: &str) -> (&'static str, Value) {
    ("storage", json!({"action": "put", "key": key, "text": text}))
}

fn stock(api: &Api) -> Stock {
    let (healthy, gone) = (Receiver::healthy(), Receiver::start(|_| Some(410)));
    let tool = json!({"name": "look", "description": "", "schema": {"type": "object"}, "read_only_hint": false});
    for (name, version) in [("a", "1"), ("a", "2"), ("b", "1")] {
        api.post("/v1/policies", json!({"name": name, "yaml": format!("{ASKS}# {version}")}));
        let servers = json!([{"name": "desk", "command": ["desk", version], "tools": [tool]}]);
        api.post("/v1/capabilities", json!({"name": name, "servers": servers}));
    }
    let waiting = ["a", "b"].map(|name| {
        api.post("/v1/members", json!({"name": name}));
        api.post("/v1/workspaces", json!({"name": name}));
        api.post("/v1/connections", json!({"name": name, "kind": "registry", "url": healthy.url}));
        api.agent(json!({"name": name, "policy": name, "tools": {"storage": true}, "delegate_models": [MODEL]}));
        api.patch(&format!("/v1/agents/{name}"), json!({"deliver_to": {"url": healthy.url}}));
        let asks = calls(&[("Bash", command("publish 1")), ("Bash", command("publish 2"))]);
        api.post("/v1/triggers", json!({"name": name, "agent": name, "text": asks, "deliver_to": {"url": gone.url}}));
        let task = api.post(&format!("/v1/triggers/{name}/invoke"), json!({}));
        id(&api.wait(id(&task), "waiting")).to_owned()
    });
    api.patch("/v1/triggers/a", json!({"overlap": "skip"}));
    api.request("POST", "/v1/triggers/a/invoke", json!({})).refused(409, "conflict");
    let done = [(Value::Null, "shared"), (json!("ann"), "ann's")].map(|(key, words)| {
        let work = calls(&[
            put("notes/plan", words),
            put("todo", words),
            ("deliver", json!({"kind": "doc", "title": words, "text": words})),
            ("delegate", json!({"model": MODEL, "text": "child"})),
        ]);
        id(&settled(api, &api.send("a", json!({"text": work, "memory_key": key})))).to_owned()
    });
    until("an empty outbox", || api.list("/v1/deliveries?status=pending").is_empty().then_some(()));
    Stock { done, waiting }
}

#[test]
fn every_list_has_pages() {
    let world = obedient();
    let server = world.serve();
    let Stock { done, .. } = stock(&server);
    server.admin.post("/v1/admin/orgs", json!({"name": "other"}));
    let document = server.get("/openapi.json");
    let mut paged = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        if !methods["get"]["parameters"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == "limit")) {
            continue;
        }
        let fill = |part| {
            if part == "{task}" {
                &done[0]
            } else if str::starts_with(part, '{') {
                "a"
            } else {
                part
            }
        };
        let path = path.split('/').map(fill).collect::<Vec<_>>().join("/");
        let api: &Api = if path.starts_with("/v1/admin") { &server.admin } else { &server };
        let rows = |page: &Value| page.get("groups").unwrap_or(&page["items"]).as_array().unwrap().clone();
        let (whole, first) = (rows(&api.get(&path)), api.get(&format!("{path}?limit=1")));
        assert_eq!(rows(&first), whole[..1], "{path}");
        let second = api.get(&format!("{path}?limit=1&after={}", text(&first["next_cursor"])));
        assert_eq!(rows(&second), whole[1..2], "{path}");
        paged += 1;
    }
    assert!(paged >= 25, "{paged}");

    // Neither a stream nor CSV has pages.
    let stream = server.with_header("Accept", "text/event-stream");
    assert_eq!(refused_field(&stream, "GET", &format!("/v1/tasks/{}/events?limit=1", done[0]), Value::Null), "limit");
    for (query, field) in [("format=csv&limit=1", "limit"), ("format=csv&after=sandbox", "after"), ("after=x", "after")]
    {
        assert_eq!(refused_field(&server, "GET", &format!("/v1/spend?{query}"), Value::Null), field);
    }
}

#[test]
fn every_filter_keeps_just_what_matches() {
    let world = obedient();
    let server = world.serve();
    let Stock { done, waiting } = stock(&server);
    server.decide(&server.pending(&waiting[1], 2)[1], "deny");
    let [agent, trigger] = ["agents", "triggers"].map(|noun| id(&server.get(&format!("/v1/{noun}/b"))).to_owned());
    for (path, filter, value) in [
        ("tasks", "status", "waiting"),
        ("tasks", "parent_id", &done[0]),
        ("agents/a/tasks", "status", "waiting"),
        ("agents/a/tasks", "parent_id", &done[0]),
        ("agents/a/deliverables", "task_id", &done[0]),
        ("approvals", "status", "denied"),
        ("approvals", "agent_id", &agent),
        ("approvals", "task_id", &waiting[0]),
        ("deliveries", "status", "failed"),
        ("deliveries", "agent_id", &agent),
        ("deliveries", "trigger_id", &trigger),
        ("deliveries", "task_id", &done[0]),
        ("triggers", "agent", "b"),
    ] {
        let (matching, others): (Vec<_>, Vec<_>) =
            server.list(&format!("/v1/{path}")).into_iter().partition(|item| item[filter] == value);
        assert!(!matching.is_empty() && !others.is_empty(), "{path}?{filter}");
        assert_eq!(server.list(&format!("/v1/{path}?{filter}={value}")), matching, "{path}?{filter}");
    }

    for path in ["/v1/spend", "/v1/agents/a/spend"] {
        let report = |query: &str| server.get(&format!("{path}?{query}"));
        assert_eq!(each(report("by=model")["groups"].as_array().unwrap(), "key"), [MODEL]);
        let days = ["from=2020-01-01", "from=2999-01-01", "to=2999-01-01", "to=2020-01-01"];
        assert_eq!(days.map(|days| report(days)["spent_micro_usd"] == "0"), [false, true, false, true]);
        assert!(
            server.request("GET", &format!("{path}?format=csv"), Value::Null).text().starts_with("component,calls")
        );
    }
    assert_eq!(
        ["", "?version=1"].map(|query| text(&server.get(&format!("/v1/policies/a{query}"))["yaml"]).ends_with('1')),
        [false, true]
    );

    let keys = |query: &str| each(&server.list(&format!("/v1/agents/a/storage?{query}")), "key");
    let file = |method, query: &str| server.request(method, &format!("/v1/agents/a/storage/file?{query}"), Value::Null);
    assert_eq!(keys("prefix=notes/"), ["notes/plan"]);
    assert_eq!(["key=todo", "key=todo&memory_key=ann"].map(|query| file("GET", query).text()), ["shared", "ann's"]);
    file("DELETE", "key=todo&memory_key=ann").ok();
    file("GET", "key=todo&memory_key=ann").refused(404, "resource_not_found");
    assert_eq!((keys("prefix=").len(), keys("memory_key=ann")), (2, vec![json!("notes/plan")]));
}

#[test]
#[ignore = "make test"]
fn peer_a_download_link_ends_when_it_says() {
    let world = obedient();
    let server = serve_at(&world, "2027-03-01 08:00:00");
    let agent = server.agent(json!({"tools": {"sandbox": "none"}}));
    settled(
        &server,
        &server.send(&agent, calls(&[("deliver", json!({"kind": "doc", "title": "t", "text": "words"}))])),
    );
    let listed = server.list(&format!("/v1/agents/{agent}/deliverables"));
    let link =
        text(&server.get(&format!("/v1/deliverables/{}", id(&listed[0])))["download_url"]).replace(&server.url, "");
    drop(server);
    let status_at = |time| serve_at(&world, time).request("GET", &link, Value::Null).status;
    assert_eq!(["2027-03-01 08:50:00", "2027-03-01 09:10:00"].map(status_at), [200, 401]);
}
