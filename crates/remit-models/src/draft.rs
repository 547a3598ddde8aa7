//! A reply while it is being read: what each dialect fills in, and the decoder finishes.

use remit_core::{Micros, model::Usage};
use serde_json::{Value, value::RawValue};

use crate::meter::Served;

/// Texts, thoughts and calls in one reply.
pub(crate) const MAX_BLOCKS: usize = 1_024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    ToolUse,
    /// The reply is unfinished.
    Length,
    Refusal,
}

/// What a dialect has read so far.
#[derive(Default)]
pub(crate) struct Draft {
    /// With the number that the vendor's later events name each by.
    pub blocks: Vec<(Option<u64>, Block)>,
    pub usage: Option<Usage>,
    /// Counts that come before the output is finished are no ground for a bill.
    pub usage_is_final: bool,
    pub served: Served,
    /// The charge, where the vendor states it.
    pub charged: Option<Micros>,
    /// The model has started work, so the call may cost something.
    pub began: bool,
    pub stop: Option<Stop>,
    /// Some of the text is a refusal.
    pub refused: bool,
    /// The vendor has sent its last event.
    pub ended: bool,
    pub error: Option<Value>,
    /// Chat's reasoning, as fields of the assistant's message.
    pub reasoning: serde_json::Map<String, Value>,
}

/// `fields` is an object of what else the vendor wants back with a block.
pub(crate) enum Block {
    Text {
        text: String,
        fields: Option<Box<RawValue>>,
    },
    Call {
        id: String,
        name: String,
        arguments: String,
        fields: Option<Box<RawValue>>,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    /// Goes back byte for byte.
    Kept(Box<RawValue>),
}

pub(crate) type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

impl Draft {
    pub fn block(&mut self, index: Option<u64>) -> Option<&mut Block> {
        // One event can hold any number of blocks, and their limit is checked only after it.
        self.blocks.iter_mut().rev().take(MAX_BLOCKS).find(|(known, _)| *known == index).map(|(_, block)| block)
    }

    /// Adds to the text block `index`, or starts it.
    pub fn write(&mut self, index: Option<u64>, delta: &str, on_text: OnText) {
        if delta.is_empty() {
            return;
        }
        on_text(delta);
        match self.block(index) {
            Some(Block::Text { text, .. }) => text.push_str(delta),
            _ => self.blocks.push((index, Block::Text { text: delta.to_owned(), fields: None })),
        }
    }
}

pub(crate) fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("maps with string keys serialise")
}
