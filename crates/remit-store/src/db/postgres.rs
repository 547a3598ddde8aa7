//! PostgreSQL behind a blocking interface. Writes are pipelined with the next query, so they cost no round trip.

use std::{collections::HashMap, error::Error as StdError, time::Duration};

use bytes::BytesMut;
use futures_util::{TryStreamExt, future::try_join_all};
use remit_core::{
    Error, Result,
    error::Doing,
    id::{Id, OrgId},
};
use tokio::runtime::Runtime;
use tokio_postgres::{
    Client, Statement,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use super::{
    Connection, Row, Value, params,
    server::{Server, describe, silent},
};

/// A stalled writer loses its locks well before its process is taken for dead. Every query has an index to use,
/// and a plan made while a table was small must not go on scanning it.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '8s';
    SET synchronous_commit = on; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET application_name = remit";
const PATIENCE: Duration = Duration::from_secs(30);

type BoxError = Box<dyn StdError + Sync + Send>;

pub(super) struct Postgres {
    runtime: Runtime,
    client: Client,
    statements: HashMap<String, Statement>,
    unsent: Vec<(Statement, Vec<Value>)>,
    timed_out: bool,
    /// A statement of this transaction has failed, and it may have been an earlier job's.
    failed: bool,
}

pub(crate) fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().doing("starting a database thread")
}

/// The key of an advisory lock. An id's low bits are random.
pub(crate) fn lock_key(id: impl Id) -> i64 {
    id.bits() as i64
}

impl Postgres {
    pub(super) fn connect(server: &Server) -> Result<Self> {
        let runtime = runtime()?;
        let (client, connection) = runtime.block_on(server.dial())?;
        runtime.spawn(connection);
        let mut this =
            Self { runtime, client, statements: HashMap::new(), unsent: Vec::new(), timed_out: false, failed: false };
        this.wait(async |client| client.batch_execute(SETTINGS).await)?;
        Ok(this)
    }

    fn wait<T>(&mut self, request: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Result<T> {
        if self.timed_out {
            return Err(silent());
        }
        let answer = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, request(&self.client)).await });
        self.timed_out = answer.is_err();
        self.failed |= !matches!(answer, Ok(Ok(_)));
        answer.map_err(|_| silent())?.map_err(failure)
    }

    /// Sends everything unsent at once, and returns the rows of the last statement.
    fn send(&mut self) -> Result<Vec<tokio_postgres::Row>> {
        let unsent = std::mem::take(&mut self.unsent);
        let mut answers = self.wait(async |client| {
            let ask = async |(statement, params): &(Statement, Vec<Value>)| {
                client.query_raw(statement, params).await?.try_collect::<Vec<_>>().await
            };
            // Each request goes out when it is first polled, and they are first polled in order.
            try_join_all(unsent.iter().map(ask)).await
        })?;
        Ok(answers.pop().unwrap_or_default())
    }
}

impl Connection for Postgres {
    fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        if !self.statements.contains_key(sql) {
            let statement = self.wait(async |client| client.prepare(sql).await)?;
            self.statements.insert(sql.to_owned(), statement);
        }
        self.unsent.push((self.statements[sql].clone(), params));
        Ok(())
    }

    fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        self.execute(sql, params)?;
        let read =
            |row: tokio_postgres::Row| (0..row.len()).map(|at| row.try_get(at)).collect::<Result<_, _>>().map(Row::new);
        self.send()?.into_iter().map(read).collect::<Result<_, _>>().map_err(failure)
    }

    fn scan(&mut self, sql: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        self.send()?;
        let mut rows = Box::pin(self.wait(async |client| client.query_raw(sql, Vec::<Value>::new()).await)?);
        while let Some(row) = self.wait(async |_| rows.try_next().await)? {
            each((0..row.len()).map(|at| row.try_get(at)).collect::<Result<_, _>>().map_err(failure)?)?;
        }
        Ok(())
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        self.send()?;
        let schema = schema.replace("BLOB", "BYTEA").replace("TEXT", "TEXT COLLATE \"C\"");
        self.wait(async |client| client.batch_execute(&schema).await)
    }

    fn begin_read(&mut self) -> Result<()> {
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", Vec::new())
    }

    fn begin_write(&mut self, orgs: &[OrgId]) -> Result<()> {
        self.failed = false;
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", Vec::new())?;
        orgs.iter().try_for_each(|org| self.execute("SELECT pg_advisory_xact_lock($1)", params![lock_key(*org)]))
    }

    fn finish(&mut self, sql: &str) -> Result<()> {
        if sql == "ROLLBACK" {
            self.unsent.clear();
        } else if self.failed {
            return Err(Error::internal("a statement of the transaction has failed"));
        } else {
            // COMMIT reports no error for a transaction that has already failed, so something else must.
            self.execute("SELECT 1", Vec::new())?;
        }
        self.execute(sql, Vec::new())?;
        self.send().map(drop)
    }

    fn scrub(&mut self) -> Result<()> {
        self.wait(async |client| client.batch_execute("VACUUM task_keys, parcels, installation").await)
    }

    fn is_closed(&self) -> bool {
        // The connection only learns that the server has gone while it is polled.
        self.runtime.block_on(async {
            // The first turn polls the socket, and the second lets the connection's task act on it.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        self.timed_out || self.client.is_closed()
    }

    fn is_intact(&self) -> bool {
        !self.failed
    }
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(n) => n.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            Type::TEXT => Self::Text(String::from_sql(kind, raw)?),
            _ => Self::Bytes(raw.to_vec()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxError> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(crate) fn failure(cause: tokio_postgres::Error) -> Error {
    // Bad data, a broken constraint or bad SQL will fail again. The rest may pass.
    let ours = cause.code().is_some_and(|state| ["22", "23", "42", "54"].contains(&&state.code()[..2]));
    let message = format!("PostgreSQL: {}", describe(&cause));
    if ours { Error::internal(message) } else { Error::unavailable(message) }
}
