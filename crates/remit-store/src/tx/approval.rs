//! Approvals. What was asked is content, so a row only says where it is.

use jiff::Timestamp;
use remit_core::{
    Error, Micros, Result,
    approval::{ApprovalStatus, Decision},
    digest::Digest,
    id::{AgentId, ApprovalId, CallId, TaskId},
    label::{Author, Label},
    page::{Page, Paging},
};
use serde::{Deserialize, Serialize};

use crate::{
    Slot, Tx,
    db::{Row, json, params},
    schema::{BY_ID, IN_ORG, NARROW_BY_ID},
    tx::Select,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRow {
    pub id: ApprovalId,
    pub agent_id: AgentId,
    pub task_id: TaskId,
    pub root_id: TaskId,
    pub call: CallId,
    pub tool: Label,
    pub subject: Subject,
    pub findings: Slot,
    pub rule: Option<Label>,
    pub reason: Label,
    pub spent: Micros,
    /// Whether expiry ends the task, and not only the call.
    pub stops: bool,
    pub status: ApprovalStatus,
    pub decision: Option<Decision>,
    pub note: Option<Slot>,
    pub decided_by: Option<Author>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub decided_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A call of the reply in this slot. A `task` decision remembers `grants`.
    Call { reply: Slot, grants: Vec<Digest> },
    /// Raising the agent's cap to this figure for the rest of the period.
    Cap(Micros),
    /// Connections from the sandbox to one host. A `task` decision remembers this digest.
    Host(Digest),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ApprovalFilter {
    pub status: Option<ApprovalStatus>,
    pub agent: Option<AgentId>,
    /// A root task stands for its children too.
    pub task: Option<TaskId>,
    /// Only a first page can be had in this order.
    pub oldest_first: bool,
}

impl Tx<'_> {
    pub fn save_approval(&mut self, row: &ApprovalRow) -> Result<()> {
        let sql = "INSERT INTO approvals (org_id, id, agent_id, task_id, root_id, status, doc)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE SET status = $6, doc = $7";
        self.execute(sql, params![row.id, row.agent_id, row.task_id, row.root_id, row.status.as_str(), json(row)])
    }

    pub fn approval(&mut self, id: ApprovalId) -> Result<ApprovalRow> {
        let row =
            self.one("SELECT doc FROM approvals WHERE org_id || '' = $1 AND id = $2", params![id], Row::document)?;
        row.ok_or_else(|| Error::not_found("approval", id))
    }

    pub fn approvals(&mut self, filter: ApprovalFilter, paging: &Paging) -> Result<Page<ApprovalRow>> {
        let org = if filter.task.is_some() || filter.agent.is_some() { IN_ORG } else { "org_id = $1" };
        let mut select = Select::new(&format!("SELECT doc FROM approvals WHERE {org}"));
        if let Some(task) = filter.task {
            let root = self.task(task)?.root_id;
            select.and("root_id = ?", Some(root));
            select.and("task_id = ?", Some(task).filter(|task| *task != root));
        }
        // The concatenation keeps the planner on the task's index.
        select.and(if filter.task.is_some() { "agent_id || '' = ?" } else { "agent_id = ?" }, filter.agent);
        select.and("status = ?", filter.status.map(ApprovalStatus::as_str));
        let order = if filter.status.is_some() && filter.task.is_none() { NARROW_BY_ID } else { BY_ID };
        if filter.oldest_first {
            select.then(&format!("ORDER BY {order} LIMIT ?"), [paging.limit]);
            return Ok(Page { items: self.all(&select.sql, select.params, Row::document)?, next_cursor: None });
        }
        self.page(select, order, paging, Row::document, |approval: &ApprovalRow| approval.id.to_string())
    }
}
