//! Seeing what waits for a person, and deciding it.

use remit_core::{
    Error, Result,
    approval::{Approval, ApprovalStatus, Decide, Decision},
    id::{ApprovalId, MemberId},
    identity::Right,
    input,
    page::{Page, Paging},
    spec::RunSpec,
    transcript::Entry,
};
use remit_store::{ApprovalFilter, ApprovalRow, Content, Findings, Subject, Tx};
use serde_json::Value;

use super::fill;
use crate::{Caller, Remit, bindings::check_owner, state::approvals};

const MAX_NOTE: usize = 16 << 10;

impl Remit {
    pub async fn approval(&self, caller: &Caller, id: ApprovalId) -> Result<Approval> {
        let who = caller.clone();
        self.read(caller, move |tx| tx.approval(id).and_then(|row| shown(tx, row, &who))).await
    }

    /// The newest first.
    pub async fn approvals(&self, caller: &Caller, filter: ApprovalFilter, paging: Paging) -> Result<Page<Approval>> {
        let who = caller.clone();
        let list = move |tx: &mut Tx| {
            let page = tx.approvals(filter, &paging)?;
            let (items, cut) = fill(page.items, |row| {
                let approval = shown(tx, row, &who)?;
                let size = approval.input.as_ref().map_or(0, |input| 2 * input.to_string().len());
                Ok((approval, size))
            })?;
            let next_cursor = if cut { items.last().map(|approval| approval.id.to_string()) } else { page.next_cursor };
            Ok(Page { items, next_cursor })
        };
        self.read(caller, list).await
    }

    /// The first decision stands. Repeating it changes nothing, and any other is a conflict.
    pub async fn decide(&self, caller: &Caller, id: ApprovalId, decide: Decide) -> Result<Approval> {
        input::at_most("note", decide.note.as_ref().map_or(0, String::len), MAX_NOTE, "bytes")?;
        let (decision, author) = (decide.decision, caller.author.clone());
        let who = caller.clone();
        let settle = move |tx: &mut Tx| {
            let task = tx.approval(id)?.task_id;
            approvals::expire_due(tx, task)?;
            let row = tx.approval(id)?;
            if decision != Decision::Deny {
                check_owner(owner(tx, &row)?, who.member)?;
            }
            if row.status == ApprovalStatus::Pending {
                approvals::decide(tx, row, decide, &author)?;
            }
            tx.approval(id).and_then(|row| shown(tx, row, &who))
        };
        let approval = self.write(caller, Right::Decide, settle).await?;
        if approval.decision == Some(decision) {
            return Ok(approval);
        }
        Err(Error::conflict(format!("the approval is already {}", approval.status))
            .with("status", approval.status.as_str()))
    }
}

/// The member whose personal connection the call would use.
fn owner(tx: &mut Tx, row: &ApprovalRow) -> Result<Option<MemberId>> {
    if tx.task(row.task_id)?.personal_to.is_none() {
        return Ok(None);
    }
    Ok(tx.spec::<RunSpec>(row.task_id)?.binding_of(row.tool.as_str()).and_then(|binding| binding.member_id))
}

/// Nobody approves unseen, so a private task's call is shown to those who could approve it, for as long as they could.
fn shown(tx: &mut Tx, row: ApprovalRow, caller: &Caller) -> Result<Approval> {
    let decides = row.status == ApprovalStatus::Pending && caller.role().has(Right::Decide);
    if caller.reader().sees(tx, row.task_id)? || (decides && owner(tx, &row)?.is_none()) {
        return view(tx, row);
    }
    Ok(Approval { input: None, diff: None, asks: Vec::new(), note: None, ..view(tx, row)? })
}

pub(crate) fn view(tx: &mut Tx, row: ApprovalRow) -> Result<Approval> {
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
