//! What the vendors require of a well-formed conversation.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use remit_core::model::Dialect;

use super::read::{Block, Checked, Prompt, Role, ensure};

/// Signs thoughts. Anthropic's signatures cover everything before them, earlier signatures included.
#[derive(Clone, Default)]
pub struct Signer(DefaultHasher);

impl Signer {
    pub fn sign(&self, thinking: &str) -> String {
        let mut hasher = self.0.clone();
        thinking.hash(&mut hasher);
        format!("sig{:016x}", hasher.finish())
    }

    fn cover(&mut self, dialect: Dialect, prefix: impl Hash) {
        if dialect == Dialect::Anthropic {
            prefix.hash(&mut self.0);
        }
    }
}

/// Returns the signer for the answer.
pub fn check(dialect: Dialect, prompt: &Prompt) -> Checked<Signer> {
    let (mut signer, mut names) = (Signer::default(), HashSet::new());
    signer.cover(dialect, &prompt.system);
    for tool in &prompt.tools {
        identifier("tool name", tool.name)?;
        ensure(names.insert(tool.name), "tool names must be unique")?;
        ensure(tool.schema.is_null() || tool.schema["type"] == "object", "a tool's schema must be of type object")?;
        let plain = ["oneOf", "anyOf", "allOf"].iter().all(|keyword| tool.schema.get(keyword).is_none());
        ensure(plain, "a tool's schema cannot have oneOf, allOf or anyOf at the top level")?;
        signer.cover(dialect, &tool.definition);
    }
    ensure(prompt.max_output != Some(0), "the output limit must be at least 1")?;
    let ends = [prompt.messages.first(), prompt.messages.last()];
    let by_user = ends.into_iter().all(|message| message.is_some_and(|message| message.role == Role::User));
    ensure(by_user, "the conversation must start and end with a user message")?;

    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    for message in &prompt.messages {
        let is_user = message.role == Role::User;
        ensure(is_user || open.is_empty(), "a tool call has no result")?;
        let unfinished = matches!(message.blocks.last(), None | Some(Block::Thinking { .. }));
        ensure(!unfinished, "a message cannot be empty or end in thinking")?;
        for block in &message.blocks {
            match block {
                Block::Text(_) if is_user => ensure(open.is_empty(), "a tool call has no result right after it")?,
                Block::Text(_) | Block::Media(_) => {}
                Block::Thinking { text, signature } => {
                    ensure(
                        signer.sign(text) == *signature,
                        "invalid signature: the thinking or what precedes it changed",
                    )?;
                }
                Block::Call { id, name, input } => {
                    identifier("call id", id).and(identifier("name of a called tool", name))?;
                    ensure(!is_user && input.is_object(), "a call must be the assistant's, with an object as input")?;
                    ensure(ids.insert(id), "call ids must be unique")?;
                    open.push(id);
                }
                Block::Result { id, .. } => {
                    let position = open.iter().position(|open| *open == id).filter(|_| is_user);
                    open.remove(position.ok_or_else(|| format!("the result for {id} follows no such call"))?);
                }
            }
            signer.cover(dialect, (message.role, block));
        }
        ensure(!is_user || open.is_empty(), "a tool call has no result")?;
    }
    Ok(signer)
}

fn identifier(what: &str, text: &str) -> Checked {
    let valid = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    if valid && (1..=64).contains(&text.len()) { Ok(()) } else { Err(format!("{text:?} is not a valid {what}")) }
}
