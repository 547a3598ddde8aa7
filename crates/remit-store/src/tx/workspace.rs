//! Named workspaces, and the line of tasks that wait for each.

use jiff::Timestamp;
use remit_core::{
    Error, Result,
    id::{TaskId, WorkspaceId},
    page::{Page, Paging},
    workspace::WorkspaceSpec,
};
use serde::{Deserialize, Serialize};

use crate::{
    Keys, Survey, Tx,
    db::{Row, params},
    schema::BY_ID,
    tx::Select,
};

const PLACE: &str = "a workspace";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceRow {
    pub id: WorkspaceId,
    pub name: String,
    pub source: WorkspaceSpec,
    /// The one task that may run in it.
    pub holder: Option<TaskId>,
    /// Its files are those of `version`, with the changes of the task `open` above them.
    pub version: u64,
    pub open: Option<TaskId>,
    pub created_at: Timestamp,
}

impl Tx<'_> {
    pub fn save_workspace(&mut self, workspace: &WorkspaceRow) -> Result<()> {
        let sql = "INSERT INTO workspaces (org_id, id, name, sealed) VALUES ($1, $2, $3, $4)
            ON CONFLICT (id) DO UPDATE SET sealed = $4";
        self.execute(sql, params![workspace.id, workspace.name.as_str(), self.keys.cipher.seal_json(PLACE, workspace)])
    }

    pub fn find_workspace(&mut self, id_or_name: &str) -> Result<Option<WorkspaceRow>> {
        let test = if id_or_name.parse::<WorkspaceId>().is_ok() { "|| '' = $1 AND id" } else { "= $1 AND name" };
        let sql = format!("SELECT sealed FROM workspaces WHERE org_id {test} = $2");
        let sealed = self.one(&sql, params![id_or_name], Row::bytes)?;
        sealed.map(|sealed| self.keys.cipher.open_json(PLACE, &sealed)).transpose()
    }

    pub fn workspace(&mut self, id_or_name: &str) -> Result<WorkspaceRow> {
        self.find_workspace(id_or_name)?.ok_or_else(|| Error::not_found("workspace", id_or_name))
    }

    pub fn workspaces(&mut self, paging: &Paging) -> Result<Page<WorkspaceRow>> {
        let (select, keys) = (Select::new("SELECT sealed FROM workspaces WHERE org_id = $1"), self.keys);
        let read = |row: &mut Row| keys.cipher.open_json(PLACE, &row.bytes()?);
        self.page(select, BY_ID, paging, read, |workspace: &WorkspaceRow| workspace.id.to_string())
    }

    pub fn delete_workspace(&mut self, id: WorkspaceId) -> Result<()> {
        self.execute("DELETE FROM workspaces WHERE org_id || '' = $1 AND id = $2", params![id])
    }

    pub fn join_workspace_line(&mut self, id: WorkspaceId, task: TaskId) -> Result<()> {
        let sql =
            "INSERT INTO workspace_line (org_id, workspace_id, task_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(sql, params![id, task])
    }

    pub fn leave_workspace_line(&mut self, id: WorkspaceId, task: TaskId) -> Result<()> {
        let sql = "DELETE FROM workspace_line WHERE org_id = $1 AND workspace_id = $2 AND task_id = $3";
        self.execute(sql, params![id, task])
    }

    /// The oldest task that waits.
    pub fn first_in_workspace_line(&mut self, id: WorkspaceId) -> Result<Option<TaskId>> {
        let sql = "SELECT task_id FROM workspace_line WHERE org_id = $1 AND workspace_id = $2 ORDER BY task_id LIMIT 1";
        self.one(sql, params![id], Row::id)
    }
}

impl Survey<'_> {
    /// Each workspace's `open` task.
    pub(crate) fn open_in_workspaces(&mut self, keys: &Keys) -> Result<Vec<TaskId>> {
        let read = |row: &mut Row| keys.cipher.open_json::<WorkspaceRow>(PLACE, &row.bytes()?);
        Ok(self.all("SELECT sealed FROM workspaces", params![], read)?.iter().filter_map(|row| row.open).collect())
    }
}
