//! Writes an answer in a dialect, as events and as one body.

use remit_core::model::{Dialect, Usage};
use serde_json::{Value, json};

use super::turn::Finish;

/// A turn with everything decided.
pub struct Answer<'a> {
    pub model: &'a str,
    /// With its signature.
    pub thinking: Option<(&'a str, String)>,
    pub chunks: &'a [String],
    /// Id, name and arguments.
    pub calls: Vec<(String, &'a str, &'a str)>,
    /// Responses: the tools on offer, which say whether a call is a custom one or has a namespace.
    pub tools: &'a Value,
    pub finish: Finish,
    pub usage: Option<Usage>,
    pub service_tier: &'a str,
}

#[derive(Default)]
pub struct Stream {
    pub text: String,
    /// Where the opening event ends, and then each delta of text or arguments.
    pub marks: Vec<usize>,
}

impl Stream {
    fn event(&mut self, data: &Value) {
        if let Some(kind) = data["type"].as_str() {
            self.text.extend(["event: ", kind, "\n"]);
        }
        self.text.extend(["data: ", &data.to_string(), "\n\n"]);
    }

    fn delta(&mut self, data: &Value) {
        self.event(data);
        self.marks.push(self.text.len());
    }

    /// The offset after `deltas` deltas, or after the last.
    pub fn offset(&self, deltas: usize) -> usize {
        self.marks.get(deltas).or(self.marks.last()).copied().unwrap_or(self.text.len())
    }
}

pub fn error(dialect: Dialect, status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    match dialect {
        Dialect::Anthropic => json!({ "type": "error", "error": { "type": kind, "message": message } }),
        _ => json!({ "error": { "type": kind, "message": message, "param": null, "code": null } }),
    }
}

pub fn error_event(dialect: Dialect, message: &str) -> String {
    let mut stream = Stream::default();
    stream.event(&match dialect {
        Dialect::OpenaiResponses => json!({ "type": "error", "code": "server_error", "message": message }),
        _ => error(dialect, 529, message),
    });
    stream.text
}

/// Arguments come in two fragments, neither of which is JSON.
fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

impl Answer<'_> {
    /// Returns the reply as one body, and writes it to `stream` as events.
    pub fn write(&self, dialect: Dialect, stream: &mut Stream) -> Value {
        match dialect {
            Dialect::Anthropic => self.anthropic(stream),
            Dialect::OpenaiResponses => self.responses(stream),
            Dialect::OpenaiChat => self.chat(stream),
        }
    }

    fn anthropic(&self, stream: &mut Stream) -> Value {
        let usage = |output: Option<u64>| {
            self.usage.map_or(Value::Null, |usage| {
                json!({
                    "input_tokens": usage.input_tokens,
                    "output_tokens": output.unwrap_or(usage.output_tokens),
                    "cache_read_input_tokens": usage.cache_read_tokens,
                    "cache_creation_input_tokens": usage.cache_write_tokens + usage.cache_write_long_tokens,
                    "cache_creation": {
                        "ephemeral_5m_input_tokens": usage.cache_write_tokens,
                        "ephemeral_1h_input_tokens": usage.cache_write_long_tokens,
                    },
                })
            })
        };
        // Claude Code joins messages that share an id.
        let id = format!("msg_{:016x}", fastrand::u64(..));
        let message = |content: &[Value], stop: Option<&str>, usage: Value| {
            json!({ "id": id, "type": "message", "role": "assistant", "model": self.model,
                "content": content, "stop_reason": stop, "stop_sequence": null, "usage": usage })
        };
        stream.delta(&json!({ "type": "message_start", "message": message(&[], None, usage(Some(1))) }));
        stream.event(&json!({ "type": "ping" }));
        let mut content = Vec::new();
        let mut block = |start: Value, deltas: Vec<Value>, whole: Value| {
            let index = content.len();
            stream.event(&json!({ "type": "content_block_start", "index": index, "content_block": start }));
            for delta in deltas {
                let write = if start["type"] == "thinking" { Stream::event } else { Stream::delta };
                write(stream, &json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            }
            stream.event(&json!({ "type": "content_block_stop", "index": index }));
            content.push(whole);
        };
        if let Some((thinking, signature)) = &self.thinking {
            let deltas = halves(thinking).map(|half| json!({ "type": "thinking_delta", "thinking": half }));
            let deltas = deltas.chain([json!({ "type": "signature_delta", "signature": signature })]).collect();
            let whole = json!({ "type": "thinking", "thinking": thinking, "signature": signature });
            block(json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas, whole);
        }
        if !self.chunks.is_empty() {
            let deltas = self.chunks.iter().map(|text| json!({ "type": "text_delta", "text": text })).collect();
            block(
                json!({ "type": "text", "text": "" }),
                deltas,
                json!({ "type": "text", "text": self.chunks.concat() }),
            );
        }
        for (id, name, arguments) in &self.calls {
            let start = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
            let deltas = halves(arguments).map(|half| json!({ "type": "input_json_delta", "partial_json": half }));
            let whole = with(start.clone(), "input", serde_json::from_str(arguments).unwrap_or(json!({})));
            block(start, deltas.collect(), whole);
        }
        let stop = ["end_turn", "tool_use", "max_tokens", "refusal"][self.finish as usize];
        let output = self.usage.map(|usage| json!({ "output_tokens": usage.output_tokens }));
        stream.event(&json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": output }));
        stream.event(&json!({ "type": "message_stop" }));
        message(&content, Some(stop), usage(None))
    }

    /// OpenAI's counts include the cached tokens, under names that differ between its dialects.
    fn openai_usage(&self, input: &str, output: &str) -> Value {
        self.usage.map_or(Value::Null, |usage| {
            let written = usage.cache_write_tokens + usage.cache_write_long_tokens;
            let mut details = json!({ "cached_tokens": usage.cache_read_tokens, "cache_write_tokens": written });
            // Only Responses has long cache writes.
            if input == "input" {
                details["cache_write_tokens_details"] = json!({ "ttl_30m_tokens": usage.cache_write_tokens,
                    "ttl_12h_tokens": usage.cache_write_long_tokens });
            }
            json!({
                format!("{input}_tokens"): usage.prompt(),
                format!("{output}_tokens"): usage.output_tokens,
                "total_tokens": usage.total(),
                format!("{input}_tokens_details"): details,
                format!("{output}_tokens_details"): { "reasoning_tokens": 0 },
            })
        })
    }

    fn responses(&self, stream: &mut Stream) -> Value {
        let mut response = json!({ "id": "resp_mock", "object": "response", "created_at": 0, "model": self.model,
            "status": "in_progress", "service_tier": self.service_tier, "output": [], "error": null, "usage": null });
        stream.delta(&json!({ "type": "response.created", "response": response }));
        let mut output = Vec::new();
        let mut item = |whole: Value, (field, empty): (&str, Value), kind: &str, deltas: Vec<&str>| {
            let event = |kind: &str, field: &str, value: Value| {
                let event = json!({ "type": format!("response.{kind}"), "output_index": output.len(),
                    "content_index": 0, "item_id": whole["id"] });
                with(event, field, value)
            };
            stream.event(&event("output_item.added", "item", with(whole.clone(), field, empty)));
            if whole["type"] == "message" {
                stream.event(&event(
                    "content_part.added",
                    "part",
                    with(whole["content"][0].clone(), "text", json!("")),
                ));
            }
            deltas.into_iter().for_each(|delta| stream.delta(&event(kind, "delta", json!(delta))));
            stream.event(&event("output_item.done", "item", whole.clone()));
            output.push(whole);
        };
        if let Some((thinking, signature)) = &self.thinking {
            let whole = json!({ "type": "reasoning", "id": "rs_mock", "encrypted_content": signature,
                "summary": [{ "type": "summary_text", "text": thinking }] });
            item(whole, ("encrypted_content", json!("partial")), "", Vec::new());
        }
        if !self.chunks.is_empty() {
            let whole = json!({ "type": "message", "id": "msg_mock", "role": "assistant", "status": "completed",
                "content": [{ "type": "output_text", "text": self.chunks.concat(), "annotations": [] }] });
            item(whole, ("content", json!([])), "output_text.delta", self.chunks.iter().map(String::as_str).collect());
        }
        for (id, name, arguments) in &self.calls {
            let mut tools = self.tools.as_array().into_iter().flatten();
            let mut whole = json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name });
            if tools.clone().any(|tool| tool["type"] == "custom" && tool["name"] == *name) {
                (whole["type"], whole["input"]) = (json!("custom_tool_call"), json!(arguments));
                item(whole, ("input", json!("")), "custom_tool_call_input.delta", halves(arguments).collect());
                continue;
            }
            if let Some((namespace, name)) = name.rsplit_once("__")
                && tools.any(|tool| tool["type"] == "namespace" && tool["name"] == namespace)
            {
                (whole["namespace"], whole["name"]) = (json!(namespace), json!(name));
            }
            whole["arguments"] = json!(arguments);
            item(whole, ("arguments", json!("")), "function_call_arguments.delta", halves(arguments).collect());
        }
        let reason = [None, None, Some("max_output_tokens"), Some("content_filter")][self.finish as usize];
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        response["status"] = json!(status);
        response["incomplete_details"] = json!(reason.map(|reason| json!({ "reason": reason })));
        response["output"] = output.into();
        response["usage"] = self.openai_usage("input", "output");
        stream.event(&json!({ "type": format!("response.{status}"), "response": response }));
        response
    }

    fn chat(&self, stream: &mut Stream) -> Value {
        let body = |object: &str, choices: Value| {
            json!({ "id": "chatcmpl-mock", "object": object, "created": 0, "model": self.model,
                "service_tier": self.service_tier, "choices": choices })
        };
        let chunk = |delta: Value, finish: Option<&str>| {
            body("chat.completion.chunk", json!([{ "index": 0, "delta": delta, "finish_reason": finish }]))
        };
        let mut message = json!({ "role": "assistant", "content": null });
        stream.delta(&chunk(message.clone(), None));
        if let Some((thinking, signature)) = &self.thinking {
            let detail = |text: &str, signature: Option<&str>| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
            for details in halves(thinking).map(|half| detail(half, None)).chain([detail("", Some(signature))]) {
                stream.event(&chunk(json!({ "reasoning_details": details }), None));
            }
            message["reasoning_details"] = detail(thinking, Some(signature));
        }
        self.chunks.iter().for_each(|text| stream.delta(&chunk(json!({ "content": text }), None)));
        if !self.chunks.is_empty() {
            message["content"] = json!(self.chunks.concat());
        }
        let mut calls = Vec::new();
        for (index, (id, name, arguments)) in self.calls.iter().enumerate() {
            let call = |arguments| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
            stream.event(&chunk(json!({ "tool_calls": [with(call(""), "index", json!(index))] }), None));
            for half in halves(arguments) {
                stream.delta(&chunk(
                    json!({ "tool_calls": [{ "index": index, "function": { "arguments": half } }] }),
                    None,
                ));
            }
            calls.push(call(arguments));
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        let finish = ["stop", "tool_calls", "length", "content_filter"][self.finish as usize];
        let usage = self.openai_usage("prompt", "completion");
        stream.event(&chunk(json!({}), Some(finish)));
        if self.usage.is_some() {
            stream.event(&with(body("chat.completion.chunk", json!([])), "usage", usage.clone()));
        }
        stream.text.push_str("data: [DONE]\n\n");
        with(
            body("chat.completion", json!([{ "index": 0, "message": message, "finish_reason": finish }])),
            "usage",
            usage,
        )
    }
}
