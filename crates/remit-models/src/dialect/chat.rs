//! OpenAI's Chat Completions, as Ollama, llama.cpp, vLLM, OpenRouter and Gemini speak it.

use remit_core::{Micros, model::Usage, tool::Tool};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Said, Shown, Str, Writer, content, quoted, splice, text, words};
use crate::draft::{Block, Draft, OnText, Stop};

/// What Gemini takes in place of the signature of a call that it did not make.
const UNSIGNED: &str = r#","extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
/// The index of the text among the indexes of calls.
const TEXT: Option<u64> = Some(u64::MAX);

pub fn head(writer: &mut Writer, system: Option<&str>, tools: &[Tool]) {
    writer.tools(tools, |name, about, schema| {
        json!({ "type": "function", "function": { "name": name, "description": about, "parameters": schema } })
    });
    writer.out += r#","stream_options":{"include_usage":true},"messages":["#;
    if let Some(system) = system {
        writer.item(&[r#"{"role":"system","content":"#, &quoted(system), "}"]);
    }
}

pub fn user(writer: &mut Writer, parts: &[Shown]) {
    writer.item(&[r#"{"role":"user","content":"#, &content(parts, part), "}"]);
}

/// A result can hold only text, and nothing may come between results, so files follow the last of them.
pub fn result(writer: &mut Writer, id: &str, parts: &[Shown], is_last: bool) {
    writer.item(&[r#"{"role":"tool","tool_call_id":"#, &quoted(id), r#","content":"#, &words(parts), "}"]);
    for file in parts.iter().filter(|part| part.media().is_some()) {
        writer.deferred.extend([",", &part(file)]);
    }
    if is_last && !writer.deferred.is_empty() {
        let files = std::mem::take(&mut writer.deferred);
        writer.item(&[
            r#"{"role":"user","content":[{"type":"text","text":"The files from those results:"}"#,
            &files,
            "]}",
        ]);
    }
}

fn part(part: &Shown) -> String {
    match part {
        Shown::Text(text) => format!(r#"{{"type":"text","text":{}}}"#, quoted(text)),
        Shown::Media(media) if media.is_pdf() => {
            format!(r#"{{"type":"file","file":{{"filename":{},"file_data":{}}}}}"#, quoted(media.name), media.url())
        }
        Shown::Media(media) => format!(r#"{{"type":"image_url","image_url":{{"url":{}}}}}"#, media.url()),
    }
}

pub fn assistant(writer: &mut Writer, said: &[Said], is_gemini: bool) {
    let (mut content, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    for part in said {
        match part {
            Said::Kept(fields) => reasoning = splice(fields),
            Said::Text { text, .. } => content.push_str(text),
            Said::Call { id, name, arguments, fields } => {
                let fields = if is_gemini && calls.is_empty() && fields.is_empty() { UNSIGNED } else { fields };
                let function = format!(r#"{{"name":"{name}","arguments":{}}}"#, quoted(arguments));
                calls.push(format!(r#"{{"id":{},"type":"function","function":{function}{fields}}}"#, quoted(id)));
            }
        }
    }
    let content = if content.is_empty() { "null".to_owned() } else { quoted(&content) };
    let calls = if calls.is_empty() { String::new() } else { format!(r#","tool_calls":[{}]"#, calls.join(",")) };
    writer.item(&[r#"{"role":"assistant","content":"#, &content, &reasoning, &calls, "}"]);
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    service_tier: Option<Str<'a>>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Delta<'a>>,
    finish_reason: Option<Str<'a>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Str<'a>>,
    refusal: Option<Str<'a>>,
    reasoning: Option<Str<'a>>,
    reasoning_content: Option<Str<'a>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    /// A string of JSON, or on some servers the object itself.
    arguments: Option<&'a RawValue>,
}

/// Usage under the names of Chat or of Responses. Some gateways send both.
#[derive(Deserialize)]
pub struct Counts {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
    input_tokens_details: Option<Cached>,
    cost: Option<Value>,
    is_byok: Option<bool>,
    cost_details: Option<Value>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_write_tokens_details: Option<Writes>,
}

#[derive(Clone, Copy, Deserialize)]
struct Writes {
    ttl_12h_tokens: Option<u64>,
}

impl Counts {
    /// The prompt's count includes what was cached. Gemini's output count leaves out its thinking.
    pub fn usage(&self) -> Usage {
        let prompt = self.prompt_tokens.or(self.input_tokens).unwrap_or(0);
        let output = self.completion_tokens.or(self.output_tokens).unwrap_or(0);
        let cached = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = cached.cached_tokens.unwrap_or(0).min(prompt);
        let written = cached.cache_write_tokens.unwrap_or(0).min(prompt - read);
        let long = cached.cache_write_tokens_details.and_then(|writes| writes.ttl_12h_tokens).unwrap_or(0).min(written);
        Usage {
            input_tokens: prompt - read - written,
            output_tokens: output.max(self.total_tokens.unwrap_or(0).saturating_sub(prompt)),
            cache_read_tokens: read,
            cache_write_tokens: written - long,
            cache_write_long_tokens: long,
        }
    }

    /// What OpenRouter says that the call cost. Where the user's own key with the host paid, `cost` is only its fee.
    fn charged(&self) -> Option<Micros> {
        let mut dollars = self.cost.as_ref()?.as_f64()?;
        if self.is_byok == Some(true) {
            dollars += self.cost_details.as_ref()?["upstream_inference_cost"].as_f64().filter(|paid| *paid > 0.0)?;
        }
        (dollars > 0.0).then(|| Micros((dollars * 1e6 - 1e-6).ceil() as i64).min(Micros::MAX))
    }
}

/// Reads a chunk of a stream, or a whole reply, which has the same shape.
pub fn read_chunk(draft: &mut Draft, data: &str, on_text: OnText) -> serde_json::Result<()> {
    let chunk: Chunk = serde_json::from_str(data)?;
    draft.error = chunk.error;
    if let Some(choice) = chunk.choices.into_iter().flatten().next() {
        if let Some(delta) = choice.delta.or(choice.message) {
            read_delta(draft, delta, on_text)?;
        }
        let reason = text(&choice.finish_reason).to_ascii_lowercase();
        if reason == "error" || reason.contains("malformed") {
            draft.error.get_or_insert(choice.error.unwrap_or_else(|| json!(format!("the reply ended with {reason}"))));
        }
        draft.stop = match reason.as_str() {
            "" => draft.stop,
            "length" | "max_tokens" | "model_length" | "abort" => Some(Stop::Length),
            _ if draft.refused || reason.starts_with("content_filter") => Some(Stop::Refusal),
            _ => Some(Stop::End),
        };
        draft.began |= draft.error.is_none();
    }
    draft.served.default_tier |= text(&chunk.service_tier) == "default";
    if let Some(counts) = chunk.usage {
        draft.usage = Some(counts.usage());
        draft.usage_is_final = draft.stop.is_some();
        draft.charged = counts.charged();
    }
    Ok(())
}

fn read_delta(draft: &mut Draft, delta: Delta, on_text: OnText) -> serde_json::Result<()> {
    draft.write(TEXT, text(&delta.content), on_text);
    draft.write(TEXT, text(&delta.refusal), on_text);
    draft.refused |= !text(&delta.refusal).is_empty();
    // Reasoning goes back under the name that it came by.
    for (field, more) in [("reasoning", text(&delta.reasoning)), ("reasoning_content", text(&delta.reasoning_content))]
    {
        if !more.is_empty()
            && let Value::String(so_far) = draft.reasoning.entry(field).or_insert_with(|| json!(""))
        {
            so_far.push_str(more);
        }
    }
    for detail in delta.reasoning_details.into_iter().flatten() {
        if let Value::Array(details) = draft.reasoning.entry("reasoning_details").or_insert_with(|| json!([])) {
            add_detail(details, detail);
        }
    }
    delta.tool_calls.into_iter().flatten().try_for_each(|call| read_call(draft, call))
}

/// OpenRouter streams one signed thought as many details, and takes it back only whole.
fn add_detail(details: &mut Vec<Value>, detail: Value) {
    let continued = details.last_mut().filter(|last| {
        let unsigned = last["signature"].as_str().is_none_or(str::is_empty);
        unsigned && last["type"] == detail["type"] && last["index"] == detail["index"] && last["data"].is_null()
    });
    match (continued, detail) {
        (Some(Value::Object(last)), Value::Object(detail)) => {
            for (key, value) in detail {
                match (last.get_mut(&key), value) {
                    (Some(Value::String(so_far)), Value::String(more)) if key == "text" || key == "summary" => {
                        so_far.push_str(&more);
                    }
                    (_, Value::Null) => {}
                    (_, value) => drop(last.insert(key, value)),
                }
            }
        }
        (_, detail) => details.push(detail),
    }
}

fn read_call(draft: &mut Draft, call: CallDelta) -> serde_json::Result<()> {
    let function = call.function.unwrap_or_default();
    let (new_id, new_name) = (text(&call.id), text(&function.name));
    let more = match function.arguments.map(RawValue::get) {
        Some(json) if json.starts_with('"') => serde_json::from_str::<Str>(json)?.0,
        json => json.unwrap_or_default().into(),
    };
    // Servers give several calls one index, or none, or one id. A new id starts a call, and so does a name
    // with an object of its own after arguments that are complete.
    let continues = match draft.block(call.index) {
        Some(Block::Call { id, name, arguments, .. }) => {
            let other_id = !new_id.is_empty() && !id.is_empty() && new_id != id;
            let other_name = !name.is_empty() && new_name != name;
            let is_complete = || arguments.ends_with('}') && serde_json::from_str::<&RawValue>(arguments).is_ok();
            new_name.is_empty() || !(other_id || other_name || more.starts_with('{') && is_complete())
        }
        _ => false,
    };
    if !continues {
        let block = Block::Call { id: String::new(), name: String::new(), arguments: String::new(), fields: None };
        draft.blocks.push((call.index, block));
    }
    if let Some(Block::Call { id, name, arguments, fields }) = draft.block(call.index) {
        for (field, value) in [(id, new_id), (name, new_name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        arguments.push_str(&more);
        if let Some(extra) = call.extra_content {
            *fields = Some(RawValue::from_string(format!(r#"{{"extra_content":{extra}}}"#))?);
        }
    }
    Ok(())
}
