//! Parcels: what many tasks use and blob storage has once, such as a layer of a snapshot. One lasts while it is held.
//!
//! A hold is stored before the parcel's blobs are. A parcel that is needed again after it was dropped gets a new place
//! and key, so removing blobs never races with writing them.

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Result,
    digest::Digest,
    id::{OrgId, TaskId, WorkspaceId},
};
use serde::{Deserialize, Serialize};

use crate::{
    Survey, TaskKey, Tx,
    db::{Row, Value, json, params},
    mint,
};

/// How long a hold stands before its holder is asked.
pub const GRACE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParcelHolder {
    Task(TaskId),
    Version(WorkspaceId, u64),
    Upload(Digest),
}

/// Its blobs lie as a task's do, under an id that no task has.
pub struct Parcel {
    pub id: TaskId,
    pub key: TaskKey,
}

fn place(id: TaskId) -> String {
    format!("the key of the parcel {id}")
}

impl Tx<'_> {
    pub fn parcel(&mut self, name: &str) -> Result<Option<Parcel>> {
        let keys = self.keys;
        self.one("SELECT id, sealed FROM parcels WHERE org_id = $1 AND name = $2", params![name], |row| {
            let id = row.id()?;
            Ok(Parcel { id, key: TaskKey::new(keys.cipher.open_json(&place(id), &row.bytes()?)?) })
        })
    }

    /// Holds the parcel of this name, which is made if there is none.
    pub fn hold(&mut self, holder: ParcelHolder, name: &str) -> Result<Parcel> {
        let parcel = match self.parcel(name)? {
            Some(parcel) => parcel,
            None => {
                let Parcel { id, key } = Parcel { id: mint(), key: TaskKey::generate() };
                let sql = "INSERT INTO parcels (org_id, id, name, sealed) VALUES ($1, $2, $3, $4)";
                self.execute(sql, params![id, name, self.keys.cipher.seal_json(&place(id), &key.secret)])?;
                Parcel { id, key }
            }
        };
        let sql = "INSERT INTO holds (org_id, holder, parcel_id, review_at) VALUES ($1, $2, $3, $4)
            ON CONFLICT (org_id, holder, parcel_id) DO UPDATE SET review_at = $4";
        self.execute(sql, params![json(&holder), parcel.id, self.now + GRACE]).map(|()| parcel)
    }

    /// Without a time, the holder keeps its parcels until it lets go.
    pub fn review_holds_at(&mut self, holder: ParcelHolder, at: Option<Timestamp>) -> Result<()> {
        let sql = "UPDATE holds SET review_at = $3 WHERE org_id = $1 AND holder = $2";
        self.execute(sql, params![json(&holder), Value::optional(at)])
    }

    /// Ends the holder's holds, and destroys the key of each parcel that nobody else holds.
    pub fn let_go(&mut self, holder: ParcelHolder) -> Result<()> {
        let sql = "DELETE FROM holds WHERE org_id = $1 AND holder = $2 RETURNING parcel_id";
        for id in self.all(sql, params![json(&holder)], Row::id::<TaskId>)? {
            let sql = "UPDATE parcels SET name = NULL, sealed = NULL
                WHERE org_id = $1 AND id = $2 AND NOT EXISTS (SELECT 1 FROM holds WHERE parcel_id = $2)";
            self.execute(sql, params![id])?;
        }
        Ok(())
    }

    /// Whether any of its holds is due. One may have been renewed since [`Survey::holders_due`].
    pub fn is_due(&mut self, holder: ParcelHolder) -> Result<bool> {
        let sql = "SELECT 1 FROM holds WHERE org_id = $1 AND holder = $2 AND review_at <= $3";
        Ok(!self.all(sql, params![json(&holder), self.now], |_| Ok(()))?.is_empty())
    }

    /// For a dropped parcel whose blobs are gone.
    pub fn delete_parcel(&mut self, id: TaskId) -> Result<()> {
        self.execute("DELETE FROM parcels WHERE org_id = $1 AND id = $2", params![id])
    }
}

impl Survey<'_> {
    pub fn holders_due(&mut self, limit: u32) -> Result<Vec<(OrgId, ParcelHolder)>> {
        let sql = "SELECT org_id, holder FROM holds WHERE review_at <= $1 ORDER BY review_at LIMIT $2";
        self.all(sql, params![crate::now(), limit], |row| Ok((row.id()?, row.document()?)))
    }

    pub fn dropped_parcels(&mut self) -> Result<Vec<(OrgId, TaskId)>> {
        self.all("SELECT org_id, id FROM parcels WHERE name IS NULL", params![], |row| Ok((row.id()?, row.id()?)))
    }
}
