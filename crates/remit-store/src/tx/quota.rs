//! An organisation's quotas. Rows are counted only when the room found at the last count is used up.

use remit_core::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Tx,
    db::{Row, params},
};

#[derive(Clone, Copy, Debug)]
pub enum Quota {
    Agents,
    OpenTasks,
    Members,
    PolicyVersions,
    BundleVersions,
    Connections,
    Workspaces,
}

/// The limit on each thing that has no setting.
const FIXED: u64 = 100_000;

/// How many more of each are sure to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Room([u64; 7]);

impl Tx<'_> {
    /// Makes room for one more, or refuses. Call it before adding the row.
    pub fn use_quota(&mut self, quota: Quota) -> Result<()> {
        let org = self.org()?;
        let (limit, name, rows) = match quota {
            Quota::Agents => (org.limits.max_agents, "max_agents", "agents WHERE name IS NOT NULL"),
            Quota::Members => (org.limits.max_members, "max_members", "members WHERE 1 = 1"),
            Quota::OpenTasks => (
                org.limits.max_open_tasks,
                "max_open_tasks",
                "tasks WHERE parent_id IS NULL AND status IN ('queued', 'running', 'waiting', 'braked')",
            ),
            Quota::PolicyVersions => (FIXED, "policy_versions", "policies WHERE 1 = 1"),
            Quota::BundleVersions => (FIXED, "bundle_versions", "capabilities WHERE 1 = 1"),
            Quota::Connections => (FIXED, "connections", "connections WHERE name IS NOT NULL"),
            Quota::Workspaces => (FIXED, "workspaces", "workspaces WHERE 1 = 1"),
        };
        let room = match org.room.0[quota as usize] {
            0 => {
                let count = self.one(&format!("SELECT COUNT(*) FROM {rows} AND org_id = $1"), params![], Row::int)?;
                limit.saturating_sub(count.unwrap_or(0) as u64)
            }
            room => room,
        };
        let full = || {
            let message = match name.starts_with("max_") {
                true => format!("the organisation is at its {name} of {limit}. Its operator can raise that"),
                false => format!("the organisation has {limit} {}, which is the limit", name.replace('_', " ")),
            };
            Error::new(Code::RateLimited, message).with("limit", name)
        };
        self.org()?.room.0[quota as usize] = room.checked_sub(1).ok_or_else(full)?;
        Ok(())
    }
}
