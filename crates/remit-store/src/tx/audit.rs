//! The audit trail. An entry is committed with the change that it tells of, and is never edited.

use std::fmt::Display;

use remit_core::{
    Result,
    identity::AuditEntry,
    label::Author,
    page::{Page, Paging},
};

use crate::{
    Tx,
    db::{Row, json, params},
    mint,
    schema::BY_ID,
    tx::Select,
};

impl Tx<'_> {
    /// `action` is a noun and a verb, such as `token.revoked`. Entries are not sealed, so they hold no secret or content.
    pub fn audit(&mut self, author: &Author, action: &'static str, subject: impl Display) -> Result<()> {
        self.audit_with(author, action, subject, serde_json::json!({}))
    }

    pub fn audit_with(
        &mut self,
        author: &Author,
        action: &'static str,
        subject: impl Display,
        details: serde_json::Value,
    ) -> Result<()> {
        let (author, action, subject) = (author.clone(), action.to_owned(), subject.to_string());
        let entry = AuditEntry { id: mint(), at: self.now, author, action, subject, details };
        self.execute("INSERT INTO audit (org_id, id, doc) VALUES ($1, $2, $3)", params![entry.id, json(&entry)])
    }

    pub fn audit_trail(&mut self, paging: &Paging) -> Result<Page<AuditEntry>> {
        let select = Select::new("SELECT doc FROM audit WHERE org_id = $1");
        self.page(select, BY_ID, paging, Row::document, |entry: &AuditEntry| entry.id.to_string())
    }
}
