//! The messages of a request: what they can cost, the results that they report, and what the model must see in them.
//!
//! A denied call carries its original inside it, so it is put back from the request alone, after any restart.

use std::{borrow::Cow, collections::HashMap};

use remit_core::{
    Result,
    model::{Dialect, ModelSpec},
    transcript::Output,
};
use serde_json::{Value, json, value::RawValue};

use super::{
    DENIED, each,
    field::{read, unless},
    payload, words,
};
use crate::media::Media;

/// What a harness says that a call gave.
pub struct Reported {
    pub provider_id: String,
    pub output: Output,
}

/// Words of the user's that follow the result of a call, and which the harness knows nothing of.
#[derive(Clone)]
pub struct Note {
    pub after: String,
    pub text: String,
}

/// The tokens that media can become, and the bytes that they take.
type Weight = (u64, usize);

pub(super) struct History<'a> {
    model: &'a ModelSpec,
    notes: Vec<&'a Note>,
    /// Why each call that has no result yet was denied.
    denied: HashMap<String, Value>,
    /// What is to follow the message in hand.
    due: Vec<&'a str>,
    changed: bool,
    pub(super) results: Vec<Reported>,
}

impl<'a> History<'a> {
    pub(super) fn new(model: &'a ModelSpec, notes: &'a [Note]) -> Self {
        let (denied, due, results) = Default::default();
        Self { model, notes: notes.iter().collect(), denied, due, changed: false, results }
    }

    /// A message as it is to be sent, which is byte for byte unless something in it must change.
    pub(super) fn message<'m>(&mut self, raw: &'m RawValue) -> Result<(Cow<'m, str>, Weight)> {
        let mut message = Value::Object(read("messages", raw)?);
        self.changed = false;
        let kind = message["type"].as_str().unwrap_or("message").to_owned();
        if message["role"] == "assistant" || kind.ends_with("_call") {
            self.results.clear();
        }
        let weight = match kind.as_str() {
            "message" if message["role"] == "tool" => self.result(&mut message, "tool_call_id", "content")?,
            "message" => {
                unless(message["audio"].is_null(), "audio")?;
                for call in each(message.get_mut("tool_calls")) {
                    let id = words(&call["id"]).to_owned();
                    call.get_mut("function").into_iter().for_each(|function| self.restore(id.clone(), function));
                }
                self.content(message.get_mut("content"))?
            }
            "function_call" | "custom_tool_call" => {
                self.restore(words(&message["call_id"]).to_owned(), &mut message);
                (0, 0)
            }
            "function_call_output" | "custom_tool_call_output" => self.result(&mut message, "call_id", "output")?,
            "reasoning" => (0, 0),
            other => unless(false, &format!("the item {other}")).map(|()| (0, 0))?,
        };
        let mut after = String::new();
        for text in self.due.drain(..) {
            match message.get_mut("content").and_then(Value::as_array_mut) {
                Some(blocks) if self.model.dialect == Dialect::Anthropic => {
                    blocks.push(json!({"type": "text", "text": text}))
                }
                _ => after += &format!(",{}", json!({"role": "user", "content": text})),
            }
            self.changed = true;
        }
        Ok((if self.changed { format!("{message}{after}").into() } else { raw.get().into() }, weight))
    }

    pub(super) fn content(&mut self, content: Option<&mut Value>) -> Result<Weight> {
        let mut total = (0, 0);
        for part in each(content) {
            if let Some(note) = self.in_place_of(part) {
                (*part, self.changed) = (note, true);
            }
            let (tokens, bytes) = match words(&part["type"]) {
                "text" | "input_text" | "output_text" | "refusal" | "thinking" | "redacted_thinking" => continue,
                "tool_use" => {
                    self.restore(words(&part["id"]).to_owned(), part);
                    continue;
                }
                "tool_result" => self.result(part, "tool_use_id", "content")?,
                "document" if part["source"]["type"] == "text" => continue,
                "image" | "document" => {
                    self.weigh(part["source"]["data"].as_str().filter(|_| part["source"]["type"] == "base64"))?
                }
                "input_image" => self.picture(part, "image_url")?,
                "image_url" if part["image_url"].is_object() => self.picture(&mut part["image_url"], "url")?,
                "input_file" => self.file(part)?,
                "file" => self.file(&part["file"])?,
                other => unless(false, &format!("content of type {other:?}")).map(|()| (0, 0))?,
            };
            total = (total.0 + tokens, total.1 + bytes);
        }
        Ok(total)
    }

    /// What the model is told, where it cannot be shown this part.
    fn in_place_of(&self, part: &Value) -> Option<Value> {
        let kind = words(&part["type"]);
        let why = match kind {
            "image" | "input_image" | "image_url" if !self.model.images => "this model cannot see images",
            "document" | "input_file" | "file" if !self.model.pdfs && part["source"]["type"] != "text" => {
                "this model cannot read PDFs"
            }
            _ => return None,
        };
        let kind = if kind.starts_with("input_") { "input_text" } else { "text" };
        Some(json!({"type": kind, "text": format!("[A file is not shown: {why}.]")}))
    }

    fn picture(&mut self, image: &mut Value, url: &str) -> Result<Weight> {
        // `auto` lets newer models take the image at its full size, which has no small bound.
        if image["detail"].is_null() || image["detail"] == "auto" {
            (image["detail"], self.changed) = ("high".into(), true);
        }
        let (tokens, bytes) = self.weigh(inline(&image[url]).filter(|_| image["file_id"].is_null()))?;
        let bounded = image["detail"] == "high" || image["detail"] == "low";
        Ok((if bounded { tokens } else { self.model.context.into() }, bytes))
    }

    fn file(&self, file: &Value) -> Result<Weight> {
        self.weigh(inline(&file["file_data"]).filter(|_| file["file_id"].is_null() && file["file_url"].is_null()))
    }

    fn weigh(&self, data: Option<&str>) -> Result<Weight> {
        unless(data.is_some(), "a file by its URL or id")?;
        let data = data.unwrap_or_default();
        // Whether it can be read is the provider's to say. Only the context then bounds its cost.
        Ok((
            Media::check(self.model, "", data).map_or(self.model.context.into(), |media| media.most_tokens),
            data.len(),
        ))
    }

    /// Puts back what the model wrote, so that its signed thinking holds.
    fn restore(&mut self, id: String, call: &mut Value) {
        if call["name"] != DENIED {
            return;
        }
        let (field, nested) = (payload(call), call["type"] == "tool_use");
        let mut kept =
            if nested { call[field].clone() } else { serde_json::from_str(words(&call[field])).unwrap_or_default() };
        if !kept["name"].is_string() {
            return;
        }
        let arguments = kept["arguments"].take();
        // Servers parse the arguments of earlier calls, so broken ones go back as none.
        let parsed = serde_json::from_str(words(&arguments)).ok().filter(Value::is_object);
        call[field] = match parsed {
            parsed if nested => parsed.unwrap_or(json!({})),
            None if field == "arguments" => "{}".into(),
            _ => arguments,
        };
        call["name"] = kept["name"].take();
        if kept["namespace"].is_string() {
            call["namespace"] = kept["namespace"].take();
        }
        self.denied.insert(id, kept["reason"].take());
        self.changed = true;
    }

    fn result(&mut self, result: &mut Value, id: &str, field: &str) -> Result<Weight> {
        let provider_id = words(&result[id]).to_owned();
        if let Some(reason) = self.denied.remove(&provider_id) {
            (result[field], self.changed) = (reason, true);
            if self.model.dialect == Dialect::Anthropic {
                result["is_error"] = true.into();
            }
        }
        self.due.extend(self.notes.extract_if(.., |note| note.after == provider_id).map(|note| note.text.as_str()));
        let part =
            |part: &Value| part["text"].as_str().map_or_else(|| format!("[{}]", words(&part["type"])), str::to_owned);
        let text = match &result[field] {
            Value::Array(parts) => parts.iter().map(part).collect::<Vec<_>>().join("\n"),
            text => words(text).to_owned(),
        };
        let output = Output { is_error: result["is_error"] == true, ..Output::ok(text) };
        self.results.push(Reported { provider_id, output });
        self.content(result.get_mut(field))
    }
}

/// The base64 of a `data:` URL.
fn inline(url: &Value) -> Option<&str> {
    Some(url.as_str()?.strip_prefix("data:")?.split_once(";base64,")?.1)
}
