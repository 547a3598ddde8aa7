//! The few questions that the platform asks of every organisation at once.

use jiff::Timestamp;
use remit_core::{
    Result,
    digest::Digest,
    id::{AgentId, DeliverableId, OrgId, ProcessId, TaskId},
    page::{Page, Paging},
};

use crate::{
    Credential, OrgRow,
    db::{Connection, Row, Value, params},
    installation::NOT_STOPPED,
};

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

    pub fn org(&mut self, id_or_name: &str) -> Result<Option<OrgRow>> {
        Ok(self.all("SELECT doc FROM orgs WHERE id = $1 OR name = $1", params![id_or_name], Row::document)?.pop())
    }

    pub fn orgs(&mut self, paging: &Paging) -> Result<Page<OrgRow>> {
        let params = params![paging.after.as_deref().unwrap_or_default(), paging.limit + 1];
        let rows = self.all("SELECT doc FROM orgs WHERE id > $1 ORDER BY id LIMIT $2", params, Row::document)?;
        Ok(Page::new(rows, paging.limit, |org: &OrgRow| org.id.to_string()))
    }

    /// The token with this hash, even if it has ended.
    pub fn token(&mut self, hash: Digest) -> Result<Option<Credential>> {
        let sql = "SELECT o.doc, t.doc, m.doc FROM tokens t JOIN orgs o ON o.id = t.org_id
            LEFT JOIN members m ON m.id = t.member_id WHERE t.hash = $1";
        let read = |row: &mut Row| {
            Ok(Credential { org: row.document()?, token: row.document()?, member: row.optional(Row::document)? })
        };
        Ok(self.all(sql, params![hash.to_string()], read)?.pop())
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
