//! The steps of a task whose loop is an outside program's.
//!
//! The harness asks, and the task serves one request at a time with the built-in loop's own reserves, verdicts and
//! tools. A call that has been handed to the harness is `Started` until the harness says what it gave.

use std::time::Duration;

use remit_core::{
    Result,
    event::Fact,
    id::{CallId, TaskId},
    label::Label,
    reserve::{Admission, Quote},
    spend::Component,
    task::{BlockedReason, Status},
    transcript::{Entry, Output, Reply, ToolCall},
    verdict::Stage,
};
use remit_models::{
    Completion, Failure, Stop,
    facade::{Note, Reported},
};
use remit_store::{CallState, Content, Tx};

use super::{
    Run,
    calls::{self, Sight},
    decide, money, released, reply, status,
    step::{Next, Step},
    transcript,
};

/// How much of the sandbox's time is reserved at once.
const LISTEN: Duration = Duration::from_secs(60);
/// The same, for a harness that is about to be stopped.
const LINGER: Duration = Duration::from_secs(1);
/// How long a shutdown waits for a harness that runs no tool, since it may be about to finish.
const LAST_WORDS_MS: u64 = 5_000;

/// How things stand between a driver and its harness.
pub(crate) struct Hosting {
    pub(crate) alive: bool,
    pub(crate) serving: Serving,
    /// The request may wait longer for a person.
    pub(crate) patient: bool,
    /// Since the harness was last heard or answered.
    pub(crate) quiet_ms: u64,
}

pub(crate) enum Serving {
    Nothing,
    /// A model call, whose prompt ends with the result of this call.
    Model(Quote, Option<String>),
    /// A request that waits for its calls' verdicts, or for the result of one.
    Calls,
}

/// What a harness or its model has done.
pub(crate) enum Heard {
    /// It wants a model call, and has these results for the model.
    Request(Vec<Reported>),
    /// `lowered` says that the output limit was Remit's, and not the harness's.
    Replied {
        completion: Completion,
        sights: Vec<Sight>,
        lowered: bool,
    },
    Failed(Failure),
    /// It asks whether it may make a call, or with `run` that Remit make it.
    Call {
        call: ToolCall,
        sight: Sight,
        run: bool,
    },
    Result(CallId, Output),
    Event(String),
    /// Its result, or why it has none.
    Exited(Result<String, String>),
}

pub(crate) enum Cue {
    /// Start the harness if it is not running, answer its request, and wait this long for the next.
    /// A call without an output is the harness's to run.
    Listen { answers: Vec<(CallId, Option<Output>)>, wait: Duration },
    /// Keep the request open while a person decides.
    Hold,
    /// Add these to the request, and offer it again.
    Amend(Vec<Note>),
}

pub(super) fn record(tx: &mut Tx, run: &Run, heard: &Heard) -> Result<()> {
    let task = run.task;
    match heard {
        Heard::Request(results) => {
            for Reported { provider_id, output } in results {
                released::answer(tx, task, |call| call.provider_id == *provider_id, output)?;
            }
            mark_heard(tx, task)
        }
        Heard::Replied { completion, sights, lowered } => replied(tx, run, completion, sights, *lowered),
        Heard::Failed(failure) => reply::failed_outside(tx, run, failure),
        Heard::Call { call, sight, run: runs } => {
            tx.task(task)?.progress.hosted.runs = *runs;
            if released::claim(tx, run, call, *runs)? {
                return Ok(());
            }
            let reply = Reply { calls: vec![call.clone()], ..Reply::default() };
            let slot = tx.append(task, &Content::Entry(Entry::Assistant(reply.clone())))?;
            open(tx, run, slot, &reply, None, std::slice::from_ref(sight))
        }
        Heard::Result(id, output) => released::answer(tx, task, |call| call.id == *id, output),
        Heard::Event(text) => {
            let slot = tx.set_aside(task, &Content::Note(text.clone()))?;
            tx.record(task, Fact::HarnessEvent { digest: run.key.digest(text) }, Some(slot))
        }
        Heard::Exited(_) if tx.task(task)?.progress.ending.is_some() => Ok(()),
        Heard::Exited(Err(why)) => status::fail(tx, task, Status::Failed, "harness", why.clone()),
        Heard::Exited(Ok(_)) if tx.task(task)?.progress.cuts > 0 => {
            let why = "the harness ended on a reply that was cut off at the output limit".to_owned();
            status::fail(tx, task, Status::Failed, "output_limit", why)
        }
        Heard::Exited(Ok(text)) => {
            let reply = Reply { text: text.clone(), ..Reply::default() };
            let slot = tx.set_aside(task, &Content::Entry(Entry::Assistant(reply.clone())))?;
            mark_heard(tx, task).and_then(|()| reply::conclude(tx, run, slot, &reply))
        }
    }
}

fn mark_heard(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    row.progress.hosted.saved = std::mem::replace(&mut row.transcript.heard, row.transcript.next);
    Ok(())
}

fn replied(tx: &mut Tx, run: &Run, completion: &Completion, sights: &[Sight], lowered: bool) -> Result<()> {
    let Completion { reply, stop, billed } = completion;
    let slot = tx.append(run.task, &Content::Entry(Entry::Assistant(reply.clone())))?;
    let row = tx.task(run.task)?;
    (row.progress.cuts, row.progress.hosted.runs) = (u32::from(lowered && *stop == Stop::Length), false);
    let turn = row.used.turns + 1;
    if !reply.text.is_empty() {
        tx.record(run.task, Fact::TextDelta { turn, offset: 0, digest: run.key.digest(&reply.text) }, Some(slot))?;
    }
    reply::count_turn(tx, run, billed)?;
    let unfinished = match stop {
        Stop::Length => Some("the reply was cut off at its output limit"),
        Stop::Refusal => Some("the model ended its reply with a refusal"),
        Stop::End | Stop::ToolUse => None,
    };
    if reply.calls.is_empty() { Ok(()) } else { open(tx, run, slot, reply, unfinished, sights) }
}

fn open(tx: &mut Tx, run: &Run, slot: i64, reply: &Reply, flaw: Option<&'static str>, sights: &[Sight]) -> Result<()> {
    released::shelve(tx, run.task)?;
    let progress = &mut tx.task(run.task)?.progress;
    progress.hosted.awaited = reply.calls.iter().filter_map(|call| call.id).zip(slot + 1..).collect();
    let ending = progress.ending.map(|_| (Stage::Mode, Label::new("the task is ending")));
    calls::open_seen(tx, run, slot, reply, flaw.map(|flaw| (Stage::Schema, Label::new(flaw))).or(ending), sights)
}

/// What comes before all else: a harness that has gone will report nothing, and a cancel lets a running tool finish.
pub(super) fn first(tx: &mut Tx, run: &Run, step: &Step, host: &Hosting) -> Result<Option<Next>> {
    if !host.alive {
        return released::lose(tx, run.task).map(|()| None);
    }
    let row = tx.task(run.task)?;
    let cancelled = row.progress.ending == Some(Status::Cancelled) && !row.progress.force;
    let in_time = host.quiet_ms < run.spec.limits.tool_timeout_ms && row.used.wall_ms < run.spec.wall_ms();
    if !(cancelled && in_time && matches!(host.serving, Serving::Nothing) && released::any(row)) {
        return Ok(None);
    }
    let affordable = matches!(money::admission(tx, run, &sandbox_time(run, LINGER))?, Admission::Granted(_));
    if affordable { listen(tx, run, step, host, LINGER) } else { Ok(None) }
}

pub(super) fn decide(tx: &mut Tx, run: &Run, step: &Step, host: &Hosting) -> Result<Option<Next>> {
    let (task, attended) = (run.task, host.alive && matches!(host.serving, Serving::Calls));
    let park = |tx: &mut Tx| decide::put_down(step, || status::park(tx, task, BlockedReason::Approval, "approval"));
    if calls::position(tx, task, |state| matches!(state, CallState::Asked(_)))?.is_some() {
        return if attended && host.patient && !step.draining { Ok(Some(Next::Harness(Cue::Hold))) } else { park(tx) };
    }
    let row = tx.task(task)?;
    let (runs, asks_for_hosts) = (row.progress.hosted.runs, !row.progress.host_approvals.is_empty());
    for (index, call) in row.calls().to_vec().into_iter().enumerate() {
        let Some(tool) = run.spec.tool_labelled(&call.tool) else { continue };
        match call.state {
            CallState::Done | CallState::Started { .. } => {}
            CallState::Allowed if !runs && calls::withdrawn(tx, tool)?.is_none() => {
                if !attended {
                    return released::withhold(tx, run, index).map(|()| None);
                }
            }
            _ => return decide::next_call(tx, run, step, index),
        }
    }
    if host.alive && !matches!(host.serving, Serving::Model(..)) {
        let busy = released::any(tx.task(task)?) || host.quiet_ms < LAST_WORDS_MS;
        return match step.draining {
            true if attended || busy => listen(tx, run, step, host, LINGER),
            true => decide::end_slice(tx, run, step),
            false => listen(tx, run, step, host, LISTEN),
        };
    }
    if asks_for_hosts {
        return park(tx);
    }
    decide::within_limits(tx, run, step, |tx| match &host.serving {
        Serving::Model(_, Some(after)) if host.alive && !tx.task(task)?.transcript.inbox.is_empty() => {
            steer(tx, task, after).map(|notes| Some(Next::Harness(Cue::Amend(notes))))
        }
        Serving::Model(quote, _)
            if host.alive || matches!(money::admission(tx, run, quote)?, Admission::Refused { .. }) =>
        {
            decide::call_model(tx, run, step, quote)
        }
        _ => listen(tx, run, step, host, LISTEN),
    })
}

fn sandbox_time(run: &Run, time: Duration) -> Quote {
    Quote::flat(run.charge(Component::Sandbox, time.as_millis() as u64).cost)
}

fn listen(tx: &mut Tx, run: &Run, step: &Step, host: &Hosting, wait: Duration) -> Result<Option<Next>> {
    decide::with_reserve(tx, run, step, (Component::Sandbox, &sandbox_time(run, wait)), |tx, _| {
        if !host.alive {
            transcript::deliver_inbox(tx, run.task)?;
        }
        Ok(Some(Next::Harness(Cue::Listen { answers: released::release(tx, run)?, wait })))
    })
}

/// Puts waiting messages after the result of a call, in this request and in each later one that holds it.
fn steer(tx: &mut Tx, task: TaskId, after: &str) -> Result<Vec<Note>> {
    let first = tx.task(task)?.transcript.next;
    transcript::deliver_inbox(tx, task)?;
    let transcript = &mut tx.task(task)?.transcript;
    transcript.inserted.extend((first..transcript.next).map(|slot| (after.to_owned(), slot)));
    transcript.heard = transcript.next;
    notes(tx, task)
}

pub(crate) fn notes(tx: &mut Tx, task: TaskId) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for (after, slot) in tx.task(task)?.transcript.inserted.clone() {
        let entry = transcript::read(tx, task, slot, 1)?.pop().and_then(|(_, entry)| entry);
        notes.extend(entry.map(|entry| Note { after, text: entry.text() }));
    }
    Ok(notes)
}
