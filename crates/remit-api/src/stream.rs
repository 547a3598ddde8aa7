//! One log, two representations: a page, or server-sent events.

use std::collections::BTreeMap;

use axum::{
    Json,
    http::HeaderMap,
    response::{
        IntoResponse, Response, Sse,
        sse::{self, KeepAlive},
    },
};
use futures_util::TryStreamExt;
use remit_core::{Error, event::Event, page::Paging};
use remit_runtime::{Caller, LogOf, Remit};

use crate::{extract, failure::Reply};

/// A query as it was written, for a route whose answer may take a form that has no pages.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Given(BTreeMap<String, String>);

impl Given {
    pub(crate) fn refuse(&self, keys: &[&str], form: &str) -> Reply<()> {
        let useless = keys.iter().find(|key| self.0.contains_key(**key));
        useless.map_or(Ok(()), |key| Err(Error::invalid(key, format!("means nothing for {form}")).into()))
    }
}

pub(crate) fn wanted(headers: &HeaderMap) -> bool {
    extract::accepts(headers, "text/event-stream")
}

pub(crate) async fn page_or_stream(
    remit: &Remit,
    caller: &Caller,
    log: LogOf,
    headers: &HeaderMap,
    paging: Paging,
    given: Given,
) -> Reply<Response> {
    if wanted(headers) {
        given.refuse(&["limit"], "a stream, which has no pages")?;
        return stream(remit, caller, log, start(headers, paging.position()?)?).await;
    }
    Ok(Json(remit.events(caller, log, paging).await?).into_response())
}

/// A reconnecting browser repeats the first URL, so `Last-Event-ID` outranks `after`.
pub(crate) fn start(headers: &HeaderMap, after: u64) -> Reply<u64> {
    let last = extract::text(headers, "Last-Event-ID")?.filter(|id| !id.is_empty()).map(str::parse).transpose();
    Ok(last.map_err(|_| Error::invalid("Last-Event-ID", "must be a position: a whole number from 0"))?.unwrap_or(after))
}

pub(crate) async fn stream(remit: &Remit, caller: &Caller, log: LogOf, after: u64) -> Reply<Response> {
    let (start, events) = remit.watch(caller, log, after).await?;
    // Frames have no event name, so a browser's `onmessage` gets kinds that its page has never heard of.
    let frames = events.map_ok(move |event: Event| {
        let frame = sse::Event::default().data(serde_json::json!(event).to_string());
        match if let LogOf::Agent(_) = log { event.seq } else { event.task_seq } {
            Some(position) => frame.id(position.to_string()),
            None => frame,
        }
    });
    let headers = [
        ("remit-earliest-seq", start.earliest_seq.to_string()),
        ("remit-truncated", start.truncated.to_string()),
        ("x-accel-buffering", "no".to_owned()),
    ];
    Ok((headers, Sse::new(frames).keep_alive(KeepAlive::default())).into_response())
}
