//! What a vendor, an MCP server, a registry, a search engine, a repository or a receiver can ask for or send back.

use std::{convert::Infallible, path::Path, process::Command, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    response::Html,
    routing::{get, post},
};
use jiff::Timestamp;
use remit_testkit::{
    mcp::{McpServer, tool},
    model::Turn,
    site,
    world::{Api, Ran, Reply, block_on, until},
};
use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::{bash, scripted, support::*};

pub(super) const LOOPBACK: &str = "allow_private_hosts = ['127.0.0.1']";

fn run_git(repository: &Path, args: &[&str], input: &str) -> String {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    Ran::of(git.args(args).current_dir(repository), input).expect(0).trim().to_owned()
}

/// A tree that has `entry` under `count` names of 250 bytes.
fn tree(repository: &Path, entry: &str, count: usize) -> String {
    let lines: Vec<_> = (0..count).map(|number| format!("{entry}\t{number:0250}\n")).collect();
    run_git(repository, &["mktree"], &lines.concat())
}

/// Commits `tree`, and sends a task that works on it.
fn send_on(api: &Api, repository: &Path, tree: &str) -> Reply {
    git(repository, &["update-ref", "HEAD", &run_git(repository, &["commit-tree", "-m", "Files", tree], "")]);
    let task = json!({"text": "work", "workspace": {"kind": "git_repository", "url": repository}});
    api.request("POST", &format!("/v1/agents/{}/tasks", api.agent(json!({}))), task)
}

#[test]
fn a_vendor_that_asks_for_too_long_a_wait_fails_the_task() {
    let world = crate::world(|request| {
        Turn::error(429, "slow down").header("retry-after", if request.mentions("past-it") { "601" } else { "600" })
    });
    let server = capped(&world);
    let agent = server.agent(json!({}));
    server.wait(&server.send(&agent, "past-it"), "failed");
    assert_eq!(world.mock.count(), 1);
    let task = server.send(&agent, "work");
    assert_eq!(until("an error", || server.facts(&task, "error").pop())["retrying"], true);
}

#[test]
fn a_task_with_too_many_mcp_tools_is_refused() {
    let world = scripted([done()]);
    world.configure(LOOPBACK);
    let (server, mcp) = (capped(&world), block_on(McpServer::start(&[], &["dummy-token"])));
    let tools = |count| (0..count).map(|number| tool(&format!("n{number}"))).collect();
    mcp.state().tools = tools(256);
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": "dummy-token"}));
    let agent = server.agent(json!({"connections": [{"name": "shop"}]}));
    server.wait(&server.send(&agent, "work"), "done");
    mcp.state().tools = tools(257);
    server.post("/v1/connections/shop/refresh", Value::Null);
    let reply = server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work"}));
    assert_refused(&reply, 400, "the limit is 256");
}

#[test]
fn an_index_page_that_is_too_large_fails() {
    let page = async || Html("x".repeat((128 << 20) + 1));
    let url = block_on(site::serve(|_| Router::new().route("/simple/large", get(page))));
    let world = scripted([bash(r#"curl -sSi "${REMIT_REGISTRY_CORP}large" | head -c 1000"#), done()]);
    world.configure(LOOPBACK);
    let server = capped(&world);
    server.post("/v1/connections", json!({"name": "corp", "kind": "registry", "url": format!("{url}/simple/")}));
    server.wait(&server.send(&server.agent(json!({"connections": [{"name": "corp"}]})), "work"), "done");
    let result = &world.mock.last().results[0].text;
    assert!(result.contains(" 502 ") && result.contains("the limit of 134217728 bytes"), "{result}");
}

#[test]
fn a_search_is_held_to_its_query_and_its_results() {
    let hit = json!({"title": "Hit", "url": "https://a.test/", "description": "Found."});
    let brave = async move || Json(json!({"web": {"results": vec![hit; 21]}}));
    let url = block_on(site::serve(|_| Router::new().route("/", get(brave))));
    // An input, words of its result, and the number of hits.
    let cases = [
        (json!({"query": "é".repeat(400)}), "Found.", 8),
        (json!({"query": "x".repeat(401)}), "400", 0),
        (json!({"query": "x ".repeat(50)}), "Found.", 8),
        (json!({"query": "x ".repeat(51)}), "at most 50 words", 0),
        (json!({"query": "x", "count": 20}), "Found.", 20),
        (json!({"query": "x", "count": 21}), "20", 0),
    ];
    let mut world = scripted(cases.iter().map(|case| Turn::call("web_search", case.0.clone())).chain([done()]));
    world.env.push(("BRAVE_API_KEY".to_owned(), "dummy-key".to_owned()));
    world.configure(&format!("[search]\nengine = 'brave'\nurl = '{url}'"));
    let server = capped(&world);
    let agent = server.agent(json!({"tools": {"web_search": true}, "policy": server.policy("default: allow")}));
    server.wait(&server.send(&agent, "work"), "done");
    let last = world.mock.last();
    for (turn, (_, words, hits)) in cases.iter().enumerate() {
        let result = &last.results.iter().find(|result| result.turn == turn).unwrap().text;
        assert!(result.contains(words) && result.matches("Found.").count() == *hits, "{turn}: {result}");
    }
}

#[test]
fn a_repository_with_too_many_submodules_is_refused() {
    let world = scripted([done()]);
    let (server, repository) = (capped(&world), world.project("app", &[]));
    git(&repository, &["init"]);
    let link = format!("160000 commit {}", "1".repeat(40));
    let send = |count| send_on(&server, &repository, &tree(&repository, &link, count));
    send(200).ok();
    assert_refused(&send(201), 400, "more than 200 submodules");
}

#[test]
#[ignore = "make test-full"]
fn full_a_repository_whose_listing_is_too_long_is_refused() {
    let world = scripted([]);
    let (server, repository) = (capped(&world), world.project("app", &[]));
    git(&repository, &["init"]);
    // 23^4 empty files are within the limits on files and bytes, and their paths take 268 MiB.
    let file = format!("100644 blob {}", run_git(&repository, &["hash-object", "-w", "--stdin"], ""));
    let nest = |inner: String, _| tree(&repository, &format!("040000 tree {inner}"), 23);
    let root = (0..3).fold(tree(&repository, &file, 23), nest);
    assert_refused(&send_on(&server, &repository, &root), 400, "the repository");
}

#[test]
#[ignore = "takes a minute"]
fn full_a_silent_git_server_is_given_up() {
    let url = block_on(site::serve(|_| Router::new().route("/info/refs", get(std::future::pending::<()>))));
    let world = scripted([]);
    world.configure(LOOPBACK);
    let server = capped(&world);
    let task = json!({"text": "work", "workspace": {"kind": "git_repository", "url": url}});
    let reply = server.request("POST", &format!("/v1/agents/{}/tasks", server.agent(json!({}))), task);
    assert_refused(&reply, 400, "100 bytes/sec transferred the last 60 seconds");
}

/// It takes the real ten minutes, since libfaketime cannot move a thread's deadline.
#[test]
#[ignore = "make test-full"]
fn full_a_git_command_that_never_ends_is_ended() {
    // Fast enough that git does not give up by itself.
    let drip = async |()| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Some((Ok::<_, Infallible>("x".repeat(1_000)), ()))
    };
    let endless = async move || Body::from_stream(futures_util::stream::unfold((), drip));
    let url = block_on(site::serve(|_| Router::new().route("/info/refs", get(endless))));
    let world = scripted([]);
    world.configure(LOOPBACK);
    let server = capped(&world);
    let task = json!({"text": "work", "workspace": {"kind": "git_repository", "url": url}});
    let patient = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(720));
    let request = patient.build().unwrap().post(format!("{}/v1/agents/{}/tasks", server.url, server.agent(json!({}))));
    let (status, said) = block_on(async {
        let response = request.bearer_auth(&server.token).body(task.to_string()).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    });
    assert!(status == 400 && said.contains("git fetch took over 600 s"), "{status} {said}");
}

#[test]
fn a_receiver_puts_off_a_retry_by_six_hours_at_most() {
    let busy = async || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "86400")]);
    let url = block_on(site::serve(|_| Router::new().route("/", post(busy))));
    let world = scripted([done()]);
    world.configure(LOOPBACK);
    let server = capped(&world);
    server.send(&server.agent(json!({"deliver_to": [{"url": url, "events": ["task_ended"]}]})), "work");
    let tried = |delivery: &Value| delivery["attempts"][0]["status"] == 429;
    let delivery = until("an attempt", || server.list("/v1/deliveries").pop().filter(tried));
    let [at, next] = [&delivery["attempts"][0]["at"], &delivery["next_attempt_at"]]
        .map(|time| text(time).parse::<Timestamp>().unwrap());
    assert!((360..363).contains(&next.duration_since(at).as_mins()), "{delivery}");
}
