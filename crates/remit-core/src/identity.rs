//! Organisations, and what their members may do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Micros,
    grant::{Grantable, GrantedTools},
    id::{AuditId, MemberId, OrgId, TokenId},
    label::Author,
    operation::OrgLimits,
};

crate::keywords! {
    /// Each may do all that those after it may.
    pub enum Role {
        Owner = "owner",
        Admin = "admin",
        Member = "member",
        Approver = "approver",
        Viewer = "viewer",
    }
}

crate::keywords! {
    /// What an operation needs of its caller.
    pub enum Right {
        Read = "read",
        /// Send, answer, steer and cancel tasks.
        Run = "run tasks",
        Decide = "decide approvals",
        /// Change agents and policies, and erase content.
        Manage = "manage the organisation",
    }
}

impl Role {
    pub fn has(self, right: Right) -> bool {
        match self {
            Self::Owner | Self::Admin => true,
            Self::Member => right != Right::Manage,
            Self::Approver => matches!(right, Right::Read | Right::Decide),
            Self::Viewer => right == Right::Read,
        }
    }

    pub fn lesser(self, other: Self) -> Self {
        self.max(other)
    }

    pub fn covers(self, other: Self) -> bool {
        self <= other
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Org {
    pub id: OrgId,
    pub name: String,
    /// What is left of its credit. Null if it was never granted any, and so is not held to it.
    pub credit_micro_usd: Option<Micros>,
    /// Whether it is granted each tool.
    #[schema(value_type = BTreeMap<Grantable, bool>)]
    pub tools: GrantedTools,
    pub limits: OrgLimits,
    /// Its first owner's token, shown only when it is created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrg {
    pub name: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Added to the balance. From the first grant on, the organisation spends only what it was granted.
    pub amount_micro_usd: Micros,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    pub name: String,
    /// By default, `member`.
    pub role: Option<Role>,
    /// The address by which single sign-on knows this person.
    pub email: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    pub role: Role,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub id: MemberId,
    pub name: String,
    pub role: Role,
    pub email: Option<String>,
    /// The member's first token, shown only when the member is added. One who can use single sign-on gets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

crate::keywords! {
    pub enum TokenKind {
        /// Speaks for the member who made it.
        Personal = "personal",
        /// Speaks for a program, and outlives its maker's membership.
        Service = "service",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What it is for.
    pub name: String,
    /// By default, `personal`.
    pub kind: Option<TokenKind>,
    /// At most the caller's. By default that, or `member` for a service token.
    pub role: Option<Role>,
    /// No later than the caller's own token expires, which is the default.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    pub kind: TokenKind,
    pub member_id: Option<MemberId>,
    /// The most that it can do. A personal token is also held to its member's role of the moment.
    pub role: Role,
    /// The token itself, shown only when it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    pub created_by: Author,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

/// Whom a credential speaks for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub org_id: OrgId,
    pub org: String,
    pub name: Author,
    pub role: Role,
    pub member_id: Option<MemberId>,
    pub token_id: TokenId,
}

/// One change to who may do what.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: AuditId,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub author: Author,
    /// A noun and a verb, such as `token.revoked`.
    pub action: String,
    /// The name or id of what was changed.
    pub subject: String,
    #[schema(value_type = Object)]
    pub details: serde_json::Value,
}
