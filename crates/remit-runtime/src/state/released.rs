//! Calls that an outside harness has been handed, or never will be.
//!
//! A harness may ask the model again before it reports a result, so turns with such calls wait on a shelf.

use remit_core::{
    Result,
    digest::{Digest, canonical},
    event::CallOutcome,
    id::{CallId, TaskId},
    label::Label,
    transcript::{Entry, Output, ToolCall},
    verdict::{Judgement, Stage, Verdict},
};
use remit_store::{Call, CallState, Content, Slot, TaskRow, Tx};

use super::{Run, calls};

const RELEASED: CallState = CallState::Started { repeatable: false };
/// Past these, the oldest is given up on.
const MAX_SHELVED: usize = 32;
const MAX_CARRIED: usize = 64;

/// Names a tool and its exact input, however the JSON is laid out.
fn digest(run: &Run, call: &ToolCall) -> Digest {
    run.key.digest(canonical(&(&call.name, call.input().unwrap_or_default())))
}

pub(super) fn any(row: &TaskRow) -> bool {
    !row.progress.hosted.shelved.is_empty() || row.calls().iter().any(|call| call.state == RELEASED)
}

/// Hands over the allowed calls of the request that waits, and returns what became of each of its calls.
pub(super) fn release(tx: &mut Tx, run: &Run) -> Result<Vec<(CallId, Option<Output>)>> {
    for (index, call) in tx.task(run.task)?.calls().to_vec().into_iter().enumerate() {
        if call.state == CallState::Allowed {
            let stored = calls::stored(tx, run.task, index)?;
            let row = tx.task(run.task)?;
            row.calls_mut()[index].state = RELEASED;
            // Only a model's call has an id of the provider's. Any other has been asked for just now.
            row.progress
                .hosted
                .unclaimed
                .extend((!call.provider_id.is_empty()).then(|| (call.id, digest(run, &stored))));
        }
    }
    let awaited = std::mem::take(&mut tx.task(run.task)?.progress.hosted.awaited);
    let answer = |(id, slot)| match tx.content(run.task, slot)? {
        Some(Content::Entry(Entry::Tool(result))) => Ok((id, Some(result.output))),
        _ => Ok((id, None)),
    };
    awaited.into_iter().map(answer).collect()
}

/// Makes room for another turn.
pub(super) fn shelve(tx: &mut Tx, task: TaskId) -> Result<()> {
    let progress = &mut tx.task(task)?.progress;
    progress.hosted.shelved.extend(progress.turn.take());
    if progress.hosted.shelved.len() > MAX_SHELVED {
        progress.turn = Some(progress.hosted.shelved.remove(0));
        give_up(tx, task)?;
    }
    Ok(())
}

/// Opens the latest turn that has such a released call, and returns the call's index.
fn bring(tx: &mut Tx, task: TaskId, wanted: impl Fn(&Call) -> bool) -> Result<Option<usize>> {
    let position = |calls: &[Call]| calls.iter().position(|call| call.state == RELEASED && wanted(call));
    let row = tx.task(task)?;
    if position(row.calls()).is_none()
        && let Some(at) = row.progress.hosted.shelved.iter().rposition(|turn| position(&turn.calls).is_some())
    {
        let turn = row.progress.hosted.shelved.remove(at);
        row.progress.hosted.shelved.extend(row.progress.turn.replace(turn));
    }
    Ok(position(row.calls()))
}

/// Takes the harness's word for what a call gave. A result that answers no released call changes nothing.
pub(super) fn answer(tx: &mut Tx, task: TaskId, wanted: impl Fn(&Call) -> bool, output: &Output) -> Result<()> {
    let Some(index) = bring(tx, task, wanted)? else { return Ok(()) };
    close(tx, task, index, output.clone(), CallOutcome::Ran)
}

fn close(tx: &mut Tx, task: TaskId, index: usize, output: Output, outcome: CallOutcome) -> Result<()> {
    let row = tx.task(task)?;
    let id = row.calls()[index].id;
    row.progress.hosted.unclaimed.retain(|(unclaimed, _)| *unclaimed != id);
    calls::answer(tx, task, index, output, outcome)
}

/// Uses up the verdict that the same call got at the wire, if there is one. With `runs`, Remit is to run it.
pub(super) fn claim(tx: &mut Tx, run: &Run, call: &ToolCall, runs: bool) -> Result<bool> {
    let (wanted, unclaimed) = (digest(run, call), &mut tx.task(run.task)?.progress.hosted.unclaimed);
    let Some(at) = unclaimed.iter().position(|(_, digest)| *digest == wanted) else { return Ok(false) };
    let (id, _) = unclaimed.remove(at);
    let Some(index) = bring(tx, run.task, |call| call.id == id)? else { return Ok(false) };
    let row = tx.task(run.task)?;
    row.progress.hosted.awaited = row.progress.turn.iter().map(|turn| (id, turn.slot + 1 + index as Slot)).collect();
    if runs {
        row.calls_mut()[index].state = CallState::Allowed;
    }
    Ok(true)
}

fn give_up(tx: &mut Tx, task: TaskId) -> Result<()> {
    while let Some(index) = calls::position(tx, task, |state| state == RELEASED)? {
        close(tx, task, index, calls::may_have_run("the harness did not report its result"), CallOutcome::MayHaveRun)?;
    }
    Ok(())
}

/// The harness has gone, with whatever it had not reported.
pub(super) fn lose(tx: &mut Tx, task: TaskId) -> Result<()> {
    give_up(tx, task).and_then(|()| lose_shelved(tx, task))
}

/// The harness was cut off, so it is to be told its last turn again.
pub(super) fn interrupt(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    if row.progress.ending.is_none() && row.used.turns > 0 {
        row.transcript.heard = row.transcript.heard.min(row.progress.hosted.saved);
    }
    lose_shelved(tx, task)
}

fn lose_shelved(tx: &mut Tx, task: TaskId) -> Result<()> {
    let current = tx.task(task)?.progress.turn.take();
    for turn in std::mem::take(&mut tx.task(task)?.progress.hosted.shelved) {
        tx.task(task)?.progress.turn = Some(turn);
        give_up(tx, task)?;
    }
    tx.task(task).map(|row| row.progress.turn = current)
}

/// Answers an allowed call that never reached the harness. Its approval carries over to the same call made again.
pub(super) fn withhold(tx: &mut Tx, run: &Run, index: usize) -> Result<()> {
    let (call, approved) =
        (calls::stored(tx, run.task, index)?, !calls::findings(tx, run.task, index)?.asks.is_empty());
    let carried = &mut tx.task(run.task)?.progress.hosted.carried;
    carried.extend(approved.then(|| digest(run, &call)));
    carried.drain(..carried.len().saturating_sub(MAX_CARRIED));
    let advice = match approved {
        true => "A person has now approved it. Make it again with exactly the same input, and it will run.",
        false => "Make it again if you still need it.",
    };
    let output = Output::error(format!("Not run: the task was paused before this call could start. {advice}"));
    calls::answer(tx, run.task, index, output, CallOutcome::NotRun)
}

/// Lets a call through, once, on an approval that was given while the harness was stopped.
pub(super) fn carry_over(tx: &mut Tx, run: &Run, call: &ToolCall, judgement: Judgement) -> Result<Judgement> {
    let carried = &mut tx.task(run.task)?.progress.hosted.carried;
    let wanted = (judgement.verdict == Verdict::Approve && !carried.is_empty()).then(|| digest(run, call));
    let Some(at) = carried.iter().position(|digest| Some(*digest) == wanted) else { return Ok(judgement) };
    carried.remove(at);
    let reason = Label::new("a person approved this very call while the task waited");
    Ok(Judgement { verdict: Verdict::Allow, stage: Stage::Approval, reason, asks: Vec::new(), ..judgement })
}
