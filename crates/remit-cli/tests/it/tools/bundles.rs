use std::{env, path::PathBuf};

use remit_testkit::world::{Api, write};
use serde_json::{Value, json};

use super::{obedient, perform};

const PATH: &str = "/v1/capabilities";

fn desk(greeting: &str) -> Value {
    let server = json!({
        "name": "desk",
        "command": ["python3", "/tmp/mcp/desk/server.py"],
        "env": {"GREETING": greeting},
        "files": [{"name": "server.py", "text": include_str!("server.py")}],
    });
    json!({"name": "office", "servers": [server]})
}

fn clerk(api: &Api, pin: &str) -> String {
    api.agent(json!({"capabilities": [pin], "policy": api.policy("default: allow")}))
}

fn call(tool: &str) -> Value {
    json!([format!("mcp__desk__{tool}"), {"text": "hello\n"}])
}

#[test]
fn a_pinned_version_runs_in_the_sandbox_behind_the_gate() {
    let mut world = obedient();
    world.env.push(("PLANTED".into(), "server-secret".into()));
    let server = world.serve();
    write(&world.path("office.json"), desk("one").to_string());
    assert!(world.run(&["capability", "publish", "-f", "office.json"]).expect(0).starts_with("office@1"));
    assert_eq!(server.post(PATH, desk("one"))["pin"], "office@1");
    let agent = clerk(&server, "office@1");
    let mut second = desk("two");
    second["servers"][0]["trust_hints"] = true.into();
    assert_eq!(server.post(PATH, second)["pin"], "office@2");
    assert_eq!((server.list(PATH).len(), server.list(&format!("{PATH}/office/versions")).len()), (1, 2));

    let wrong = json!(["mcp__desk__count", {"text": 7}]);
    let (task, results) = perform(&world, &server, &agent, &[call("count"), wrong, call("note")], json!({}));
    assert!(results[0] == "one 1" && results[1].starts_with("Denied") && results[2] == "one 2", "{results:?}");
    assert!(server.diff(&task).contains("+hello"));
    let spec = server.get(&format!("/v1/tasks/{task}/spec"));
    assert_eq!(spec["capabilities"][0]["sha256"], server.get(&format!("{PATH}/office@1"))["sha256"]);

    let aliased = spec["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "mcp__desk__look.around/here");
    let (task, results) = perform(&world, &server, &agent, &[json!([aliased.unwrap()["alias"], {}])], json!({}));
    assert!(results[0].contains("/home/agent") && !results[0].contains("server-secret"), "{results:?}");
    assert_eq!(server.facts(&task, "verdict")[0]["tool"], "mcp__desk__look.around/here");

    let ask = |agent: &str| perform(&world, &server, agent, &[call("count"), call("note")], json!({"mode": "ask"})).1;
    assert!(ask(&agent)[0].contains("no such tool"));
    let trusted = ask(&clerk(&server, "office@2"));
    assert!(trusted[0] == "two 1" && trusted[1].contains("no such tool"), "{trusted:?}");

    let free = server.agent(json!({"capabilities": ["office@1"], "policy": "sandboxed"}));
    assert_eq!(perform(&world, &server, &free, &[call("count")], json!({})).1, ["one 1"]);

    let careful = server.agent(json!({"capabilities": ["office@2"], "policy": "default"}));
    let asking = server.send(&careful, json!([call("count")]).to_string());
    server.decide(&server.pending(&asking, 1)[0], "once");
    server.wait(&asking, "done");
    assert_eq!(world.mock.last().results[0].text, "two 1");
}

#[test]
fn a_tool_that_changes_or_appears_is_not_callable_and_a_lost_call_may_have_run() {
    let world = obedient();
    let server = world.serve();
    server.post(PATH, desk("hi"));
    let agent = clerk(&server, "office@1");
    let drift = json!(["Bash", {"command": "touch drift"}]);
    let calls = [drift, call("count"), call("new"), call("note"), call("crash"), call("note")];
    let (_, results) = perform(&world, &server, &agent, &calls, json!({}));
    assert!(results[1].contains("has changed this tool") && results[2].contains("no such tool"), "{results:?}");
    assert!(results[3] == "hi 1" && results[4].contains("may have run") && results[5] == "hi 1", "{results:?}");

    server.patch(&format!("/v1/agents/{agent}"), json!({"limits": {"toolTimeoutMs": 5000}}));
    let (_, results) = perform(&world, &server, &agent, &[call("hang"), call("count")], json!({}));
    assert!(results[0].contains("may have run") && results[1] == "hi 1", "{results:?}");
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let world = obedient();
    let server = world.serve();
    let mistakes = [
        ("command", json!(["no-such-program"]), "no-such-program"),
        ("command", json!(["sh", "-c", "echo missing module >&2; exit 4"]), "missing module"),
        ("command", json!([]), "empty"),
        ("env", json!({"GITHUB_TOKEN": "x"}), "connection"),
        ("name", json!("a__b"), "underscores"),
    ];
    for (field, value, cause) in mistakes {
        let mut bundle = desk("hi");
        bundle["servers"][0][field] = value;
        let refused = server.request("POST", PATH, bundle);
        assert!(
            refused.refused(400, "invalid_input")["message"].as_str().unwrap().contains(cause),
            "{}",
            refused.text()
        );
    }
    // With its tools declared, a server need not be there until a task calls it.
    let tool = json!({"name": "count", "description": "", "schema": {"type": "object"}, "read_only_hint": false});
    server.post(PATH, json!({"name": "late", "servers": [{"name": "desk", "command": ["./later"], "tools": [tool]}]}));
    let agent = clerk(&server, "late@1");
    assert!(perform(&world, &server, &agent, &[call("count")], json!({})).1[0].contains("did not start"));

    let path = format!("/v1/agents/{agent}");
    let unfit =
        [json!(["late"]), json!(["late@2"]), json!(["late@1", "late@1"])].map(|pins| json!({"capabilities": pins}));
    for patch in unfit.into_iter().chain([json!({"tools": {"sandbox": "none"}})]) {
        server.request("PATCH", &path, patch).refused(400, "invalid_input");
    }
    server.admin.patch("/v1/admin/orgs/default/tools", json!({"sandbox": false}));
    server.request("POST", &format!("{path}/tasks"), json!({"text": "Go."})).refused(403, "forbidden");
    server.request("POST", PATH, desk("hi")).refused(403, "forbidden");
}

#[test]
#[ignore = "make test-full"]
fn full_mcp_the_reference_server_works_in_the_sandbox() {
    let [node, folder] = ["REMIT_TEST_NODE", "REMIT_TEST_MCP"].map(|name| PathBuf::from(env::var(name).expect(name)));
    let shown: Vec<_> =
        [&*folder, node.ancestors().nth(2).unwrap()].into_iter().filter(|it| !it.starts_with("/usr")).collect();
    let world = obedient();
    world.configure(&format!("[toolchains]\nread_only = {shown:?}"));
    let server = world.serve();
    let command = json!([node, folder.join("node_modules/.bin/mcp-server-everything"), "stdio"]);
    server.post(PATH, json!({"name": "reference", "servers": [{"name": "all", "command": command}]}));
    let calls = [
        json!(["mcp__all__echo", {"message": "hello"}]),
        json!(["mcp__all__get-sum", {"a": 2, "b": 40}]),
        json!(["mcp__all__get-tiny-image", {}]),
    ];
    let (_, results) = perform(&world, &server, &clerk(&server, "reference@1"), &calls, json!({}));
    assert!(results[0] == "Echo: hello" && results[1].contains("42"), "{results:?}");
    assert_eq!(world.mock.last().media, ["image/png"]);
}
