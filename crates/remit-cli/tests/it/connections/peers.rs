//! The MCP project's own reference server and conformance suite, which `scripts/full/mcp.sh` installs.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use remit_testkit::{
    model::Turn,
    world::{Api, Ran, until, write},
};
use serde_json::{Value, json};

use super::{LOOPBACK, Running, column, finish, oauth::sign_in, open_world, outputs, shopper};

/// Left out: elicitation, JWT and cross-app grants, and OAuth without metadata, which cannot prove PKCE.
const SCENARIOS: &str = "initialize tools_call sse-retry auth/metadata-default auth/metadata-var1 auth/metadata-var2 \
    auth/metadata-var3 auth/basic-cimd auth/scope-from-www-authenticate auth/scope-from-scopes-supported \
    auth/scope-omitted-when-undefined auth/scope-step-up auth/scope-retry-limit auth/token-endpoint-auth-basic \
    auth/token-endpoint-auth-post auth/token-endpoint-auth-none auth/pre-registration auth/resource-mismatch \
    auth/2025-03-26-oauth-metadata-backcompat auth/offline-access-scope auth/offline-access-not-supported \
    auth/client-credentials-basic";

/// Both programs listen on every interface. This keeps them to loopback, and notes the latest port.
const ON_LOOPBACK: &str = r#"
const { prototype } = require("node:net").Server;
const listen = prototype._listen2;
prototype._listen2 = function (_address, port, _family, ...rest) {
  listen.call(this, "127.0.0.1", port, 4, ...rest);
  require("node:fs").writeFileSync("port", `${this.address().port}\n`);
};"#;

/// The suite's client command. It hands the scenario to the test, and ends when the test has played it.
const RELAY: &str = r#"printf '%s\n%s' "$1" "$MCP_CONFORMANCE_CONTEXT" > part && mv part scenario
for _ in $(seq 1200); do [ -e played ] && exit; sleep 0.1; done"#;

fn node(folder: &Path, program: &str) -> Command {
    let [node, modules] =
        ["REMIT_TEST_NODE", "REMIT_TEST_MCP"].map(|name| PathBuf::from(env::var(name).expect("scripts/full/mcp.sh")));
    write(&folder.join("loopback.cjs"), ON_LOOPBACK);
    let mut command = Command::new(node);
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(folder).args(["--require", "./loopback.cjs"]);
    command.arg(modules.join("node_modules/@modelcontextprotocol").join(program).join("dist/index.js"));
    command
}

#[test]
#[ignore = "make test-full"]
fn full_mcp_the_reference_server_works_brokered() {
    let call = |tool: &str, input| Turn::call(&format!("mcp__shop__{tool}"), input);
    let world = open_world([
        call("echo", json!({"message": "héllo"})),
        call("get-sum", json!({"a": 2, "b": 3})),
        call("get-tiny-image", json!({})),
        call("get-structured-content", json!({"location": "Chicago"})),
        call("get-resource-reference", json!({})),
        call("trigger-long-running-operation", json!({"duration": 1, "steps": 2})),
        call("get-sum", json!({"a": "two"})),
    ]);
    let folder = world.project("everything", &[]);
    let mut everything = node(&folder, "server-everything");
    let _everything = Running(everything.arg("streamableHttp").env("PORT", "0").stdout(Stdio::null()).spawn().unwrap());
    let port = until("its port", || fs::read_to_string(folder.join("port")).ok().filter(|port| port.ends_with('\n')));
    let server = world.serve();
    server.post(
        "/v1/connections",
        json!({"name": "shop", "kind": "mcp", "url": format!("http://127.0.0.1:{}/mcp", port.trim())}),
    );
    let task = finish(&server, &shopper(&server, json!({})));
    let seen = outputs(&server, &task);
    let expected = ["héllo", "is 5", "image/png", "temperature", "Resource 1", "completed", "schema"];
    assert!(seen.iter().zip(expected).all(|(output, word)| output.contains(word)), "{seen:#?}");
    assert_eq!(column(&server, &task, "tool_result", "is_error"), [false, false, false, false, false, false, true]);
    assert_eq!((world.mock.last().media.len(), world.mock.refusals().len()), (1, 0));
}

#[test]
#[ignore = "make test-full"]
fn full_mcp_the_conformance_suite_passes() {
    let world = crate::world(|request| {
        let offered = request.tools.iter().filter(|name| name.starts_with("mcp__") && request.turn == 0);
        let input = |name: &str| if name.ends_with("add_numbers") { json!({"a": 2, "b": 3}) } else { json!({}) };
        offered.fold(Turn::text("Done."), |turn, name| turn.and_call(name, input(name)))
    });
    world.configure(LOOPBACK);
    let server = world.serve();
    let agent = shopper(&server, json!({}));
    let mut failed = Vec::new();
    for scenario in SCENARIOS.split_whitespace() {
        let folder = world.project(scenario, &[("relay.sh", RELAY)]);
        let mut suite = node(&folder, "conformance");
        suite.args(["client", "--command", "sh relay.sh", "--timeout", "120000", "--scenario", scenario]);
        let suite = std::thread::spawn(move || Ran::of(&mut suite, ""));
        let asked = until("the scenario", || fs::read_to_string(folder.join("scenario")).ok());
        let played = play(&server, &agent, scenario, &asked);
        write(&folder.join("played"), "");
        server.request("DELETE", "/v1/connections/shop", Value::Null);
        let suite = suite.join().unwrap();
        let must_refuse = ["auth/resource-mismatch", "auth/scope-retry-limit"].contains(&scenario);
        let passed = suite.code == Some(0) && played.is_err() == must_refuse;
        println!("{scenario}: {}", if passed { "passed" } else { "FAILED" });
        failed.extend((!passed).then(|| format!("{scenario}: {played:?}\n{}{}", suite.stdout, suite.stderr)));
    }
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}

/// What a user would do: connect, sign in if asked, run a task, and sign in once more if the task says to.
fn play(api: &Api, agent: &str, scenario: &str, asked: &str) -> Result<(), String> {
    let (url, context) = asked.split_once('\n').unwrap();
    let context: Value = serde_json::from_str(context).unwrap_or_default();
    let mut new = json!({"name": "shop", "kind": "mcp", "url": url});
    if context["client_id"].is_string() {
        let grant_type =
            if scenario.contains("client-credentials") { "client_credentials" } else { "authorization_code" };
        new["oauth"] = json!({"client_id": context["client_id"], "client_secret": context["client_secret"], "grant_type": grant_type});
    } else if scenario == "auth/basic-cimd" {
        // The suite only compares this name. Nothing fetches it.
        new["oauth"] = json!({"client_id": "https://conformance-test.local/client-metadata.json"});
    }
    let mut reply = api.request("POST", "/v1/connections", new);
    for _ in 0..2 {
        if reply.json["authorization_url"].is_string() {
            reply = sign_in(api, &reply.json);
        }
        if reply.status >= 300 {
            return Err(reply.text());
        }
        let task = finish(api, agent);
        if column(api, &task, "tool_result", "outcome").iter().all(|outcome| outcome == "ran") {
            return Ok(());
        }
        reply = api.request("POST", "/v1/connections/shop/authorize", Value::Null);
    }
    Err("the calls did not run".to_owned())
}
