//! A model as a spec freezes it, and what its calls use.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::label::Label;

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
    pub max_output: u32,
}

impl ModelSpec {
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
