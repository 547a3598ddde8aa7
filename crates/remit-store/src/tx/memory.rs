//! Which ended tasks an agent remembers, and which tasks were built on which.

use remit_core::{
    Result,
    id::{AgentId, TaskId},
};

use crate::{
    Tx,
    db::{Row, params},
};

impl Tx<'_> {
    pub fn remember(&mut self, agent: AgentId, scope: &str, task: TaskId) -> Result<()> {
        self.execute(
            "INSERT INTO memories (org_id, agent_id, scope, task_id) VALUES ($1, $2, $3, $4)",
            params![agent, scope, task],
        )
    }

    /// The latest first.
    pub fn memories(&mut self, agent: AgentId, scope: &str, limit: u32) -> Result<Vec<TaskId>> {
        let sql = "SELECT task_id FROM memories WHERE org_id = $1 AND agent_id = $2 AND scope = $3
            ORDER BY task_id || '' DESC LIMIT $4";
        self.all(sql, params![agent, scope, limit], Row::id)
    }

    pub fn is_remembered(&mut self, task: TaskId) -> Result<bool> {
        Ok(self
            .one("SELECT scope FROM memories WHERE org_id = $1 AND task_id = $2", params![task], Row::text)?
            .is_some())
    }

    /// Returns the tasks that are no longer remembered.
    pub fn forget(&mut self, agent: AgentId, scope: &str) -> Result<Vec<TaskId>> {
        let sql = "DELETE FROM memories WHERE org_id = $1 AND agent_id = $2 AND scope = $3 RETURNING task_id";
        self.all(sql, params![agent, scope], Row::id)
    }

    pub fn add_lineage(&mut self, source: TaskId, task: TaskId) -> Result<()> {
        self.execute(
            "INSERT INTO lineage (org_id, source_id, task_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            params![source, task],
        )
    }

    pub fn built_on(&mut self, source: TaskId) -> Result<Vec<TaskId>> {
        self.all(
            "SELECT task_id FROM lineage WHERE org_id = $1 AND source_id = $2 ORDER BY task_id",
            params![source],
            Row::id,
        )
    }
}
