//! Organisations, and what their members may do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Micros,
    grant::{Grantable, GrantedTools},
    id::OrgId,
};

crate::keywords! {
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
