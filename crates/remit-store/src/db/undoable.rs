//! One job's part of a shared transaction, which can be undone alone.
//!
//! A savepoint makes the database copy each page that is touched. So writes are held back, and only a job that reads
//! after it has begun to write needs one.

use remit_core::Result;

use super::{Gathered, Row, Shape, Value};

enum Write {
    Statement(String),
    Row(&'static Shape),
}

pub(crate) struct Undoable<'a> {
    db: Gathered<'a>,
    held: Vec<(Write, Vec<Value>)>,
    has_savepoint: bool,
}

impl<'a> Undoable<'a> {
    pub(crate) fn new(db: Gathered<'a>) -> Self {
        Self { db, held: Vec::new(), has_savepoint: false }
    }

    pub(crate) fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<()> {
        self.write(Write::Statement(sql.to_owned()), params)
    }

    pub(crate) fn gather(&mut self, shape: &'static Shape, row: Vec<Value>) -> Result<()> {
        self.write(Write::Row(shape), row)
    }

    fn write(&mut self, write: Write, params: Vec<Value>) -> Result<()> {
        self.held.push((write, params));
        if self.has_savepoint { self.send() } else { Ok(()) }
    }

    pub(crate) fn query(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<Row>> {
        let has_written = !self.held.is_empty() || !sql.starts_with("SELECT");
        if has_written && !self.has_savepoint {
            // Earlier jobs' rows must not be undone with this one's.
            self.db.send_all()?;
            self.now("SAVEPOINT job")?;
            self.has_savepoint = true;
            self.send()?;
        }
        self.db.before(sql)?.query(sql, params)
    }

    fn now(&mut self, sql: &str) -> Result<()> {
        self.db.before(sql)?.execute(sql, Vec::new())
    }

    fn send(&mut self) -> Result<()> {
        self.held.drain(..).try_for_each(|(write, params)| match write {
            Write::Statement(sql) => self.db.before(&sql)?.execute(&sql, params),
            Write::Row(shape) => self.db.add(shape, params),
        })
    }

    /// Keeps the job's writes or undoes them. If this fails, so must the whole transaction.
    pub(crate) fn end<T>(mut self, outcome: &Result<T>) -> Result<Gathered<'a>> {
        match outcome {
            Ok(_) => self.send()?,
            Err(error) if !self.db.is_intact() => return Err(error.clone()),
            Err(_) if self.has_savepoint => {
                self.db.discard();
                self.now("ROLLBACK TO SAVEPOINT job")?;
            }
            Err(_) => {}
        }
        if self.has_savepoint {
            self.now("RELEASE SAVEPOINT job")?;
        }
        Ok(self.db)
    }
}
