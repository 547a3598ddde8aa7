//! Delegation. A child has its own context, at most its parent's authority, and its root's ceilings.

use remit_core::{
    Error, Result,
    event::{CallOutcome, Fact},
    id::TaskId,
    label::Author,
    spec::RunSpec,
    task::{MAX_TEXT, Source, Status},
    transcript::{Output, clip},
};
use remit_store::{CallState, TaskKey, Tx, mint};

use super::{
    Run,
    birth::{self, Birth},
    calls, status,
};
use crate::{prompt, surface};

/// The most of a child's result that its parent is given.
const MAX_REPORT: usize = 64 << 10;

/// Starts the `delegate` calls that are next, as far as the window has room for them.
pub(crate) fn start_next(tx: &mut Tx, run: &Run) -> Result<()> {
    let calls = tx.task(run.task)?.calls().to_vec();
    let mut started = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        let room = tx.task(run.task)?.children().len() < run.spec.strategy.live_subagents as usize;
        match call.state {
            // Only an outside harness can have a started call here.
            CallState::Done | CallState::Child(_) | CallState::Started { .. } => {}
            CallState::Allowed if call.tool.as_str() == surface::DELEGATE && room => {
                start(tx, run, index)?;
                started.push(call.id);
            }
            _ => break,
        }
    }
    if started.len() > 1 {
        tx.record(run.task, Fact::ParallelDispatch { tool_call_ids: started }, None)
    } else {
        Ok(())
    }
}

fn start(tx: &mut Tx, run: &Run, index: usize) -> Result<()> {
    let input = calls::stored(tx, run.task, index)?.input().unwrap_or_default();
    let model = run.spec.delegate_models.iter().find(|model| input["model"] == model.slug);
    let model = model.ok_or_else(|| Error::internal("the gate let through a model that is not in delegate_models"))?;
    let (text, key) = (clip(input["text"].as_str().unwrap_or_default(), MAX_TEXT), TaskKey::generate());
    let parent = tx.task(run.task)?.clone();
    let mut spec = RunSpec {
        task_id: mint(),
        parent_id: Some(run.task),
        depth: run.spec.depth + 1,
        continues: None,
        forked_at: None,
        source: Source::Agent,
        invoked_by: Author(run.task.to_string()),
        created_at: tx.now,
        text_digest: key.digest(&text),
        harness: Default::default(),
        model: model.clone(),
        send_to: Vec::new(),
        output_schema: None,
        ..RunSpec::clone(&run.spec)
    };
    if run.spec.depth == 0 {
        spec.system = format!("{}\n\n{}", spec.system, prompt::CHILD);
    }
    spec.budget.max_wall_ms = Some(run.spec.wall_ms().saturating_sub(parent.used.wall_ms));
    spec.tools.retain(|tool| tool.runner != remit_core::tool::Runner::Harness);
    let deepest = spec.depth >= spec.limits.max_depth;
    spec.tools.retain(|tool| match tool.name.as_str() {
        surface::DELEGATE => !deepest,
        name => name != surface::SCHEDULE_TASK && name != surface::SEND_TASK,
    });

    let (child, guidance) = (spec.task_id, tx.text_at(run.task, parent.transcript.guidance)?);
    birth::create(tx, Birth { spec, key, text, attachments: Vec::new(), guidance, memory_scope: None }, None)?;
    let row = tx.task(child)?;
    (row.root_id, row.origin_id) = (parent.root_id, parent.origin_id);
    tx.task(run.task)?.calls_mut()[index].state = CallState::Child(child);
    tx.record(
        run.task,
        Fact::SubagentStarted { tool_call_id: parent.calls()[index].id, child_id: child, model: model.label() },
        None,
    )
}

/// Gives a parent the result, or the error, of a child that has just ended.
pub(crate) fn report(tx: &mut Tx, parent: TaskId, child: TaskId, words: Option<String>) -> Result<()> {
    let index = calls::position(tx, parent, |state| state == CallState::Child(child))?;
    let index = index.ok_or_else(|| Error::internal("a child has no call"))?;
    let row = tx.task(child)?;
    let (status, spent_micro_usd, words) = (row.status, row.used.spent, clip(&words.unwrap_or_default(), MAX_REPORT));
    let tool_call_id = tx.task(parent)?.calls()[index].id;
    tx.record(parent, Fact::SubagentFinished { tool_call_id, child_id: child, status, spent_micro_usd }, None)?;
    let output = match status {
        Status::Done => Output::ok(words),
        _ => Output::error(format!("The sub-agent ended as {status}, and may have changed files. {words}")),
    };
    calls::answer(tx, parent, index, output, CallOutcome::Ran)?;
    tx.add_lineage(child, parent)?;
    if tx.task(parent)?.progress.ending.is_some() {
        status::finish_if_stopped(tx, parent)
    } else {
        status::wake(tx, parent, "child_ended")
    }
}

/// The task and those below it, leaving out any that have ended.
pub(crate) fn unfinished(tx: &mut Tx, task: TaskId) -> Result<Vec<TaskId>> {
    let row = tx.task(task)?;
    let mut found = if row.status.has_ended() { Vec::new() } else { vec![task] };
    for child in row.children() {
        found.extend(unfinished(tx, child)?);
    }
    Ok(found)
}

/// The first task of a family that waits for a reply, and the index of its call.
pub(crate) fn asker(tx: &mut Tx, task: TaskId) -> Result<Option<(TaskId, usize)>> {
    for member in unfinished(tx, task)? {
        if let Some(index) = calls::position(tx, member, |state| state == CallState::Question)? {
            return Ok(Some((member, index)));
        }
    }
    Ok(None)
}
