//! What was said in a task, in no vendor's dialect.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use crate::{id::CallId, model::Dialect};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Entry {
    User {
        parts: Vec<Part>,
    },
    Assistant(Reply),
    /// Results follow their reply in the order of its calls, one for each.
    Tool(ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
    },
    /// A PNG, JPEG, GIF or WebP image or a PDF, in base64.
    Media {
        name: String,
        media_type: String,
        data: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The reply as the vendor must get it back, with signed thinking. Absent once the history before it has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Native {
    pub dialect: Dialect,
    /// JSON, kept as text so that no byte of it changes.
    pub json: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    /// Remit's own id for the call, set when the reply is stored. Providers repeat theirs.
    pub id: Option<CallId>,
    /// The id that the provider knows the call by.
    pub provider_id: String,
    /// The name as the model wrote it.
    pub name: String,
    /// The arguments as the model wrote them, which may not be JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ToolResult {
    pub tool_call_id: CallId,
    pub provider_id: String,
    #[serde(flatten)]
    pub output: Output,
}

/// What a tool gives back to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub parts: Vec<Part>,
    pub is_error: bool,
}

impl Entry {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { parts: vec![Part::text(text)] }
    }

    /// The entry's words, without media or calls.
    pub fn text(&self) -> String {
        match self {
            Self::User { parts } => text_of(parts),
            Self::Assistant(reply) => reply.text.clone(),
            Self::Tool(result) => result.output.text(),
        }
    }
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

impl Output {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { parts: vec![Part::text(text)], is_error: false }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { parts: vec![Part::text(text)], is_error: true }
    }

    pub fn text(&self) -> String {
        text_of(&self.parts)
    }
}

impl ToolCall {
    /// The arguments as a value. None at all mean `{}`; broken ones are never repaired.
    pub fn input(&self) -> serde_json::Result<Value> {
        crate::input::check_shape(self.arguments.as_bytes()).map_err(serde::de::Error::custom)?;
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}

impl Native {
    pub fn raw(&self) -> serde_json::Result<&RawValue> {
        serde_json::from_str(&self.json)
    }
}

fn text_of(parts: &[Part]) -> String {
    let words = parts.iter().map(|part| match part {
        Part::Text { text } => text.clone(),
        Part::Media { name, media_type, .. } => format!("[{media_type}: {name}]"),
    });
    words.collect::<Vec<_>>().join("\n")
}

/// At most `max` bytes of `text`, with a mark where it was cut.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max { text.to_owned() } else { format!("{}[…]", &text[..text.floor_char_boundary(max)]) }
}

/// The type of a file that models can be shown, by its first bytes.
pub fn media_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
        _ => None,
    }
}
