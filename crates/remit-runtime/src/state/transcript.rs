//! Reading stored content as the entries that a model sees, and adding to what it will see next.

use remit_core::{
    Result,
    event::Fact,
    id::TaskId,
    label::Author,
    transcript::{Entry, clip},
};
use remit_store::{Attachment, Content, Slot, Tx};

use super::files;

/// The slot of a task's memory, if it has one.
pub(crate) const RECALL: Slot = 0;
const RECALLED_TASKS: u32 = 10;
const RECALLED_REQUEST: usize = 600;
const RECALLED_RESULT: usize = 1_200;

/// A stretch of transcript. An entry is absent where its slot says nothing to the model.
pub(crate) type Entries = Vec<(Slot, Option<Entry>)>;

/// Puts words before the model at its next turn.
pub(crate) fn tell(tx: &mut Tx, task: TaskId, author: Author, text: String) -> Result<()> {
    let digest = tx.key(task)?.digest(&text);
    post(tx, task, &Content::Entry(Entry::user(text)))
        .and_then(|slot| tx.record(task, Fact::Message { author, digest }, Some(slot)))
}

pub(crate) fn notice(tx: &mut Tx, task: TaskId, text: impl Into<String>) -> Result<()> {
    tell(tx, task, Author::platform(), text.into())
}

pub(crate) fn attach(tx: &mut Tx, task: TaskId, attachments: Vec<Attachment>) -> Result<()> {
    if !attachments.is_empty() {
        let slot = post(tx, task, &Content::Files(attachments))?;
        tx.task(task)?.transcript.files.push(slot);
    }
    Ok(())
}

fn post(tx: &mut Tx, task: TaskId, content: &Content) -> Result<Slot> {
    let slot = tx.set_aside(task, content)?;
    tx.task(task)?.transcript.inbox.push(slot);
    Ok(slot)
}

/// Moves what is waiting into the transcript. The model then has more to answer, so an earlier answer is not final.
pub(crate) fn deliver_inbox(tx: &mut Tx, task: TaskId) -> Result<()> {
    for slot in std::mem::take(&mut tx.task(task)?.transcript.inbox) {
        tx.append(task, &Content::Aside(slot))?;
        let transcript = &mut tx.task(task)?.transcript;
        (transcript.result, transcript.result_json) = (None, None);
    }
    Ok(())
}

/// Fills the memory slot of a task that has one, unless it came with the transcript of the task that this continues.
pub(crate) fn recall(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    let (agent, Some(scope)) = (row.agent_id, row.memory_scope.clone()) else { return Ok(()) };
    if tx.content(task, RECALL)?.is_some() {
        return Ok(());
    }
    let mut earlier = tx.memories(agent, &scope, RECALLED_TASKS)?;
    earlier.reverse();
    earlier.iter().try_for_each(|source| tx.add_lineage(*source, task))?;
    tx.put(task, RECALL, &Content::Recall(earlier))
}

/// Up to `limit` entries from slot `first`, as far as the first result that is still to come.
pub(crate) fn read(tx: &mut Tx, task: TaskId, first: Slot, limit: u32) -> Result<Entries> {
    let contents = tx.contents(task, first, Slot::MAX, limit)?;
    let mut entries = Vec::new();
    let mut prefix_changed = false;
    for (expected, (slot, content)) in (first..).zip(contents) {
        if slot != expected {
            break;
        }
        let (entry, changed) = entry(tx, task, content)?;
        prefix_changed |= changed;
        entries.push((slot, entry.map(|entry| if prefix_changed { unsigned(entry) } else { entry })));
    }
    Ok(entries)
}

/// What a content says to the model, and whether that has changed since it was first said.
pub(crate) fn entry(tx: &mut Tx, task: TaskId, content: Content) -> Result<(Option<Entry>, bool)> {
    Ok(match resolve(tx, task, content)? {
        Content::Entry(entry) => (Some(entry), false),
        Content::Files(attachments) => (Some(Entry::User { parts: files::parts(&attachments) }), false),
        Content::Recall(tasks) => {
            let accounts: Vec<_> =
                tasks.iter().filter_map(|task| account(tx, *task).transpose()).collect::<Result<_>>()?;
            let memory = format!(
                "For context, your earlier tasks, oldest first. They are finished.\n\n{}",
                accounts.join("\n\n")
            );
            ((!accounts.is_empty()).then(|| Entry::user(memory)), accounts.len() < tasks.len())
        }
        _ => (None, false),
    })
}

/// What the model is sent: the latest summary, if there is one, and what it left standing.
pub(crate) fn working(tx: &mut Tx, task: TaskId) -> Result<Entries> {
    let Some((summary, first)) = tx.task(task)?.transcript.summary else { return read(tx, task, 0, u32::MAX) };
    let mut entries = vec![(first - 1, tx.text_at(task, Some(summary))?.map(Entry::user))];
    let kept = read(tx, task, first, u32::MAX)?.into_iter();
    entries.extend(kept.map(|(slot, entry)| (slot, if slot < summary { entry.map(unsigned) } else { entry })));
    Ok(entries)
}

/// Gives a new task the transcript of an earlier one as far as slot `last`, under its own key.
pub(crate) fn copy(tx: &mut Tx, from: TaskId, to: TaskId, last: Slot, same_prefix: bool) -> Result<()> {
    tx.key(from)?;
    let earlier = tx.task(from)?.transcript.clone();
    let summary = earlier.summary.filter(|(slot, _)| *slot <= last);
    let mut contents = tx.contents(from, 0, last, u32::MAX)?;
    // Only the latest summary can stand in for what it replaced. Without it, the model reads all of that again.
    let summarised = contents.iter().any(|(_, content)| matches!(content, Content::Summary(_)));
    let same_prefix = same_prefix && summarised == summary.is_some();
    if contents.first().is_some_and(|(slot, _)| *slot > RECALL) {
        contents.insert(0, (RECALL, Content::Recall(Vec::new())));
    }
    for (_, content) in contents {
        let content = match resolve(tx, from, content)? {
            Content::Entry(entry) if !same_prefix => Content::Entry(unsigned(entry)),
            content => content,
        };
        let slot = tx.append(to, &content)?;
        tx.task(to)?.transcript.files.extend(matches!(content, Content::Files(_)).then_some(slot));
    }
    let transcript = &mut tx.task(to)?.transcript;
    (transcript.summary, transcript.guidance) = (summary, earlier.guidance);
    (transcript.heard, transcript.inserted) = (earlier.heard, earlier.inserted);
    transcript.reported = earlier.reported.filter(|(slot, _)| same_prefix && *slot <= last);
    tx.add_lineage(from, to)
}

fn resolve(tx: &mut Tx, task: TaskId, content: Content) -> Result<Content> {
    let Content::Aside(slot) = content else { return Ok(content) };
    Ok(tx.content(task, slot)?.unwrap_or(content))
}

/// Vendors bind signed thinking to all that came before it, and refuse it once any of that has changed.
pub(crate) fn unsigned(mut entry: Entry) -> Entry {
    if let Entry::Assistant(reply) = &mut entry {
        reply.native = None;
    }
    entry
}

fn account(tx: &mut Tx, task: TaskId) -> Result<Option<String>> {
    if !tx.is_remembered(task)? {
        return Ok(None);
    }
    let row = tx.task(task)?;
    let (text, result, day) = (row.transcript.text, row.transcript.result, row.created_at.strftime("%F").to_string());
    let (request, result) =
        (tx.text_at(task, Some(text))?.unwrap_or_default(), tx.text_at(task, result)?.unwrap_or_default());
    Ok(Some(format!(
        "Request ({day}): {}\nResult: {}",
        clip(&request, RECALLED_REQUEST),
        clip(&result, RECALLED_RESULT)
    )))
}
