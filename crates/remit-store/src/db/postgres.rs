//! PostgreSQL behind a blocking interface. Writes are pipelined, so they cost no round trip.

use std::{collections::HashMap, error::Error as StdError, mem, sync::Arc, time::Duration};

use bytes::BytesMut;
use futures_util::{
    FutureExt, TryStreamExt,
    future::{BoxFuture, try_join, try_join_all},
};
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
/// Statements go out this many at a time, so that the server works on a batch's first jobs while the rest run.
const GROUP: usize = 4;

type BoxError = Box<dyn StdError + Sync + Send>;
/// The rows of the last of some statements.
type Answer = BoxFuture<'static, Result<Vec<tokio_postgres::Row>, tokio_postgres::Error>>;

pub(super) struct Postgres {
    runtime: Runtime,
    client: Arc<Client>,
    statements: HashMap<String, Statement>,
    unsent: Vec<(Statement, Vec<Value>)>,
    unanswered: Vec<Answer>,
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
        let (statements, unsent, unanswered, timed_out, failed) = Default::default();
        let mut this = Self { runtime, client: client.into(), statements, unsent, unanswered, timed_out, failed };
        this.wait(async |client| client.batch_execute(SETTINGS).await)?;
        Ok(this)
    }

    fn wait<T>(&mut self, request: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>) -> Result<T> {
        if self.timed_out {
            return Err(silent());
        }
        // The connection passes on no answer until those before it are taken.
        let all = try_join(try_join_all(mem::take(&mut self.unanswered)), request(&self.client));
        let answer = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, all).await });
        self.timed_out = answer.is_err();
        self.failed |= !matches!(answer, Ok(Ok(_)));
        answer.map_err(|_| silent())?.map(|(_, last)| last).map_err(failure)
    }

    /// Sends everything unsent, and returns the rows of the last statement.
    fn send(&mut self) -> Result<Vec<tokio_postgres::Row>> {
        let answer = self.take_unsent();
        self.wait(async |_| answer.await)
    }

    fn take_unsent(&mut self) -> Answer {
        let (client, unsent) = (self.client.clone(), mem::take(&mut self.unsent));
        Box::pin(async move {
            let ask = async |(statement, params): (Statement, Vec<Value>)| {
                client.query_raw(&statement, params).await?.try_collect::<Vec<_>>().await
            };
            // Each request goes out when it is first polled, and they are first polled in order.
            Ok(try_join_all(unsent.into_iter().map(ask)).await?.pop().unwrap_or_default())
        })
    }

    /// Sends everything unsent without waiting. A statement that cannot even be sent fails here, before any commit.
    fn send_ahead(&mut self) -> Result<()> {
        let mut answer = self.take_unsent();
        match answer.as_mut().now_or_never() {
            Some(early) => drop(self.wait(async |_| early)?),
            None => self.unanswered.push(answer),
        }
        self.runtime.block_on(tokio::task::yield_now());
        Ok(())
    }
}

impl Connection for Postgres {
    fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        if !self.statements.contains_key(sql) {
            let statement = self.wait(async |client| client.prepare(sql).await)?;
            self.statements.insert(sql.to_owned(), statement);
        }
        if self.unsent.len() == GROUP {
            self.send_ahead()?;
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
            self.unanswered.clear();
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
