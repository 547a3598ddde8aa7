//! Policy versions, which are only ever appended.

use jiff::Timestamp;
use remit_core::{
    Result,
    label::Author,
    page::{Page, Paging},
};
use serde::{Deserialize, Serialize};

use crate::{
    Tx,
    db::{Row, json, params},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyRow {
    pub name: String,
    pub version: u32,
    pub yaml: String,
    pub summary: String,
    pub author: Author,
    pub created_at: Timestamp,
}

impl Tx<'_> {
    pub fn add_policy(&mut self, policy: &PolicyRow) -> Result<()> {
        let sql = "INSERT INTO policies (org_id, name, version, doc) VALUES ($1, $2, $3, $4)";
        self.execute(sql, params![policy.name.as_str(), policy.version, json(policy)])
    }

    /// The latest version, up to `version` if one is given.
    pub fn policy(&mut self, name: &str, version: Option<u32>) -> Result<Option<PolicyRow>> {
        let sql =
            "SELECT doc FROM policies WHERE org_id = $1 AND name = $2 AND version <= $3 ORDER BY version DESC LIMIT 1";
        self.one(sql, params![name, version.unwrap_or(u32::MAX)], Row::document)
    }

    pub fn policy_versions(&mut self, name: &str, paging: &Paging) -> Result<Page<PolicyRow>> {
        let sql = "SELECT doc FROM policies WHERE org_id = $1 AND name = $2 AND version > $3 ORDER BY version LIMIT $4";
        let rows = self.all(sql, params![name, paging.position()?, paging.limit + 1], Row::document)?;
        Ok(Page::new(rows, paging.limit, |policy: &PolicyRow| policy.version.to_string()))
    }

    /// The latest version of up to `limit` policies, by name.
    pub fn policy_heads(&mut self, after: &str, limit: u32) -> Result<Vec<PolicyRow>> {
        let sql = "SELECT doc FROM policies p WHERE org_id = $1 AND name > $2
            AND version = (SELECT MAX(version) FROM policies WHERE org_id = $1 AND name = p.name) ORDER BY name LIMIT $3";
        self.all(sql, params![after, limit], Row::document)
    }
}
