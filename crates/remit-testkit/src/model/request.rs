//! A request as tests see it, the same in every dialect.

use axum::{body::Bytes, http::HeaderMap};
use remit_core::model::{Dialect, Usage};
use serde_json::Value;

use super::read::{Block, Prompt, Role};

/// What an image or a PDF is billed as.
const MEDIA_TOKENS: u64 = 1_500;

#[derive(Clone, Debug)]
pub struct Request {
    pub dialect: Dialect,
    /// Without the provider's name.
    pub model: String,
    pub system: String,
    /// Each text of the user's, in order.
    pub user_texts: Vec<String>,
    /// One for each assistant message.
    pub assistant_texts: Vec<String>,
    /// The name and arguments of each earlier call.
    pub calls: Vec<(String, Value)>,
    pub results: Vec<ToolResult>,
    /// The media type of each image and PDF, from the user or from tools.
    pub media: Vec<String>,
    /// Each thought that was sent back.
    pub thinking: Vec<String>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub max_output: Option<u32>,
    pub service_tier: Option<String>,
    /// Assistant messages so far.
    pub turn: usize,
    /// One for four bytes of text.
    pub prompt_tokens: u64,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Why it was refused as invalid. The script does not see such requests.
    pub refused: Option<String>,
    /// What its answer was billed as, reported or not. Zero while the script looks at it.
    pub billed: Usage,
    pub billed_micro_usd: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    /// The name of the tool that was called.
    pub tool: String,
    pub text: String,
    /// Only the Anthropic dialect carries this.
    pub is_error: bool,
    /// The turn that made the call.
    pub turn: usize,
}

impl Request {
    pub(super) fn new(dialect: Dialect, prompt: &Prompt, headers: HeaderMap, body: Bytes) -> Self {
        let mut request = Self {
            dialect,
            model: prompt.model.to_owned(),
            system: prompt.system.join("\n"),
            user_texts: Vec::new(),
            assistant_texts: Vec::new(),
            calls: Vec::new(),
            results: Vec::new(),
            media: Vec::new(),
            thinking: Vec::new(),
            tools: prompt.tools.iter().map(|tool| tool.name.to_owned()).collect(),
            max_output: prompt.max_output.map(|limit| limit.min(u32::MAX.into()) as u32),
            service_tier: prompt.service_tier.map(str::to_owned),
            turn: 0,
            prompt_tokens: 0,
            headers,
            body,
            refused: None,
            billed: Usage::default(),
            billed_micro_usd: 0,
        };
        let mut bytes = request.system.len() + prompt.tools.iter().map(|tool| tool.definition.len()).sum::<usize>();
        let mut open = Vec::new();
        for message in &prompt.messages {
            if message.role == Role::Assistant {
                request.assistant_texts.push(String::new());
                request.turn += 1;
                open.clear();
            }
            for block in &message.blocks {
                bytes += block.bytes();
                request.note(message.role, block, &mut open);
            }
        }
        request.prompt_tokens = bytes.div_ceil(4) as u64 + MEDIA_TOKENS * request.media.len() as u64;
        request
    }

    fn note<'a>(&mut self, role: Role, block: &'a Block, open: &mut Vec<(&'a str, &'a str)>) {
        match block {
            Block::Text(text) => match self.assistant_texts.last_mut().filter(|_| role == Role::Assistant) {
                Some(said) => said.push_str(text),
                None => self.user_texts.push((*text).to_owned()),
            },
            Block::Media(media_type) => self.media.push((*media_type).to_owned()),
            Block::Thinking { text, .. } => self.thinking.push((*text).to_owned()),
            Block::Call { id, name, input } => {
                open.push((id, name));
                self.calls.push(((*name).to_owned(), input.clone()));
            }
            Block::Result { id, text, is_error } => self.results.push(ToolResult {
                tool: open.iter().find(|(open, _)| open == id).map_or("", |(_, name)| name).to_owned(),
                text: text.clone(),
                is_error: *is_error,
                turn: self.turn.saturating_sub(1),
            }),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("a request is JSON")
    }

    pub fn last_user_text(&self) -> &str {
        self.user_texts.last().map_or("", String::as_str)
    }

    /// The results of the calls of the turn before this one.
    pub fn last_results(&self) -> &[ToolResult] {
        &self.results[self.results.partition_point(|result| result.turn + 1 < self.turn)..]
    }

    /// Whether the system prompt, a user's text or a result holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        let results = self.results.iter().map(|result| &result.text);
        self.user_texts.iter().chain(results).chain([&self.system]).any(|said| said.contains(text))
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name == tool)
    }
}
