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
        let names = self.names_in("policies", after, limit)?;
        names.iter().filter_map(|name| self.policy(name, None).transpose()).collect()
    }

    /// The names in a table of versions, in order. It steps from name to name, and so over the versions of each.
    pub(super) fn names_in(&mut self, table: &str, after: &str, limit: u32) -> Result<Vec<String>> {
        let next =
            |after| format!("SELECT name FROM {table} WHERE org_id = $1 AND name > {after} ORDER BY name LIMIT 1");
        let sql = format!(
            "WITH RECURSIVE names (name, place) AS (
                SELECT ({}), CAST(1 AS BIGINT)
                UNION ALL SELECT ({}), place + 1 FROM names n WHERE n.name IS NOT NULL AND place < $3
            ) SELECT name FROM names WHERE name IS NOT NULL ORDER BY name",
            next("$2"),
            next("n.name")
        );
        self.all(&sql, params![after, limit], Row::text)
    }
}
