//! How a connection signs in, and what points at it.

use std::collections::HashMap;

use axum::{Json, http::StatusCode};
use base64::{Engine, prelude::BASE64_STANDARD};
use remit_testkit::{mcp::McpServer, world::block_on};
use serde_json::{Value, json};

use super::{Witness, obedient, output, refused_field, shell};
use crate::support::text;

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[test]
fn a_username_goes_with_the_token_and_a_format_points_its_package_manager() {
    let world = obedient();
    let (server, host) = (world.serve(), Witness::start(|_| StatusCode::NOT_FOUND));
    for (name, kind, format) in [("files", "registry", json!("npm")), ("git", "git", Value::Null)] {
        let new = json!({
            "name": name, "kind": kind, "format": format, "url": host.url, "username": name, "token": "dummy-token",
        });
        server.post("/v1/connections", new);
    }
    let agent = server.agent(json!({"connections": [{"name": "files"}]}));
    output(&server, &agent, shell(r#"curl -sS "${npm_config_registry:?}greet""#));
    assert_eq!((&*host.last().path, host.last().header("authorization")), ("/greet", &*basic("files:dummy-token")));

    let workspace = json!({"kind": "git_repository", "url": format!("{}/missing.git", host.url), "connection": "git"});
    server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work", "workspace": workspace}));
    assert_eq!(host.last().header("authorization"), basic("git:dummy-token"));
}

#[test]
fn oauth_asks_as_the_client_for_the_scopes_and_comes_back_where_it_is_told() {
    let world = obedient();
    let (server, mcp) = (world.serve(), block_on(McpServer::start(&["pay"], &[])));
    let back = |place: &str| format!("{}/{place}", server.url);
    let asked = |connection: Value| {
        let page = url::Url::parse(text(&connection["authorization_url"])).unwrap();
        let query: HashMap<_, _> = page.query_pairs().into_owned().collect();
        ["client_id", "scope", "redirect_uri"].map(|key| query[key].clone())
    };
    let oauth = json!({"client_id": "ours", "scopes": ["extra"], "redirect_url": back("first")});
    let created =
        server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "oauth": oauth}));
    assert_eq!(asked(created), ["ours", "extra tools", &back("first")]);
    let again = server.post("/v1/connections/shop/authorize", json!({"redirect_url": back("second")}));
    assert_eq!(asked(again), ["ours", "extra tools", &back("second")]);
}

#[test]
fn client_credentials_need_no_person_and_take_no_redirect() {
    let world = obedient();
    let (server, mcp) = (world.serve(), block_on(McpServer::start(&["pay"], &["granted"])));
    let issuer = Witness::start(|_| Json(json!({"access_token": "granted", "token_type": "Bearer"})));
    let metadata = [
        ("token_endpoint", json!(issuer.url)),
        ("token_endpoint_auth_methods_supported", json!(["client_secret_basic"])),
    ];
    mcp.state().authority.metadata.extend(metadata.map(|(key, value)| (key.to_owned(), value)));
    let oauth = json!({"client_id": "ours", "client_secret": "dummy-secret", "grant_type": "client_credentials"});
    let created =
        server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "oauth": oauth}));
    assert_eq!([&created["status"], &created["tools"][0]["name"]], ["active", "pay"]);
    assert!(issuer.last().body.contains("grant_type=client_credentials"));
    assert_eq!(issuer.last().header("authorization"), basic("ours:dummy-secret"));

    let redirect = json!({"redirect_url": server.url});
    assert_eq!(refused_field(&server, "POST", "/v1/connections/shop/authorize", redirect), "redirect_url");
}
