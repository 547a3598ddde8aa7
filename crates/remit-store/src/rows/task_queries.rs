//! Loading, saving and listing tasks and their specs.

use remit_core::{
    Error, Result,
    id::{AgentId, ProcessId, TaskId},
    page::{Page, Paging},
    spec::RunSpec,
    task::{Status, metadata_text},
};
use serde::de::DeserializeOwned;

use crate::{
    AgentRow, Signal, TaskKey, TaskRow, Tx,
    db::{Row, Value, json, params},
    survey::claimable,
    tx::{Loaded, Select},
};

#[derive(Clone, Debug, Default)]
pub struct TaskFilter {
    pub agent: Option<AgentId>,
    pub parent: Option<TaskId>,
    pub status: Option<Status>,
    pub policy: Option<String>,
    pub metadata: Vec<(String, String)>,
}

impl TaskRow {
    fn columns(&self) -> Vec<Value> {
        let retained_seq = (self.status.has_ended() && !self.log.pruned).then_some(self.log.seq);
        params![
            self.status.as_str(),
            Value::optional(self.lease.owner),
            Value::optional(self.claimable_since()),
            Value::optional(self.wake_at()),
            Value::optional(retained_seq),
        ]
    }
}

impl Tx<'_> {
    pub fn task(&mut self, id: TaskId) -> Result<&mut TaskRow> {
        if !self.tasks.contains_key(&id) {
            // Nearly every change to a task touches its agent and organisation, so one round trip brings all three.
            let sql = "SELECT t.doc, a.doc, o.doc FROM tasks t JOIN agents a ON a.id = t.agent_id JOIN orgs o ON o.id = t.org_id
                WHERE t.org_id = $1 AND t.id = $2";
            let read = |row: &mut Row| Ok((row.document()?, row.document::<AgentRow>()?, row.document()?));
            if let Some((task, agent, org)) = self.one(sql, params![id], read)? {
                self.tasks.insert(id, Loaded::stored(task));
                self.agents.entry(agent.id).or_insert_with(|| Loaded::stored(agent));
                self.org.get_or_insert_with(|| Loaded::stored(org));
            }
        }
        self.tasks.get_mut(&id).map(|task| &mut task.row).ok_or_else(|| Error::not_found("task", id))
    }

    pub fn agent_of(&mut self, task: TaskId) -> Result<&mut AgentRow> {
        let agent = self.task(task)?.agent_id;
        self.agent(agent)
    }

    pub fn root_of(&mut self, task: TaskId) -> Result<&mut TaskRow> {
        let root = self.task(task)?.root_id;
        self.task(root)
    }

    pub fn add_task(&mut self, task: TaskRow, spec: &RunSpec, key: TaskKey) -> Result<()> {
        let (id, cipher) = (task.id, &self.keys.cipher);
        let sql = "INSERT INTO specs (org_id, task_id, sealed) VALUES ($1, $2, $3)";
        self.execute(sql, params![id, cipher.seal_json(&format!("the spec of {id}"), spec)])?;
        self.add_task_key(id, key)?;
        for (key, value) in &task.metadata {
            let sql = "INSERT INTO task_metadata (org_id, task_id, key, value) VALUES ($1, $2, $3, $4)";
            self.execute(sql, params![id, key.as_str(), metadata_text(value)])?;
        }
        self.tasks.insert(id, Loaded::new(task));
        Ok(())
    }

    /// The spec as a `RunSpec`, or as a JSON value that is exactly what was frozen.
    pub fn spec<T: DeserializeOwned>(&mut self, task: TaskId) -> Result<T> {
        let sealed =
            self.one("SELECT sealed FROM specs WHERE org_id = $1 AND task_id = $2", params![task], Row::bytes)?;
        self.keys
            .cipher
            .open_json(&format!("the spec of {task}"), &sealed.ok_or_else(|| Error::not_found("task", task))?)
    }

    pub fn tasks(&mut self, filter: &TaskFilter, paging: &Paging) -> Result<Page<TaskRow>> {
        let mut metadata = filter.metadata.iter().map(|(key, value)| [key.as_str(), value.as_str()]);
        // The first metadata filter leads, since it is the one most likely to be narrow.
        let (mut select, order) = match metadata.next() {
            Some(pair) => {
                let mut select =
                    Select::new("SELECT t.doc FROM task_metadata m CROSS JOIN tasks t WHERE m.org_id = $1");
                select.then("AND m.key = ? AND m.value = ? AND t.id = m.task_id", pair);
                (select, "m.task_id")
            }
            None if filter.agent.is_some() || filter.parent.is_some() => {
                // The concatenation keeps the planner off the organisation's indexes, which are the wider ones.
                (Select::new("SELECT t.doc FROM tasks t WHERE t.org_id || '' = $1"), "t.id")
            }
            None => (Select::new("SELECT t.doc FROM tasks t WHERE t.org_id = $1"), "t.id"),
        };
        for pair in metadata {
            select
                .then("AND EXISTS (SELECT 1 FROM task_metadata WHERE task_id = t.id AND key = ? AND value = ?)", pair);
        }
        select.and("t.agent_id = ?", filter.agent);
        select.and("t.parent_id = ?", filter.parent);
        select.and("t.status = ?", filter.status.map(Status::as_str));
        select.and("t.policy = ?", filter.policy.as_deref());
        self.page(select, order, paging, Row::document, |task: &TaskRow| task.id.to_string())
    }

    /// Every task in a status, oldest first, of one agent or of them all.
    pub fn task_ids(&mut self, agent: Option<AgentId>, status: Status) -> Result<Vec<TaskId>> {
        let org = if agent.is_some() { "org_id || ''" } else { "org_id" };
        let mut select = Select::new(&format!("SELECT id FROM tasks WHERE {org} = $1"));
        select.and("agent_id = ?", agent);
        select.then("AND status = ? ORDER BY id", [status.as_str()]);
        self.all(&select.sql, select.params, Row::id)
    }

    /// The task and all below it, ended or not.
    pub fn family(&mut self, task: TaskId) -> Result<Vec<TaskId>> {
        let mut family = vec![task];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            family.extend(self.all(
                "SELECT id FROM tasks WHERE org_id || '' = $1 AND parent_id = $2",
                params![parent],
                Row::id::<TaskId>,
            )?);
            next += 1;
        }
        Ok(family)
    }

    /// The tasks that `me` may claim from an agent, the longest queued first.
    pub fn queued(&mut self, agent: AgentId, me: ProcessId, unowned_too: bool, limit: u32) -> Result<Vec<TaskId>> {
        let sql = format!(
            "SELECT id FROM tasks WHERE org_id || '' = $1 AND agent_id = $2 AND queued_at IS NOT NULL AND {}
            ORDER BY queued_at LIMIT $4",
            claimable("$3", unowned_too)
        );
        self.all(&sql, params![agent, me, limit], Row::id)
    }

    /// Also keeps each agent's counts true, so that no caller can forget to.
    pub(crate) fn save_tasks(&mut self) -> Result<()> {
        for (id, Loaded { row, stored }) in std::mem::take(&mut self.tasks) {
            if stored.as_ref() == Some(&row) {
                continue;
            }
            let board = &mut self.agent(row.agent_id)?.board;
            if let Some(count) = stored.as_ref().and_then(|stored| board.count_of(stored)) {
                *count -= 1;
            }
            if let Some(count) = board.count_of(&row) {
                *count += 1;
            }
            if row.wake_at().is_some() && row.wake_at() != stored.as_ref().and_then(TaskRow::wake_at) {
                self.signal(Signal::Timer);
            }
            let (head, columns) = (params![id, json(&row)], row.columns());
            match stored {
                // Most steps change no indexed column, and so touch no index.
                Some(stored) if stored.columns() == columns => {
                    self.execute("UPDATE tasks SET doc = $3 WHERE org_id = $1 AND id = $2", head)?;
                }
                Some(_) => {
                    let sql = "UPDATE tasks SET doc = $3, status = $4, owner = $5, queued_at = $6, wake_at = $7,
                        retained_seq = $8 WHERE org_id = $1 AND id = $2";
                    self.execute(sql, [head, columns].concat())?;
                    if row.claimable_since().is_some() {
                        self.signal(Signal::Board);
                    }
                }
                None => {
                    let sql = "INSERT INTO tasks (org_id, id, doc, status, owner, queued_at, wake_at, retained_seq,
                        agent_id, parent_id, policy) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
                    self.execute(
                        sql,
                        [head, columns, params![row.agent_id, Value::optional(row.parent), row.policy]].concat(),
                    )?;
                }
            }
        }
        Ok(())
    }
}
