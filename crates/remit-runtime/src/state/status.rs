//! The transitions of a task's status. Nothing else writes it.

use remit_core::{
    Result,
    delivery::Occasion,
    event::{CallOutcome, Fact},
    id::{ProcessId, TaskId},
    label::{Author, Label},
    task::{BlockedReason, Status},
    transcript::Output,
};
use remit_store::{About, CallState, Content, Signal, Slice, Slot, Tx};

use super::{approvals, calls, children, money, outbox, transcript, triggers, workspace};

fn set(
    tx: &mut Tx,
    task: TaskId,
    status: Status,
    blocked_reason: Option<BlockedReason>,
    cause: &'static str,
) -> Result<()> {
    let now = tx.now;
    let row = tx.task(task)?;
    (row.status, row.blocked_reason) = (status, blocked_reason);
    row.times.queued_at = (status == Status::Queued).then_some(now);
    if status.has_ended() || (status != Status::Running && !row.lease.pinned) {
        row.lease.owner = None;
    }
    tx.record(task, Fact::StatusChanged { status, blocked_reason, cause: Label::new(cause) }, None)
}

/// Gives a queued task to a process, and returns the fencing token of this wake.
pub(crate) fn claim(tx: &mut Tx, task: TaskId, owner: ProcessId) -> Result<Option<u64>> {
    if tx.task(task)?.status != Status::Queued || !workspace::acquire(tx, task)? {
        return Ok(None);
    }
    let row = tx.task(task)?;
    row.lease.owner = Some(owner);
    row.lease.number += 1;
    let (lease, text, source, mode) = (row.lease.number, row.transcript.text, row.source, row.mode);
    if row.used.wakes == 0 {
        transcript::recall(tx, task)?;
        let words = tx.text_at(task, Some(text))?.unwrap_or_default();
        let text_digest = tx.key(task)?.digest(words);
        tx.record(task, Fact::TaskStarted { source, mode, text_digest }, Some(text))?;
    }
    begin_slice(tx, task)?;
    set(tx, task, Status::Running, None, "claimed").map(|()| Some(lease))
}

/// Whether the task still runs in the wake that has this fencing token.
pub(crate) fn is_leased(tx: &mut Tx, task: TaskId, lease: u64) -> Result<bool> {
    tx.task(task).map(|row| row.is_running() && row.lease.number == lease)
}

pub(crate) fn begin_slice(tx: &mut Tx, task: TaskId) -> Result<()> {
    let used = &mut tx.task(task)?.used;
    (used.wakes, used.slice) = (used.wakes + 1, Slice::default());
    tx.agent_of(task).map(|agent| agent.wakes += 1)
}

pub(crate) fn requeue(tx: &mut Tx, task: TaskId, cause: &'static str) -> Result<()> {
    set(tx, task, Status::Queued, None, cause)
}

pub(crate) fn park(tx: &mut Tx, task: TaskId, reason: BlockedReason, cause: &'static str) -> Result<()> {
    if reason == BlockedReason::Budget && tx.task(task)?.parent.is_none() {
        outbox::tell(tx, task, Occasion::Braked, About::Task)?;
    }
    set(tx, task, reason.status(), Some(reason), cause)
}

/// Queues a parked task and its parked ancestors, or tells the driver that has them to look again.
pub(crate) fn wake(tx: &mut Tx, task: TaskId, cause: &'static str) -> Result<()> {
    let row = tx.task(task)?;
    let parent = row.parent;
    if row.status.is_parked() {
        (row.times.resume_at, row.transcript.error) = (None, None);
        approvals::withdraw_budget(tx, task)?;
        requeue(tx, task, cause)?;
    }
    match parent {
        Some(parent) => wake(tx, parent, cause),
        None => {
            tx.signal(Signal::Nudge(task));
            Ok(())
        }
    }
}

/// Takes a running task and its children from a driver that is gone.
pub(crate) fn release(tx: &mut Tx, task: TaskId) -> Result<()> {
    release_for(tx, task, "recovered")
}

pub(crate) fn release_for(tx: &mut Tx, task: TaskId, cause: &'static str) -> Result<()> {
    if !tx.task(task)?.is_running() {
        return Ok(());
    }
    for child in tx.task(task)?.children() {
        release_for(tx, child, cause)?;
    }
    interrupt(tx, task)?;
    workspace::cut_off(tx, task)?;
    requeue(tx, task, cause)?;
    finish_if_stopped(tx, task)
}

/// Accounts for whatever was in flight and will never report back.
pub(crate) fn interrupt(tx: &mut Tx, task: TaskId) -> Result<()> {
    money::forfeit(tx, task)?;
    super::released::interrupt(tx, task)?;
    for (index, call) in tx.task(task)?.calls().to_vec().into_iter().enumerate() {
        match call.state {
            CallState::Started { repeatable: true } => tx.task(task)?.calls_mut()[index].state = CallState::Allowed,
            CallState::Started { repeatable: false } => {
                calls::answer(tx, task, index, calls::may_have_run("it was interrupted"), CallOutcome::MayHaveRun)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Decides how a task ends, unless that is already decided. A running one ends at its next step, and any other now.
pub(crate) fn stop(tx: &mut Tx, task: TaskId, ending: Status, error: Option<Slot>) -> Result<()> {
    let row = tx.task(task)?;
    if row.status.has_ended() {
        return Ok(());
    }
    if row.progress.ending.is_none() {
        (row.progress.ending, row.transcript.error) = (Some(ending), error);
    }
    let root = row.root_id;
    for child in row.children() {
        stop(tx, child, Status::Cancelled, None)?;
    }
    tx.signal(Signal::Nudge(root));
    finish_if_stopped(tx, task)
}

/// Stops a task and those below it, because someone asks.
pub(crate) fn cancel(tx: &mut Tx, task: TaskId, force: bool, author: &Author) -> Result<()> {
    let now = tx.now;
    for member in children::unfinished(tx, task)? {
        let row = tx.task(member)?;
        if row.times.cancel_requested_at.is_none() || (force && !row.progress.force) {
            row.times.cancel_requested_at.get_or_insert(now);
            row.progress.force |= force;
            tx.record(member, Fact::CancelRequested { force, author: author.clone() }, None)?;
        }
    }
    stop(tx, task, Status::Cancelled, None)
}

/// Ends a task for a reason that it states.
pub(crate) fn fail(tx: &mut Tx, task: TaskId, ending: Status, cause: &'static str, message: String) -> Result<()> {
    let slot = error(tx, task, cause, message, false)?;
    stop(tx, task, ending, Some(slot))
}

/// Records a failure. Its message may quote a prompt, so that is content.
pub(crate) fn error(tx: &mut Tx, task: TaskId, cause: &'static str, message: String, retrying: bool) -> Result<Slot> {
    let digest = tx.key(task)?.digest(&message);
    let slot = tx.set_aside(task, &Content::Note(message))?;
    tx.record(task, Fact::Error { cause: Label::new(cause), retrying, digest }, Some(slot)).map(|()| slot)
}

pub(crate) fn finish_if_stopped(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    match row.progress.ending {
        Some(ending) if !row.is_running() && row.children().is_empty() => finish(tx, task, ending),
        _ => Ok(()),
    }
}

/// Ends a task that has nothing in flight and no unfinished child.
pub(crate) fn finish(tx: &mut Tx, task: TaskId, status: Status) -> Result<()> {
    approvals::withdraw_all(tx, task)?;
    workspace::release(tx, task)?;
    for (index, call) in tx.task(task)?.calls().to_vec().into_iter().enumerate() {
        if call.state == CallState::Client {
            calls::answer(tx, task, index, calls::may_have_run("no result was posted"), CallOutcome::MayHaveRun)?;
        } else if call.state != CallState::Done {
            calls::answer(tx, task, index, Output::error("The task ended before this call ran."), CallOutcome::NotRun)?;
        }
    }
    workspace::admit_unsaved(tx, task)?;
    let now = tx.now;
    let row = tx.task(task)?;
    row.progress = Default::default();
    (row.times.finished_at, row.times.resume_at, row.lease.pinned) = (Some(now), None, false);
    if status != Status::Done {
        (row.transcript.result, row.transcript.result_json) = (None, None);
    }
    let row = row.clone();
    set(tx, task, status, None, "ended")?;
    let slot = row.transcript.result.or(row.transcript.error);
    let words = tx.text_at(task, slot)?;
    let key = tx.key(task)?;
    let digest = words.as_ref().map(|words| key.digest(words));
    tx.record(
        task,
        Fact::TaskFinished { status, turns: row.used.turns, spent_micro_usd: row.used.spent, digest },
        slot,
    )?;
    // What a personal connection showed must not reach other people's tasks.
    if let (Status::Done, Some(scope), None) = (status, &row.memory_scope, row.personal_to) {
        tx.remember(row.agent_id, scope, task)?;
    }
    if row.parent.is_none() {
        triggers::task_ended(tx, task)?;
        outbox::tell(tx, task, Occasion::TaskEnded, About::Task)?;
    }
    row.parent.map_or(Ok(()), |parent| children::report(tx, parent, task, words))
}
