//! One step of a running task: record what its driver did, then commit to what it does next.

use std::time::Duration;

use remit_core::{
    Error, Result,
    deliverable::Deliverable,
    digest::canonical,
    event::{CallOutcome, Fact},
    id::TaskId,
    reserve::{Cap, Quote},
    task::Status,
    transcript::Output,
};
use remit_models::{Completion, Failure};
use remit_store::{Slot, Tx};

use super::{
    Run, calls,
    decide::decide,
    harness::{self, Cue, Heard, Hosting},
    money::{self, Charge},
    reply, status, transcript,
    workspace::{self, News},
};

/// What a driver reports.
pub(crate) struct Step {
    pub(crate) number: u64,
    pub(crate) elapsed_ms: u64,
    pub(crate) outcome: Outcome,
    /// Reports of background commands that have ended, and whether any still runs.
    pub(crate) background: Option<(Vec<String>, bool)>,
    pub(crate) news: Vec<News>,
    /// The workspace's `setup` command has yet to run.
    pub(crate) needs_setup: bool,
    /// Only for a task with an outside harness.
    pub(crate) hosting: Option<Hosting>,
    /// The model call that it would make.
    pub(crate) offer: Option<Offer>,
    /// It has no sandbox of its own running, so the task can be put down.
    pub(crate) at_rest: bool,
    pub(crate) draining: bool,
    /// Other agents' work is waiting for room in this process.
    pub(crate) crowded: bool,
    /// Others were waiting on this cap first.
    pub(crate) behind: Option<Cap>,
}

pub(crate) enum Outcome {
    Nothing,
    Replied(Completion),
    /// The summary of everything before this slot.
    Summarised(Slot, Completion),
    Failed(Failure),
    Ran(Vec<Ran>),
    Polled(Charge),
    /// What an outside harness did, and the time that its sandbox took.
    Hosted(Vec<Heard>, Option<Charge>),
    /// Whatever was in flight was cut off.
    Interrupted,
}

pub(crate) struct Ran {
    pub(crate) index: usize,
    pub(crate) result: CallResult,
    pub(crate) charge: Option<Charge>,
}

pub(crate) enum CallResult {
    Answered(Output, CallOutcome),
    /// Nothing was done, since this path really leads to that one.
    Link(String, String),
    Delivered(Box<Deliverable>, Output),
    /// No call can run, for this reason.
    Broken(String),
}

#[derive(Clone, Copy)]
pub(crate) struct Offer {
    /// The first slot that the request does not hold.
    pub(crate) next: Slot,
    pub(crate) quote: Quote,
}

/// What a driver does next. All that it needs for it is already committed.
pub(crate) enum Next {
    Model {
        max_output: u32,
        turn: u64,
        task_seq: u64,
    },
    Tools(Vec<Job>),
    Harness(Cue),
    /// Drive these children, beside any that it already drives.
    Children(Vec<TaskId>),
    /// Wait this long for a background command to end.
    Poll(Duration),
    KillBackground,
    /// Run the workspace's `setup` command, for at most this long.
    SetUp(Duration),
    Sleep(Duration),
    /// Wait in turn for other calls' reserves on this cap.
    Wait(Cap),
    /// Read what others have added to the transcript, and offer a call.
    CatchUp,
    /// Stop the sandbox, so that the task can be put down.
    Rest,
    Stop,
}

pub(crate) struct Job {
    pub(crate) index: usize,
    pub(crate) links: Vec<(String, String)>,
}

pub(crate) struct Stepped {
    pub(crate) next: Next,
    /// What is left of the wall clock. An ending task has none to keep to.
    pub(crate) wall_left: Option<Duration>,
    pub(crate) files: Vec<Slot>,
    pub(crate) turns: u64,
}

pub(crate) fn advance(tx: &mut Tx, run: &Run, step: &Step) -> Result<Stepped> {
    let row = tx.task(run.task)?;
    if !row.is_running() || (row.lease.number, row.lease.step) != (run.lease, step.number) {
        return Err(Error::conflict("the task has another driver"));
    }
    row.lease.step += 1;
    row.used.wall_ms += step.elapsed_ms;
    row.used.slice.wall_ms += step.elapsed_ms;
    // A driver that can open the files has them from its first step on, or from the end of a `setup` command.
    row.progress.unsaved &= step.needs_setup || step.news.iter().any(|news| matches!(news, News::Broken(..)));
    tx.lend_key(run.task, run.key.clone());
    let delay = record(tx, run, step)?.filter(|delay| !delay.is_zero());
    let mut next = if tx.task(run.task)?.progress.ending.is_some() { None } else { delay.map(Next::Sleep) };
    step.news.iter().try_for_each(|news| workspace::record(tx, run.root, news))?;
    let next = loop {
        match next {
            Some(next) => break next,
            None => next = decide(tx, run, step)?,
        }
    };
    let row = tx.task(run.task)?;
    let wall_left = row
        .progress
        .ending
        .is_none()
        .then(|| Duration::from_millis(run.spec.wall_ms().saturating_sub(row.used.wall_ms)));
    Ok(Stepped { next, wall_left, files: row.transcript.files.clone(), turns: row.used.turns })
}

/// Returns how long to wait, after a model call that failed.
fn record(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Duration>> {
    match &step.background {
        Some((reports, running)) => {
            tx.task(run.task)?.progress.background = *running;
            reports.iter().try_for_each(|report| transcript::notice(tx, run.task, report))?;
        }
        None if std::mem::take(&mut tx.task(run.task)?.progress.background)
            && tx.task(run.task)?.progress.ending.is_none() =>
        {
            transcript::notice(
                tx,
                run.task,
                "The sandbox was stopped, which ended its background commands. Your files are kept.",
            )?;
        }
        None => {}
    }
    match &step.outcome {
        Outcome::Nothing => {}
        Outcome::Replied(completion) => reply::completed(tx, run, completion)?,
        Outcome::Summarised(first, completion) => reply::summarised(tx, run, *first, completion)?,
        Outcome::Failed(failure) => return reply::failed(tx, run, failure),
        Outcome::Ran(wave) => {
            money::settle_charges(tx, run.task, &wave.iter().filter_map(|ran| ran.charge).collect::<Vec<_>>(), false)?;
            wave.iter().try_for_each(|ran| record_call(tx, run, ran))?;
        }
        Outcome::Polled(charge) => money::settle_charges(tx, run.task, &[*charge], false)?,
        Outcome::Hosted(heard, charge) => {
            charge.iter().try_for_each(|charge| money::settle_charges(tx, run.task, &[*charge], false))?;
            heard.iter().try_for_each(|heard| harness::record(tx, run, heard))?;
        }
        Outcome::Interrupted => status::interrupt(tx, run.task)?,
    }
    Ok(None)
}

fn record_call(tx: &mut Tx, run: &Run, Ran { index, result, .. }: &Ran) -> Result<()> {
    match result {
        CallResult::Answered(output, outcome) => calls::answer(tx, run.task, *index, output.clone(), *outcome),
        CallResult::Link(path, target) => calls::follow_link(tx, run, *index, (path.clone(), target.clone())),
        CallResult::Delivered(manifest, output) => {
            tx.add_deliverable(manifest)?;
            tx.task(run.task)?.used.deliverables += 1;
            tx.agent_of(run.task)?.harness_sha256 = Some(manifest.harness_sha256);
            let fact = Fact::Delivered {
                deliverable_id: manifest.id,
                kind: manifest.kind,
                is_final: manifest.is_final,
                bytes: manifest.bytes,
                digest: run.key.digest(canonical(manifest)),
                harness_sha256: manifest.harness_sha256,
            };
            tx.record(run.task, fact, None)?;
            calls::answer(tx, run.task, *index, output.clone(), CallOutcome::Ran)
        }
        CallResult::Broken(why) => {
            calls::answer(tx, run.task, *index, Output::error(format!("Not run: {why}")), CallOutcome::NotRun)?;
            status::fail(tx, run.task, Status::Failed, "sandbox", why.clone())
        }
    }
}
