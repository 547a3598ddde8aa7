//! Seeing what waits for a person, and deciding it.

use remit_core::{
    Error, Result,
    approval::{Approval, ApprovalStatus, Decide, Decision},
    id::{ApprovalId, MemberId},
    identity::Right,
    input,
    page::{Page, Paging},
    spec::RunSpec,
};
use remit_store::{ApprovalFilter, ApprovalRow, Tx};

use super::fill_page;
use crate::{
    Caller, Remit,
    bindings::check_owner,
    state::{approvals, view},
};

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
            fill_page(
                page,
                |approval: &Approval| approval.id.to_string(),
                |row| {
                    let approval = shown(tx, row, &who)?;
                    let size = approval.input.as_ref().map_or(0, |input| 2 * input.to_string().len());
                    Ok((approval, size))
                },
            )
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
        return view::approval(tx, row);
    }
    Ok(Approval { input: None, diff: None, asks: Vec::new(), note: None, ..view::approval(tx, row)? })
}
