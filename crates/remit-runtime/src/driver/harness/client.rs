//! The harness's end of a model call.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use remit_core::model::Dialect;
use remit_models::{
    Retry,
    facade::{self, Held, Rebuff},
};
use tokio::sync::{mpsc, oneshot};

const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The one kind of error at which the vendors' programs and libraries all stop at once.
const STOP: &str = "insufficient_quota";
const STOPPED: &str = "budget_exhausted, or the task must wait or end: Remit is stopping this harness. If the \
    task goes on, the harness is started again.";

/// If it is dropped unanswered, the harness is told to stop.
pub(super) struct Client {
    dialect: Dialect,
    head: Option<oneshot::Sender<Response>>,
    /// What it holds is bounded by the size of a reply.
    stream: Option<mpsc::UnboundedSender<Bytes>>,
}

impl Client {
    pub(super) fn new(dialect: Dialect) -> (Self, oneshot::Receiver<Response>) {
        let (head, response) = oneshot::channel();
        (Self { dialect, head: Some(head), stream: None }, response)
    }

    pub(super) fn has_left(&self) -> bool {
        self.head.as_ref().is_some_and(oneshot::Sender::is_closed)
    }

    /// Sends part of a stream.
    pub(super) fn pass(&mut self, bytes: Bytes) {
        if let Some(head) = self.head.take() {
            let ((sender, events), idle) = (mpsc::unbounded_channel(), facade::keep_alive(self.dialect));
            let events = stream::unfold(events, move |mut events| async move {
                let next = tokio::time::timeout(KEEP_ALIVE, events.recv()).await.unwrap_or(Some(idle.into()))?;
                Some((Ok::<_, Infallible>(next), events))
            });
            let _ = head.send(([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response());
            self.stream = Some(sender);
        }
        if let (Some(stream), false) = (&self.stream, bytes.is_empty()) {
            let _ = stream.send(bytes);
        }
    }

    pub(super) fn finish(mut self, held: Held, denials: impl IntoIterator<Item = Option<String>>) {
        let rest = held.release(denials);
        match (self.stream.take(), self.head.take()) {
            (Some(stream), _) => drop(stream.send(rest.into())),
            (_, Some(head)) => drop(head.send(([(CONTENT_TYPE, "application/json")], rest).into_response())),
            (None, None) => {}
        }
    }

    pub(super) fn refuse(mut self, message: &str) {
        self.end(refusal(StatusCode::BAD_REQUEST, message), "invalid_request_error", message);
    }

    /// Passes on what the provider said, since a harness acts on its words, as when the context is full.
    pub(super) fn fail(mut self, Rebuff { failure, answer }: &Rebuff) {
        if let Some((200, event)) = answer
            && let Some(stream) = self.stream.take()
        {
            return drop(stream.send(event.clone().into()));
        }
        let ours = || (502, facade::error("api_error", &failure.message).to_string());
        let (status, body) = answer.clone().unwrap_or_else(ours);
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let mut response = with_advice(status, body, matches!(failure.retry, Retry::After(_)));
        if let Retry::After(Some(delay)) = failure.retry {
            response.headers_mut().insert("retry-after", (delay.as_secs_f64().ceil() as u64).into());
        }
        self.end(response, "api_error", &failure.message);
    }

    fn end(&mut self, response: Response, kind: &str, message: &str) {
        match (self.stream.take(), self.head.take()) {
            (Some(stream), _) => drop(stream.send(facade::error_event(self.dialect, kind, message).into())),
            (_, Some(head)) => drop(head.send(response)),
            (None, None) => {}
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.stream.is_some() {
            self.end(stopped(), STOP, STOPPED);
        }
    }
}

pub(super) fn stopped() -> Response {
    with_advice(StatusCode::TOO_MANY_REQUESTS, facade::error(STOP, STOPPED).to_string(), false)
}

pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    let kind = if status == StatusCode::UNAUTHORIZED { "authentication_error" } else { "invalid_request_error" };
    with_advice(status, facade::error(kind, message).to_string(), false)
}

fn with_advice(status: StatusCode, body: String, retry: bool) -> Response {
    let headers = [("content-type", "application/json"), ("x-should-retry", if retry { "true" } else { "false" })];
    (status, headers, body).into_response()
}
