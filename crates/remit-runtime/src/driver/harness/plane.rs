//! The `/internal` plane. Its connections come only through one sandbox's door, and its token lasts for one process.
//!
//! Any code in the sandbox can read that token, so nothing here is taken on trust, and nothing here writes status.

use std::{
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, AtomicUsize, Ordering},
    },
};

use axum::{
    Json,
    body::{Body, Bytes, to_bytes},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use remit_core::{
    Error, Result,
    digest::Digest,
    id::CallId,
    input,
    model::Dialect,
    spec::RunSpec,
    task::MAX_TEXT,
    transcript::{Output, ToolCall},
};
use remit_store::random;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::DuplexStream,
    sync::{Semaphore, mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use super::{
    Answers,
    client::{self, Client},
    mcp,
};
use crate::{
    lock,
    state::{calls::Sight, harness::Heard},
};

/// Anthropic's own limit.
const MAX_BODY: usize = 32 << 20;
/// Requests whose bodies are in memory at once. The rest wait unread.
const MAX_READ: usize = 4;
const MAX_EVENTS: u32 = 10_000;
const MAX_EVENT: usize = 16 << 10;
/// Calls that no model made cost nothing and are stored, so their bytes are limited. Each counts as at least `LEAST_CALL`.
const MAX_CALLED: usize = 64 << 20;
const LEAST_CALL: usize = 1 << 10;

pub(super) enum Request {
    Model {
        dialect: Dialect,
        body: Bytes,
        betas: String,
        client: Client,
    },
    /// It is answered once it is on record.
    Other(Box<Heard>, oneshot::Sender<Answers>),
}

/// Where a sandbox's door leads. It leads nowhere unless a harness is running.
#[derive(Clone, Default)]
pub(in crate::driver) struct Entrance(Arc<Mutex<Option<Arc<Plane>>>>);

pub(super) struct Plane {
    pub(super) spec: Arc<RunSpec>,
    token: Digest,
    queue: mpsc::Sender<Request>,
    reading: Semaphore,
    events: AtomicU32,
    /// Bytes of `permission` and `mcp` calls so far.
    called: AtomicUsize,
    /// What the harness wants as the result, in place of its output.
    pub(super) result: Mutex<Option<String>>,
    closed: CancellationToken,
}

/// Dropping it closes the plane and all its connections.
pub(super) struct Opened {
    entrance: Entrance,
    pub(super) plane: Arc<Plane>,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.plane.closed.cancel();
        lock(&self.entrance.0).take();
    }
}

impl Entrance {
    /// Returns the plane, its requests and its token.
    pub(super) fn serve(&self, spec: Arc<RunSpec>) -> (Opened, mpsc::Receiver<Request>, String) {
        let (token, (queue, requests)) = (format!("remit-task-{}", hex::encode(random::<32>())), mpsc::channel(1));
        let (events, called, result, closed) = Default::default();
        let reading = Semaphore::new(MAX_READ);
        let plane =
            Arc::new(Plane { spec, token: Digest::sha256(&token), queue, reading, events, called, result, closed });
        *lock(&self.0) = Some(plane.clone());
        (Opened { entrance: self.clone(), plane }, requests, token)
    }

    pub(in crate::driver) fn open(&self, stream: DuplexStream) {
        let Some(plane) = lock(&self.0).clone() else { return };
        let closed = plane.closed.clone();
        let service = service_fn(move |request| {
            let plane = plane.clone();
            async move { Ok::<_, Infallible>(plane.answer(request).await) }
        });
        tokio::spawn(
            closed.run_until_cancelled_owned(http1::Builder::new().serve_connection(TokioIo::new(stream), service)),
        );
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Permission {
    tool: String,
    input: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Words {
    text: String,
    /// Makes an event the result of a call.
    tool_call_id: Option<CallId>,
    #[serde(default)]
    is_error: bool,
}

impl Plane {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let bearer = header("authorization").and_then(|value| value.split_once(' ')).map(|(_, token)| token);
        [header("x-api-key"), bearer].into_iter().flatten().any(|token| Digest::sha256(token) == self.token)
    }

    async fn answer(&self, request: hyper::Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        if !self.admits(&head.headers) {
            return client::refusal(StatusCode::UNAUTHORIZED, "this plane takes only the task's own token");
        }
        let path = head.uri.path().strip_prefix("/internal/").unwrap_or_default();
        if head.method != Method::POST {
            return client::refusal(StatusCode::METHOD_NOT_ALLOWED, "every call on this plane is a POST");
        }
        if path == "heartbeat" {
            return Json(json!({"stopping": self.queue.is_closed()})).into_response();
        }
        let _room = self.reading.acquire().await;
        let Ok(body) = to_bytes(Body::new(body), MAX_BODY).await else {
            return client::refusal(StatusCode::PAYLOAD_TOO_LARGE, &format!("a request may have {MAX_BODY} bytes"));
        };
        if let Err(error) = input::check_shape(&body) {
            return client::refusal(StatusCode::BAD_REQUEST, &error.message);
        }
        let dialect = match path {
            "v1/messages" => Dialect::Anthropic,
            "v1/responses" => Dialect::OpenaiResponses,
            "v1/chat/completions" => Dialect::OpenaiChat,
            _ => {
                let refusal = |error: Error| client::refusal(StatusCode::BAD_REQUEST, &error.message);
                return self.other(path, &body).await.unwrap_or_else(refusal);
            }
        };
        let betas = head.headers.get_all("anthropic-beta").iter().filter_map(|value| value.to_str().ok());
        let (betas, (client, response)) = (betas.collect::<Vec<_>>().join(","), Client::new(dialect));
        drop(self.queue.send(Request::Model { dialect, body, betas, client }).await);
        response.await.unwrap_or_else(|_| client::stopped())
    }

    async fn other(&self, path: &str, body: &[u8]) -> Result<Response> {
        if matches!(path, "permission" | "mcp") {
            let size = body.len().max(LEAST_CALL);
            let all = self.called.fetch_add(size, Ordering::Relaxed) + size;
            input::at_most(path, all, MAX_CALLED, "bytes of calls from one process")?;
        }
        let answer = match path {
            "mcp" => return Ok(mcp::answer(self, &input::from_json(body)?).await),
            // Code and JSON run to about three and a half bytes a token. Only the provider could say exactly.
            "v1/messages/count_tokens" => Some(json!({"input_tokens": body.len() * 2 / 7})),
            "permission" => {
                let Permission { tool, input } = input::from_json(body)?;
                self.call(tool, &input, false).await.map(|(id, denial)| match denial {
                    None => json!({"tool_call_id": id, "verdict": "allow"}),
                    Some(denial) => json!({"tool_call_id": id, "verdict": "deny", "reason": denial.text()}),
                })
            }
            "events" => {
                let Words { text, tool_call_id, is_error } = input::from_json(body)?;
                input::at_most("text", text.len(), if tool_call_id.is_some() { MAX_TEXT } else { MAX_EVENT }, "bytes")?;
                let heard = match tool_call_id {
                    Some(id) => Heard::Result(id, Output { is_error, ..Output::ok(text) }),
                    None => {
                        let count = self.events.fetch_add(1, Ordering::Relaxed) as usize + 1;
                        input::at_most("events", count, MAX_EVENTS as usize, "events from one process")?;
                        Heard::Event(text)
                    }
                };
                self.tell(heard).await.map(|_| json!({}))
            }
            "result" => {
                let Words { text, .. } = input::from_json(body)?;
                input::at_most("text", text.len(), MAX_TEXT, "bytes")?;
                *lock(&self.result) = Some(text);
                Some(json!({}))
            }
            _ => return Ok(client::refusal(StatusCode::NOT_FOUND, "the /internal plane has no such call")),
        };
        Ok(answer.map_or_else(client::stopped, |answer| Json(answer).into_response()))
    }

    /// Has a call judged, and with `run` made. None if the harness is being stopped.
    pub(super) async fn call(&self, name: String, input: &Value, run: bool) -> Option<(CallId, Option<Output>)> {
        let call = ToolCall { id: None, provider_id: String::new(), name, arguments: input.to_string() };
        self.tell(Heard::Call { call, sight: Sight::default(), run }).await?.pop()
    }

    async fn tell(&self, heard: Heard) -> Option<Answers> {
        let (reply, answers) = oneshot::channel();
        self.queue.send(Request::Other(Box::new(heard), reply)).await.ok()?;
        answers.await.ok()
    }
}
