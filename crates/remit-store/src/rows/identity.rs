//! Members and tokens. A token is kept only as its hash.

use jiff::Timestamp;
use remit_core::{
    Error, Result,
    digest::Digest,
    id::{MemberId, TokenId},
    identity::Role,
    page::{Page, Paging},
};
use serde::{Deserialize, Serialize};

use crate::{
    Tx,
    db::{Row, Value, json, params},
    tx::Select,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberRow {
    pub id: MemberId,
    pub name: String,
    pub role: Role,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenRow {
    pub id: TokenId,
    pub name: String,
    pub holder: Holder,
    pub created_at: Timestamp,
}

/// Whom a token speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Member(MemberId),
    /// Whoever runs the installation, on the admin plane alone.
    Operator,
}

impl Tx<'_> {
    pub fn add_member(&mut self, member: &MemberRow) -> Result<()> {
        let sql = "INSERT INTO members (org_id, id, name, doc) VALUES ($1, $2, $3, $4)";
        self.execute(sql, params![member.id, member.name.as_str(), json(member)])
    }

    pub fn member_named(&mut self, name: &str) -> Result<Option<MemberRow>> {
        self.one("SELECT doc FROM members WHERE org_id = $1 AND name = $2", params![name], Row::document)
    }

    pub fn member(&mut self, id_or_name: &str) -> Result<MemberRow> {
        let sql = "SELECT doc FROM members WHERE org_id = $1 AND (id = $2 OR name = $2)";
        self.one(sql, params![id_or_name], Row::document)?.ok_or_else(|| Error::not_found("member", id_or_name))
    }

    pub fn members(&mut self, paging: &Paging) -> Result<Page<MemberRow>> {
        let select = Select::new("SELECT doc FROM members WHERE org_id = $1");
        self.page(select, "id", paging, Row::document, |member: &MemberRow| member.id.to_string())
    }

    /// The member's tokens go too.
    pub fn remove_member(&mut self, id: MemberId) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE org_id = $1 AND member_id = $2", params![id])?;
        self.execute("DELETE FROM members WHERE org_id = $1 AND id = $2", params![id])
    }

    /// A member's token. The operator's is no business of the organisation.
    pub fn token(&mut self, id: TokenId) -> Result<TokenRow> {
        let sql = "SELECT doc FROM tokens WHERE org_id = $1 AND id = $2 AND member_id IS NOT NULL";
        self.one(sql, params![id], Row::document)?.ok_or_else(|| Error::not_found("token", id))
    }

    /// One member's tokens, or every member's.
    pub fn tokens(&mut self, member: Option<MemberId>, paging: &Paging) -> Result<Page<TokenRow>> {
        let mut select = Select::new("SELECT doc FROM tokens WHERE org_id = $1 AND member_id IS NOT NULL");
        select.and("member_id = ?", member);
        self.page(select, "id", paging, Row::document, |token: &TokenRow| token.id.to_string())
    }

    pub fn remove_token(&mut self, id: TokenId) -> Result<()> {
        self.execute("DELETE FROM tokens WHERE org_id = $1 AND id = $2", params![id])
    }

    /// Does nothing if a token with this hash is already known.
    pub fn add_token(&mut self, token: &TokenRow, hash: Digest) -> Result<()> {
        let member = if let Holder::Member(member) = token.holder { member.into() } else { Value::Null };
        let sql =
            "INSERT INTO tokens (org_id, id, member_id, hash, doc) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        self.execute(sql, params![token.id, member, hash.to_string(), json(token)])
    }
}
