//! The few questions that the platform asks of every organisation at once.

use jiff::Timestamp;
use remit_core::{
    Result,
    id::{AgentId, DeliverableId, OrgId, ProcessId, TaskId},
};

use crate::db::{Connection, Row, Value, params};

/// The condition under which any task may be claimed.
const NOT_STOPPED: &str = "NOT EXISTS (SELECT 1 FROM installation WHERE stop IS NOT NULL)";

pub struct Survey<'a>(pub(crate) &'a mut dyn Connection);

impl Survey<'_> {
    pub(crate) fn all<T>(
        &mut self,
        sql: &str,
        params: Vec<Value>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.query(sql, params)?.iter_mut().map(read).collect()
    }

    pub fn ping(&mut self) -> Result<()> {
        self.all("SELECT format FROM installation", params![], Row::int).map(drop)
    }

    /// Agents with a task that `me` may claim, the one served longest ago first.
    pub fn ready_agents(&mut self, me: ProcessId, unowned_too: bool, limit: u32) -> Result<Vec<(OrgId, AgentId)>> {
        let sql = format!(
            "SELECT org_id, id FROM agents a WHERE ready_at IS NOT NULL AND EXISTS (
                SELECT 1 FROM tasks WHERE agent_id = a.id AND queued_at IS NOT NULL AND {}
            ) ORDER BY ready_at LIMIT $2",
            claimable("$1", unowned_too)
        );
        self.all(&sql, params![me, limit], |row| Ok((row.id()?, row.id()?)))
    }

    /// The tasks that wake soonest.
    pub fn waking(&mut self, limit: u32) -> Result<Vec<(Timestamp, OrgId, TaskId)>> {
        let sql = "SELECT wake_at, org_id, id FROM tasks WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT $1";
        self.all(sql, params![limit], |row| Ok((row.time()?, row.id()?, row.id()?)))
    }

    pub(crate) fn owners(&mut self) -> Result<Vec<ProcessId>> {
        self.all("SELECT DISTINCT owner FROM tasks WHERE owner IS NOT NULL", params![], Row::id)
    }

    pub fn owned_by(&mut self, process: ProcessId) -> Result<Vec<(OrgId, TaskId)>> {
        self.all("SELECT org_id, id FROM tasks WHERE owner = $1", params![process], |row| Ok((row.id()?, row.id()?)))
    }

    pub fn org_of_deliverable(&mut self, id: DeliverableId) -> Result<Option<OrgId>> {
        Ok(self.all("SELECT org_id FROM deliverables WHERE id = $1", params![id], Row::id)?.pop())
    }
}

/// The condition under which the process in parameter `me` may take a task.
pub(crate) fn claimable(me: &str, unowned_too: bool) -> String {
    let owner = if unowned_too { format!("COALESCE(owner, {me})") } else { "owner".to_owned() };
    format!("{owner} = {me} AND {NOT_STOPPED}")
}
