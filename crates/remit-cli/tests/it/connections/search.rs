use axum::{Json, Router, http::HeaderMap, routing::get};
use remit_testkit::{model::Turn, site, world::block_on};
use serde_json::json;

use super::{PLANTED, column, finish, open_world, outputs};

#[test]
fn a_search_needs_an_engine_and_is_reserved_and_metered() {
    let brave = async |headers: HeaderMap| {
        assert_eq!(headers["x-subscription-token"], PLANTED);
        Json(json!({"web": {"results": [{"title": "Remit", "url": "https://a.test/", "description": "Found."}]}}))
    };
    let url = block_on(site::serve(|_| Router::new().route("/", get(brave))));
    let mut world = open_world([Turn::call("web_search", json!({"query": "remit"}))]);
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"web_search": true}, "policy": server.policy("default: allow")}));
    let flag = server.get(&format!("/v1/agents/{agent}"))["tools"]["web_search"].take();
    assert_eq!(flag, json!({"requested": true, "effective": false, "reason": "remit.toml has no [search] engine"}));
    drop(server);

    let engine = format!("[search]\nengine = \"brave\"\nurl = \"{url}\"");
    world.env.push(("BRAVE_API_KEY".to_owned(), PLANTED.to_owned()));
    world.configure(&engine);
    let server = world.serve();
    let task = finish(&server, &agent);
    assert_eq!(outputs(&server, &task), ["1. Remit\n   https://a.test/\n   Found.\n"]);
    assert_eq!(column(&server, &task, "charged", "cost_micro_usd"), [5000]);
    assert_eq!(column(&server, &task, "charged", "component"), ["web_search"]);
    drop(server);

    world.configure(&format!("{engine}\n[rates]\nweb_search_usd_per_1000 = \"9000\""));
    let server = world.serve();
    let task = server.send(&agent, json!({"text": "Go.", "budget": {"max_task_micro_usd": 5_000_000}}));
    server.wait(&task, "budget_exceeded");
    assert_eq!(column(&server, &task, "tool_result", "outcome"), ["not_run"]);
}
