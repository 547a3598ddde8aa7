//! Agents, with their live state, and their revisions.

use jiff::{Timestamp, civil::Date};
use remit_core::{
    Error, Micros, Result,
    agent::{AgentConfig, AgentStatus, Revision},
    budget::Budget,
    digest::Digest,
    id::AgentId,
    page::{Page, Paging},
    task::BlockedReason,
};
use serde::{Deserialize, Serialize};

use crate::{
    Signal, Stored, TaskRow, Tx,
    db::{Row, Shape, Value, json, params},
    schema::{BY_ID, NARROW_BY_ID},
    tx::{Loaded, Select},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentRow {
    pub id: AgentId,
    pub name: String,
    pub revision: u32,
    /// This and `concurrency` repeat the latest revision, since they bind live.
    pub budget: Budget,
    pub concurrency: u32,
    /// Whether the latest revision has a `deliver_to`, so that other agents' tasks need not look.
    pub delivers: bool,
    pub account: Account,
    pub board: Board,
    /// When it last got a slot or began to need one. The board serves the earliest first.
    pub ready_at: Option<Timestamp>,
    /// The last position in its log.
    pub seq: u64,
    /// The last position that retention has removed.
    pub pruned_seq: u64,
    pub wakes: u64,
    /// None until its files are first counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stored: Option<Stored>,
    pub harness_sha256: Option<Digest>,
    pub created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
}

/// Money in the current period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub period_start: Option<Date>,
    pub spent: Micros,
    pub reserved: Micros,
    /// What people have approved past a soft cap.
    pub extra: Micros,
    pub alerted: bool,
}

/// How many of its tasks are in each unfinished state. Children count only where they are blocked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub queued: u32,
    pub running: u32,
    pub needs_input: u32,
    pub approval: u32,
    pub tool_result: u32,
    pub braked: u32,
}

impl Board {
    pub(crate) fn count_of(&mut self, task: &TaskRow) -> Option<&mut u32> {
        match task.blocked_reason {
            Some(BlockedReason::NeedsInput) => Some(&mut self.needs_input),
            Some(BlockedReason::Approval) => Some(&mut self.approval),
            Some(BlockedReason::ToolResult) => Some(&mut self.tool_result),
            Some(BlockedReason::Budget) => Some(&mut self.braked),
            None if task.claimable_since().is_some() => Some(&mut self.queued),
            None if task.is_running() && task.parent.is_none() => Some(&mut self.running),
            None => None,
        }
    }

    pub fn blocked_reason(&self) -> Option<BlockedReason> {
        let counts = [self.needs_input, self.approval, self.tool_result, self.braked];
        BlockedReason::ALL.iter().zip(counts).find(|(_, count)| *count > 0).map(|(reason, _)| *reason)
    }
}

impl AgentRow {
    /// An agent with no revision yet.
    pub fn new(id: AgentId, config: &AgentConfig, now: Timestamp) -> Self {
        Self {
            id,
            name: config.name.clone(),
            revision: 0,
            budget: config.budget.clone(),
            concurrency: config.concurrency,
            delivers: false,
            account: Account::default(),
            board: Board::default(),
            ready_at: None,
            seq: 0,
            pruned_seq: 0,
            wakes: 0,
            stored: None,
            harness_sha256: None,
            created_at: now,
            deleted_at: None,
        }
    }

    pub fn status(&self) -> AgentStatus {
        match self.board.blocked_reason() {
            _ if self.deleted_at.is_some() => AgentStatus::Stopped,
            _ if self.board.running + self.board.queued > 0 => AgentStatus::Running,
            Some(BlockedReason::Budget) => AgentStatus::Braked,
            Some(_) => AgentStatus::Blocked,
            None => AgentStatus::Idle,
        }
    }

    /// The cap as it stands, with what was approved past it.
    pub fn cap(&self) -> Micros {
        self.budget.cap_micro_usd + self.account.extra
    }

    /// Starts a new period if the calendar has. Open reserves carry over, and are settled in the new one.
    /// A clock that runs backwards starts none.
    pub fn turn_period(&mut self, now: Timestamp) {
        let period_start = Some(self.budget.period.start(now));
        if period_start > self.account.period_start {
            self.account = Account { period_start, reserved: self.account.reserved, ..Account::default() };
        }
    }

    fn columns(&self) -> Vec<Value> {
        let name = Value::optional(self.deleted_at.is_none().then_some(self.name.as_str()));
        params![name, self.status().as_str(), Value::optional(self.ready_at)]
    }
}

impl Tx<'_> {
    pub fn agent(&mut self, id: AgentId) -> Result<&mut AgentRow> {
        if !self.agents.contains_key(&id) {
            let sql = "SELECT doc FROM agents WHERE org_id || '' = $1 AND id = $2";
            let row = match self.kept.agents.remove(&id) {
                None => self.one(sql, params![id], Row::document)?,
                kept => kept,
            };
            self.agents.extend(row.map(|row| (id, Loaded::stored(row))));
        }
        self.agents.get_mut(&id).map(|agent| &mut agent.row).ok_or_else(|| Error::not_found("agent", id))
    }

    /// The agent with its counts brought up to date with this transaction's changes to tasks.
    pub fn settled_agent(&mut self, id: AgentId) -> Result<AgentRow> {
        self.save_tasks()?;
        self.agent(id).cloned()
    }

    /// A deleted agent gives up its name and keeps its id.
    pub fn find_agent(&mut self, id_or_name: &str) -> Result<&mut AgentRow> {
        let id = match id_or_name.parse() {
            Ok(id) => id,
            Err(unknown) => self.agent_named(id_or_name)?.ok_or(unknown)?,
        };
        self.agent(id)
    }

    pub fn agent_named(&mut self, name: &str) -> Result<Option<AgentId>> {
        self.one("SELECT id FROM agents WHERE org_id = $1 AND name = $2", params![name], Row::id)
    }

    pub fn add_agent(&mut self, agent: AgentRow) {
        self.agents.insert(agent.id, Loaded::new(agent));
    }

    /// Deleted agents are listed only when asked for by their status.
    pub fn agents(&mut self, status: Option<AgentStatus>, paging: &Paging) -> Result<Page<AgentRow>> {
        let mut select = Select::new("SELECT doc FROM agents WHERE org_id = $1");
        match status {
            Some(status) => select.then("AND status = ?", [status.as_str()]),
            None => select.sql += " AND status <> 'stopped'",
        }
        self.page(select, status.map_or(BY_ID, |_| NARROW_BY_ID), paging, Row::document, |agent: &AgentRow| {
            agent.id.to_string()
        })
    }

    pub fn next_wake(&mut self, agent: AgentId) -> Result<Option<Timestamp>> {
        let sql = "SELECT wake_at FROM tasks WHERE org_id || '' = $1 AND agent_id = $2 AND wake_at IS NOT NULL ORDER BY wake_at LIMIT 1";
        self.one(sql, params![agent], Row::time)
    }

    pub(crate) fn save_agents(&mut self) -> Result<()> {
        for (id, Loaded { mut row, stored }) in std::mem::take(&mut self.agents) {
            let ready = row.board.queued > 0 && row.board.running < row.concurrency;
            row.ready_at = ready.then(|| row.ready_at.unwrap_or(self.now));
            if stored.as_ref() != Some(&row) {
                self.save_agent(&row, stored)?;
            }
            if row.board.running > 0 {
                self.kept.agents.insert(id, row);
            }
        }
        Ok(())
    }

    fn save_agent(&mut self, row: &AgentRow, stored: Option<AgentRow>) -> Result<()> {
        static DOC: Shape = Shape::overwrite("agents", "org_id");
        let is_news = |stored: &AgentRow| stored.ready_at.is_none() || stored.board != row.board;
        if row.ready_at.is_some() && stored.as_ref().is_none_or(is_news) {
            self.signal(Signal::Board);
        }
        let (head, columns) = (params![row.id, json(row)], row.columns());
        let sql = match stored {
            Some(stored) if stored.columns() == columns => return self.gather(&DOC, head),
            Some(_) => {
                "UPDATE agents SET doc = $3, name = $4, status = $5, ready_at = $6
                WHERE org_id || '' = $1 AND id = $2"
            }
            None => "INSERT INTO agents (org_id, id, doc, name, status, ready_at) VALUES ($1, $2, $3, $4, $5, $6)",
        };
        self.execute(sql, head.into_iter().chain(columns).collect())
    }

    pub fn add_revision(&mut self, agent: AgentId, revision: &Revision) -> Result<()> {
        let stored = (&revision.author, revision.created_at, &revision.config);
        let sealed = self.keys.cipher.seal_json(&format!("revision {} of {agent}", revision.revision), &stored);
        let sql = "INSERT INTO revisions (org_id, agent_id, revision, sealed) VALUES ($1, $2, $3, $4)";
        self.execute(sql, params![agent, revision.revision, sealed])
    }

    pub fn revision(&mut self, agent: AgentId, number: u32) -> Result<Revision> {
        let found = self.revisions_from(agent, number.into(), 1)?.pop().filter(|revision| revision.revision == number);
        found.ok_or_else(|| Error::not_found("revision", number))
    }

    pub fn revisions(&mut self, agent: AgentId, paging: &Paging) -> Result<Page<Revision>> {
        let rows = self.revisions_from(agent, paging.position()? + 1, paging.limit + 1)?;
        Ok(Page::new(rows, paging.limit, |revision| revision.revision.to_string()))
    }

    fn revisions_from(&mut self, agent: AgentId, first: u64, limit: u32) -> Result<Vec<Revision>> {
        let sql = "SELECT revision, sealed FROM revisions WHERE org_id = $1 AND agent_id = $2 AND revision >= $3
            ORDER BY revision LIMIT $4";
        let keys = self.keys;
        self.all(sql, params![agent, first, limit], |row| {
            let revision = row.int()? as u32;
            let (author, created_at, config) =
                keys.cipher.open_json(&format!("revision {revision} of {agent}"), &row.bytes()?)?;
            Ok(Revision { revision, author, created_at, config })
        })
    }
}
