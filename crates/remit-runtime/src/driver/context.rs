//! The conversation that a driver sends, kept in step with the stored transcript, and its compaction.

use remit_core::{
    Result,
    id::TaskId,
    reserve::DEFAULT_OUTPUT,
    spec::RunSpec,
    transcript::{Entry, ToolCall, clip},
};
use remit_models::Conversation;
use remit_store::{Slot, Tx};

use crate::{
    Remit, prompt,
    retry::persist,
    state::{
        Run,
        step::Offer,
        transcript::{self, Entries},
    },
};

/// A guess on the safe side, for text that no provider has counted.
const BYTES_PER_TOKEN: usize = 3;
/// The most of one entry that the summariser reads.
const SUMMARISED_ENTRY: usize = 8 << 10;

pub(super) struct Stored {
    entries: Entries,
    reported: Option<(Slot, u64)>,
}

pub(super) fn read(tx: &mut Tx, task: TaskId) -> Result<Stored> {
    Ok(Stored { reported: tx.task(task)?.transcript.reported, entries: transcript::working(tx, task)? })
}

pub(super) struct Context {
    pub(super) conversation: Conversation,
    /// The first slot that the conversation does not hold.
    next: Slot,
    /// The slot and the calls of the latest reply.
    reply: Slot,
    pub(super) calls: Vec<ToolCall>,
    /// Estimated tokens past which the transcript is compacted.
    room: u64,
    pub(super) compaction: Compaction,
}

pub(super) enum Compaction {
    /// Only the estimate can call for one.
    Unplanned,
    /// The provider has said that the context is full.
    Demanded,
    /// The next call asks for a summary of everything before this slot.
    Planned(Slot, Box<Conversation>),
    /// There is nothing to summarise until the model has replied again.
    Futile,
    /// The summary is in, and the conversation must be read again.
    Done,
}

impl Context {
    pub(super) fn new(spec: &RunSpec, stored: Stored) -> Self {
        let model = &spec.model;
        let output = model.max_output.min(DEFAULT_OUTPUT).min(model.context / 4);
        let mut context = Self {
            conversation: Conversation::new(model, &spec.system, &spec.tools),
            next: stored.entries.first().map_or(0, |(slot, _)| *slot),
            reply: 0,
            calls: Vec::new(),
            room: u64::from(model.context - output) * 9 / 10,
            compaction: Compaction::Unplanned,
        };
        for (slot, entry) in stored.entries {
            if let Some((_, tokens)) = stored.reported.filter(|(reply, _)| *reply == slot) {
                context.conversation.reported(tokens);
            }
            context.push(entry.as_ref());
        }
        context
    }

    pub(super) fn push(&mut self, entry: Option<&Entry>) {
        if let Some(Entry::Assistant(reply)) = entry {
            (self.reply, self.calls, self.compaction) = (self.next, reply.calls.clone(), Compaction::Unplanned);
        }
        entry.into_iter().for_each(|entry| self.conversation.push(entry));
        self.next += 1;
    }

    /// Whether the result of the call at `index` is the next entry. If not, it is read back with those before it.
    pub(super) fn awaits(&self, index: usize) -> bool {
        self.next == self.reply + 1 + index as Slot
    }

    pub(super) fn has_every_result(&self) -> bool {
        self.awaits(self.calls.len())
    }

    fn is_full(&self) -> bool {
        match self.compaction {
            Compaction::Unplanned => self.conversation.estimated_tokens() > self.room,
            Compaction::Demanded => true,
            _ => false,
        }
    }

    pub(super) fn offer(&self) -> Option<Offer> {
        let conversation = match &self.compaction {
            Compaction::Planned(_, summariser) => summariser,
            Compaction::Done => return None,
            _ if self.is_full() => return None,
            _ => &self.conversation,
        };
        Some(Offer { next: self.next, quote: conversation.quote() })
    }

    pub(super) async fn catch_up(&mut self, remit: &Remit, run: &Run) -> Result<()> {
        let (org, task, next) = (run.org, run.task, self.next);
        if let Compaction::Done = self.compaction {
            *self = Self::new(&run.spec, persist(remit, || remit.store.read(org, move |tx| read(tx, task))).await?);
            self.compaction = Compaction::Futile;
            return Ok(());
        }
        let added =
            persist(remit, || remit.store.read(org, move |tx| transcript::read(tx, task, next, u32::MAX))).await?;
        added.iter().for_each(|(_, entry)| self.push(entry.as_ref()));
        if self.is_full() {
            let entries = persist(remit, || remit.store.read(org, move |tx| transcript::working(tx, task))).await?;
            self.compaction = self.plan(&run.spec, &entries);
        }
        Ok(())
    }

    fn plan(&self, spec: &RunSpec, entries: &Entries) -> Compaction {
        let room = self.room as usize * BYTES_PER_TOKEN;
        let Some(cut) = cut(entries, room / 4) else { return Compaction::Futile };
        let account: Vec<_> = entries[..cut].iter().filter_map(|(_, entry)| entry.as_ref().map(render)).collect();
        let mut summariser = Conversation::new(&spec.model, prompt::SUMMARISE, &[]);
        summariser.push(&Entry::user(ends(&account.join("\n\n"), room * 2 / 3)));
        Compaction::Planned(entries.get(cut).map_or(self.next, |(slot, _)| *slot), Box::new(summariser))
    }
}

/// How many entries to summarise, so that at most `keep` bytes stand and no call is parted from its result.
fn cut(entries: &Entries, keep: usize) -> Option<usize> {
    let first_reply = entries.iter().position(|(_, entry)| matches!(entry, Some(Entry::Assistant(_))))?;
    let (mut cut, mut kept) = (entries.len(), 0);
    for (index, (_, entry)) in entries.iter().enumerate().skip(first_reply + 1).rev() {
        kept += entry.as_ref().map_or(0, |entry| serde_json::to_vec(entry).map_or(0, |json| json.len()));
        if kept > keep {
            break;
        }
        if !matches!(entry, Some(Entry::Tool(_))) {
            cut = index;
        }
    }
    Some(cut)
}

/// An entry as plain text, which every vendor takes whatever was signed.
fn render(entry: &Entry) -> String {
    let text = ends(&entry.text(), SUMMARISED_ENTRY);
    match entry {
        Entry::User { .. } => format!("User: {}", entry.text()),
        Entry::Tool(_) => format!("Result: {text}"),
        Entry::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!("\nCall: {} {}", call.name, ends(&call.arguments, SUMMARISED_ENTRY)));
            format!("Agent: {text}{}", calls.collect::<String>())
        }
    }
}

/// The start and the end of `text`, in about `max` bytes.
fn ends(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    clip(text, max / 3) + &text[text.ceil_char_boundary(text.len() - max * 2 / 3)..]
}

#[cfg(test)]
mod tests {
    use remit_core::transcript::{Output, Reply, ToolResult};
    use remit_store::mint;

    use super::*;

    #[test]
    fn no_cut_parts_a_call_from_its_result() {
        let mut entries = vec![Entry::user("do it")];
        for calls in [3, 1, 0, 4, 2] {
            let call = ToolCall { id: None, provider_id: "p".into(), name: "Read".into(), arguments: "{}".into() };
            entries.push(Entry::Assistant(Reply { calls: vec![call; calls], ..Reply::default() }));
            let result =
                ToolResult { tool_call_id: mint(), provider_id: "p".into(), output: Output::ok("x".repeat(50)) };
            entries.extend(vec![Entry::Tool(result); calls]);
            entries.extend((calls == 0).then(|| Entry::user("go on")));
        }
        let entries: Entries = (0..).zip(entries.into_iter().map(Some)).collect();
        let cuts: std::collections::BTreeSet<_> = (0..5_000).filter_map(|keep| cut(&entries, keep)).collect();
        assert_eq!(Vec::from_iter(cuts), [5, 7, 8, 9, 14, 17]);
    }
}
