//! The index of an agent's stored files. Their bytes are blobs of the tasks that wrote them.
//!
//! Keys are sealed, so the database cannot sort them. Instead files stand on shelves, and only the shelves are in order.

use std::collections::HashSet;

use object_store::path::Path as Location;
use remit_core::{
    Result,
    id::{AgentId, TaskId},
    storage::StoredFile,
};
use serde::{Deserialize, Serialize};

use crate::{
    Keys, Survey, Tx,
    blobs::locate,
    db::{Row, Value, params},
};

/// The files that one caller's tasks share.
#[derive(Clone, Debug)]
pub struct Locker {
    pub agent: AgentId,
    pub scope: String,
}

/// What an agent has in all its lockers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub files: u64,
    pub bytes: u64,
}

const WHERE: &str = "WHERE org_id = $1 AND agent_id = $2 AND scope = $3";
/// The same, as the index of shelves spells it.
const ON_SHELVES: &str = "WHERE org_id = $1 AND agent_id = $2 AND scope || '' = $3";
const FILE: &str = "shelf, tag, sealed";
/// The most files on a shelf, all of which are unsealed to read one page of them or to add another.
const SHELF: usize = 128;

impl Locker {
    /// The parameters of [`WHERE`], and then `more`.
    fn and(&self, more: Vec<Value>) -> Vec<Value> {
        [params![self.agent, self.scope.as_str()], more].concat()
    }
}

impl Tx<'_> {
    /// A model chose the key, so rows are found by its tag.
    fn tag_of(&self, Locker { agent, scope }: &Locker, key: &str) -> String {
        self.keys.tag("storage key", format!("{agent} {scope} {key}").as_bytes()).to_string()
    }

    /// Adds a file, or replaces the one with its key.
    pub fn store_file(&mut self, locker: &Locker, file: &StoredFile) -> Result<()> {
        self.unstore_file(locker, &file.key)?;
        let (tag, shelf) = (self.tag_of(locker, &file.key), self.make_room(locker, &file.key)?);
        let sealed = self.keys.cipher.seal_json(&tag, file);
        if let Some(stored) = &mut self.agent(locker.agent)?.stored {
            (stored.files, stored.bytes) = (stored.files + 1, stored.bytes + file.bytes);
        }
        let sql = "INSERT INTO stored_files (org_id, agent_id, scope, tag, task_id, bytes, sealed, shelf)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        self.execute(sql, locker.and(params![tag, file.task_id, file.bytes, sealed, shelf]))
    }

    pub fn stored_file(&mut self, locker: &Locker, key: &str) -> Result<Option<StoredFile>> {
        let sql = format!("SELECT {FILE} FROM stored_files {WHERE} AND tag = $4");
        Ok(self.open_files(&sql, locker, self.tag_of(locker, key))?.pop().map(|(_, file)| file))
    }

    /// Returns the file that had the key.
    pub fn unstore_file(&mut self, locker: &Locker, key: &str) -> Result<Option<StoredFile>> {
        let sql = format!("DELETE FROM stored_files {WHERE} AND tag = $4 RETURNING {FILE}");
        let Some((_, file)) = self.open_files(&sql, locker, self.tag_of(locker, key))?.pop() else { return Ok(None) };
        self.uncount(locker.agent, file.bytes).map(|()| Some(file))
    }

    pub(super) fn unstore_files_of(&mut self, task: TaskId) -> Result<()> {
        let sql = "DELETE FROM stored_files WHERE org_id = $1 AND task_id = $2 RETURNING agent_id, bytes";
        let removed = self.all(sql, params![task], |row| Ok((row.id()?, row.int()? as u64)))?;
        removed.into_iter().try_for_each(|(agent, bytes)| self.uncount(agent, bytes))
    }

    fn uncount(&mut self, agent: AgentId, bytes: u64) -> Result<()> {
        if let Some(stored) = &mut self.agent(agent)?.stored {
            (stored.files, stored.bytes) = (stored.files.saturating_sub(1), stored.bytes.saturating_sub(bytes));
        }
        Ok(())
    }

    pub fn storage_used(&mut self, agent: AgentId) -> Result<Stored> {
        if let Some(stored) = self.agent(agent)?.stored {
            return Ok(stored);
        }
        let sql = "SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM stored_files
            WHERE org_id = $1 AND agent_id = $2";
        let read = |row: &mut Row| Ok(Stored { files: row.int()? as u64, bytes: row.int()? as u64 });
        let counted = self.one(sql, params![agent], read)?.unwrap_or_default();
        Ok(*self.agent(agent)?.stored.insert(counted))
    }

    /// The first `most` files past `after` whose keys have the prefix, in order of key.
    pub fn stored_files(&mut self, locker: &Locker, prefix: &str, after: &str, most: usize) -> Result<Vec<StoredFile>> {
        let (mut found, mut next) = (Vec::new(), self.search_shelves(locker, prefix.max(after))?);
        while found.len() < most
            && let Some((shelf, files)) = self.shelf_from(locker, next)?
        {
            for file in files.into_iter().filter(|file| *file.key > *after && *file.key >= *prefix) {
                if found.len() == most || !file.key.starts_with(prefix) {
                    return Ok(found);
                }
                found.push(file);
            }
            next = shelf + 1;
        }
        Ok(found)
    }

    /// The shelf that `key` belongs on. One that is full is first split in two.
    fn make_room(&mut self, locker: &Locker, key: &str) -> Result<i64> {
        let (mut next, mut home) = (self.search_shelves(locker, key)?, (0, Vec::new()));
        while home.1.last().is_none_or(|last: &StoredFile| *last.key < *key)
            && let Some(found) = self.shelf_from(locker, next)?
        {
            (next, home) = (found.0 + 1, found);
        }
        let (shelf, files) = home;
        if files.len() < SHELF {
            return Ok(shelf);
        }
        let (raise, upper) = ("UPDATE stored_files SET shelf = shelf + 1", &files[SHELF / 2..]);
        self.execute(&format!("{raise} {ON_SHELVES} AND shelf > $4"), locker.and(params![shelf]))?;
        for file in upper {
            self.execute(
                &format!("{raise} {WHERE} AND tag = $4"),
                locker.and(params![self.tag_of(locker, &file.key)]),
            )?;
        }
        Ok(shelf + i64::from(*key >= *upper[0].key))
    }

    /// A shelf below which every key sorts before `key`, and from which `key` belongs on the first or second with files.
    fn search_shelves(&mut self, locker: &Locker, key: &str) -> Result<i64> {
        let sql = format!("SELECT shelf FROM stored_files {ON_SHELVES} ORDER BY shelf DESC LIMIT 1");
        let (mut low, mut high) = (0, self.one(&sql, locker.and(params![]), Row::int)?.unwrap_or(0));
        let sample = format!("SELECT {FILE} FROM stored_files {ON_SHELVES} AND shelf >= $4 ORDER BY shelf LIMIT 1");
        while low < high {
            let middle = (low + high + 1) / 2;
            match self.open_files(&sample, locker, middle)?.pop() {
                Some((shelf, file)) if *file.key <= *key => low = shelf,
                _ => high = middle - 1,
            }
        }
        Ok(low)
    }

    /// The first shelf from `number` up that has files, and those in order of key.
    fn shelf_from(&mut self, locker: &Locker, number: i64) -> Result<Option<(i64, Vec<StoredFile>)>> {
        let first = format!("SELECT shelf FROM stored_files {ON_SHELVES} AND shelf >= $4 ORDER BY shelf LIMIT 1");
        let sql = format!("SELECT {FILE} FROM stored_files {ON_SHELVES} AND shelf = ({first})");
        let (shelves, mut files): (Vec<_>, Vec<_>) = self.open_files(&sql, locker, number)?.into_iter().unzip();
        files.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(shelves.first().map(|shelf| (*shelf, files)))
    }

    /// Each file with its shelf. `value` is `$4`.
    fn open_files(&mut self, sql: &str, locker: &Locker, value: impl Into<Value>) -> Result<Vec<(i64, StoredFile)>> {
        let cipher = &self.keys.cipher;
        let read = |row: &mut Row| Ok((row.int()?, cipher.open_json(&row.text()?, &row.bytes()?)?));
        self.all(sql, locker.and(vec![value.into()]), read)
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
