//! OpenAI's Responses API, without state on the server.

use remit_core::tool::Tool;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Said, Shown, Str, Writer, chat::Counts, content, quoted, text};
use crate::draft::{Block, Draft, MAX_BLOCKS, OnText, Stop, raw};

pub fn head(writer: &mut Writer, system: Option<&str>, tools: &[Tool]) {
    writer.tools(tools, |name, about, schema| {
        json!({ "type": "function", "name": name, "description": about, "parameters": schema, "strict": false })
    });
    if let Some(system) = system {
        writer.out += &format!(r#","instructions":{}"#, quoted(system));
    }
    writer.out += r#","store":false,"input":["#;
}

pub fn user(writer: &mut Writer, parts: &[Shown]) {
    writer.item(&[r#"{"type":"message","role":"user","content":"#, &content(parts, part), "}"]);
}

pub fn result(writer: &mut Writer, id: &str, parts: &[Shown]) {
    writer.item(&[
        r#"{"type":"function_call_output","call_id":"#,
        &quoted(id),
        r#","output":"#,
        &content(parts, part),
        "}",
    ]);
}

fn part(part: &Shown) -> String {
    match part {
        Shown::Text(text) => format!(r#"{{"type":"input_text","text":{}}}"#, quoted(text)),
        Shown::Media(media) if media.is_pdf() => {
            format!(r#"{{"type":"input_file","filename":{},"file_data":{}}}"#, quoted(media.name), media.url())
        }
        // `auto` lets newer models take the image at its full size, which has no small bound.
        Shown::Media(media) => format!(r#"{{"type":"input_image","detail":"high","image_url":{}}}"#, media.url()),
    }
}

pub fn assistant(writer: &mut Writer, said: &[Said]) {
    for part in said {
        match part {
            Said::Kept(json) => writer.item(&[json]),
            Said::Text { text, fields } => {
                let part = format!(r#"{{"type":"output_text","text":{},"annotations":[]}}"#, quoted(text));
                writer.item(&[r#"{"type":"message","role":"assistant""#, fields, r#","content":["#, &part, "]}"]);
            }
            Said::Call { id, name, arguments, fields } => writer.item(&[&format!(
                r#"{{"type":"function_call"{fields},"call_id":{},"name":"{name}","arguments":{}}}"#,
                quoted(id),
                quoted(arguments)
            )]),
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    delta: Option<Str<'a>>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Value>,
    service_tier: Option<Str<'a>>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    id: Option<Str<'a>>,
    phase: Option<Str<'a>>,
    call_id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    arguments: Option<Str<'a>>,
    encrypted_content: Option<&'a RawValue>,
    content: Option<Vec<Content<'a>>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    refusal: Option<Str<'a>>,
}

/// Marks text that has been streamed, but whose item is not yet done.
const UNFINISHED: Option<u64> = None;
const FINISHED: Option<u64> = Some(0);

pub fn read_event(draft: &mut Draft, data: &str, on_text: OnText) -> serde_json::Result<()> {
    let event: Event = serde_json::from_str(data)?;
    match (text(&event.kind), event.item, event.response) {
        ("response.output_text.delta" | "response.refusal.delta", ..) => {
            draft.began = true;
            draft.write(UNFINISHED, text(&event.delta), on_text);
        }
        // Only the finished item has the whole of its encrypted reasoning.
        ("response.output_item.done", Some(item), _) => read_item(draft, item, on_text)?,
        ("response.completed" | "response.incomplete" | "response.failed", _, Some(response)) => {
            read_whole(draft, response.get(), on_text)?;
        }
        ("error", ..) if event.error.is_none() => draft.error = Some(serde_json::from_str(data)?),
        (_, item, _) => {
            draft.began |= item.is_some() || event.delta.is_some();
            draft.error = event.error;
        }
    }
    Ok(())
}

pub fn read_whole(draft: &mut Draft, body: &str, on_text: OnText) -> serde_json::Result<()> {
    let response: Response = serde_json::from_str(body)?;
    if draft.block(FINISHED).is_none() {
        for item in response.output.into_iter().flatten() {
            // Each item searches the blocks before it, and the decoder refuses a reply of more than these anyway.
            if draft.blocks.len() <= MAX_BLOCKS {
                read_item(draft, item, on_text)?;
            }
        }
    }
    let reason = response.incomplete_details.as_ref().and_then(|details| details["reason"].as_str());
    draft.error = response.error;
    match (text(&response.status), reason) {
        ("failed" | "cancelled", _) => drop(draft.error.get_or_insert_with(|| json!("the response failed"))),
        (_, Some("content_filter")) => draft.stop = Some(Stop::Refusal),
        ("incomplete", _) => draft.stop = Some(Stop::Length),
        _ if draft.refused => draft.stop = Some(Stop::Refusal),
        _ => draft.stop = Some(Stop::End),
    }
    draft.served.default_tier = text(&response.service_tier) == "default";
    draft.usage = response.usage.as_ref().map(Counts::usage);
    (draft.usage_is_final, draft.ended) = (true, true);
    Ok(())
}

fn read_item(draft: &mut Draft, json: &RawValue, on_text: OnText) -> serde_json::Result<()> {
    let item: Item = serde_json::from_str(json.get())?;
    draft.began = true;
    // An id ties an item to the reasoning before it. Without that reasoning it is refused.
    let follows_reasoning = draft.blocks.iter().any(|(_, block)| matches!(block, Block::Kept(_)));
    let kept = [("id", if follows_reasoning { text(&item.id) } else { "" }), ("phase", text(&item.phase))];
    let kept: std::collections::BTreeMap<_, _> = kept.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let fields = (!kept.is_empty()).then(|| raw(&kept));
    let content = item.content.unwrap_or_default();
    let block = match text(&item.kind) {
        "message" => {
            draft.refused |= content.iter().any(|part| part.refusal.is_some());
            let whole: String = content.iter().flat_map(|part| [text(&part.text), text(&part.refusal)]).collect();
            match draft.blocks.iter().position(|(mark, _)| *mark == UNFINISHED).map(|at| draft.blocks.remove(at)) {
                Some((_, Block::Text { text, .. })) => Block::Text { text, fields },
                _ => {
                    on_text(&whole);
                    Block::Text { text: whole, fields }
                }
            }
        }
        "function_call" => {
            let owned = |string| text(string).to_owned();
            Block::Call { id: owned(&item.call_id), name: owned(&item.name), arguments: owned(&item.arguments), fields }
        }
        // Nothing is stored on the server, so reasoning that does not carry its content cannot be sent back.
        "reasoning" if item.encrypted_content.is_some() || !content.is_empty() => Block::Kept(json.to_owned()),
        _ => return Ok(()),
    };
    draft.blocks.push((FINISHED, block));
    Ok(())
}
