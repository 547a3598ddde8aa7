//! One job's part of a shared transaction, which can be undone alone.
//!
//! A savepoint makes the database copy each page that is touched. So writes are held back, and only a job that reads
//! after it has begun to write needs one.

use remit_core::Result;

use super::{Connection, Row, Value};

pub(crate) struct Undoable<'a> {
    connection: &'a mut dyn Connection,
    held: Vec<(String, Vec<Value>)>,
    has_savepoint: bool,
}

impl<'a> Undoable<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, held: Vec::new(), has_savepoint: false }
    }

    pub(crate) fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        if self.has_savepoint {
            return self.connection.execute(sql, params);
        }
        self.held.push((sql.to_owned(), params));
        Ok(())
    }

    pub(crate) fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        let has_written = !self.held.is_empty() || !sql.starts_with("SELECT");
        if has_written && !self.has_savepoint {
            self.connection.execute("SAVEPOINT job", Vec::new())?;
            self.has_savepoint = true;
            self.send()?;
        }
        self.connection.query(sql, params)
    }

    fn send(&mut self) -> Result<()> {
        self.held.drain(..).try_for_each(|(sql, params)| self.connection.execute(&sql, params))
    }

    /// Keeps the job's writes or undoes them. If this fails, so must the whole transaction.
    pub(crate) fn end<T>(mut self, outcome: &Result<T>) -> Result<()> {
        match outcome {
            Ok(_) => self.send()?,
            Err(error) if !self.connection.is_intact() => return Err(error.clone()),
            Err(_) if self.has_savepoint => self.connection.execute("ROLLBACK TO SAVEPOINT job", Vec::new())?,
            Err(_) => {}
        }
        if self.has_savepoint { self.connection.execute("RELEASE SAVEPOINT job", Vec::new()) } else { Ok(()) }
    }
}
