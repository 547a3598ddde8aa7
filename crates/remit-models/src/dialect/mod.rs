//! The three wire formats. Each module writes requests and reads replies; this one holds what they share.

pub mod anthropic;
pub mod chat;
pub mod responses;

use std::borrow::Cow;

use remit_core::{tool::Tool, transcript::Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

use crate::media::Media;

const MAX_IDENTIFIER: usize = 64;

/// The JSON of a request, written front to back.
#[derive(Default)]
pub struct Writer {
    pub out: String,
    /// Chat: media of tool results, which must wait for a user message after the last result.
    pub deferred: String,
    /// Anthropic: the last message is the user's, and is open for more blocks.
    pub in_user_message: bool,
}

/// A part of a user's message or a tool's result.
pub enum Shown<'a> {
    Text(Cow<'a, str>),
    Media(Media<'a>),
}

/// A part of a reply, valid to send back. `fields` is empty, or JSON fields after a comma.
pub enum Said<'a> {
    Kept(&'a str),
    Text { text: &'a str, fields: String },
    Call { id: &'a str, name: Cow<'a, str>, arguments: Cow<'a, str>, fields: String },
}

/// A reply's native form: what only its vendor understands, and where the text and calls stand among that.
#[derive(Default, Serialize, Deserialize)]
pub struct Layout {
    pub output_tokens: u64,
    pub pieces: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Kept(Box<RawValue>),
    /// The next `bytes` of the reply's text.
    Text {
        bytes: usize,
        fields: Option<Box<RawValue>>,
    },
    /// The reply's next call.
    Call {
        fields: Option<Box<RawValue>>,
    },
}

/// A string of a reply, borrowed unless it has escapes.
#[derive(Default, Deserialize)]
pub struct Str<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Servers write an absent string as null, or leave it out.
pub fn text<'a>(string: &'a Option<Str>) -> &'a str {
    string.as_ref().map_or("", |string| &string.0)
}

impl Writer {
    pub fn len(&self) -> usize {
        self.out.len() + self.deferred.len()
    }

    /// Adds an element to the list that is open.
    pub fn item(&mut self, pieces: &[&str]) {
        if !self.out.ends_with('[') {
            self.out.push(',');
        }
        self.out.extend(pieces.iter().copied());
    }

    /// Adds the field `tools`, if there are any.
    pub fn tools(&mut self, tools: &[Tool], describe: impl Fn(&str, &str, Value) -> Value) {
        if !tools.is_empty() {
            let described = tools.iter().map(|tool| describe(tool.offered_name(), &tool.description, schema(tool)));
            self.out += &format!(r#","tools":{}"#, Value::from_iter(described));
        }
    }
}

impl Shown<'_> {
    pub fn media(&self) -> Option<&Media<'_>> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }
}

impl Piece {
    pub fn is_vendors_own(&self) -> bool {
        !matches!(self, Self::Text { fields: None, .. } | Self::Call { fields: None })
    }
}

pub fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("strings serialise")
}

/// The parts as a JSON list.
pub fn list(parts: &[Shown], encode: impl Fn(&Shown) -> String) -> String {
    format!("[{}]", parts.iter().map(encode).collect::<Vec<_>>().join(","))
}

/// The parts' text as one JSON string, with the names of any files.
pub fn words(parts: &[Shown]) -> String {
    let words = parts.iter().map(|part| match part {
        Shown::Text(text) => Cow::Borrowed(&**text),
        Shown::Media(media) => format!("[The file {:?} follows in the next message.]", media.name).into(),
    });
    quoted(&words.collect::<Vec<_>>().join("\n"))
}

/// One string where there is only text, which every server takes, else a list.
pub fn content(parts: &[Shown], encode: impl Fn(&Shown) -> String) -> String {
    if parts.iter().any(|part| part.media().is_some()) { list(parts, encode) } else { words(parts) }
}

/// Whether every vendor takes this as the name or the id of a call.
pub fn is_identifier(text: &str) -> bool {
    (1..=MAX_IDENTIFIER).contains(&text.len()) && text.chars().all(is_identifier_char)
}

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Puts a reply's text and calls where its layout had them, and after that whatever the layout does not name.
pub fn arrange<'a>(reply: &'a Reply, layout: &'a Layout) -> Vec<Said<'a>> {
    let spliced = |fields: &Option<Box<RawValue>>| fields.as_ref().map_or(String::new(), |raw| splice(raw.get()));
    let (mut rest, mut calls, mut said) = (reply.text.as_str(), reply.calls.iter(), Vec::new());
    let call = |call: &'a remit_core::transcript::ToolCall, fields| Said::Call {
        id: &call.provider_id,
        name: valid_name(&call.name),
        arguments: valid_arguments(&call.arguments),
        fields,
    };
    for piece in &layout.pieces {
        match piece {
            Piece::Kept(json) => said.push(Said::Kept(json.get())),
            Piece::Text { bytes, fields } => {
                let (text, after) = rest.split_at_checked(*bytes).unwrap_or((rest, ""));
                said.push(Said::Text { text, fields: spliced(fields) });
                rest = after;
            }
            Piece::Call { fields } => said.extend(calls.next().map(|next| call(next, spliced(fields)))),
        }
    }
    said.push(Said::Text { text: rest, fields: String::new() });
    said.extend(calls.map(|next| call(next, String::new())));
    said.retain(|part| !matches!(part, Said::Text { text, .. } if text.trim().is_empty()));
    // Vendors refuse a message that is empty or that ends in a thought.
    if matches!(said.last(), None | Some(Said::Kept(_))) {
        said.push(Said::Text { text: "(no reply)", fields: String::new() });
    }
    said
}

/// The fields of a JSON object, ready to follow another field.
pub fn splice(object: &str) -> String {
    let fields = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).filter(|fields| !fields.is_empty());
    fields.map_or(String::new(), |fields| format!(",{fields}"))
}

fn valid_name(name: &str) -> Cow<'_, str> {
    match name {
        name if is_identifier(name) => name.into(),
        "" => "unnamed".into(),
        name => name.chars().map(|c| if is_identifier_char(c) { c } else { '_' }).take(MAX_IDENTIFIER).collect(),
    }
}

/// Servers parse the arguments of earlier calls, so broken ones go back as a string inside an object.
fn valid_arguments(arguments: &str) -> Cow<'_, str> {
    match arguments.trim() {
        "" => "{}".into(),
        _ if serde_json::from_str::<Map<String, Value>>(arguments).is_ok() => arguments.into(),
        _ => json!({ "invalid_arguments": arguments }).to_string().into(),
    }
}

/// A tool's schema as a plain object: alternatives at its top fail the whole request. The gate checks the original.
fn schema(tool: &Tool) -> Value {
    let mut schema = tool.schema.as_object().cloned().unwrap_or_default();
    let properties_of = |schema: Option<&Value>| schema.and_then(Value::as_object).cloned().unwrap_or_default();
    let mut properties = properties_of(schema.get("properties"));
    for keyword in ["oneOf", "anyOf", "allOf", "not", "enum", "$schema"] {
        for branch in schema.remove(keyword).iter().filter_map(Value::as_array).flatten() {
            for (name, property) in properties_of(branch.get("properties")) {
                properties.entry(name).or_insert(property);
            }
        }
    }
    schema.extend([("type".to_owned(), json!("object")), ("properties".to_owned(), properties.into())]);
    schema.into()
}
