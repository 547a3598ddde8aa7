//! A model as a spec freezes it, and what its calls use.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Micros, label::Label};

/// A multiplier of one. Multipliers are whole millionths.
pub const FULL_RATE: u32 = 1_000_000;

crate::keywords! {
    pub enum Dialect {
        Anthropic = "anthropic",
        OpenaiResponses = "openai-responses",
        OpenaiChat = "openai-chat",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelSpec {
    /// `provider/model`.
    pub slug: String,
    pub dialect: Dialect,
    /// Tokens that one call can hold.
    pub context: u32,
    /// What its vendor would take, where the configuration has lowered `context`. It bounds the reserve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub listed_context: Option<u32>,
    pub max_output: u32,
    /// Whether it can be shown images.
    pub images: bool,
    /// Whether it can be shown PDFs.
    pub pdfs: bool,
    /// By rising size of prompt. A model without prices costs nothing.
    pub prices: Vec<Tier>,
    /// What the completion window multiplies prices by, in millionths.
    pub window_rate: u32,
    /// What the provider multiplies prices by if it keeps a call within one region, in millionths.
    pub regional_rate: u32,
    /// Further fields of every request, such as the window's service tier.
    #[schema(value_type = Object)]
    pub request: Map<String, Value>,
}

/// The prices of a million tokens of each kind. They apply to the whole of a call whose prompt is longer than `above`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tier {
    pub above: u32,
    pub input: Micros,
    pub output: Micros,
    pub cache_read: Micros,
    pub cache_write: Micros,
    pub cache_write_long: Micros,
}

impl ModelSpec {
    /// A model that costs nothing and is shown everything.
    pub fn free(slug: &str, dialect: Dialect, context: u32, max_output: u32) -> Self {
        Self {
            slug: slug.to_owned(),
            dialect,
            context,
            listed_context: None,
            max_output,
            images: true,
            pdfs: true,
            prices: Vec::new(),
            window_rate: FULL_RATE,
            regional_rate: FULL_RATE,
            request: Map::new(),
        }
    }

    /// Bounds a prompt by what its vendor would take.
    pub fn at_most_context(&self, tokens: u64) -> u64 {
        tokens.min(self.listed_context.unwrap_or(0).max(self.context).into())
    }

    pub fn provider(&self) -> &str {
        self.slug.split_once('/').map_or("", |(provider, _)| provider)
    }

    /// The name that the provider knows it by.
    pub fn name(&self) -> &str {
        self.slug.split_once('/').map_or(&self.slug, |(_, name)| name)
    }

    pub fn label(&self) -> Label {
        Label::configured(&self.slug)
    }
}

/// Tokens of one call, in five kinds that do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub cache_write_long_tokens: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        [self.cache_read_tokens, self.cache_write_tokens, self.cache_write_long_tokens]
            .into_iter()
            .fold(self.input_tokens, u64::saturating_add)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output_tokens)
    }
}
