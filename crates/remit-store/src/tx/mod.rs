//! One organisation's view of the store, for the length of a transaction.
//!
//! Each file below has the stored form of one noun, with its queries: methods of [`Tx`], or of
//! [`Survey`](crate::Survey) for the few that cross organisations.

mod agent;
mod approval;
mod audit;
mod burst;
mod capability;
mod connection;
mod content;
mod deliverable;
mod delivery;
mod event;
mod history;
mod identity;
mod kept;
mod memory;
mod org;
mod parcel;
mod policy;
mod quota;
mod request;
mod spend;
mod storage;
mod task;
mod task_queries;
mod trigger;
mod workspace;

use foldhash::HashMap;
use jiff::Timestamp;
use remit_core::{
    Result,
    event::Event,
    id::{AgentId, OrgId, TaskId},
    page::{Page, Paging},
};

pub(crate) use self::kept::{Cache, Kept};
pub use self::{
    agent::*, approval::*, content::*, delivery::*, event::*, history::*, identity::*, org::*, parcel::*, policy::*,
    quota::*, request::*, spend::*, storage::*, task::*, task_queries::*, trigger::*, workspace::*,
};
use crate::{
    Keys, Signal, TaskKey,
    db::{Gathered, Row, Shape, Undoable, Value},
};

/// The organisation, its agents and its tasks are loaded once, changed in place, and written back at the end.
/// Lists and other queries see them as they were loaded.
pub struct Tx<'a> {
    pub(crate) db: Undoable<'a>,
    pub keys: &'a Keys,
    pub org_id: OrgId,
    pub now: Timestamp,
    pub(crate) org: Option<Loaded<OrgRow>>,
    pub(crate) agents: HashMap<AgentId, Loaded<AgentRow>>,
    pub(crate) tasks: HashMap<TaskId, Loaded<Box<TaskRow>>>,
    pub(crate) kept: Kept,
    pub(crate) task_keys: HashMap<TaskId, TaskKey>,
    bursts: Vec<burst::Burst>,
    pub(crate) committed: Committed,
}

/// What follows from a transaction, once it is committed.
#[derive(Default)]
pub(crate) struct Committed {
    pub(crate) signals: Vec<Signal>,
    pub(crate) events: Vec<(OrgId, Event)>,
}

pub(crate) struct Loaded<T> {
    pub(crate) row: T,
    /// None for a row that this transaction made.
    pub(crate) stored: Option<T>,
}

impl<T: Clone> Loaded<T> {
    pub(crate) fn stored(row: T) -> Self {
        Self { stored: Some(row.clone()), row }
    }

    pub(crate) fn new(row: T) -> Self {
        Self { stored: None, row }
    }
}

impl<'a> Tx<'a> {
    pub(crate) fn new(db: Gathered<'a>, keys: &'a Keys, org_id: OrgId) -> Self {
        let now = crate::now();
        let (agents, tasks, kept, task_keys) = Default::default();
        Self {
            db: Undoable::new(db),
            keys,
            org_id,
            now,
            org: None,
            agents,
            tasks,
            kept,
            task_keys,
            bursts: Vec::new(),
            committed: Committed::default(),
        }
    }

    /// Raises a signal once the transaction is committed.
    pub fn signal(&mut self, signal: Signal) {
        self.committed.signals.push(signal);
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.save_events()?;
        self.save_tasks()?;
        self.save_agents()?;
        self.save_org()
    }

    /// In this and the next four, `$1` is the organisation, and `params` start at `$2`.
    pub(crate) fn execute(&mut self, sql: &str, mut params: Vec<Value>) -> Result<()> {
        params.insert(0, self.org_id.into());
        self.db.execute(sql, params)
    }

    pub(crate) fn gather(&mut self, shape: &'static Shape, mut params: Vec<Value>) -> Result<()> {
        params.insert(0, self.org_id.into());
        self.db.gather(shape, params)
    }

    pub(crate) fn all<T>(
        &mut self,
        sql: &str,
        mut params: Vec<Value>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        params.insert(0, self.org_id.into());
        self.db.query(sql, params)?.iter_mut().map(&mut read).collect()
    }

    pub(crate) fn one<T>(
        &mut self,
        sql: &str,
        params: Vec<Value>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// A page of `select`, newest first by the id in `column`.
    pub(crate) fn page<T>(
        &mut self,
        mut select: Select,
        column: &str,
        paging: &Paging,
        read: impl FnMut(&mut Row) -> Result<T>,
        cursor: impl Fn(&T) -> String,
    ) -> Result<Page<T>> {
        select.and(&format!("{column} < ?"), paging.after.as_deref());
        select.then(&format!("ORDER BY {column} DESC LIMIT ?"), [paging.limit + 1]);
        Ok(Page::new(self.all(&select.sql, select.params, read)?, paging.limit, cursor))
    }
}

/// A query whose conditions depend on which filters a caller gave. Values only ever travel as parameters.
pub(crate) struct Select {
    pub(crate) sql: String,
    pub(crate) params: Vec<Value>,
}

impl Select {
    pub(crate) fn new(sql: &str) -> Self {
        Self { sql: sql.to_owned(), params: Vec::new() }
    }

    /// Appends `sql`, with one of `values` for each `?`.
    pub(crate) fn then(&mut self, sql: &str, values: impl IntoIterator<Item: Into<Value>>) {
        let mut sql = sql.to_owned();
        for value in values {
            self.params.push(value.into());
            sql = sql.replacen('?', &format!("${}", self.params.len() + 1), 1);
        }
        self.sql = format!("{} {sql}", self.sql);
    }

    pub(crate) fn and(&mut self, condition: &str, value: Option<impl Into<Value>>) {
        if value.is_some() {
            self.then(&format!("AND {condition}"), value);
        }
    }
}
