//! Requests that Schemathesis makes up from the OpenAPI document. `scripts/full/schemathesis.sh` runs this.

use std::{env, fs, path::Path, process::Command};

use remit_testkit::{
    model::Turn,
    receiver::Receiver,
    world::{Server, until, write},
};
use serde_json::{Value, json};

use super::capped;
use crate::{bash, scripted, support::*};

/// Makes one of each thing that a path can name, and returns the ids of those that have no name.
fn furnish(server: &Server, receiver: &Receiver) -> [(&'static str, String); 5] {
    let id = |made: Value| text(&made["id"]).to_owned();
    server.admin.post("/v1/admin/orgs", json!({"name": "other"}));
    server.post("/v1/policies", json!({"name": "fixture", "yaml": ASKS}));
    server.agent(json!({"name": "asker", "policy": "fixture", "tools": {"storage": true}}));
    server.agent(json!({"name": "plain", "deliver_to": {"url": receiver.url}}));
    let tools = [json!({"name": "tool", "description": "", "schema": {"type": "object"}, "read_only_hint": false})];
    for (path, mut body) in [
        ("/v1/triggers", json!({"agent": "plain", "text": "work"})),
        ("/v1/connections", json!({"kind": "git", "url": "https://127.0.0.1:1", "token": "dummy-token"})),
        ("/v1/capabilities", json!({"servers": [{"name": "desk", "command": ["true"], "tools": tools}]})),
        ("/v1/workspaces", json!({})),
        ("/v1/members", json!({})),
    ] {
        body["name"] = json!("fixture");
        server.post(path, body);
    }
    server.post(
        "/v1/connections",
        json!({"name": "hub", "kind": "github", "url": "https://127.0.0.1:1", "token": "dummy-token"}),
    );
    let [waiting, done] = ["asker", "plain"].map(|agent| server.send(agent, "work"));
    server.wait(&done, "done");
    [
        ("@approval@", id(server.pending(&waiting, 1).remove(0))),
        ("@deliverable@", id(server.list("/v1/agents/asker/deliverables").remove(0))),
        ("@delivery@", id(until("a delivery", || server.list("/v1/deliveries").pop()))),
        ("@waiting@", waiting),
        ("@done@", done),
    ]
}

#[test]
#[ignore = "needs Schemathesis, and a network of its own"]
fn full_schemathesis_finds_no_failure_and_no_mismatch() {
    let [v4, v6] = ["route", "if_inet6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")));
    let is_enclosed = v4.unwrap().lines().count() <= 1 && v6.unwrap_or_default().lines().all(|it| it.ends_with(" lo"));
    assert!(is_enclosed, "this network reaches past loopback; use scripts/full/schemathesis.sh");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/full/schemathesis");
    let examples = 40 * env::var("REMIT_FUZZ").unwrap().parse::<u32>().unwrap();
    let report = json!({"kind": "report", "title": "Report", "text": "words"});
    let keep = Turn::call("deliver", report).and_call("storage", json!({"action": "put", "key": "note", "text": "a"}));

    // Each part has a server of its own, so that deleting and stopping leave the others something to work on.
    let parts = [
        (false, ["--exclude-path-regex", "^/v1/admin", "--exclude-method", "DELETE"]),
        (false, ["--exclude-path-regex", "^/v1/admin", "--include-method", "DELETE"]),
        (true, ["--include-path-regex", "^/v1/admin", "--warnings", "off"]),
    ];
    let failed = parts.into_iter().filter(|(is_admin, filter)| {
        let world = scripted([keep.clone(), bash("publish"), done()]);
        world.configure("allow_private_hosts = ['127.0.0.1']");
        let (server, receiver) = (capped(&world), Receiver::healthy());
        let settings = fs::read_to_string(folder.join("schemathesis.toml")).unwrap();
        let settings = furnish(&server, &receiver).iter().fold(settings, |all, (slot, id)| all.replace(slot, id));
        write(&world.path("schemathesis.toml"), settings);
        let own = server.post("/v1/tokens", json!({"name": "own", "kind": "service", "role": "owner"}));
        let token = if *is_admin { &server.admin.token } else { text(&own["token"]) };

        let mut run = Command::new(env::var("REMIT_TEST_SCHEMATHESIS").unwrap());
        run.env_clear().env("SCHEMATHESIS_HOOKS", folder.join("hooks.py")).env("REMIT_TOKEN_ID", text(&own["id"]));
        run.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(world.path(""));
        run.args([
            "run",
            &format!("{}/openapi.json", server.url),
            "--header",
            &format!("Authorization: Bearer {token}"),
        ]);
        run.args(["--seed", &env::var("REMIT_SEED").unwrap(), "--max-examples", &examples.to_string()]).args(filter);
        let passed = run.status().unwrap().success();
        let log = server.log();
        let faults: Vec<_> = log.lines().filter(|line| line.contains("ERROR") || line.contains("panicked")).collect();
        faults.iter().for_each(|line| eprintln!("{line}"));
        !passed || !faults.is_empty()
    });
    assert_eq!(failed.collect::<Vec<_>>(), []);
}
