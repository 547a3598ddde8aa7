//! A PostgreSQL database for one test, and SQL behind Remit's back.

use std::path::Path;

use rusqlite::types::ValueRef;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{PATIENCE, RUNTIME, World};

pub(super) struct Database {
    server: String,
    name: String,
}

impl Database {
    /// `server` is a URL without a database's name.
    pub(super) fn create(server: &str) -> Self {
        let database = Self { server: server.to_owned(), name: format!("remit_test_{:016x}", fastrand::u64(..)) };
        query(&format!("{server}/postgres"), &format!("CREATE DATABASE {}", database.name));
        database
    }

    pub(super) fn url(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    pub(super) fn query(&self, sql: &str) -> Vec<String> {
        query(&self.url(), sql)
    }

    pub(super) fn holds(&self, text: &str) -> bool {
        let in_hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        let tables = self.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
        let mut rows = tables.iter().flat_map(|table| self.query(&format!("SELECT CAST(t AS TEXT) FROM {table} t")));
        rows.any(|row| row.contains(text) || row.contains(&in_hex))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            query(&format!("{}/postgres", self.server), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}

impl World {
    /// Holds SQLite's write lock, as a stuck program would, until the result is dropped.
    pub fn lock_sqlite(&self) -> impl Sized + use<> {
        let connection = rusqlite::Connection::open(self.data().join("remit.db")).expect("the database");
        connection.busy_timeout(PATIENCE).and_then(|()| connection.execute_batch("BEGIN IMMEDIATE")).expect("the lock");
        connection
    }
}

fn query(url: &str, sql: &str) -> Vec<String> {
    let messages = RUNTIME.block_on(async {
        let (client, connection) =
            tokio_postgres::connect(url, NoTls).await.expect("PostgreSQL at REMIT_TEST_POSTGRES");
        tokio::spawn(connection);
        client.simple_query(sql).await.expect(sql)
    });
    let first = |message| {
        if let SimpleQueryMessage::Row(row) = message { Some(row.get(0).unwrap_or_default().to_owned()) } else { None }
    };
    messages.into_iter().filter_map(first).collect()
}

pub(super) fn query_sqlite(path: &Path, sql: &str) -> Vec<String> {
    let connection = rusqlite::Connection::open(path).expect("the database");
    let first = |row: &rusqlite::Row| {
        Ok(match row.get_ref(0)? {
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        })
    };
    connection.prepare(sql).and_then(|mut statement| statement.query_map([], first)?.collect()).expect(sql)
}
