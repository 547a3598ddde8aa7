//! Calls that the application runs. The task is parked from when they are handed over until each has its result.

use remit_core::{Error, Result, client_tool::PendingCall, task::BlockedReason, tool::Runner, transcript::Entry};
use remit_store::{CallState, Content, TaskRow, Tx};

use super::{Run, status};

/// Hands over the client calls that are next. Those behind any other call wait for it.
pub(super) fn hand_over(tx: &mut Tx, run: &Run) -> Result<()> {
    for call in tx.task(run.task)?.calls_mut() {
        let is_client = run.spec.tool_labelled(&call.tool).is_some_and(|tool| tool.runner == Runner::Client);
        match call.state {
            CallState::Done | CallState::Client => {}
            CallState::Allowed if is_client => call.state = CallState::Client,
            _ => break,
        }
    }
    status::park(tx, run.task, BlockedReason::ToolResult, "tool_result")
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
        }));
    }
    row.children().into_iter().try_for_each(|child| {
        let child = tx.task(child)?.clone();
        self::pending(tx, &child).map(|calls| pending.extend(calls))
    })?;
    Ok(pending)
}
