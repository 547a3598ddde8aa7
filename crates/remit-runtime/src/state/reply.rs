//! What follows from a model call: its cost, its calls, a result, or another try.

use std::time::Duration;

use remit_core::{
    Result,
    event::Fact,
    label::Label,
    task::{Status, structured_result},
    transcript::{Entry, Reply, clip},
    verdict::Stage,
};
use remit_models::{Billed, Completion, Failure, Retry, Stop};
use remit_store::{Content, Slot, Tx, random};

use super::{Run, calls, money, status, transcript};
use crate::prompt;

/// Each is counted in a row: failed calls, replies cut by the output limit, results that miss `output_schema`.
const MAX_RETRIES: u32 = 6;
const MAX_CUTS: u32 = 3;
const MAX_MISSES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A vendor that asks for a longer wait than this is treated as having refused.
const MAX_BACKOFF: Duration = Duration::from_secs(600);
/// The most of a task's text that a summary repeats word for word.
const REPEATED_TEXT: usize = 4 << 10;

fn settle(tx: &mut Tx, run: &Run, billed: &Billed) -> Result<()> {
    match *billed {
        Billed::Nothing => money::settle(tx, run.task, &[]),
        Billed::Unknown => money::forfeit(tx, run.task),
        Billed::Reported { usage, cost } => money::settle_usage(tx, run.task, usage, cost, false),
    }
}

pub(super) fn count_turn(tx: &mut Tx, run: &Run, billed: &Billed) -> Result<()> {
    settle(tx, run, billed)?;
    let row = tx.task(run.task)?;
    row.used.turns += 1;
    row.used.slice.turns += 1;
    (row.progress.failures, row.progress.polls) = (0, 0);
    Ok(())
}

pub(crate) fn completed(tx: &mut Tx, run: &Run, Completion { reply, stop, billed }: &Completion) -> Result<()> {
    let slot = tx.append(run.task, &Content::Entry(Entry::Assistant(reply.clone())))?;
    let row = tx.task(run.task)?;
    if let Billed::Reported { usage, .. } = billed {
        row.transcript.reported = Some((slot, usage.prompt()));
    }
    row.progress.cuts = if *stop == Stop::Length { row.progress.cuts + 1 } else { 0 };
    let (turn, cuts, ending) = (row.used.turns + 1, row.progress.cuts, row.progress.ending.is_some());
    if !reply.text.is_empty() {
        tx.record(run.task, Fact::TextDelta { turn, offset: 0, digest: run.key.digest(&reply.text) }, Some(slot))?;
    }
    count_turn(tx, run, billed)?;
    let refusal = match stop {
        Stop::Length => Some((Stage::Schema, Label::new("the reply was cut off at its output limit"))),
        Stop::Refusal => Some((Stage::Schema, Label::new("the model ended its reply with a refusal"))),
        _ => ending.then_some((Stage::Mode, Label::new("the task is ending"))),
    };
    if !reply.calls.is_empty() {
        calls::open(tx, run, slot, reply, refusal)?;
    }
    match stop {
        _ if ending => Ok(()),
        Stop::Refusal => status::fail(
            tx,
            run.task,
            Status::Failed,
            "refusal",
            format!("the model refused. {}", clip(&reply.text, 1000)),
        ),
        Stop::Length if cuts > MAX_CUTS => status::fail(
            tx,
            run.task,
            Status::Failed,
            "output_limit",
            format!("{cuts} replies in a row were cut off at the output limit"),
        ),
        Stop::Length => {
            transcript::notice(tx, run.task, "Your reply was cut off at the output limit. Go on, in smaller pieces.")
        }
        _ if reply.calls.is_empty() => conclude(tx, run, slot, reply),
        _ => Ok(()),
    }
}

/// Takes a reply without calls as the task's result, if it meets the schema.
pub(super) fn conclude(tx: &mut Tx, run: &Run, slot: Slot, reply: &Reply) -> Result<()> {
    match run.spec.output_schema.as_ref().map(|schema| structured_result(schema, &reply.text)).transpose() {
        Ok(value) => {
            let json = value.map(|value| tx.set_aside(run.task, &Content::Note(value.to_string()))).transpose()?;
            let transcript = &mut tx.task(run.task)?.transcript;
            (transcript.result, transcript.result_json) = (Some(slot), json);
            Ok(())
        }
        Err(problem) => {
            let (misses, problem) = (&mut tx.task(run.task)?.progress.misses, clip(&problem, 2000));
            *misses += 1;
            if *misses <= MAX_MISSES {
                return transcript::notice(
                    tx,
                    run.task,
                    format!("That reply does not meet the schema: {problem}. Reply again with the JSON alone."),
                );
            }
            let message = format!("the result did not meet output_schema in {misses} tries: {problem}");
            status::fail(tx, run.task, Status::Failed, "output_schema", message)
        }
    }
}

/// Puts a summary in place of the transcript before slot `first`.
pub(crate) fn summarised(tx: &mut Tx, run: &Run, first: Slot, completion: &Completion) -> Result<()> {
    count_turn(tx, run, &completion.billed)?;
    if completion.stop == Stop::Refusal || completion.reply.text.trim().is_empty() {
        return status::fail(
            tx,
            run.task,
            Status::Failed,
            "compaction",
            "the context is full, and the model gave no summary of it".to_owned(),
        );
    }
    let earlier = tx.task(run.task)?.transcript.clone();
    let request = clip(&tx.text_at(run.task, Some(earlier.text))?.unwrap_or_default(), REPEATED_TEXT);
    // These bind to the end, so they are not left to the summariser. Each may take about a twelfth of the context.
    let standing =
        [tx.text_at(run.task, earlier.guidance)?, run.spec.output_schema.as_ref().map(prompt::output_schema)];
    let most = run.spec.model.context as usize / 4;
    let standing: String = standing.iter().flatten().map(|words| clip(words, most) + "\n\n").collect();
    let summary = format!(
        "{standing}Your task:\n{request}\n\nThe conversation so far has been replaced by this summary:\n{}",
        completion.reply.text
    );
    let digest = run.key.digest(&summary);
    let slot = tx.append(run.task, &Content::Summary(summary))?;
    let transcript = &mut tx.task(run.task)?.transcript;
    (transcript.summary, transcript.reported) = (Some((slot, first)), None);
    let entries = (first - earlier.summary.map_or(0, |(_, first)| first)) as usize;
    tx.record(run.task, Fact::Compacted { entries, digest }, Some(slot))
}

/// An outside harness decides for itself whether to try again, but not without end.
pub(super) fn failed_outside(tx: &mut Tx, run: &Run, failure: &Failure) -> Result<()> {
    settle(tx, run, &failure.billed)?;
    let failures = &mut tx.task(run.task)?.progress.failures;
    *failures += 1;
    let goes_on = *failures <= MAX_RETRIES;
    let slot = status::error(tx, run.task, "model_call", failure.message.clone(), goes_on)?;
    if goes_on { Ok(()) } else { status::stop(tx, run.task, Status::Failed, Some(slot)) }
}

/// Returns how long to wait before another try, if there is to be one.
pub(crate) fn failed(tx: &mut Tx, run: &Run, failure: &Failure) -> Result<Option<Duration>> {
    settle(tx, run, &failure.billed)?;
    let progress = &mut tx.task(run.task)?.progress;
    let (ending, failures) = (progress.ending.is_some(), &mut progress.failures);
    *failures += 1;
    // Spread out, so that tasks which failed together do not come back together.
    let backoff = (FIRST_BACKOFF * (1 << (*failures - 1).min(16))).mul_f32(0.75 + f32::from(random::<1>()[0]) / 1024.0);
    let delay = match failure.retry {
        _ if ending || *failures > MAX_RETRIES => None,
        Retry::After(asked) => Some(asked.unwrap_or(backoff)).filter(|delay| *delay <= MAX_BACKOFF),
        Retry::ContextFull => Some(Duration::ZERO),
        _ => None,
    };
    let slot = status::error(tx, run.task, "model_call", failure.message.clone(), delay.is_some())?;
    if delay.is_none() {
        status::stop(tx, run.task, Status::Failed, Some(slot))?;
    }
    Ok(delay)
}
