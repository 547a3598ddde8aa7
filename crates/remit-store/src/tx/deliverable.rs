//! Deliverables' manifests. A model wrote their titles, so they are sealed like other content.

use remit_core::{
    Error, Result,
    deliverable::Deliverable,
    id::{AgentId, DeliverableId, TaskId},
    page::{Page, Paging},
};

use crate::{
    Tx,
    db::{Row, params},
    schema::BY_ID,
    tx::Select,
};

const SELECT: &str = "SELECT id, task_id, sealed FROM deliverables WHERE org_id = $1";

type Sealed = (DeliverableId, TaskId, Vec<u8>);

fn read(row: &mut Row) -> Result<Sealed> {
    Ok((row.id()?, row.id()?, row.bytes()?))
}

impl Tx<'_> {
    pub fn add_deliverable(&mut self, manifest: &Deliverable) -> Result<()> {
        let sealed = self.key(manifest.task_id)?.cipher.seal_json(&manifest.id.to_string(), manifest);
        let sql = "INSERT INTO deliverables (org_id, id, agent_id, task_id, sealed) VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, params![manifest.id, manifest.agent_id, manifest.task_id, sealed])
    }

    pub fn deliverable(&mut self, id: DeliverableId) -> Result<Deliverable> {
        let row = self.one(&format!("{SELECT} AND id = $2"), params![id], read)?;
        self.open_deliverable(row.ok_or_else(|| Error::not_found("deliverable", id))?)
    }

    pub fn deliverables(&mut self, agent: AgentId, task: Option<TaskId>, paging: &Paging) -> Result<Page<Deliverable>> {
        let mut select = Select::new(SELECT);
        select.and(if task.is_some() { "agent_id || '' = ?" } else { "agent_id = ?" }, Some(agent));
        select.and("task_id = ?", task);
        self.page(select, BY_ID, paging, read, |(id, ..)| id.to_string())?.try_map(|row| self.open_deliverable(row))
    }

    fn open_deliverable(&mut self, (id, task, sealed): Sealed) -> Result<Deliverable> {
        self.key(task)?.cipher.open_json(&id.to_string(), &sealed)
    }
}
