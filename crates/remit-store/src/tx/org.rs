//! Organisations and their credit.

use std::collections::BTreeSet;

use jiff::Timestamp;
use remit_core::{
    Error, Micros, Result,
    grant::Grantable,
    id::OrgId,
    operation::OrgLimits,
    page::{Page, Paging},
};
use serde::{Deserialize, Serialize};

use crate::{
    Room, Survey, Tx,
    db::{Row, Shape, json, params},
    tx::Loaded,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrgRow {
    pub id: OrgId,
    pub name: String,
    /// None until credit is first granted. Until then, only the agents' caps bind.
    pub credit: Option<Credit>,
    /// The tools that it is not granted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub withheld: BTreeSet<Grantable>,
    pub limits: OrgLimits,
    pub room: Room,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Credit {
    pub granted: Micros,
    pub spent: Micros,
    pub reserved: Micros,
}

impl Tx<'_> {
    pub fn org(&mut self) -> Result<&mut OrgRow> {
        let loaded = match self.org.take().or_else(|| self.kept.org.take().map(Loaded::stored)) {
            Some(loaded) => loaded,
            None => {
                let row = self.one("SELECT doc FROM orgs WHERE id = $1", params![], Row::document)?;
                Loaded::stored(row.ok_or_else(|| Error::not_found("organisation", self.org_id))?)
            }
        };
        Ok(&mut self.org.insert(loaded).row)
    }

    /// Makes this transaction's organisation exist, unless it already does. Says whether it was made.
    pub fn create_org(&mut self, name: &str) -> Result<bool> {
        let row = OrgRow {
            id: self.org_id,
            name: name.to_owned(),
            credit: None,
            limits: OrgLimits::default(),
            room: Room::default(),
            withheld: BTreeSet::new(),
            created_at: self.now,
        };
        let sql = "INSERT INTO orgs (id, name, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id";
        Ok(self.one(sql, params![name, json(&row)], Row::text)?.is_some())
    }

    pub(crate) fn save_org(&mut self) -> Result<()> {
        let Some(Loaded { row, stored }) = self.org.take() else { return Ok(()) };
        if stored.as_ref() != Some(&row) {
            static DOC: Shape = Shape::overwrite("orgs", "id");
            self.gather(&DOC, params![row.id, json(&row)])?;
        }
        self.kept.org = Some(row);
        Ok(())
    }
}

impl Survey<'_> {
    pub fn org(&mut self, id_or_name: &str) -> Result<Option<OrgRow>> {
        Ok(self.all("SELECT doc FROM orgs WHERE id = $1 OR name = $1", params![id_or_name], Row::document)?.pop())
    }

    pub fn orgs(&mut self, paging: &Paging) -> Result<Page<OrgRow>> {
        let params = params![paging.after.as_deref().unwrap_or_default(), paging.limit + 1];
        let rows = self.all("SELECT doc FROM orgs WHERE id > $1 ORDER BY id LIMIT $2", params, Row::document)?;
        Ok(Page::new(rows, paging.limit, |org: &OrgRow| org.id.to_string()))
    }
}
