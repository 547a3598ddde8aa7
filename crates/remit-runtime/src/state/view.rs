//! Tasks and approvals as the API and deliveries show them.

use remit_core::{
    Result,
    approval::Approval,
    id::TaskId,
    task::{BlockedReason, Status, Task},
    transcript::Entry,
};
use remit_store::{ApprovalRow, Content, Findings, Subject, TaskRow, Tx};
use serde_json::Value;

use super::{children, client};

pub(crate) fn task(tx: &mut Tx, task: TaskId) -> Result<Task> {
    let row = tx.task(task)?.clone();
    task_row(tx, row)
}

pub(crate) fn task_row(tx: &mut Tx, row: TaskRow) -> Result<Task> {
    let (id, said) = (row.id, &row.transcript);
    let (result, result_json) = if row.status == Status::Done { (said.result, said.result_json) } else { (None, None) };
    let asker = if row.blocked_reason == Some(BlockedReason::NeedsInput) { children::asker(tx, id)? } else { None };
    let question = match asker {
        Some((asker, _)) => {
            tx.task(asker).map(|row| row.transcript.question).and_then(|slot| tx.text_at(asker, slot))?
        }
        None => None,
    };
    Ok(Task {
        id,
        agent_id: row.agent_id,
        revision: row.revision,
        parent_id: row.parent,
        source: row.source,
        trigger_id: row.fired.as_ref().map(|fired| fired.trigger),
        mode: row.mode,
        window: row.window,
        text: tx.text_at(id, Some(said.text))?,
        status: row.status,
        blocked_reason: row.blocked_reason,
        question,
        pending_tool_calls: client::pending(tx, &row)?,
        result: tx.text_at(id, result)?,
        result_json: tx.text_at(id, result_json)?.and_then(|json| serde_json::from_str(&json).ok()),
        error: error(tx, &row)?,
        turns: row.used.turns,
        wakes: row.used.wakes,
        missed_fires: row.missed_fires,
        spent_micro_usd: row.used.spent,
        wake_at: row.wake_at(),
        cancel_requested_at: row.times.cancel_requested_at,
        created_at: row.created_at,
        finished_at: row.times.finished_at,
        erased_at: row.times.erased_at,
        personal_to: row.personal_to,
        metadata: row.metadata,
    })
}

/// A parent that is braked only because a child is gives that child's reason.
fn error(tx: &mut Tx, row: &TaskRow) -> Result<Option<String>> {
    if row.status == Status::Braked && row.transcript.error.is_none() {
        for child in row.children() {
            let child = tx.task(child)?.clone();
            if child.status == Status::Braked {
                return error(tx, &child);
            }
        }
    }
    tx.text_at(row.id, row.transcript.error.filter(|_| row.status.has_ended() || row.status.is_parked()))
}

pub(crate) fn approval(tx: &mut Tx, row: ApprovalRow) -> Result<Approval> {
    let task = row.task_id;
    let findings = if let Some(Content::Findings(findings)) = tx.content(task, row.findings)? {
        findings
    } else {
        Findings::default()
    };
    let input = match row.subject {
        Subject::Cap(_) | Subject::Host(_) => findings.input,
        Subject::Call { reply, .. } => match tx.content(task, reply)? {
            Some(Content::Entry(Entry::Assistant(reply))) => {
                reply.calls.iter().find(|call| call.id == Some(row.call)).and_then(|call| call.input().ok())
            }
            _ => None,
        },
    };
    Ok(Approval {
        id: row.id,
        agent_id: row.agent_id,
        task_id: task,
        tool_call_id: row.call,
        diff: input.as_ref().and_then(|input| as_diff(row.tool.as_str(), input)),
        tool: row.tool,
        input,
        asks: findings.asks,
        rule: row.rule,
        reason: row.reason,
        spent_micro_usd: row.spent,
        status: row.status,
        decision: row.decision,
        note: tx.text_at(task, row.note)?,
        decided_by: row.decided_by,
        created_at: row.created_at,
        expires_at: row.expires_at,
        decided_at: row.decided_at,
    })
}

/// All that an edit takes out and puts in. The lines that it leaves alone at either end are context.
fn as_diff(tool: &str, input: &Value) -> Option<String> {
    let (old, new, scope) = match tool {
        "Write" => ("", input["content"].as_str()?, "the whole file"),
        "Edit" if input["replace_all"] == true => {
            (input["old_string"].as_str()?, input["new_string"].as_str()?, "every match")
        }
        "Edit" => (input["old_string"].as_str()?, input["new_string"].as_str()?, "one match"),
        _ => return None,
    };
    let (old, new): (Vec<_>, Vec<_>) = (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let runs = [
        (' ', &old[..head]),
        ('-', &old[head..old.len() - tail]),
        ('+', &new[head..new.len() - tail]),
        (' ', &old[old.len() - tail..]),
    ];
    let lines = runs.into_iter().flat_map(|(mark, lines)| {
        lines.iter().map(move |line| format!("{mark}{}\n", line.strip_suffix('\n').unwrap_or(line)))
    });
    let path = input["file_path"].as_str()?.escape_debug();
    Some(format!("--- {path}\n+++ {path}\n@@ {scope} @@\n{}", lines.collect::<String>()))
}
