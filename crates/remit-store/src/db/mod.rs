//! The little that differs between the two databases.

mod gathered;
pub(crate) mod postgres;
mod server;
mod sqlite;
mod tls;
mod undoable;
mod value;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use remit_core::{Error, Result, id::OrgId};

pub(crate) use self::{
    gathered::{Gathered, Shape},
    server::{Server, silent},
    undoable::Undoable,
    value::{Row, Value, json, params},
};

/// SQL numbers its parameters `$1`, `$2`.
pub(crate) trait Connection: Send {
    /// May be sent later, with the next query or the commit, and fail there.
    fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()>;
    fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>>;
    /// Passes on each row as it comes, for a result that may not fit in memory.
    fn scan(&mut self, sql: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()>;
    /// Runs the schema, which is written in SQLite's types.
    fn define(&mut self, schema: &str) -> Result<()>;
    fn begin_read(&mut self) -> Result<()>;
    /// Starts a transaction that no other writer of these organisations, in sorted order, can overlap.
    fn begin_write(&mut self, orgs: &[OrgId]) -> Result<()>;
    /// Runs `COMMIT` or `ROLLBACK` and waits for it.
    fn finish(&mut self, sql: &str) -> Result<()>;
    fn scrub(&mut self) -> Result<()>;
    fn is_closed(&self) -> bool;
    /// Whether the open transaction can go on after an error.
    fn is_intact(&self) -> bool;
}

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite(PathBuf),
    Postgres(Arc<Server>),
}

impl Database {
    pub(crate) fn new(data: &Path, url: Option<&str>) -> Result<Self> {
        let Some(url) = url else { return Ok(Self::Sqlite(data.join("remit.db"))) };
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::invalid(
                "database",
                "must be a postgres:// URL. Leave it out to use SQLite in the data folder",
            ));
        }
        Ok(Self::Postgres(Arc::new(Server::new(url)?)))
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(sqlite::Sqlite::open(path)?),
            Self::Postgres(server) => Box::new(postgres::Postgres::connect(server)?),
        })
    }

    /// The connection in `slot`, made again if it was lost, which `lost` is told.
    pub(crate) fn reuse<'a>(
        &self,
        slot: &'a mut Option<Box<dyn Connection>>,
        lost: impl FnOnce(),
    ) -> Result<&'a mut dyn Connection> {
        let connection = match slot.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => {
                lost();
                self.connect()?
            }
        };
        Ok(slot.insert(connection).as_mut())
    }
}

pub(crate) fn snapshot<T>(
    connection: &mut dyn Connection,
    work: impl FnOnce(&mut dyn Connection) -> Result<T>,
) -> Result<T> {
    connection.begin_read()?;
    let result = work(connection);
    connection.finish("ROLLBACK")?;
    result
}

pub(crate) fn transaction<T>(
    connection: &mut dyn Connection,
    orgs: &[OrgId],
    work: impl FnOnce(&mut dyn Connection) -> Result<T>,
) -> Result<T> {
    let result = connection.begin_write(orgs).and_then(|()| work(connection));
    let result = result.and_then(|value| connection.finish("COMMIT").map(|()| value));
    if result.is_err() {
        // It fails only where the database has already ended the transaction, and the first error says why.
        let _ = connection.finish("ROLLBACK");
    }
    result
}
