//! The part of a reply that waits for verdicts.
//!
//! Its calls are written afresh from what was judged, so a harness cannot read one that the gate did not.

use std::sync::LazyLock;

use memchr::memmem;
use remit_core::{model::Dialect, transcript::ToolCall};
use serde_json::{Value, json};

use super::{DENIED, each, payload, words};

/// Whether an event has this text. Making the searcher costs more than the search, so each is made once.
macro_rules! has {
    ($data:expr, $mark:literal) => {{
        static FINDER: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new($mark));
        FINDER.find($data).is_some()
    }};
}

pub struct Held {
    dialect: Dialect,
    pub is_stream: bool,
    wants_usage: bool,
    /// What may go as it is, ahead of `parts`.
    plain: Vec<u8>,
    /// Each event from the first call on, or the whole body.
    parts: Vec<Value>,
    /// Chat's `[DONE]`.
    closing: Vec<u8>,
    /// Each call, as the dialect writes a whole one.
    calls: Vec<Value>,
}

impl Held {
    pub(super) fn stream(dialect: Dialect, wants_usage: bool) -> Self {
        let (plain, parts, closing, calls) = Default::default();
        Self { dialect, is_stream: true, wants_usage, plain, parts, closing, calls }
    }

    pub(super) fn whole(dialect: Dialect, body: Vec<u8>) -> Self {
        let held = Self { is_stream: false, ..Self::stream(dialect, true) };
        if !has_call(dialect, &body) {
            return Self { plain: body, ..held };
        }
        Self { parts: serde_json::from_slice(&body).into_iter().filter(Value::is_object).collect(), ..held }
    }

    /// Keeps an event, or adds it to those that are `free` to go.
    pub(super) fn sort(&mut self, raw: &[u8], data: &[u8], is_last: bool, free: &mut Vec<u8>) {
        // Remit asks for Chat's usage whether or not the client did, and a client may expect a choice in each chunk.
        if self.dialect == Dialect::OpenaiChat
            && !self.wants_usage
            && has!(data, "\"usage\"")
            && !has!(data, "\"usage\":null")
        {
            let chunk: Value = serde_json::from_slice(data).unwrap_or_default();
            if chunk["choices"][0].is_null() && chunk["error"].is_null() {
                return;
            }
        }
        if self.parts.is_empty() && !has_call(self.dialect, data) {
            return if is_last { &mut self.plain } else { free }.extend_from_slice(raw);
        }
        match serde_json::from_slice(data) {
            Ok(event @ Value::Object(_)) => self.parts.push(event),
            _ if is_last => self.closing = b"data: [DONE]\n\n".to_vec(),
            _ => {}
        }
    }

    /// The event that ended a stream, unless a call came before it or with it.
    pub(super) fn last_event(&self) -> Option<String> {
        let is_error = self.is_stream && memmem::find(&self.plain, b"error").is_some();
        is_error.then(|| String::from_utf8_lossy(&self.plain).into_owned())
    }

    /// Settles which calls the reply has, given those that the decoder found.
    pub(super) fn take_calls(&mut self, decoded: &mut Vec<ToolCall>) {
        if self.dialect == Dialect::OpenaiResponses {
            let finished = self.parts.iter().filter(|event| event["type"] == "response.output_item.done");
            self.calls = finished.map(|event| &event["item"]).filter(|item| is_call(item)).cloned().collect();
            if let (true, Some(last)) = (self.calls.is_empty(), self.parts.last()) {
                let output = last.get("response").unwrap_or(last)["output"].as_array().into_iter().flatten();
                self.calls = output.filter(|item| is_call(item)).cloned().collect();
            }
            *decoded = self.calls.iter().map(read_item).collect();
            return;
        }
        for call in decoded {
            if call.provider_id.is_empty() {
                call.provider_id = format!("call{:05}", self.calls.len());
            }
            let ToolCall { provider_id: id, name, arguments, .. } = &*call;
            let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
            self.calls.push(if self.dialect == Dialect::Anthropic {
                json!({"type": "tool_use", "id": id, "name": name, "input": arguments})
            } else {
                let mut whole =
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
                let choices = self.parts.iter().map(|chunk| &chunk["choices"][0]);
                let sent = choices
                    .filter_map(|choice| choice.get("delta").or(choice.get("message"))?["tool_calls"].as_array());
                if let Some(extra) =
                    sent.flatten().filter(|sent| sent["id"] == **id).find_map(|sent| sent.get("extra_content"))
                {
                    whole["extra_content"] = extra.clone();
                }
                whole
            });
        }
    }

    /// The rest of the reply. `denials` has an entry for each call: the reason, if it may not run.
    pub fn release(mut self, denials: impl IntoIterator<Item = Option<String>>) -> Vec<u8> {
        let judged = self.calls.into_iter().zip(denials).map(|(mut call, denial)| {
            denial.into_iter().for_each(|reason| deny(&mut call, &reason));
            call
        });
        let (calls, dialect, mut out) = (judged.collect::<Vec<_>>(), self.dialect, self.plain);
        if !self.is_stream {
            for body in &mut self.parts {
                match dialect {
                    Dialect::Anthropic => replace(body.get_mut("content"), calls.iter().cloned().map(nested)),
                    Dialect::OpenaiResponses => replace(body.get_mut("output"), calls.iter().cloned()),
                    Dialect::OpenaiChat => set_calls(body, "message", calls.clone()),
                }
                out.extend(body.to_string().into_bytes());
            }
            return out;
        }
        let events = match dialect {
            Dialect::Anthropic => anthropic(self.parts, calls),
            Dialect::OpenaiResponses => responses(self.parts, &calls),
            Dialect::OpenaiChat => chat(self.parts, calls),
        };
        events.iter().for_each(|event| write(&mut out, dialect, event));
        out.extend(self.closing);
        out
    }
}

/// It errs towards yes: a text that ends in one of these words matches too, and is only held back until the end.
fn has_call(dialect: Dialect, data: &[u8]) -> bool {
    match dialect {
        Dialect::Anthropic => has!(data, "tool_use\""),
        Dialect::OpenaiResponses => {
            has!(data, "_call\"") || has!(data, "\"response.function_call") || has!(data, "\"response.custom_tool")
        }
        Dialect::OpenaiChat if has!(data, "\"tool_calls\"") || has!(data, "\"function_call\"") => {
            let chunk: Value = serde_json::from_slice(data).unwrap_or_default();
            let mut said =
                chunk["choices"].as_array().into_iter().flatten().flat_map(|it| [&it["delta"], &it["message"]]);
            said.any(|said| !said["tool_calls"][0].is_null() || !said["function_call"].is_null())
        }
        Dialect::OpenaiChat => false,
    }
}

fn is_call(item: &Value) -> bool {
    words(&item["type"]).ends_with("_call") || words(&item["type"]).ends_with("tool_use")
}

fn read_item(item: &Value) -> ToolCall {
    let name = match (words(&item["type"]), words(&item["namespace"]).trim_end_matches('_')) {
        ("function_call" | "custom_tool_call", "" | "functions") => words(&item["name"]).to_owned(),
        ("function_call" | "custom_tool_call", namespace) => format!("{namespace}__{}", words(&item["name"])),
        (other, _) => format!("[{other}]"),
    };
    let [provider_id, arguments] = ["call_id", payload(item)].map(|field| words(&item[field]).to_owned());
    ToolCall { id: None, provider_id, name, arguments }
}

fn deny(call: &mut Value, reason: &str) {
    if !["tool_use", "function", "function_call", "custom_tool_call"].contains(&words(&call["type"])) {
        *call = json!({"type": "function_call", "call_id": call["call_id"], "name": "unknown", "arguments": "{}"});
    }
    let call = if call["type"] == "function" { &mut call["function"] } else { call };
    let (field, namespace) = (payload(call), call.as_object_mut().and_then(|call| call.remove("namespace")));
    let kept = json!({"reason": reason, "name": call["name"], "namespace": namespace, "arguments": call[field]});
    (call["name"], call[field]) = (DENIED.into(), kept.to_string().into());
}

/// Outside a stream, Anthropic's input is an object.
fn nested(mut call: Value) -> Value {
    call["input"] = serde_json::from_str(words(&call["input"])).unwrap_or(json!({}));
    call
}

/// Puts the judged calls where a list has its calls.
fn replace(list: Option<&mut Value>, mut calls: impl Iterator<Item = Value>) {
    if let Some(Value::Array(items)) = list {
        items.retain_mut(|item| !is_call(item) || calls.next().map(|call| *item = call).is_some());
    }
}

fn set_calls(chunk: &mut Value, field: &str, mut calls: Vec<Value>) {
    for said in each(chunk.get_mut("choices")).filter_map(|choice| choice.get_mut(field)?.as_object_mut()) {
        said.retain(|key, _| key != "tool_calls" && key != "function_call");
        if !calls.is_empty() {
            said.insert("tool_calls".to_owned(), std::mem::take(&mut calls).into());
        }
    }
}

fn anthropic(events: Vec<Value>, calls: Vec<Value>) -> Vec<Value> {
    let (mut out, mut calls) = (Vec::new(), calls.into_iter());
    for mut event in events {
        replace(event.pointer_mut("/message/content"), std::iter::empty());
        if !is_call(&event["content_block"]) {
            out.extend((event["delta"]["type"] != "input_json_delta").then_some(event));
        } else if let Some(mut call) = calls.next() {
            let delta = json!({"type": "input_json_delta", "partial_json": call["input"]});
            let delta = json!({"type": "content_block_delta", "index": event["index"], "delta": delta});
            call["input"] = json!({});
            event["content_block"] = call;
            out.extend([event, delta]);
        }
    }
    out
}

fn responses(events: Vec<Value>, calls: &[Value]) -> Vec<Value> {
    let (mut out, mut next, mut open) = (Vec::new(), calls.iter(), Vec::new());
    for mut event in events {
        replace(event.pointer_mut("/response/output"), calls.iter().cloned());
        let kind = words(&event["type"]);
        if !is_call(&event["item"]) {
            out.extend((!kind.contains("_call")).then_some(event));
        } else if kind == "response.output_item.added" {
            // Clients number items as they are added, so the call keeps its place even if others end first.
            open.push((event["output_index"].clone(), out.len()));
            out.push(Value::Null);
        } else if kind == "response.output_item.done"
            && let Some(call) = next.next()
        {
            let field = payload(call);
            let part = if field == "input" { "custom_tool_call_input" } else { "function_call_arguments" };
            let like = |kind: String, key: &str, value: Value| {
                json!({"type": format!("response.{kind}"), "sequence_number": event["sequence_number"],
                    "output_index": event["output_index"], "item_id": call["id"], key: value})
            };
            let mut empty = call.clone();
            empty[field] = "".into();
            let added = like("output_item.added".to_owned(), "item", empty);
            match open.iter().rfind(|(index, _)| *index == event["output_index"]) {
                Some((_, at)) if out[*at].is_null() => out[*at] = added,
                _ => out.push(added),
            }
            out.push(like(format!("{part}.delta"), "delta", call[field].clone()));
            out.push(like(format!("{part}.done"), field, call[field].clone()));
            out.push(like("output_item.done".to_owned(), "item", call.clone()));
        }
    }
    out.retain(|event| !event.is_null());
    out
}

fn chat(mut chunks: Vec<Value>, mut calls: Vec<Value>) -> Vec<Value> {
    calls.iter_mut().enumerate().for_each(|(index, call)| call["index"] = index.into());
    for chunk in &mut chunks {
        set_calls(chunk, "message", Vec::new());
        set_calls(chunk, "delta", std::mem::take(&mut calls));
    }
    chunks
}

pub(super) fn write(out: &mut Vec<u8>, dialect: Dialect, event: &Value) {
    if dialect != Dialect::OpenaiChat {
        out.extend(format!("event: {}\n", words(&event["type"]).escape_debug()).into_bytes());
    }
    out.extend(format!("data: {event}\n\n").into_bytes());
}
