//! Anthropic's Messages API.

use remit_core::{Micros, model::ModelSpec, tool::Tool};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Said, Shown, Str, Writer, content, quoted, text};
use crate::draft::{Block, Draft, OnText, Stop};

/// A refusal before any output is free in these categories, or with none. Anthropic adds others, and may bill them.
const FREE_REFUSALS: &[&str] = &["", "cyber", "cryptanalysis", "general_harms"];
const LEAST_THINKING: u32 = 1_024;

/// A field of a block, which has the prompt cached up to there. A request's own mark must agree with the others.
pub fn cache_mark(model: &ModelSpec) -> String {
    let own = model.request.get("cache_control").map(Value::to_string);
    format!(r#","cache_control":{}"#, own.as_deref().unwrap_or(r#"{"type":"ephemeral"}"#))
}

/// The field `thinking`, with its budget brought below the output limit, or nothing if no budget fits there.
pub fn thinking(wanted: Option<&Value>, max_output: u32) -> String {
    let Some(mut thinking) = wanted.cloned() else { return String::new() };
    if thinking["budget_tokens"].as_u64().is_some_and(|budget| budget >= max_output.into()) {
        if max_output <= LEAST_THINKING {
            return String::new();
        }
        thinking["budget_tokens"] = (max_output - 1).into();
    }
    format!(r#","thinking":{thinking}"#)
}

pub fn head(writer: &mut Writer, system: Option<&str>, tools: &[Tool], cache_mark: &str) {
    writer.tools(tools, |name, about, schema| json!({ "name": name, "description": about, "input_schema": schema }));
    if let Some(system) = system {
        writer.out += &format!(r#","system":[{{"type":"text","text":{}{cache_mark}}}]"#, quoted(system));
    }
    writer.out += r#","messages":["#;
}

pub fn user(writer: &mut Writer, parts: &[Shown]) {
    parts.iter().for_each(|part| user_block(writer, &[&block(part)]));
}

pub fn result(writer: &mut Writer, id: &str, parts: &[Shown], is_error: bool) {
    let end = if is_error { r#","is_error":true}"# } else { "}" };
    user_block(
        writer,
        &[r#"{"type":"tool_result","tool_use_id":"#, &quoted(id), r#","content":"#, &content(parts, block), end],
    );
}

/// Results and what the user says after them must share one message.
fn user_block(writer: &mut Writer, pieces: &[&str]) {
    if !std::mem::replace(&mut writer.in_user_message, true) {
        writer.item(&[r#"{"role":"user","content":["#]);
    }
    writer.item(pieces);
}

fn block(part: &Shown) -> String {
    match part {
        Shown::Text(text) => format!(r#"{{"type":"text","text":{}}}"#, quoted(text)),
        Shown::Media(media) => format!(
            r#"{{"type":"{}","source":{{"type":"base64","media_type":"{}","data":"{}"}}}}"#,
            if media.is_pdf() { "document" } else { "image" },
            media.media_type,
            media.data
        ),
    }
}

pub fn assistant(writer: &mut Writer, said: &[Said]) {
    writer.in_user_message = false;
    writer.out += r#"]},{"role":"assistant","content":["#;
    for part in said {
        match part {
            Said::Kept(json) => writer.item(&[json]),
            Said::Text { text, .. } => writer.item(&[r#"{"type":"text","text":"#, &quoted(text), "}"]),
            Said::Call { id, name, arguments, .. } => {
                writer.item(&[
                    r#"{"type":"tool_use","id":"#,
                    &quoted(id),
                    r#","name":""#,
                    name,
                    r#"","input":"#,
                    arguments,
                    "}",
                ]);
            }
        }
    }
    writer.out += "]}";
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    index: Option<u64>,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<Fields<'a>>,
    usage: Option<Counts<'a>>,
    error: Option<Value>,
}

/// The fields of a message, a block or a delta to either. Their names do not clash.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    text: Option<Str<'a>>,
    thinking: Option<Str<'a>>,
    signature: Option<Str<'a>>,
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Str<'a>>,
    content: Option<&'a RawValue>,
    stop_reason: Option<Str<'a>>,
    stop_details: Option<Value>,
    usage: Option<Counts<'a>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Counts<'a> {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Writes>,
    #[serde(borrow)]
    inference_geo: Option<Str<'a>>,
    speed: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Writes {
    ephemeral_5m_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
}

pub fn read_event(draft: &mut Draft, data: &str, on_text: OnText) -> serde_json::Result<()> {
    let event: Event = serde_json::from_str(data)?;
    match (text(&event.kind), event.delta) {
        ("message_start", _) => event.message.map_or(Ok(()), |message| read_whole(draft, message.get(), on_text))?,
        ("content_block_start", _) => {
            event.content_block.map_or(Ok(()), |block| start(draft, event.index, block, on_text))?;
        }
        ("content_block_delta", Some(delta)) => {
            draft.write(event.index, text(&delta.text), on_text);
            match draft.block(event.index) {
                Some(Block::Call { arguments, .. }) => arguments.push_str(text(&delta.partial_json)),
                Some(Block::Thinking { thinking, signature }) => {
                    thinking.push_str(text(&delta.thinking));
                    signature.push_str(text(&delta.signature));
                }
                _ => {}
            }
        }
        ("message_delta", Some(delta)) => conclude(draft, &delta, event.usage.as_ref()),
        ("message_stop", _) => draft.ended = true,
        _ => draft.error = event.error,
    }
    Ok(())
}

pub fn read_whole(draft: &mut Draft, body: &str, on_text: OnText) -> serde_json::Result<()> {
    let mut message: Fields = serde_json::from_str(body)?;
    draft.error = message.error.take();
    draft.began = draft.error.is_none();
    let blocks: Vec<&RawValue> = message.content.map_or(Ok(Vec::new()), |list| serde_json::from_str(list.get()))?;
    (0..).zip(blocks).try_for_each(|(index, block)| start(draft, Some(index), block, on_text))?;
    conclude(draft, &message, message.usage.as_ref());
    Ok(())
}

fn start(draft: &mut Draft, index: Option<u64>, json: &RawValue, on_text: OnText) -> serde_json::Result<()> {
    let fields: Fields = serde_json::from_str(json.get())?;
    let owned = |string| text(string).to_owned();
    draft.began = true;
    let block = match text(&fields.kind) {
        "text" => Block::Text { text: String::new(), fields: None },
        "thinking" => Block::Thinking { thinking: owned(&fields.thinking), signature: owned(&fields.signature) },
        "redacted_thinking" => Block::Kept(json.to_owned()),
        "tool_use" => {
            // In a stream the input starts as `{}`, and the real one follows in fragments.
            let input = fields.input.map(RawValue::get).filter(|input| !input.trim_matches(['{', ' ', '}']).is_empty());
            let arguments = input.unwrap_or_default().to_owned();
            Block::Call { id: owned(&fields.id), name: owned(&fields.name), arguments, fields: None }
        }
        _ => return Ok(()),
    };
    draft.blocks.push((index, block));
    draft.write(index, text(&fields.text), on_text);
    Ok(())
}

fn conclude(draft: &mut Draft, fields: &Fields, counts: Option<&Counts>) {
    draft.stop = match text(&fields.stop_reason) {
        "" => draft.stop,
        "end_turn" | "stop_sequence" | "tool_use" => Some(Stop::End),
        "refusal" => Some(Stop::Refusal),
        _ => Some(Stop::Length),
    };
    if let (Some(Stop::Refusal), Some(details), []) = (draft.stop, &fields.stop_details, draft.blocks.as_slice())
        && FREE_REFUSALS.contains(&details["category"].as_str().unwrap_or_default())
    {
        draft.charged = Some(Micros::ZERO);
    }
    let Some(counts) = counts else { return };
    // Counts are totals so far. Field by field, the last one present wins.
    let usage = draft.usage.get_or_insert_default();
    usage.input_tokens = counts.input_tokens.unwrap_or(usage.input_tokens);
    usage.output_tokens = counts.output_tokens.unwrap_or(usage.output_tokens);
    usage.cache_read_tokens = counts.cache_read_input_tokens.unwrap_or(usage.cache_read_tokens);
    if let Some(writes) = &counts.cache_creation {
        usage.cache_write_tokens = writes.ephemeral_5m_input_tokens.unwrap_or(usage.cache_write_tokens);
        usage.cache_write_long_tokens = writes.ephemeral_1h_input_tokens.unwrap_or(usage.cache_write_long_tokens);
    }
    if let Some(written) = counts.cache_creation_input_tokens {
        usage.cache_write_long_tokens = usage.cache_write_long_tokens.min(written);
        usage.cache_write_tokens = written - usage.cache_write_long_tokens;
    }
    draft.served.regional |= text(&counts.inference_geo) == "us";
    draft.served.default_tier |= text(&counts.speed) == "standard";
    draft.usage_is_final = draft.stop.is_some() && counts.output_tokens.is_some();
}
