//! Passing on a request that someone else wrote: [`Forward`] bounds its cost, and [`Held`] keeps back its calls.

mod field;
mod history;
mod reply;
mod request;

use bytes::Bytes;
use remit_core::model::{Dialect, ModelSpec};
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

pub use self::{
    history::{Note, Reported},
    reply::Held,
    request::{Counted, Forward},
};
use crate::{
    Completion, Decoder, Failure, Models, Stop,
    call::{self, Body, MAX_ERROR, MAX_STREAM},
    provider::Provider,
    sse::{self, Events},
};

/// The name that a denied call is given. No harness has such a tool, so nothing runs.
const DENIED: &str = "remit_denied";

/// A failed call, with the provider's own answer if it gave one: a status and a body, or 200 and its stream's last event.
pub struct Rebuff {
    pub failure: Box<Failure>,
    pub answer: Option<(u16, String)>,
}

impl From<Failure> for Rebuff {
    fn from(failure: Failure) -> Self {
        Self { failure: failure.into(), answer: None }
    }
}

impl Models {
    /// Sends the request once. `pass` gets a stream's events as they come, up to the first that is part of a call.
    pub async fn forward(
        &self,
        model: &ModelSpec,
        request: &Forward,
        max_output: u32,
        mut pass: impl FnMut(Bytes) + Send,
        mut on_text: impl FnMut(&str) + Send,
    ) -> Result<(Completion, Held), Rebuff> {
        let provider = self.provider_of(model).map_err(call::unsent)?;
        attempt(provider, request, max_output, &mut pass, &mut on_text).await.map_err(|rebuff| Rebuff {
            failure: rebuff.failure.told(&provider.name, |text| provider.without_key(text)).into(),
            answer: rebuff.answer.map(|(status, body)| (status, provider.without_key(&body))),
        })
    }
}

async fn attempt(
    provider: &Provider,
    request: &Forward,
    max_output: u32,
    pass: &mut (dyn FnMut(Bytes) + Send),
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<(Completion, Held), Rebuff> {
    let model = &request.model;
    let mut sending = provider.completion_in(model.dialect).map_err(call::unsent)?;
    if !request.betas.is_empty() {
        sending = sending.header("anthropic-beta", &request.betas);
    }
    let mut reply =
        call::send(provider, sending.body(request.body(call::limit_field(provider, model), max_output))).await?;
    let status = reply.response.status();
    if !status.is_success() {
        let text = String::from_utf8_lossy_owned(reply.whole(MAX_ERROR).await.unwrap_or_default());
        let failure = Failure::from_response(status.as_u16(), reply.response.headers(), &text);
        return Err(Rebuff {
            failure: failure.into(),
            answer: (status.as_u16() >= 400).then_some((status.as_u16(), text)),
        });
    }
    let mut decoder = Decoder::new(model);
    let content_type = reply.response.headers().get(CONTENT_TYPE);
    let mut held = if content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        let mut held = Held::stream(model.dialect, request.wants_usage);
        pass(Bytes::new());
        let most_events = provider.most_events(max_output);
        match stream(&mut reply, &mut decoder, &mut held, most_events, pass, on_text).await {
            Err(failure) if !decoder.has_stopped() => return Err(failure.into()),
            _ => held,
        }
    } else {
        let body = reply.whole(sse::MAX_EVENT).await?;
        decoder.whole(&body, on_text)?;
        Held::whole(model.dialect, body)
    };
    let ending = |failure| Rebuff { failure: Box::new(failure), answer: held.last_event().map(|event| (200, event)) };
    let mut completion = decoder.finish().map_err(ending)?;
    reply.mend(&mut completion, model, max_output);
    completion.reply.native = None;
    held.take_calls(&mut completion.reply.calls);
    if completion.stop == Stop::End && !completion.reply.calls.is_empty() {
        completion.stop = Stop::ToolUse;
    }
    Ok((completion, held))
}

async fn stream(
    reply: &mut Body<'_>,
    decoder: &mut Decoder<'_>,
    held: &mut Held,
    mut most_events: usize,
    pass: &mut (dyn FnMut(Bytes) + Send),
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<(), Failure> {
    let mut events = Events::default();
    while !decoder.has_ended()
        && let Some(bytes) = reply.next(MAX_STREAM).await?
    {
        events.feed(&bytes)?;
        let mut free = Vec::with_capacity(bytes.len());
        while !decoder.has_ended()
            && let Some(event) = events.next_event()
        {
            let data = event.data();
            decoder.event(&data, on_text)?;
            // The last event waits too, so that a client which stops reading there finds the body at its end.
            held.sort(event.raw, &data, decoder.has_ended(), &mut free);
            most_events -= 1;
            if most_events == 0 {
                decoder.cut_at_limit();
                pass(free.into());
                return Ok(());
            }
        }
        pass(free.into());
    }
    reply.drain().await;
    Ok(())
}

/// An error as the vendors' clients read it.
pub fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}})
}

/// The same, for a stream that has begun.
pub fn error_event(dialect: Dialect, kind: &str, message: &str) -> Vec<u8> {
    let mut out = Vec::new();
    reply::write(&mut out, dialect, &error(kind, message));
    out
}

/// An event that says nothing, and keeps a client waiting.
pub fn keep_alive(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Anthropic { "event: ping\ndata: {\"type\":\"ping\"}\n\n" } else { ": waiting\n\n" }
}

/// The elements of a list, or none.
fn each(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The field of a call that holds its input.
fn payload(call: &Value) -> &'static str {
    if matches!(words(&call["type"]), "tool_use" | "custom_tool_call") { "input" } else { "arguments" }
}
