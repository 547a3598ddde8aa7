//! The index of an agent's stored files. Their bytes are blobs of the tasks that wrote them.

use std::collections::HashSet;

use object_store::path::Path as Location;
use remit_core::{Result, id::AgentId, storage::StoredFile};

use crate::{
    Keys, Survey, Tx,
    blobs::locate,
    db::{Row, params},
};

/// The files that one caller's tasks share.
#[derive(Clone, Debug)]
pub struct Locker {
    pub agent: AgentId,
    pub scope: String,
}

const WHERE: &str = "WHERE org_id = $1 AND agent_id = $2 AND scope = $3";

impl Tx<'_> {
    /// A model chose the key, so rows are found by its tag.
    fn tag_of(&self, Locker { agent, scope }: &Locker, key: &str) -> String {
        self.keys.tag("storage key", format!("{agent} {scope} {key}").as_bytes()).to_string()
    }

    /// Adds a file, or replaces the one with its key.
    pub fn store_file(&mut self, locker: &Locker, file: &StoredFile) -> Result<()> {
        let tag = self.tag_of(locker, &file.key);
        let sealed = self.keys.cipher.seal_json(&tag, file);
        let sql = "INSERT INTO stored_files (org_id, agent_id, scope, tag, task_id, bytes, sealed)
            VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (agent_id, scope, tag) DO UPDATE SET task_id = $5, bytes = $6, sealed = $7";
        self.execute(sql, params![locker.agent, locker.scope.as_str(), tag, file.task_id, file.bytes, sealed])
    }

    pub fn stored_file(&mut self, locker: &Locker, key: &str) -> Result<Option<StoredFile>> {
        let sql = format!("SELECT tag, sealed FROM stored_files {WHERE} AND tag = $4");
        Ok(self.open_files(&sql, locker, Some(key))?.pop())
    }

    /// Returns the file that had the key.
    pub fn unstore_file(&mut self, locker: &Locker, key: &str) -> Result<Option<StoredFile>> {
        let sql = format!("DELETE FROM stored_files {WHERE} AND tag = $4 RETURNING tag, sealed");
        Ok(self.open_files(&sql, locker, Some(key))?.pop())
    }

    /// In order of key.
    pub fn stored_files(&mut self, locker: &Locker, prefix: &str) -> Result<Vec<StoredFile>> {
        let mut files = self.open_files(&format!("SELECT tag, sealed FROM stored_files {WHERE}"), locker, None)?;
        files.retain(|file| file.key.starts_with(prefix));
        files.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(files)
    }

    /// The files and bytes of an agent, in all its lockers.
    pub fn storage_used(&mut self, agent: AgentId) -> Result<(u64, u64)> {
        let sql = "SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM stored_files
            WHERE org_id = $1 AND agent_id = $2";
        Ok(self.one(sql, params![agent], |row| Ok((row.int()? as u64, row.int()? as u64)))?.unwrap_or_default())
    }

    fn open_files(&mut self, sql: &str, locker: &Locker, key: Option<&str>) -> Result<Vec<StoredFile>> {
        let (mut params, keys) = (params![locker.agent, locker.scope.as_str()], self.keys);
        params.extend(key.map(|key| self.tag_of(locker, key).into()));
        self.all(sql, params, |row: &mut Row| keys.cipher.open_json(&row.text()?, &row.bytes()?))
    }
}

impl Survey<'_> {
    /// The blob of every stored file.
    pub(crate) fn stored_blobs(&mut self, keys: &Keys) -> Result<HashSet<Location>> {
        let read = |row: &mut Row| {
            let (org, file) = (row.id()?, keys.cipher.open_json::<StoredFile>(&row.text()?, &row.bytes()?)?);
            Ok(locate(org, file.task_id, &file.tool_call_id.to_string()))
        };
        Ok(self.all("SELECT org_id, tag, sealed FROM stored_files", params![], read)?.into_iter().collect())
    }
}
