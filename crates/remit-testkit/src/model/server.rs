//! The mock's HTTP side.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{HeaderMap, HeaderName, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use remit_core::model::{Dialect, Usage};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    Finish, Options, Request, State, Turn,
    read::Prompt,
    rules::{self, Signer},
    write::{self, Answer, Stream},
};

/// Anthropic's limit.
const MAX_BODY: usize = 32 << 20;

pub fn run(listener: std::net::TcpListener, state: Arc<State>, stopped: oneshot::Receiver<()>) {
    let mut router = Router::new();
    for (path, dialect) in [
        ("/v1/messages", Dialect::Anthropic),
        ("/v1/responses", Dialect::OpenaiResponses),
        ("/v1/chat/completions", Dialect::OpenaiChat),
    ] {
        let state = state.clone();
        router = router.route(path, post(move |headers, body| serve(state, dialect, headers, body)));
    }
    super::block_on(async move {
        listener.set_nonblocking(true).expect("a listener");
        let listener = tokio::net::TcpListener::from_std(listener).expect("a listener").tap_io(move |socket| {
            socket.set_nodelay(true).ok();
            state.log().connections += 1;
        });
        tokio::select! {
            _ = axum::serve(listener, router.layer(DefaultBodyLimit::max(MAX_BODY))).into_future() => {}
            _ = stopped => {}
        }
    });
}

async fn serve(state: Arc<State>, dialect: Dialect, headers: HeaderMap, body: Bytes) -> Response {
    let json = serde_json::from_slice::<Value>(&body).map_err(|cause| format!("the body is not JSON: {cause}"));
    let mut prompt = Prompt::default();
    let read = json.as_ref().map_err(String::clone).and_then(|json| prompt.read(dialect, json));
    let mut request = Request::new(dialect, &prompt, headers, body);
    let checked = read.and_then(|()| rules::check(dialect, &prompt)).map_err(|reason| (400, reason));
    let (turn, signer) = match admit(&state.options, &request).and(checked) {
        Ok(signer) => ((state.script)(&request), signer),
        Err((status, reason)) => (Turn::error(status, request.refused.insert(reason).clone()), Signer::default()),
    };
    let response = respond(&turn, &mut request, json.as_ref().unwrap_or(&Value::Null), &signer);
    record(&state, request);
    if let Some((None, hold)) = &turn.hold {
        hold.pass().await;
    }
    response
}

fn admit(options: &Options, request: &Request) -> Result<(), (u16, String)> {
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    let is_anthropic = request.dialect == Dialect::Anthropic;
    let key = if is_anthropic {
        header("x-api-key")
    } else {
        header("authorization").and_then(|value| value.strip_prefix("Bearer "))
    };
    let (tokens, context) = (request.prompt_tokens, options.context);
    if options.key.as_deref().is_some_and(|wanted| key != Some(wanted)) {
        Err((401, format!("Incorrect API key provided: {}", key.unwrap_or_default())))
    } else if is_anthropic && header("anthropic-version").is_none() {
        Err((400, "anthropic-version: header is required".into()))
    } else if tokens > context.into() && is_anthropic {
        Err((400, format!("prompt is too long: {tokens} tokens > {context} maximum")))
    } else if tokens > context.into() {
        Err((400, format!("This model's maximum context length is {context} tokens, and you sent {tokens}.")))
    } else {
        Ok(())
    }
}

fn record(state: &State, request: Request) {
    let mut log = state.log();
    log.refusals.extend(request.refused.clone());
    log.billed_micro_usd += request.billed_micro_usd;
    if !state.options.record {
        log.requests.clear();
    }
    log.requests.push(Arc::new(request));
    state.count.send_modify(|count| *count += 1);
}

fn respond(turn: &Turn, request: &mut Request, json: &Value, signer: &Signer) -> Response {
    let as_json = |body: String| ([(CONTENT_TYPE, "application/json")], body);
    let mut response = if let Some((status, message)) = &turn.error {
        let wrapped = || write::error(request.dialect, *status, message).to_string();
        let body = if message.starts_with('{') { message.clone() } else { wrapped() };
        (StatusCode::from_u16(*status).expect("a status"), as_json(body)).into_response()
    } else if let Some(raw) = &turn.raw {
        streamed(turn, request.dialect, Stream { text: raw.clone(), marks: Vec::new() })
    } else {
        bill(turn, request);
        let streams = json["stream"] == true;
        let asked =
            request.dialect != Dialect::OpenaiChat || !streams || json["stream_options"]["include_usage"] == true;
        let calls = turn.calls.iter().enumerate().map(|(index, call)| {
            let id = call.id.clone().unwrap_or_else(|| format!("call_{}_{index}", request.turn));
            (id, call.name.as_str(), call.arguments.as_str())
        });
        let answer = Answer {
            model: &request.model,
            thinking: turn.thinking.as_deref().map(|thinking| (thinking, signer.sign(thinking))),
            chunks: &turn.chunks,
            calls: calls.collect(),
            tools: &json["tools"],
            finish: turn.finish.unwrap_or(if turn.calls.is_empty() { Finish::End } else { Finish::ToolUse }),
            usage: (asked && !turn.unreported).then_some(request.billed),
            service_tier: request.service_tier.as_deref().unwrap_or("default"),
        };
        let mut stream = Stream::default();
        let whole = answer.write(request.dialect, &mut stream);
        if streams { streamed(turn, request.dialect, stream) } else { as_json(whole.to_string()).into_response() }
    };
    for (name, value) in &turn.headers {
        response.headers_mut().insert(HeaderName::try_from(name).expect("a name"), value.parse().expect("a value"));
    }
    response
}

/// At the prices of [`super::MockModel::toml`], by arithmetic of its own.
fn bill(turn: &Turn, request: &mut Request) {
    let texts = turn.chunks.iter().chain(&turn.thinking).chain(turn.calls.iter().map(|call| &call.arguments));
    let limit = request.max_output.map_or(u64::MAX, u64::from);
    let output_tokens = (texts.map(String::len).sum::<usize>() as u64 / 4 + 1).min(limit);
    let mut usage =
        turn.usage.unwrap_or(Usage { input_tokens: request.prompt_tokens, output_tokens, ..Usage::default() });
    if turn.whole_limit {
        usage.output_tokens = request.max_output.expect("a request with an output limit").into();
    }
    let cents_per_mtok = usage.input_tokens * 300
        + usage.output_tokens * 1_500
        + usage.cache_read_tokens * 30
        + usage.cache_write_tokens * 375
        + usage.cache_write_long_tokens * 600;
    let quarters = match request.service_tier.as_deref() {
        Some("flex") => 2,
        Some("standard") => 3,
        _ => 4,
    };
    (request.billed, request.billed_micro_usd) = (usage, (cents_per_mtok * quarters).div_ceil(400) as i64);
}

fn streamed(turn: &Turn, dialect: Dialect, mut events: Stream) -> Response {
    if let Some(deltas) = turn.garbled {
        events.text.insert_str(events.offset(deltas), "data: {\"type\":\"con\0<html>502 Bad Gateway\n\n");
    }
    if let Some((deltas, error)) = &turn.cut {
        events.text.truncate(events.offset(*deltas));
        events.text.extend(error.as_ref().map(|message| write::error_event(dialect, message)));
    }
    let body = match turn.hold.clone() {
        Some((Some(deltas), hold)) => {
            let rest = events.text.split_off(events.offset(deltas).min(events.text.len()));
            let later = stream::once(async move {
                hold.pass().await;
                rest
            });
            Body::from_stream(stream::iter([events.text]).chain(later).map(Ok::<_, Infallible>))
        }
        _ => Body::from(events.text),
    };
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}
