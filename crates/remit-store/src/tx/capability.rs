//! Versions of capability bundles, which are only ever appended.

use remit_core::{
    Result,
    capability::Capability,
    page::{Page, Paging},
};

use crate::{
    Tx,
    db::{Value, params},
};

const SELECT: &str = "SELECT name, version, sealed FROM capabilities WHERE org_id = $1";

impl Tx<'_> {
    pub fn add_capability(&mut self, bundle: &Capability) -> Result<()> {
        let sealed = self.keys.cipher.seal_json(&format!("{} of {}", bundle.pin, self.org_id), bundle);
        let sql = "INSERT INTO capabilities (org_id, name, version, sealed) VALUES ($1, $2, $3, $4)";
        self.execute(sql, params![bundle.name.as_str(), bundle.version, sealed])
    }

    /// The latest version, up to `version`.
    pub fn capability(&mut self, name: &str, version: u32) -> Result<Option<Capability>> {
        let tail = "AND name = $2 AND version <= $3 ORDER BY version DESC LIMIT 1";
        Ok(self.open_capabilities(tail, params![name, version])?.pop())
    }

    pub fn capability_versions(&mut self, name: &str, paging: &Paging) -> Result<Page<Capability>> {
        let tail = "AND name = $2 AND version > $3 ORDER BY version LIMIT $4";
        let found = self.open_capabilities(tail, params![name, paging.position()?, paging.limit + 1])?;
        Ok(Page::new(found, paging.limit, |bundle| bundle.version.to_string()))
    }

    /// The latest version of each, by name.
    pub fn capabilities(&mut self, paging: &Paging) -> Result<Page<Capability>> {
        let names = self.names_in("capabilities", paging.after.as_deref().unwrap_or(""), paging.limit + 1)?;
        let found =
            names.iter().filter_map(|name| self.capability(name, u32::MAX).transpose()).collect::<Result<_>>()?;
        Ok(Page::new(found, paging.limit, |bundle| bundle.name.clone()))
    }

    fn open_capabilities(&mut self, tail: &str, params: Vec<Value>) -> Result<Vec<Capability>> {
        let (keys, org) = (self.keys, self.org_id);
        self.all(&format!("{SELECT} {tail}"), params, |row| {
            keys.cipher.open_json(&format!("{}@{} of {org}", row.text()?, row.int()?), &row.bytes()?)
        })
    }
}
