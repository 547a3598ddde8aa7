//! An MCP server of the 2025-11-25 revision, with sessions, and its OAuth server.
//!
//! Every tool answers with the request that it got, but for these: `hang` never answers, `break` closes its stream,
//! `crash` answers 500, `leak` quotes the caller's credential, and `show` answers with [`McpState::shown`].

mod oauth;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};

pub use self::oauth::Authority;
use crate::site;

#[derive(Clone)]
pub struct McpServer {
    origin: String,
    state: Arc<Mutex<McpState>>,
}

#[derive(Default)]
pub struct McpState {
    pub tools: Vec<Value>,
    /// The bearer tokens that it takes.
    pub tokens: HashSet<String>,
    pub sessions: HashSet<String>,
    /// Whether it forgets a session just as a call arrives.
    pub forgetful: bool,
    /// Whether it answers `server/discover`, which it does not know, with an empty result.
    pub lax: bool,
    /// Whether it never answers `tools/list`.
    pub mute: bool,
    pub listings: usize,
    pub shown: Vec<Value>,
    pub sessions_opened: usize,
    /// The `params` of each call that ran, with the caller's `token`.
    pub calls: Vec<Value>,
    pub authority: Authority,
}

/// A tool that takes any object.
pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}})
}

impl McpServer {
    pub async fn start(tools: &[&str], tokens: &[&str]) -> Self {
        let tools = tools.iter().map(|name| tool(name)).collect();
        let tokens = tokens.iter().map(ToString::to_string).collect();
        let state = Arc::new(Mutex::new(McpState { tools, tokens, ..McpState::default() }));
        let app = |origin: &str| {
            let server = Self { origin: origin.to_owned(), state: state.clone() };
            Router::new().route("/mcp", post(receive).delete(end)).merge(oauth::routes()).with_state(server)
        };
        Self { origin: site::serve(app).await, state }
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn state(&self) -> MutexGuard<'_, McpState> {
        self.state.lock().expect("no handler panics")
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn end(State(server): State<McpServer>, headers: HeaderMap) {
    server.state().sessions.remove(header(&headers, "mcp-session-id"));
}

async fn receive(State(server): State<McpServer>, headers: HeaderMap, Json(message): Json<Value>) -> Response {
    match answer(&server, &headers, &message) {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

fn answer(server: &McpServer, headers: &HeaderMap, message: &Value) -> Option<Response> {
    let mut state = server.state();
    let token = header(headers, "authorization").strip_prefix("Bearer ").unwrap_or_default();
    if !state.tokens.contains(token) {
        let challenge = format!(r#"Bearer resource_metadata="{}/resource", scope="tools""#, server.origin);
        return Some((StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response());
    }
    let result = |result: Value| Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
    let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
    if method == "tools/call" && state.forgetful {
        state.sessions.clear();
    }
    let session = header(headers, "mcp-session-id");
    Some(match method {
        "initialize" => {
            state.sessions_opened += 1;
            let session = format!("session-{}", state.sessions_opened);
            state.sessions.insert(session.clone());
            let info = json!({"name": "stand-in", "version": "1"});
            let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info});
            ([("mcp-session-id", session)], result(hello)).into_response()
        }
        "server/discover" if state.lax => result(json!({})).into_response(),
        _ if session.is_empty() => (StatusCode::BAD_REQUEST, "no session").into_response(),
        _ if !state.sessions.contains(session) => StatusCode::NOT_FOUND.into_response(),
        // Two pages, and the cursor between them is the empty string.
        "tools/list" => {
            state.listings += 1;
            if state.mute {
                return None;
            }
            let (first, rest) = state.tools.split_at(state.tools.len() / 2);
            let is_first = params["cursor"].is_null();
            result(if is_first { json!({"tools": first, "nextCursor": ""}) } else { json!({"tools": rest}) })
                .into_response()
        }
        "tools/call" if state.tools.iter().any(|tool| tool["name"] == params["name"]) => {
            state.calls.push(json!({"params": params, "token": token}));
            let text = match params["name"].as_str() {
                Some("hang") => return None,
                Some("break") => return Some([("content-type", "text/event-stream")].into_response()),
                Some("crash") => return Some(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
                Some("show") => return Some(result(json!({"content": state.shown})).into_response()),
                Some("leak") => format!("you sent {token}"),
                _ => json!({"name": params["name"], "arguments": params["arguments"]}).to_string(),
            };
            result(json!({"content": [{"type": "text", "text": text}]})).into_response()
        }
        _ if message["id"].is_null() => StatusCode::ACCEPTED.into_response(),
        _ => {
            let error = json!({"code": -32602, "message": "no such tool or method"});
            Json(json!({"jsonrpc": "2.0", "id": message["id"], "error": error})).into_response()
        }
    })
}
