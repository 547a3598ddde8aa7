//! Calls that the application runs. The task is parked from when they are handed over until each has its result
//! or its time is up.

use std::time::Duration;

use remit_core::{
    Error, Result, client_tool::PendingCall, event::CallOutcome, id::TaskId, task::BlockedReason, tool::Runner,
    transcript::Entry,
};
use remit_store::{CallState, Content, TaskRow, Tx};

use super::{Run, approvals, calls, status};

/// Hands over the client calls that are next. Those behind any other call wait for it.
pub(super) fn hand_over(tx: &mut Tx, run: &Run) -> Result<()> {
    let now = tx.now;
    for call in tx.task(run.task)?.calls_mut() {
        match (call.state, run.spec.tool_labelled(&call.tool)) {
            (CallState::Done | CallState::Client, _) => {}
            (CallState::Allowed, Some(tool)) if tool.runner == Runner::Client => {
                call.state = CallState::Client;
                call.expires_at = tool.timeout_ms.map(|ms| now + Duration::from_millis(ms));
            }
            _ => break,
        }
    }
    status::park(tx, run.task, BlockedReason::ToolResult, "tool_result")
}

/// The application may have acted and never said so.
pub(crate) fn expire_due(tx: &mut Tx, task: TaskId) -> Result<()> {
    let now = tx.now;
    while let Some(index) = tx.task(task)?.calls().iter().position(|it| it.waits_until().is_some_and(|at| at <= now)) {
        calls::answer(tx, task, index, calls::may_have_run("no result was posted in time"), CallOutcome::MayHaveRun)?;
        approvals::go_on(tx, task)?;
    }
    Ok(())
}

/// What a task and its children have handed over, in the order that it was asked for.
pub(crate) fn pending(tx: &mut Tx, row: &TaskRow) -> Result<Vec<PendingCall>> {
    let mut pending = Vec::new();
    let waits = row.calls().iter().any(|call| call.state == CallState::Client);
    if let Some(turn) = row.progress.turn.as_ref().filter(|_| waits) {
        let Some(Content::Entry(Entry::Assistant(reply))) = tx.content(row.id, turn.slot)? else {
            return Err(Error::internal("the open turn has no reply"));
        };
        let handed = turn.calls.iter().zip(reply.calls).filter(|(call, _)| call.state == CallState::Client);
        pending.extend(handed.map(|(call, written)| PendingCall {
            tool_call_id: call.id,
            task_id: row.id,
            input: written.input().unwrap_or_default(),
            tool: written.name,
            expires_at: call.expires_at,
        }));
    }
    row.children().into_iter().try_for_each(|child| {
        let child = tx.task(child)?.clone();
        self::pending(tx, &child).map(|calls| pending.extend(calls))
    })?;
    Ok(pending)
}
