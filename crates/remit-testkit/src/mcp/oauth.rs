//! A strict authorization server: PKCE, a named resource, codes and refresh tokens for one use only. A refresh token
//! that comes back a second time ends the whole grant. Its person agrees at once.

use std::{collections::HashMap, time::Duration};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::McpServer;

type Fields = HashMap<String, String>;

/// Every token that it issues starts with `planted-`.
#[derive(Default)]
pub struct Authority {
    pub issued: usize,
    /// The one refresh token that is good.
    pub refresh: Option<String>,
    /// Fields that replace those of its metadata.
    pub metadata: serde_json::Map<String, Value>,
    /// A path that the MCP server adds to the issuer that it names.
    pub tenant: &'static str,
    redirects: Vec<Value>,
    asked: Option<Fields>,
}

pub(super) fn routes() -> Router<McpServer> {
    let resource = async |State(server): State<McpServer>| {
        let issuer = format!("{}{}", server.origin, server.state().authority.tenant);
        Json(json!({"resource": server.url(), "authorization_servers": [issuer]}))
    };
    Router::new()
        .route("/resource", get(resource))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/{tenant}/.well-known/openid-configuration", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token))
}

async fn metadata(State(server): State<McpServer>) -> Json<Value> {
    let origin = &server.origin;
    let mut metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "authorization_response_iss_parameter_supported": true,
    });
    server.state().authority.metadata.iter().for_each(|(key, value)| metadata[key] = value.clone());
    Json(metadata)
}

async fn register(State(server): State<McpServer>, Json(client): Json<Value>) -> impl IntoResponse {
    server.state().authority.redirects.push(client["redirect_uris"][0].clone());
    (StatusCode::CREATED, Json(json!({"client_id": "client"})))
}

fn has(fields: &Fields, expected: &[(&str, &str)]) -> bool {
    expected.iter().all(|(name, value)| fields.get(*name).is_some_and(|found| found == value))
}

async fn authorize(State(server): State<McpServer>, Query(asked): Query<Fields>) -> Response {
    let authority = &mut server.state().authority;
    let url = server.url();
    let expected = [("client_id", "client"), ("code_challenge_method", "S256"), ("scope", "tools"), ("resource", &url)];
    if !has(&asked, &expected) || !authority.redirects.contains(&json!(asked.get("redirect_uri"))) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let back = format!("{}?code=code&state={}&iss={}", asked["redirect_uri"], asked["state"], server.origin);
    authority.asked = Some(asked);
    Redirect::to(&back).into_response()
}

async fn token(State(server): State<McpServer>, Form(form): Form<Fields>) -> Response {
    // A slow answer gives clients that race to refresh the room to do so.
    tokio::time::sleep(Duration::from_millis(50)).await;
    let mut state = server.state();
    let good = if has(&form, &[("grant_type", "refresh_token")]) {
        state.authority.refresh.take().is_some_and(|good| has(&form, &[("refresh_token", &good)]))
    } else {
        let proof = URL_SAFE_NO_PAD.encode(Sha256::digest(form.get("code_verifier").map_or("", String::as_str)));
        state.authority.asked.take().is_some_and(|asked| {
            has(&asked, &[("code_challenge", &proof)])
                && has(&form, &[("code", "code"), ("redirect_uri", &asked["redirect_uri"])])
        })
    };
    if !good || !has(&form, &[("client_id", "client"), ("resource", &server.url())]) {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    state.authority.issued += 1;
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("planted-{kind}-{}", state.authority.issued));
    state.tokens.insert(access.clone());
    state.authority.refresh = Some(refresh.clone());
    Json(json!({"access_token": access, "token_type": "Bearer", "expires_in": 3600, "refresh_token": refresh}))
        .into_response()
}
