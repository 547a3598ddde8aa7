//! SQLite in WAL mode, flushed at every commit.

use std::{
    fs::{File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use foldhash::HashMap;
use remit_core::{Error, Result, error::Doing, id::OrgId};
use rusqlite::{
    ErrorCode, ToSql,
    config::DbConfig,
    params_from_iter,
    types::{Assign, Null, ValueRef},
};

use super::{Connection, Row, Value};

/// The writer waits for each checkpoint, so they are rare: one for every 16 MB of log.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;";
const STATEMENTS: usize = 192;

pub(super) struct Sqlite {
    connection: rusqlite::Connection,
    /// Each statement in SQLite's dialect.
    translated: HashMap<String, String>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        // Turning WAL on does not wait for a busy database, so processes that start together take turns.
        let turn = File::open(path.parent().unwrap_or(path)).doing("opening the data folder")?;
        turn.lock().doing("locking the data folder")?;
        if !path.exists() {
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).doing("creating the database")?;
        }
        let connection = rusqlite::Connection::open(path).map_err(failure)?;
        connection.busy_timeout(Duration::from_secs(5)).map_err(failure)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS);
        // Otherwise a statement is planned again whenever its limit, its pattern or a value of a partial index is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failure)?;
        connection.execute_batch(SETTINGS).map_err(failure)?;
        Ok(Self { connection, translated: HashMap::default() })
    }

    fn prepare(&mut self, sql: &str) -> Result<rusqlite::CachedStatement<'_>> {
        if !self.translated.contains_key(sql) {
            if self.translated.len() == STATEMENTS {
                self.translated.clear();
            }
            self.translated.insert(sql.to_owned(), translate(sql));
        }
        self.connection.prepare_cached(&self.translated[sql]).map_err(failure)
    }
}

impl Connection for Sqlite {
    fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        self.prepare(sql)?.execute(params_from_iter(params)).map(drop).map_err(failure)
    }

    fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        let mut statement = self.prepare(sql)?;
        let columns = statement.column_count();
        let read = |row: &rusqlite::Row| {
            (0..columns).map(|at| row.get_ref(at).map(value)).collect::<Result<_, _>>().map(Row::new)
        };
        statement.query_map(params_from_iter(params), read).and_then(Iterator::collect).map_err(failure)
    }

    fn scan(&mut self, sql: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let columns = statement.column_count();
        let read = |row: &rusqlite::Row| (0..columns).map(|at| row.get_ref(at).map(value)).collect();
        statement.query_map([], read).map_err(failure)?.try_for_each(|row| each(row.map_err(failure)?))
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        self.connection.execute_batch(schema).map_err(failure)
    }

    fn begin_read(&mut self) -> Result<()> {
        self.execute("BEGIN", Vec::new())
    }

    fn begin_write(&mut self, _: &[OrgId]) -> Result<()> {
        self.execute("BEGIN IMMEDIATE", Vec::new())
    }

    fn finish(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, Vec::new())
    }

    fn scrub(&mut self) -> Result<()> {
        match self.query("PRAGMA wal_checkpoint(TRUNCATE)", Vec::new())?.pop().map(|mut row| row.int()) {
            Some(Ok(0)) => Ok(()),
            _ => Err(Error::unavailable("the database was too busy to clear its log; try again")),
        }
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn is_intact(&self) -> bool {
        !self.connection.is_autocommit()
    }
}

impl ToSql for Value {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(assign),
            Self::Int(n) => n.to_sql(assign),
            Self::Text(text) => text.to_sql(assign),
            Self::Bytes(bytes) => bytes.to_sql(assign),
        }
    }
}

/// SQLite takes `$1` for a name and would bind by first appearance, where `?1` is a position. With `OR FAIL` a write
/// keeps no copy of the pages that it touches. It needs none, since a failure undoes its job or its batch.
fn translate(sql: &str) -> String {
    let sql = sql.replace('$', "?").replace("INSERT INTO", "INSERT OR FAIL INTO");
    sql.strip_prefix("UPDATE ").map(|rest| format!("UPDATE OR FAIL {rest}")).unwrap_or(sql)
}

fn value(column: ValueRef) -> Value {
    match column {
        ValueRef::Integer(n) => Value::Int(n),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
    }
}

fn failure(cause: rusqlite::Error) -> Error {
    use ErrorCode::*;
    match cause.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked | DiskFull | SystemIoFailure | CannotOpen | OutOfMemory) => {
            Error::unavailable(format!("the database is not available: {cause}"))
        }
        _ => Error::internal(format!("SQLite: {cause}")),
    }
}
