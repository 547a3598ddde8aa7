//! The keys of `remit.toml` that say where a server keeps things and how it behaves, and the operator's rescue.

use std::{fs, os::unix::fs::PermissionsExt};

use axum::{Json, http::StatusCode, response::IntoResponse};
use remit_testkit::{
    model::{Dialect, MockModel},
    world::{Postgres, Server, World, write},
};
use serde_json::json;

use super::{Witness, calls, id, obedient, output, own_harness, shell};
use crate::{
    REMIT,
    support::{ASKS, each, text, wait_for_change},
};

fn set(world: &mut World, variables: &[(&str, &str)]) {
    world.env = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
}

#[test]
fn the_key_the_blobs_and_the_links_are_where_the_file_says() {
    let world = obedient();
    let (key, blobs) = (world.path("own.key"), world.path("own-blobs"));
    write(&key, "5e".repeat(32));
    let config = format!(
        "public_url = 'https://remit.invalid'\nsealing_key_file = {key:?}\nblobs.url = 'file://{}'",
        blobs.display()
    );
    world.configure(&config);
    let server = world.serve();
    let agent = server.agent(json!({}));
    output(&server, &agent, calls(&[("deliver", json!({"kind": "doc", "title": "t", "text": "words"}))]));
    let deliverable = format!("/v1/deliverables/{}", id(&server.list(&format!("/v1/agents/{agent}/deliverables"))[0]));
    let read = server.get(&deliverable);
    assert!(
        read["content"] == "words" && text(&read["download_url"]).starts_with("https://remit.invalid/v1/"),
        "{read}"
    );
    assert!(["sealing.key", "blobs"].iter().all(|name| !world.data().join(name).exists()));

    fs::remove_dir_all(blobs).unwrap();
    assert_ne!(server.request("GET", &deliverable, json!(null)).status, 200);
    write(&key, "ab".repeat(32));
    assert!(world.run(&["agent", "list"]).stderr.contains("does not open"));
}

#[test]
#[ignore = "make test"]
fn peer_the_database_is_the_one_that_the_file_names() {
    let postgres = Postgres::start();
    let world = World::on(REMIT, MockModel::scripted([]), Dialect::Anthropic, Some(postgres.url()));
    world.configure(&format!("database = {:?}", world.database_url().unwrap()));
    let mut command = world.command();
    command.env_remove("REMIT_DATABASE");
    let agent = Server::start(command, &world.data()).unwrap().agent(json!({}));
    assert_eq!(world.sql("SELECT name FROM agents"), [agent]);
}

#[test]
fn a_bucket_is_reached_at_its_endpoint_for_its_region_with_the_credentials_that_were_chosen() {
    let bucket = Witness::start(|_| StatusCode::FORBIDDEN);
    let machine = Witness::start(|path| match path.strip_prefix("/latest/meta-data/iam/security-credentials/") {
        Some("role") => {
            let keys = json!({
                "AccessKeyId": "machines", "SecretAccessKey": "dummy", "Token": "dummy",
                "Expiration": "2999-01-01T00:00:00Z",
            });
            Json(keys).into_response()
        }
        _ => "role".into_response(),
    });
    let mut world = obedient();
    let mut start = |instance_role: bool, keys: &[(&str, &str)]| {
        // Were an address ever passed over for its default, the proxy would still keep the request on loopback.
        let stand_ins = [("AWS_METADATA_ENDPOINT", &*machine.url), ("AWS_ENDPOINT_URL", &machine.url)];
        let guard = [("http_proxy", &*machine.url), ("https_proxy", &machine.url), ("no_proxy", "127.0.0.1")];
        set(&mut world, &[&stand_ins[..], &guard, keys].concat());
        let blobs = format!(
            "url = 's3://pail/ours'\nendpoint = '{}'\nregion = 'mars-1'\ninstance_role = {instance_role}",
            bucket.url
        );
        world.configure(&format!("[blobs]\n{blobs}"));
        world.run(&["agent", "list"]).stderr
    };
    let signed_by = |key: &str| {
        let request = bucket.last();
        let signature = request.header("authorization");
        request.path.starts_with("/pail/ours/")
            && signature.contains(&format!("={key}/"))
            && signature.contains("/mars-1/s3/")
    };
    let keys = [("AWS_ACCESS_KEY_ID", "given"), ("AWS_SECRET_ACCESS_KEY", "dummy")];
    assert!(start(false, &[]).contains("no S3 credentials"));
    assert!(start(true, &keys).contains("blobs.instance_role"));
    start(false, &keys);
    assert!(signed_by("given") && machine.heard.lock().unwrap().is_empty(), "{:?}", bucket.last());
    start(true, &[]);
    assert!(signed_by("machines"), "{:?}", bucket.last());
}

#[test]
fn a_drain_of_no_seconds_cuts_off_a_call_that_the_usual_one_would_await() {
    let world = obedient();
    world.configure("drain_seconds = 0");
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), shell("touch begun; sleep 20"));
    wait_for_change(&server, &task, "begun");
    server.terminate();
    server.wait_for_exit();
    let server = world.serve();
    server.wait(&task, "done");
    assert_eq!(each(&server.facts(&task, "tool_result"), "outcome"), ["may_have_run"]);
}

#[test]
fn a_harness_that_is_not_held_parks_before_an_approval_that_the_usual_hold_would_outlast() {
    let world = obedient();
    world.configure("harness_hold_seconds = 0");
    let server = world.serve();
    let policy = server.policy(&format!("{ASKS}approvals: {{ expires_after: 40s }}"));
    server.wait(
        &server.send(&server.agent(json!({"harness": own_harness(), "policy": policy})), shell("publish")),
        "waiting",
    );
}

#[test]
fn the_browser_and_the_search_use_the_program_the_rate_and_the_key_that_are_named() {
    let (mut world, engine) = (obedient(), Witness::start(|_| Json(json!({"web": {"results": []}}))));
    let tools = world.project("tools", &[("browser", "#!/bin/sh\necho our own browser >&2; exit 1")]);
    fs::set_permissions(tools.join("browser"), fs::Permissions::from_mode(0o755)).unwrap();
    set(&mut world, &[("BRAVE_API_KEY", "usual"), ("OUR_KEY", "ours")]);
    world.configure(&format!(
        "chromium = {:?}\ntoolchains.read_only = [{tools:?}]\nrates.browser_usd_per_1000 = '9000'
        search = {{ engine = 'brave', url = '{}', api_key_env = 'OUR_KEY' }}",
        tools.join("browser"),
        engine.url
    ));
    let server = world.serve();
    let agent = server
        .agent(json!({"tools": {"browser": true, "web_search": true}, "policy": server.policy("default: allow")}));
    output(&server, &agent, calls(&[("web_search", json!({"query": "wrens"}))]));
    assert_eq!(engine.last().header("x-subscription-token"), "ours");

    let open = calls(&[("browser", json!({"action": "open", "url": "http://localhost:8000/"}))]);
    assert!(output(&server, &agent, &*open).contains("our own browser"));
    let task = server.send(&agent, json!({"text": open, "budget": {"max_task_micro_usd": 5_000_000}}));
    assert!(text(&server.wait(&task, "budget_exceeded")["error"]).contains("(9000000 micro-USD)"));
}

#[test]
fn a_rescue_gives_a_token_of_the_member_that_it_names() {
    let world = obedient();
    let server = world.serve();
    server.as_member("ann", "viewer");
    let rescued = server.admin.post("/v1/admin/orgs/default/tokens", json!({"member": "ann"}));
    let me = server.with_token(text(&rescued["token"])).get("/v1/me");
    assert_eq!([&me["name"], &me["role"]], ["ann", "viewer"]);
}
