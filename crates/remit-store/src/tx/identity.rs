//! Members and tokens. A token is kept only as its hash.

use jiff::Timestamp;
use remit_core::{
    Result,
    digest::Digest,
    id::{MemberId, TokenId, TriggerId},
    identity::Role,
    label::Author,
    page::{Page, Paging},
};
use serde::{Deserialize, Serialize};

use crate::{
    OrgRow, Survey, Tx,
    db::{Row, Value, json, params},
    schema::{BY_ID, IN_ORG, NARROW_BY_ID},
    tx::Select,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberRow {
    pub id: MemberId,
    pub name: String,
    pub role: Role,
    pub email: Option<String>,
    /// The issuer and subject of their first single sign-on. An address can pass to someone else; these cannot.
    pub subject: Option<(String, String)>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenRow {
    pub id: TokenId,
    pub name: String,
    pub holder: Holder,
    /// The most that it can do.
    pub role: Role,
    /// The latest that a token made with this one may expire.
    pub mints_until: Option<Timestamp>,
    pub created_by: Author,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

impl TokenRow {
    pub fn ends_at(&self) -> Timestamp {
        self.revoked_at.into_iter().chain(self.expires_at).min().unwrap_or(Timestamp::MAX)
    }
}

/// Whom a token speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Member(MemberId),
    Service,
    /// Invokes this trigger, and reads the tasks that it made.
    Trigger(TriggerId),
    /// A member's browser.
    Session(MemberId),
    /// Can be exchanged, once, for a session.
    Link(MemberId),
    /// Whoever runs the installation, on the admin plane alone.
    Operator,
}

impl Holder {
    pub fn member(self) -> Option<MemberId> {
        match self {
            Self::Member(member) | Self::Session(member) | Self::Link(member) => Some(member),
            _ => None,
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Member(_) => "personal",
            Self::Service => "service",
            Self::Trigger(_) => "trigger",
            Self::Session(_) => "session",
            Self::Link(_) => "link",
            Self::Operator => "operator",
        }
    }

    fn select(self, start: &str) -> Select {
        let mut select = Select::new(start);
        select.and("kind = ?", Some(self.kind()));
        match self.member() {
            Some(member) => select.then("AND member_id = ?", [member]),
            None => select.sql += " AND member_id IS NULL",
        }
        select
    }
}

/// A token, with all that is needed to judge it.
pub struct Credential {
    pub org: OrgRow,
    pub token: TokenRow,
    pub member: Option<MemberRow>,
}

impl Tx<'_> {
    pub fn save_member(&mut self, member: &MemberRow) -> Result<()> {
        let sql = "INSERT INTO members (org_id, id, name, email, role, doc) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (id) DO UPDATE SET role = $5, doc = $6";
        let (name, email) = (member.name.to_lowercase(), member.email.as_deref().map(str::to_lowercase));
        self.execute(sql, params![member.id, name, Value::optional(email), member.role.as_str(), json(member)])
    }

    pub fn remove_member(&mut self, member: MemberId) -> Result<()> {
        self.execute("DELETE FROM members WHERE org_id || '' = $1 AND id = $2", params![member])
    }

    pub fn member(&mut self, id: MemberId) -> Result<Option<MemberRow>> {
        self.one("SELECT doc FROM members WHERE org_id || '' = $1 AND id = $2", params![id], Row::document)
    }

    pub fn member_named(&mut self, name: &str) -> Result<Option<MemberRow>> {
        self.one("SELECT doc FROM members WHERE org_id = $1 AND name = $2", params![name.to_lowercase()], Row::document)
    }

    pub fn member_with_email(&mut self, email: &str) -> Result<Option<MemberRow>> {
        let sql = "SELECT doc FROM members WHERE org_id = $1 AND email = $2";
        self.one(sql, params![email.to_ascii_lowercase()], Row::document)
    }

    pub fn members(&mut self, paging: &Paging) -> Result<Page<MemberRow>> {
        let select = Select::new("SELECT doc FROM members WHERE org_id = $1");
        self.page(select, BY_ID, paging, Row::document, |member: &MemberRow| member.id.to_string())
    }

    /// The oldest first.
    pub fn owners(&mut self) -> Result<Vec<MemberRow>> {
        let sql = format!("SELECT doc FROM members WHERE org_id = $1 AND role = 'owner' ORDER BY {NARROW_BY_ID}");
        self.all(&sql, params![], Row::document)
    }

    /// Says whether it was added. It is not if a token with this hash is already known.
    pub fn add_token(&mut self, token: &TokenRow, hash: Digest) -> Result<bool> {
        let sql = "INSERT INTO tokens (org_id, id, kind, member_id, hash, ends_at, doc)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING id";
        let (kind, member) = (token.holder.kind(), Value::optional(token.holder.member()));
        let params = params![token.id, kind, member, hash.to_string(), token.ends_at(), json(token)];
        Ok(self.one(sql, params, Row::text)?.is_some())
    }

    pub fn token(&mut self, id: TokenId) -> Result<Option<TokenRow>> {
        self.one("SELECT doc FROM tokens WHERE org_id || '' = $1 AND id = $2", params![id], Row::document)
    }

    pub fn revoke_token(&mut self, token: &mut TokenRow) -> Result<()> {
        token.revoked_at.get_or_insert(self.now);
        let sql = "UPDATE tokens SET ends_at = $3, doc = $4 WHERE org_id || '' = $1 AND id = $2";
        self.execute(sql, params![token.id, token.ends_at(), json(token)])
    }

    /// Those that have not ended, the oldest first.
    pub fn live_tokens(&mut self, holder: Holder) -> Result<Vec<TokenRow>> {
        let mut select = holder.select("SELECT doc FROM tokens WHERE org_id = $1");
        select.then(&format!("AND ends_at > ? ORDER BY {NARROW_BY_ID}"), [self.now]);
        self.all(&select.sql, select.params, Row::document)
    }

    pub fn count_live_tokens(&mut self, holder: Holder) -> Result<u64> {
        let mut select = holder.select("SELECT COUNT(*) FROM tokens WHERE org_id = $1");
        select.and("ends_at > ?", Some(self.now));
        Ok(self.one(&select.sql, select.params, Row::int)?.unwrap_or(0) as u64)
    }

    pub fn drop_ended_tokens(&mut self, holder: Holder) -> Result<()> {
        let mut select = holder.select("DELETE FROM tokens WHERE org_id = $1");
        select.and("ends_at <= ?", Some(self.now));
        self.execute(&select.sql, select.params)
    }

    /// Personal and service tokens: everyone's, or one member's.
    pub fn tokens(&mut self, member: Option<MemberId>, paging: &Paging) -> Result<Page<TokenRow>> {
        let mut select = Select::new(&match member {
            Some(_) => format!("SELECT doc FROM tokens WHERE {IN_ORG} AND kind = 'personal'"),
            None => "SELECT doc FROM tokens WHERE org_id = $1 AND kind IN ('personal', 'service')".to_owned(),
        });
        select.and("member_id = ?", member);
        self.page(select, BY_ID, paging, Row::document, |token: &TokenRow| token.id.to_string())
    }
}

impl Survey<'_> {
    /// The token with this hash, even if it has ended.
    pub fn token(&mut self, hash: Digest) -> Result<Option<Credential>> {
        let sql = "SELECT o.doc, t.doc, m.doc FROM tokens t JOIN orgs o ON o.id = t.org_id
            LEFT JOIN members m ON m.id = t.member_id WHERE t.hash = $1";
        let read = |row: &mut Row| {
            Ok(Credential { org: row.document()?, token: row.document()?, member: row.optional(Row::document)? })
        };
        Ok(self.all(sql, params![hash.to_string()], read)?.pop())
    }
}
