//! Builds a reply from a vendor's events, and meters it.

use remit_core::{
    model::{Dialect, ModelSpec},
    transcript::{Native, Reply, ToolCall},
};

use crate::{
    Billed, Failure, Retry,
    dialect::{Layout, Piece, anthropic, chat, responses},
    draft::{Block, Draft, MAX_BLOCKS, OnText, Stop, raw},
    meter,
};

#[derive(Clone, Debug)]
pub struct Completion {
    /// Its calls are to be run only if `stop` is [`Stop::ToolUse`].
    pub reply: Reply,
    pub stop: Stop,
    pub billed: Billed,
}

/// Reads one reply, given as the data of its events or as one body.
pub struct Decoder<'a> {
    model: &'a ModelSpec,
    draft: Draft,
}

impl<'a> Decoder<'a> {
    pub fn new(model: &'a ModelSpec) -> Self {
        Self { model, draft: Draft::default() }
    }

    /// Reads the data of one event of a stream.
    pub fn event(&mut self, data: &[u8], on_text: &mut (dyn FnMut(&str) + Send)) -> Result<(), Failure> {
        match (data.trim_ascii(), self.model.dialect) {
            (b"", _) => Ok(()),
            (b"[DONE]", _) => {
                self.draft.ended = true;
                Ok(())
            }
            (data, Dialect::Anthropic) => self.read(anthropic::read_event, data, on_text),
            (data, Dialect::OpenaiResponses) => self.read(responses::read_event, data, on_text),
            (data, Dialect::OpenaiChat) => self.read(chat::read_chunk, data, on_text),
        }
    }

    /// Reads a reply that was not streamed.
    pub fn whole(&mut self, body: &[u8], on_text: &mut (dyn FnMut(&str) + Send)) -> Result<(), Failure> {
        match self.model.dialect {
            Dialect::Anthropic => self.read(anthropic::read_whole, body, on_text),
            Dialect::OpenaiResponses => self.read(responses::read_whole, body, on_text),
            Dialect::OpenaiChat => self.read(chat::read_chunk, body, on_text),
        }
    }

    fn read(
        &mut self,
        reader: fn(&mut Draft, &str, OnText) -> serde_json::Result<()>,
        data: &[u8],
        on_text: OnText,
    ) -> Result<(), Failure> {
        let problem = match reader(&mut self.draft, &String::from_utf8_lossy(data), on_text) {
            Ok(()) if self.draft.blocks.len() <= MAX_BLOCKS => return Ok(()),
            Ok(()) => format!("the reply has over {MAX_BLOCKS} parts"),
            // It began in the right dialect, so something on the way has spoilt it.
            Err(cause) if self.draft.began => return Err(Failure::broken(format!("the reply is garbled: {cause}"))),
            Err(cause) => format!("the reply is not in the {} dialect: {cause}", self.model.dialect),
        };
        Err(Failure { retry: Retry::Never, ..Failure::broken(problem) })
    }

    /// Whether the vendor has said why the model stopped.
    pub fn has_stopped(&self) -> bool {
        self.draft.stop.is_some()
    }

    /// Whether the vendor has sent all that it will.
    pub fn has_ended(&self) -> bool {
        self.draft.ended || self.draft.error.is_some()
    }

    /// Ends a reply whose server has run past the output limit.
    pub(crate) fn cut_at_limit(&mut self) {
        self.draft.stop.get_or_insert(Stop::Length);
    }

    /// What the call has cost if nothing more arrives.
    pub fn billed(&self) -> Billed {
        let draft = &self.draft;
        // Some servers send zeros where they have not counted.
        match draft.usage.filter(|usage| draft.usage_is_final && usage.total() > 0) {
            Some(usage) => {
                // In Chat, only OpenRouter's `cost` is known to be dollars.
                let trusted = self.model.dialect != Dialect::OpenaiChat || self.model.provider() == "openrouter";
                let cost =
                    draft.charged.filter(|_| trusted).unwrap_or_else(|| meter::cost(self.model, &usage, draft.served));
                Billed::Reported { usage, cost }
            }
            None if draft.error.is_some() && !draft.began => Billed::Nothing,
            None => Billed::Unknown,
        }
    }

    /// The calls have the vendor's own ids, which may be missing or repeated.
    pub fn finish(self) -> Result<Completion, Failure> {
        let billed = self.billed();
        let Draft { mut blocks, usage, stop, error, reasoning, .. } = self.draft;
        if let Some(error) = error {
            return Err(Failure::from_event(&error, billed));
        }
        let stop = stop.ok_or_else(|| Failure { billed, ..Failure::broken("the reply ended before it was whole") })?;
        if !reasoning.is_empty() {
            blocks.insert(0, (None, Block::Kept(raw(&reasoning))));
        }
        let (mut reply, mut pieces) = (Reply::default(), Vec::new());
        for (_, block) in blocks {
            pieces.push(match block {
                Block::Text { text, fields } => {
                    reply.text.push_str(&text);
                    Piece::Text { bytes: text.len(), fields }
                }
                Block::Call { id, name, arguments, fields } => {
                    reply.calls.push(ToolCall { id: None, provider_id: id, name, arguments });
                    Piece::Call { fields }
                }
                // A thought that was cut before its signature would be refused.
                Block::Thinking { signature, .. } if signature.is_empty() && stop != Stop::End => continue,
                Block::Thinking { thinking, signature } => Piece::Kept(raw(
                    &serde_json::json!({ "type": "thinking", "thinking": thinking, "signature": signature }),
                )),
                Block::Kept(json) => Piece::Kept(json),
            });
        }
        if pieces.iter().any(Piece::is_vendors_own) {
            let layout = Layout { output_tokens: usage.map_or(0, |usage| usage.output_tokens), pieces };
            reply.native = Some(Native { dialect: self.model.dialect, json: raw(&layout).get().to_owned() });
        }
        // Gemini says `stop` after calls.
        let stop = if stop == Stop::End && !reply.calls.is_empty() { Stop::ToolUse } else { stop };
        Ok(Completion { reply, stop, billed })
    }
}
