//! What the operator of an installation sets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Result, input};

/// An organisation's rate limit and quotas.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OrgLimits {
    /// On each replica. A whole minute's worth may come at once.
    pub requests_per_minute: u64,
    pub max_agents: u64,
    /// Root tasks that have not ended.
    pub max_open_tasks: u64,
    pub max_members: u64,
}

impl Default for OrgLimits {
    fn default() -> Self {
        Self { requests_per_minute: 3_000_000, max_agents: 1_000_000, max_open_tasks: 1_000_000, max_members: 100_000 }
    }
}

/// Those that are left out stay as they are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OrgLimitsChange {
    pub requests_per_minute: Option<u64>,
    pub max_agents: Option<u64>,
    pub max_open_tasks: Option<u64>,
    pub max_members: Option<u64>,
}

impl OrgLimits {
    pub fn changed(self, change: OrgLimitsChange) -> Result<Self> {
        let pick = |field, old, new: Option<u64>, least| {
            let value = new.unwrap_or(old);
            input::in_range(field, value, least..=1_000_000_000).map(|()| value)
        };
        Ok(Self {
            requests_per_minute: pick("requests_per_minute", self.requests_per_minute, change.requests_per_minute, 1)?,
            max_agents: pick("max_agents", self.max_agents, change.max_agents, 0)?,
            max_open_tasks: pick("max_open_tasks", self.max_open_tasks, change.max_open_tasks, 0)?,
            max_members: pick("max_members", self.max_members, change.max_members, 1)?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewStop {
    /// Every organisation can read it.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    pub reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
}

/// The switch that stops everything.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Switch {
    pub stopped: bool,
    #[serde(flatten)]
    pub stop: Option<Stop>,
}

impl From<Option<Stop>> for Switch {
    fn from(stop: Option<Stop>) -> Self {
        Self { stopped: stop.is_some(), stop }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rotated {
    /// The SHA-256 of the new key's 64 hex digits.
    pub key_sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rescue {
    /// The name or id of the member who gets a token.
    pub member: String,
}
