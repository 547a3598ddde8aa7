//! One job's part of a shared transaction, which can be undone alone.
//!
//! A savepoint makes the database copy each page that is touched. So writes are held back, and only a job that reads
//! after it has begun to write needs one.

use remit_core::Result;

use super::{Connection, Row, Value};

pub(crate) struct Undoable<'a> {
    connection: &'a mut dyn Connection,
    held: Vec<(String, Vec<Value>)>,
    savepoint: Savepoint,
}

#[derive(PartialEq)]
enum Savepoint {
    /// The whole transaction is this job's.
    Needless,
    Unset,
    Set,
}

impl<'a> Undoable<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection, alone: bool) -> Self {
        Self { connection, held: Vec::new(), savepoint: if alone { Savepoint::Needless } else { Savepoint::Unset } }
    }

    pub(crate) fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        if self.savepoint != Savepoint::Unset {
            return self.connection.execute(sql, params);
        }
        self.held.push((sql.to_owned(), params));
        Ok(())
    }

    pub(crate) fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        if self.savepoint == Savepoint::Unset && !(self.held.is_empty() && sql.starts_with("SELECT")) {
            self.connection.execute("SAVEPOINT job", Vec::new())?;
            self.savepoint = Savepoint::Set;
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
            Err(error) if self.savepoint == Savepoint::Needless || !self.connection.is_intact() => {
                return Err(error.clone());
            }
            Err(_) if self.savepoint == Savepoint::Set => {
                self.connection.execute("ROLLBACK TO SAVEPOINT job", Vec::new())?
            }
            Err(_) => {}
        }
        if self.savepoint == Savepoint::Set {
            self.connection.execute("RELEASE SAVEPOINT job", Vec::new())
        } else {
            Ok(())
        }
    }
}
