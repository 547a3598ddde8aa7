//! Loading, saving and listing tasks and their specs.

use remit_core::{
    Error, Result,
    id::{AgentId, MemberId, ProcessId, TaskId},
    page::{Page, Paging},
    spec::RunSpec,
    task::{BlockedReason, Status, metadata_text},
};
use serde::de::DeserializeOwned;

use crate::{
    AgentRow, Signal, TaskKey, TaskRow, Tx,
    db::{Row, Shape, Value, json, params},
    schema::{BY_ID, IN_ORG, NARROW_BY_ID},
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

/// How many tasks of each sieve are first looked over, to find the sparsest.
const STRIDE: u64 = 128;

/// The part of a filter that one index serves, in order of id.
struct Sieve {
    table: &'static str,
    id: &'static str,
    /// The id, as the index spells it.
    order: &'static str,
    /// With a `?` for each of `values`.
    test: String,
    values: Vec<Value>,
}

impl Sieve {
    fn select(&self, column: &str, below: Option<&str>) -> Select {
        let mut select = Select::new(&format!("SELECT {column} FROM {} l WHERE", self.table));
        select.then(&self.test, self.values.clone());
        select.and(&format!("{} < ?", self.order), below);
        select
    }
}

impl TaskFilter {
    /// There is always one.
    fn sieves(&self) -> Vec<Sieve> {
        let by_metadata = |(key, value): &(String, String)| {
            let (order, owner) = match self.agent {
                Some(_) => ("'' || task_id", format!("{IN_ORG} AND agent_id = ?")),
                None => ("task_id || ''", "org_id = $1".to_owned()),
            };
            let values = self.agent.map(Value::from).into_iter().chain(params![key.as_str(), value.as_str()]).collect();
            Sieve { table: "task_metadata", id: "task_id", order, test: owner + " AND key = ? AND value = ?", values }
        };
        let mut sieves: Vec<_> = self.metadata.iter().map(by_metadata).collect();
        let org = if self.agent.is_some() || self.parent.is_some() { IN_ORG } else { "org_id = $1" };
        let narrows = self.parent.is_none() && (self.status.is_some() || self.policy.is_some());
        let columns = [
            ("parent_id", self.parent.map(Value::from)),
            // The concatenation keeps the planner on the parent's index.
            (if self.parent.is_some() { "agent_id || ''" } else { "agent_id" }, self.agent.map(Value::from)),
            ("status", self.status.map(|status| status.as_str().into())),
            ("policy", self.policy.as_deref().map(Value::from)),
        ];
        let (tests, values): (String, Vec<_>) =
            columns.into_iter().filter_map(|(column, value)| Some((format!(" AND {column} = ?"), value?))).unzip();
        if sieves.is_empty() || !values.is_empty() {
            let order = if narrows { NARROW_BY_ID } else { BY_ID };
            sieves.push(Sieve { table: "tasks", id: "id", order, test: format!("{org}{tests}"), values });
        }
        sieves
    }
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
            Value::optional(self.blocked_reason.map(BlockedReason::as_str)),
        ]
    }
}

impl Tx<'_> {
    pub fn task(&mut self, id: TaskId) -> Result<&mut TaskRow> {
        if !self.tasks.contains_key(&id) {
            let row = match self.kept.tasks.remove(&id) {
                None => self.read_task(id)?,
                kept => kept,
            };
            self.tasks.extend(row.map(|row| (id, Loaded::stored(row))));
        }
        self.tasks.get_mut(&id).map(|task| &mut *task.row).ok_or_else(|| Error::not_found("task", id))
    }

    /// Nearly every change to a task touches its agent and organisation, so one round trip brings all three.
    fn read_task(&mut self, id: TaskId) -> Result<Option<Box<TaskRow>>> {
        let sql = "SELECT t.doc, a.doc, o.doc FROM tasks t JOIN agents a ON a.id = t.agent_id JOIN orgs o ON o.id = $1
            WHERE t.org_id || '' = $1 AND t.id = $2";
        let read = |row: &mut Row| Ok((row.document()?, row.document::<AgentRow>()?, row.document()?));
        let Some((task, agent, org)) = self.one(sql, params![id], read)? else { return Ok(None) };
        self.kept.agents.remove(&agent.id);
        self.agents.entry(agent.id).or_insert_with(|| Loaded::stored(agent));
        self.org.get_or_insert_with(|| Loaded::stored(org));
        Ok(Some(task))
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
            let sql = "INSERT INTO task_metadata (org_id, agent_id, task_id, key, value) VALUES ($1, $2, $3, $4, $5)";
            self.execute(sql, params![task.agent_id, id, key.as_str(), metadata_text(value)])?;
        }
        self.tasks.insert(id, Loaded::new(Box::new(task)));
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
        let (sieves, wanted) = (filter.sieves(), paging.limit as usize + 1);
        let (mut rows, mut below, mut stride) = (Vec::new(), paging.after.clone(), STRIDE);
        // No index serves two sieves. So each stretch of ids is read through the one that passes fewest of them.
        loop {
            let (floor, lead) = self.sparsest(&sieves, below.as_deref(), stride)?;
            let Sieve { table, id, order, .. } = sieves[lead];
            let doc = if table == "tasks" { "doc" } else { "(SELECT doc FROM tasks WHERE id = l.task_id)" };
            let mut select = sieves[lead].select(doc, below.as_deref());
            select.and(&format!("{order} >= ?"), floor.as_deref());
            for (_, other) in sieves.iter().enumerate().filter(|(at, _)| *at != lead) {
                let test = format!("SELECT 1 FROM {} WHERE {} = l.{id} AND {}", other.table, other.id, other.test);
                select.then(&format!("AND ({test}) IS NOT NULL"), other.values.clone());
            }
            select.then(&format!("ORDER BY {order} DESC LIMIT ?"), [(wanted - rows.len()) as u64]);
            rows.extend(self.all(&select.sql, select.params, Row::document::<TaskRow>)?);
            if floor.is_none() || rows.len() == wanted {
                return Ok(Page::new(rows, paging.limit, |task| task.id.to_string()));
            }
            (below, stride) = (floor, stride * 2);
        }
    }

    /// Which sieve reaches furthest back in `stride` tasks, and the id that it reaches, unless it runs out first.
    fn sparsest(&mut self, sieves: &[Sieve], below: Option<&str>, stride: u64) -> Result<(Option<String>, usize)> {
        if sieves.len() == 1 {
            return Ok((None, 0));
        }
        let mut reaches = Vec::new();
        for (at, sieve) in sieves.iter().enumerate() {
            let mut select = sieve.select(sieve.order, below);
            select.then(&format!("ORDER BY {} DESC LIMIT 1 OFFSET ?", sieve.order), [stride]);
            reaches.push((self.one(&select.sql, select.params, Row::text)?, at));
        }
        Ok(reaches.into_iter().min().unwrap_or_default())
    }

    /// Root tasks that wait for an answer which `member` may give, the oldest first.
    pub fn asking(&mut self, member: Option<MemberId>, limit: u32) -> Result<Vec<TaskId>> {
        let sql = format!(
            "SELECT doc FROM tasks WHERE org_id = $1 AND blocked = 'needs_input' AND parent_id IS NULL
            AND {NARROW_BY_ID} > $2 ORDER BY {NARROW_BY_ID} LIMIT $3"
        );
        let (mut found, mut after) = (Vec::new(), Some(String::new()));
        while let Some(past) = after.filter(|_| found.len() < limit as usize) {
            let rows = self.all(&sql, params![past, limit], Row::document::<TaskRow>)?;
            after = rows.get(limit as usize - 1).map(|last| last.id.to_string());
            let open = rows.iter().filter(|row| row.personal_to.is_none() || row.personal_to == member);
            found.extend(open.map(|row| row.id).take(limit as usize - found.len()));
        }
        Ok(found)
    }

    /// How many tasks wait for a person, counted as far as `most`.
    pub fn count_unattended(&mut self, most: u32) -> Result<u32> {
        let sql = "SELECT COUNT(*) FROM (
            SELECT 1 FROM tasks WHERE org_id = $1 AND blocked IN ('needs_input', 'approval', 'budget') LIMIT $2
        ) t";
        Ok(self.one(sql, params![most], Row::int)?.unwrap_or(0) as u32)
    }

    /// Every task in a status, oldest first, of one agent or of them all.
    pub fn task_ids(&mut self, agent: Option<AgentId>, status: Status) -> Result<Vec<TaskId>> {
        let org = if agent.is_some() { IN_ORG } else { "org_id = $1" };
        let mut select = Select::new(&format!("SELECT id FROM tasks WHERE {org}"));
        select.and("agent_id = ?", agent);
        select.then(&format!("AND status = ? ORDER BY {NARROW_BY_ID}"), [status.as_str()]);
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

    pub(crate) fn save_tasks(&mut self) -> Result<()> {
        for (id, Loaded { row, stored }) in std::mem::take(&mut self.tasks) {
            if stored.as_ref() != Some(&row) {
                self.save_task(&row, stored.as_deref())?;
            }
            if row.is_running() {
                self.kept.tasks.insert(id, row);
            }
        }
        Ok(())
    }

    /// Also keeps its agent's counts and the totals of spend true, so that no caller can forget to.
    fn save_task(&mut self, row: &TaskRow, stored: Option<&TaskRow>) -> Result<()> {
        let id = row.id;
        let board = &mut self.agent(row.agent_id)?.board;
        if let Some(count) = stored.and_then(|stored| board.count_of(stored)) {
            *count -= 1;
        }
        if let Some(count) = board.count_of(row) {
            *count += 1;
        }
        if row.wake_at().is_some() && row.wake_at() != stored.and_then(TaskRow::wake_at) {
            self.signal(Signal::Timer);
        }
        if row.parent.is_none() && row.is_running() != stored.is_some_and(TaskRow::is_running) {
            self.total_spend(id, !row.metadata.is_empty(), if row.is_running() { -1 } else { 1 })?;
        }
        let (head, columns) = (params![id, json(row)], row.columns());
        match stored {
            // Most steps change no indexed column, and so touch no index.
            Some(stored) if stored.columns() == columns => {
                static DOC: Shape = Shape::overwrite("tasks", "org_id");
                self.gather(&DOC, head)?;
            }
            Some(_) => {
                let sql = "UPDATE tasks SET doc = $3, status = $4, owner = $5, queued_at = $6, wake_at = $7,
                        retained_seq = $8, blocked = $9 WHERE org_id || '' = $1 AND id = $2";
                self.execute(sql, [head, columns].concat())?;
                if row.claimable_since().is_some() {
                    self.signal(Signal::Board);
                }
            }
            None => {
                let sql = "INSERT INTO tasks (org_id, id, doc, status, owner, queued_at, wake_at, retained_seq,
                        blocked, agent_id, parent_id, policy)
                        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
                self.execute(
                    sql,
                    [head, columns, params![row.agent_id, Value::optional(row.parent), row.policy.as_str()]].concat(),
                )?;
            }
        }
        Ok(())
    }
}
