//! Requests that came with an idempotency key, and what became of them.

use jiff::Timestamp;
use remit_core::{Result, digest::Digest, id::TaskId};
use serde::{Deserialize, Serialize};

use crate::{
    Tx,
    db::{Row, Value, params},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestRow {
    /// Of the request, to tell a replay from another use of the key.
    pub digest: Digest,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// This attempt has the key, and has changed nothing yet.
    Running(Digest),
    /// It has made its change, and its answer is not kept yet.
    Applied(Digest),
    Created(TaskId),
    /// Credit was granted.
    Granted,
    /// An answer that shows the content of the task in `about` is erased with it.
    Answered {
        status: u16,
        body: String,
        about: Option<TaskId>,
    },
}

impl Tx<'_> {
    pub fn request(&mut self, key: Digest) -> Result<Option<RequestRow>> {
        let sql = "SELECT sealed FROM requests WHERE org_id = $1 AND key = $2 AND COALESCE(expires_at, $3) >= $3";
        let sealed = self.one(sql, params![key.to_string(), self.now], Row::bytes)?;
        sealed.map(|sealed| self.keys.cipher.open_json(&format!("request {key}"), &sealed)).transpose()
    }

    pub fn save_request(&mut self, key: Digest, request: &RequestRow, expires_at: Option<Timestamp>) -> Result<()> {
        self.execute("DELETE FROM requests WHERE org_id = $1 AND expires_at < $2", params![self.now])?;
        let about = if let Outcome::Answered { about, .. } = request.outcome { about } else { None };
        let sealed = self.keys.cipher.seal_json(&format!("request {key}"), request);
        let sql = "INSERT INTO requests (org_id, key, task_id, expires_at, sealed) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (org_id, key) DO UPDATE SET task_id = $3, expires_at = $4, sealed = $5";
        self.execute(sql, params![key.to_string(), Value::optional(about), Value::optional(expires_at), sealed])
    }

    pub fn drop_request(&mut self, key: Digest) -> Result<()> {
        self.execute("DELETE FROM requests WHERE org_id = $1 AND key = $2", params![key.to_string()])
    }
}
