//! Members and tokens. A token is kept only as its hash.

use jiff::Timestamp;
use remit_core::{
    Result,
    digest::Digest,
    id::{MemberId, TokenId},
    identity::Role,
};
use serde::{Deserialize, Serialize};

use crate::{
    Tx,
    db::{Row, Value, json, params},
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

    /// Does nothing if a token with this hash is already known.
    pub fn add_token(&mut self, token: &TokenRow, hash: Digest) -> Result<()> {
        let member = if let Holder::Member(member) = token.holder { member.into() } else { Value::Null };
        let sql =
            "INSERT INTO tokens (org_id, id, member_id, hash, doc) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        self.execute(sql, params![token.id, member, hash.to_string(), json(token)])
    }
}
