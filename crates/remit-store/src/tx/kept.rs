//! The rows of running tasks, which the writer caches between transactions so that a step reads none.

use foldhash::HashMap;
use remit_core::{
    Result,
    id::{AgentId, OrgId, TaskId},
};

use crate::{
    AgentRow, OrgRow, TaskRow,
    db::{Connection, Row, params},
    random,
};

/// One organisation's rows, as they are stored. A transaction takes out those that it uses, and puts them back.
#[derive(Default)]
pub(crate) struct Kept {
    pub(super) org: Option<OrgRow>,
    pub(super) agents: HashMap<AgentId, AgentRow>,
    pub(super) tasks: HashMap<TaskId, Box<TaskRow>>,
}

/// All that one writer keeps. It holds only until a commit fails, the connection is lost, or another writer has had the organisation.
pub(crate) struct Cache {
    writer: i64,
    orgs: HashMap<OrgId, Kept>,
}

impl Cache {
    pub(crate) fn new() -> Self {
        Self { writer: i64::from_le_bytes(random()), orgs: HashMap::default() }
    }

    /// Comes first in each transaction that writes to `org`, under its lock.
    pub(crate) fn check(&mut self, connection: &mut dyn Connection, org: OrgId) -> Result<()> {
        let mut found = connection.query("SELECT writer FROM orgs WHERE id = $1", params![org])?;
        if found.pop().map(|mut row| row.optional(Row::int)).transpose()?.flatten() != Some(self.writer) {
            self.orgs.remove(&org);
            connection.execute("UPDATE orgs SET writer = $2 WHERE id = $1", params![org, self.writer])?;
        }
        Ok(())
    }

    pub(crate) fn lend(&mut self, org: OrgId) -> Kept {
        self.orgs.remove(&org).unwrap_or_default()
    }

    /// An organisation with nothing running costs no memory.
    pub(crate) fn take_back(&mut self, org: OrgId, kept: Kept) {
        if !kept.tasks.is_empty() {
            self.orgs.insert(org, kept);
        }
    }
}
