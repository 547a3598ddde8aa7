//! The MCP client, for both generations of the protocol. No type of `rmcp` leaves this module.

mod client;
mod outcome;
mod output;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use remit_core::{
    input,
    mcp::{McpTool, split_mcp_name},
    secret::Secret,
    tool::Tool,
    transcript::Output,
};
use rmcp::{
    ClientHandler, RoleClient,
    model::{CallToolRequestParams, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, common::client_side_sse::ExponentialBackoff,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use url::Url;

use self::client::Client;
pub use self::outcome::CallError;
use crate::Http;

const OPEN_TIME: Duration = Duration::from_secs(30);
/// How long a listing vouches for a tool when the server announces no change.
const LISTING_LIFE: Duration = Duration::from_secs(30);
const MAX_TOOLS: usize = 1000;
const MAX_TOOL_BYTES: usize = 256 << 10;
const MAX_LISTING_BYTES: usize = 4 << 20;

/// One call of a frozen tool.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a Tool,
    pub input: &'a Value,
    /// Sent as `_meta`, beside the arguments and out of the model's reach.
    pub meta: &'a Map<String, Value>,
    /// For the call itself. Opening a session has its own limit.
    pub time: Duration,
}

/// An open conversation with one server. Dropping it ends the conversation.
pub struct Session {
    service: RunningService<RoleClient, Listener>,
    token: Option<Secret>,
    listing: Mutex<Option<(Instant, Arc<[McpTool]>)>>,
}

#[derive(Default)]
struct Listener {
    tools_changed: AtomicBool,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.client_info = Implementation::new("remit", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }
}

impl Session {
    /// Over a program's standard output and input.
    pub async fn over_streams(
        from_server: impl AsyncRead + Send + Unpin + 'static,
        to_server: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, CallError> {
        timeout(OPEN_TIME, Self::open((from_server, to_server), None, newest_first())).await.map_err(|_| too_slow())?
    }

    pub async fn over_http(http: &Http, url: &Url, token: Option<&Secret>) -> Result<Self, CallError> {
        let client = http.client_for(url).map_err(|failure| CallError::NotSent(failure.to_string()))?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).max_concurrent_requests(64);
        config.auth_header = token.map(|token| token.expose().to_owned());
        // The tools of a new session are compared with the frozen ones before anything is sent again.
        config.reinit_on_expired_session = false;
        let mut resuming = ExponentialBackoff::default();
        resuming.max_times = Some(3);
        config.retry_config = Arc::new(resuming);
        let open = async |lifecycle| {
            let client = Client { http: client.clone(), abandoned: CancellationToken::new() };
            let opening = client.abandoned.clone().drop_guard();
            let transport = StreamableHttpClientTransport::with_client(client, config.clone());
            Self::open(transport, token.cloned(), lifecycle).await.inspect(|_| drop(opening.disarm()))
        };
        let either = async {
            match open(newest_first()).await {
                // Some older servers meet a method that they do not know with an empty result, or with a 500.
                Err(first @ CallError::NotSent(_)) => open(ClientLifecycleMode::Initialize)
                    .await
                    .map_err(|second| if matches!(second, CallError::NotSent(_)) { first } else { second }),
                opened => opened,
            }
        };
        timeout(OPEN_TIME, either).await.map_err(|_| too_slow())?
    }

    async fn open<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        token: Option<Secret>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, CallError> {
        let opened = Box::pin(Listener::default().serve_with_lifecycle(transport, lifecycle)).await;
        let service = opened.map_err(|error| CallError::opening(error).scrubbed(token.as_ref()))?;
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(Self { service, token, listing: None.into() })
    }

    /// Whether the other end has gone.
    pub fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    /// The server's tools, in order of name.
    pub async fn tools(&self) -> Result<Arc<[McpTool]>, CallError> {
        let mut listing = self.listing.lock().await;
        let changed = self.service.service().tools_changed.swap(false, Ordering::SeqCst);
        listing.take_if(|(at, _)| changed || at.elapsed() > LISTING_LIFE);
        if let Some((_, tools)) = &*listing {
            return Ok(tools.clone());
        }
        let listed = timeout(OPEN_TIME, self.service.list_all_tools()).await.map_err(|_| too_slow())?;
        let listed = listed.map_err(|error| CallError::from(error).before_the_call().scrubbed(self.token.as_ref()))?;
        let tools = snapshot(listed, self.token.as_ref()).map_err(|error| CallError::NotSent(error.message))?;
        Ok(listing.insert((Instant::now(), tools)).1.clone())
    }

    /// Sends the call once, if the server's tool is still the frozen one.
    pub async fn call(&self, call: Call<'_>) -> Result<Output, CallError> {
        let name = split_mcp_name(&call.tool.name).map_or(call.tool.name.as_str(), |(_, name)| name);
        let tools = self.tools().await?;
        let found = tools.binary_search_by(|tool| tool.name.as_str().cmp(name));
        if !found.is_ok_and(|at| tools[at].matches(call.tool)) {
            let how = if found.is_ok() { "changed" } else { "removed" };
            return Err(CallError::NotSent(format!("the server has {how} this tool since its snapshot was taken")));
        }
        let mut params = CallToolRequestParams::new(name.to_owned());
        params.arguments = call.input.as_object().cloned();
        params.meta = Some(call.meta.clone()).filter(|meta| !meta.is_empty()).map(Into::into);
        let late = |_| CallError::Unknown(format!("the server did not answer within {} ms", call.time.as_millis()));
        let token = self.token.as_ref();
        match timeout(call.time, self.service.call_tool_once(params)).await.map_err(late)? {
            Ok(response) => Ok(output::convert(response, token)),
            Err(error) => outcome::of_error(error, token),
        }
    }
}

fn newest_first() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
}

fn too_slow() -> CallError {
    CallError::NotSent(format!("the server did not answer within {} seconds", OPEN_TIME.as_secs()))
}

fn scrub(token: Option<&Secret>, text: &str) -> String {
    token.map_or_else(|| text.to_owned(), |token| token.scrub(text))
}

fn snapshot(listed: Vec<rmcp::model::Tool>, token: Option<&Secret>) -> remit_core::Result<Arc<[McpTool]>> {
    input::at_most("the server", listed.len(), MAX_TOOLS, "tools")?;
    let (mut tools, mut bytes) = (BTreeMap::new(), 0);
    for tool in listed {
        let name = scrub(token, &tool.name);
        input::line("a tool's name", &name, 128)?;
        let description = scrub(token, &tool.description.unwrap_or_default());
        let schema = scrub(token, &serde_json::to_string(&tool.input_schema).expect("it was read from JSON"));
        bytes += description.len() + schema.len();
        input::at_most(&format!("the tool {name:?}"), description.len() + schema.len(), MAX_TOOL_BYTES, "bytes")?;
        input::at_most("the server's list of tools", bytes, MAX_LISTING_BYTES, "bytes")?;
        let read_only_hint = tool.annotations.and_then(|hints| hints.read_only_hint).unwrap_or(false);
        let tool =
            McpTool { name: name.clone(), description, schema: input::from_json(schema.as_bytes())?, read_only_hint };
        if tools.insert(name.clone(), tool).is_some() {
            return Err(remit_core::Error::invalid("the server", format!("lists {name:?} twice")));
        }
    }
    Ok(tools.into_values().collect())
}

/// A server over HTTP, whose session is opened on first use and kept.
pub struct Remote {
    http: Http,
    url: Url,
    session: Mutex<Option<Arc<Session>>>,
}

impl Remote {
    pub fn new(http: Http, url: Url) -> Self {
        Self { http, url, session: None.into() }
    }

    /// Sends the call. Only a server's word that it had forgotten the session, and so did nothing, sends it once more.
    pub async fn call(&self, token: Option<&Secret>, call: Call<'_>) -> Result<Output, CallError> {
        let session = self.session(token, None).await?;
        match session.call(call).await {
            Err(CallError::Expired) => self.session(token, Some(&session)).await?.call(call).await,
            outcome => outcome,
        }
    }

    async fn session(&self, token: Option<&Secret>, expired: Option<&Arc<Session>>) -> Result<Arc<Session>, CallError> {
        let mut kept = self.session.lock().await;
        kept.take_if(|kept| {
            kept.is_closed() || kept.token.as_ref() != token || expired.is_some_and(|old| Arc::ptr_eq(old, kept))
        });
        match &*kept {
            Some(session) => Ok(session.clone()),
            None => Ok(kept.insert(Arc::new(Session::over_http(&self.http, &self.url, token).await?)).clone()),
        }
    }
}
