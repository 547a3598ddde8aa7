use std::{collections::HashSet, sync::Arc, time::Duration};

use axum::Router;
use remit_connect::mcp::{Call, CallError, Remote, Session};
use remit_core::{
    secret::Secret,
    tool::{Effect, Tool},
    transcript::{Output, Part},
};
use remit_testkit::mcp::{McpServer, tool};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams},
    service::RequestContext,
    transport::{StreamableHttpService, streamable_http_server::session::local::LocalSessionManager},
};
use serde_json::{Map, json};

use crate::{allowing, loopback, serve};

const TOKEN: &str = "planted-token";
const LONG: Duration = Duration::from_secs(60);

struct Bound {
    server: McpServer,
    remote: Remote,
    frozen: Vec<Tool>,
}

async fn bind(tools: &[&str]) -> Bound {
    let server = McpServer::start(tools, &[TOKEN]).await;
    let url = server.url().parse().unwrap();
    let session = Session::over_http(&loopback(), &url, Some(&Secret::new(TOKEN))).await.unwrap();
    let frozen = session.tools().await.unwrap().iter().map(|tool| tool.freeze("s", false)).collect();
    Bound { server, remote: Remote::new(loopback(), url), frozen }
}

impl Bound {
    async fn call(&self, name: &str, time: Duration) -> Result<Output, CallError> {
        let tool = self.frozen.iter().find(|tool| tool.name == format!("mcp__s__{name}")).unwrap();
        let call = Call { tool, input: &json!({}), meta: &Map::new(), time };
        self.remote.call(Some(&Secret::new(TOKEN)), call).await
    }
}

#[tokio::test]
async fn awkward_names_get_distinct_aliases_and_the_server_sees_the_real_ones() {
    let (long_a, long_b) = ("x".repeat(69) + "a", "x".repeat(69) + "b");
    let names = ["files.read", "files/read", "files_read", &long_a, &long_b];
    let bound = bind(&names).await;
    let offered: HashSet<_> = bound.frozen.iter().map(Tool::offered_name).collect();
    assert_eq!(offered.len(), 5);
    assert!(offered.contains("mcp__s__files_read"));
    for name in &offered {
        assert!(name.len() <= 64 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'), "{name}");
    }
    assert_eq!(bind(&["files/read"]).await.frozen[0].alias, bound.frozen[1].alias);
    for name in names {
        assert!(bound.call(name, LONG).await.unwrap().text().contains(&format!("{name:?}")));
    }
    assert_eq!(bound.server.state().sessions_opened, 2, "one for the snapshot, and one kept for the calls");
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_compared_and_retried_once() {
    let bound = bind(&["pay", "ship"]).await;
    bound.call("pay", LONG).await.unwrap();
    bound.server.state().sessions.clear();
    bound.call("pay", LONG).await.unwrap();
    assert_eq!(bound.server.state().calls.len(), 2);

    bound.server.state().sessions.clear();
    bound.server.state().tools[0]["description"] = json!("Pays twice.");
    std::assert_matches!(bound.call("pay", LONG).await, Err(CallError::NotSent(why)) if why.contains("changed"));

    bound.server.state().forgetful = true;
    let opened = bound.server.state().sessions_opened;
    assert_eq!(bound.call("ship", LONG).await, Err(CallError::Expired));
    let state = bound.server.state();
    assert_eq!((state.sessions_opened, state.calls.len()), (opened + 1, 2));
}

#[tokio::test]
async fn a_call_without_an_answer_is_unknown_and_never_sent_again() {
    let bound = bind(&["hang", "break", "crash", "pay"]).await;
    for (name, time) in [("hang", Duration::from_secs(1)), ("break", LONG), ("crash", LONG)] {
        std::assert_matches!(bound.call(name, time).await, Err(CallError::Unknown(_)), "{name}");
    }
    bound.call("pay", LONG).await.unwrap();
    let ran: Vec<_> = bound.server.state().calls.iter().map(|call| call["params"]["name"].clone()).collect();
    assert_eq!(ran, ["hang", "break", "crash", "pay"]);
}

#[tokio::test]
async fn refusals_are_told_from_results_and_the_credential_is_never_shown() {
    let bound = bind(&["leak", "gone"]).await;
    assert_eq!(bound.call("leak", LONG).await.unwrap(), Output::ok("you sent [secret]"));
    bound.server.state().tools.pop();
    assert!(bound.call("gone", LONG).await.unwrap().is_error);
    bound.server.state().tokens.clear();
    std::assert_matches!(bound.call("leak", LONG).await, Err(CallError::Unauthorized { .. }));
    for url in [bound.server.url(), bound.server.url().replace("127.0.0.1", "localhost")] {
        let refused = Session::over_http(&allowing(&[]), &url.parse().unwrap(), None).await.err();
        std::assert_matches!(refused, Some(CallError::NotSent(why)) if why.contains("private"));
    }
}

#[tokio::test]
async fn an_older_server_that_answers_any_method_is_still_initialised() {
    let bound = bind(&["pay"]).await;
    bound.server.state().lax = true;
    assert!(!bound.call("pay", LONG).await.unwrap().is_error);
}

/// The SDK's own server, which speaks the newest revision and checks its headers.
struct Modern;

impl ServerHandler for Modern {
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut show = tool("show");
        show["annotations"] = json!({"readOnlyHint": true});
        Ok(ListToolsResult::with_all_items(vec![serde_json::from_value(show).unwrap()]))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let text = format!("{} {}", context.protocol_version().unwrap(), context.meta["app/user"]);
        let content = json!([
            {"type": "text", "text": text},
            {"type": "image", "mimeType": "image/jpeg", "data": "iVBORw0KGgo="},
            {"type": "image", "mimeType": "image/png", "data": "bm90IGFuIGltYWdl"},
        ]);
        Ok(CallToolResult::success(serde_json::from_value(content).unwrap()).into())
    }
}

#[tokio::test]
async fn the_newest_revision_works_over_http_and_over_streams() {
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Modern), sessions, Default::default());
    let url = serve(Router::new().fallback_service(service)).await;
    let (ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(async { Modern.serve(theirs).await.unwrap().waiting().await });
    let (read, write) = tokio::io::split(ours);
    for session in [Session::over_http(&loopback(), &url, None).await, Session::over_streams(read, write).await] {
        let session = session.unwrap();
        let listed = &session.tools().await.unwrap()[0];
        assert_eq!([false, true].map(|trust| listed.freeze("s", trust).effect), [Effect::Write, Effect::Read]);
        let meta = Map::from_iter([("app/user".to_owned(), json!(7))]);
        let call = Call { tool: &listed.freeze("s", true), input: &json!({}), meta: &meta, time: LONG };
        let output = session.call(call).await.unwrap();
        let [Part::Text { text }, Part::Media { media_type, .. }] = &output.parts[..] else { panic!("{output:?}") };
        assert!(text.starts_with("2026-07-28 7\n[left out: image"), "{text}");
        assert_eq!(media_type, "image/png");
    }
}

#[tokio::test]
async fn an_opening_that_is_given_up_lets_its_connection_go() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    for start in ["", "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (http, url) = (loopback(), format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let stall = async {
            let mut stream = listener.accept().await.unwrap().0;
            stream.read_u8().await.unwrap();
            stream.write_all(start.as_bytes()).await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
            stream
        };
        let mut stream = tokio::select! {
            _ = Session::over_http(&http, &url, None) => panic!("the server has not answered"),
            stream = stall => stream,
        };
        tokio::time::timeout(LONG, stream.read_to_end(&mut Vec::new())).await.unwrap().ok();
    }
}
