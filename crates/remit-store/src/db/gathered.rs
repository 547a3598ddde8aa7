//! The rows that every step writes, gathered from the jobs of one transaction so that few statements carry them.
//!
//! A row waits only until a statement names its table, so nothing can tell that it waited. That holds while the schema
//! has no views, triggers or foreign keys.

use std::sync::OnceLock;

use remit_core::{Error, Result};

use super::{Connection, Value};

const MOST_ROWS: usize = 16;
/// A row with more bytes than this goes at once, so that no statement carries many such.
const LARGE: usize = 64 << 10;

/// One kind of write, to a table that no other kind has.
pub(crate) struct Shape {
    table: &'static str,
    kind: Kind,
    /// The statement for each number of rows.
    statements: [OnceLock<String>; MOST_ROWS],
}

enum Kind {
    Insert { columns: &'static str, sums: usize, tail: &'static str },
    Overwrite { owner: &'static str },
}

impl Shape {
    pub(crate) const fn insert(table: &'static str, columns: &'static str) -> Self {
        Self::add(table, columns, 0, "")
    }

    /// Rows that differ only in their last `sums` columns are added up, as `on_conflict` must do with a stored row.
    pub(crate) const fn add(
        table: &'static str,
        columns: &'static str,
        sums: usize,
        on_conflict: &'static str,
    ) -> Self {
        Self::new(table, Kind::Insert { columns, sums, tail: on_conflict })
    }

    /// Each row is a value of the column `owner`, an `id` and its new `doc`. Only the latest for each is sent.
    pub(crate) const fn overwrite(table: &'static str, owner: &'static str) -> Self {
        Self::new(table, Kind::Overwrite { owner })
    }

    const fn new(table: &'static str, kind: Kind) -> Self {
        Self { table, kind, statements: [const { OnceLock::new() }; MOST_ROWS] }
    }

    fn join(&self, rows: &mut Vec<Vec<Value>>, mut row: Vec<Value>) {
        let merged = if let Kind::Insert { sums, .. } = self.kind { sums } else { 1 };
        let key = row.len() - merged;
        match (rows.iter_mut().find(|other| merged > 0 && other[..key] == row[..key]), &self.kind) {
            (None, _) => rows.push(row),
            (Some(other), Kind::Overwrite { .. }) => *other = row,
            (Some(other), Kind::Insert { .. }) => {
                for pair in other[key..].iter_mut().zip(row.drain(key..)) {
                    if let (Value::Int(sum), Value::Int(more)) = pair {
                        *sum = sum.saturating_add(more);
                    }
                }
            }
        }
    }

    fn send(&self, connection: &mut dyn Connection, rows: Vec<Vec<Value>>) -> Result<()> {
        let sql = self.statements[rows.len() - 1].get_or_init(|| self.statement(rows.len(), rows[0].len()));
        connection.execute(sql, rows.into_iter().flatten().collect())
    }

    fn statement(&self, rows: usize, width: usize) -> String {
        let (table, marks) = (self.table, Vec::from_iter((1..=rows * width).map(|at| format!("${at}"))));
        let each =
            |part: &dyn Fn(&[String]) -> String, between| Vec::from_iter(marks.chunks(width).map(part)).join(between);
        match self.kind {
            Kind::Insert { columns, tail, .. } => {
                format!("INSERT INTO {table} ({columns}) VALUES ({}) {tail}", each(&|row| row.join(", "), "), ("))
            }
            Kind::Overwrite { owner } => {
                let [owners, docs] = [0, 2].map(|at| each(&|row| format!("WHEN {} THEN {}", row[1], row[at]), " "));
                let ids = each(&|row| row[1].clone(), ", ");
                format!(
                    "UPDATE {table} SET doc = CASE id {docs} END WHERE id IN ({ids}) AND {owner} = CASE id {owners} END"
                )
            }
        }
    }
}

/// A transaction's connection, with the rows that wait.
pub(crate) struct Gathered<'a> {
    connection: &'a mut dyn Connection,
    waiting: Vec<(&'static Shape, Vec<Vec<Value>>)>,
    /// Why rows were lost. They may be those of a job that has already ended, so the transaction must fail.
    loss: Option<Error>,
}

impl<'a> Gathered<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, waiting: Vec::new(), loss: None }
    }

    pub(super) fn add(&mut self, shape: &'static Shape, row: Vec<Value>) -> Result<()> {
        let at = self.waiting.iter().position(|(other, _)| other.table == shape.table).unwrap_or_else(|| {
            self.waiting.push((shape, Vec::new()));
            self.waiting.len() - 1
        });
        let is_large = row.iter().map(Value::size).sum::<usize>() > LARGE;
        shape.join(&mut self.waiting[at].1, row);
        if is_large || self.waiting[at].1.len() == MOST_ROWS { self.send(|table| table == shape.table) } else { Ok(()) }
    }

    /// The connection, once it has had all the rows that `sql` could meet.
    pub(super) fn before(&mut self, sql: &str) -> Result<&mut dyn Connection> {
        self.send(|table| sql.contains(table))?;
        Ok(self.connection)
    }

    pub(crate) fn send_all(&mut self) -> Result<()> {
        self.send(|_| true)
    }

    fn send(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        for (shape, rows) in self.waiting.extract_if(.., |(shape, _)| is_wanted(shape.table)) {
            if self.loss.is_none() {
                self.loss = shape.send(self.connection, rows).err();
            }
        }
        self.loss.clone().map_or(Ok(()), Err)
    }

    pub(super) fn discard(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn is_intact(&self) -> bool {
        self.loss.is_none() && self.connection.is_intact()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::{Database, Undoable, params, transaction};

    const ADD_UP: &str = "ON CONFLICT (name) DO UPDATE SET n = tally.n + excluded.n";
    static TALLY: Shape = Shape::add("tally", "name, n", 1, ADD_UP);
    static DOC: Shape = Shape::overwrite("docs", "owner");
    const SCHEMA: &str = "CREATE TABLE tally (name TEXT PRIMARY KEY, n BIGINT CHECK (n > 0));
        CREATE TABLE docs (owner TEXT, id TEXT, doc BIGINT); INSERT INTO docs VALUES ('us', 'a', 0), ('us', 'b', 0)";
    const ALL: &str = "SELECT n FROM (SELECT * FROM tally UNION ALL SELECT id, doc FROM docs) ORDER BY name, n";

    type Job<'a> = &'a dyn Fn(&mut Undoable) -> Result<()>;

    fn run<'a>(db: Gathered<'a>, job: &Job) -> Result<Gathered<'a>> {
        let mut part = Undoable::new(db);
        let outcome = job(&mut part);
        part.end(&outcome)
    }

    /// What is stored after these jobs have shared a transaction, or None if that failed.
    fn after(jobs: &[Job]) -> Option<Vec<i64>> {
        let folder = tempfile::tempdir().unwrap();
        let mut connection = Database::new(folder.path(), None).unwrap().connect().unwrap();
        connection.define(SCHEMA).unwrap();
        transaction(&mut *connection, &[], |connection| {
            jobs.iter().try_fold(Gathered::new(connection), run)?.send_all()
        })
        .ok()?;
        Some(connection.query(ALL, params![]).unwrap().iter_mut().map(|row| row.int().unwrap()).collect())
    }

    fn write(db: &mut Undoable, name: &str, n: i64) -> Result<()> {
        db.gather(&TALLY, params![name, n])?;
        db.gather(&DOC, params!["us", name, n])
    }

    #[test]
    fn sums_add_up_and_the_latest_document_stands() {
        let many: Job = &|db| (0..40).try_for_each(|at| write(db, &format!("c{at:02}"), 1));
        let stored = after(&[&|db| write(db, "a", 1), &|db| write(db, "b", 7), &|db| write(db, "a", 2), many]).unwrap();
        assert_eq!((&stored[..4], &stored[4..]), (&[2, 3, 7, 7][..], &[1; 40][..]));
    }

    #[test]
    fn a_document_is_overwritten_only_by_its_owner() {
        let theirs: Job = &|db| db.gather(&DOC, params!["them", "a", 9_i64]);
        assert_eq!(after(&[theirs, &|db| db.gather(&DOC, params!["us", "b", 7_i64])]), Some(vec![0, 7]));
    }

    #[test]
    fn a_statement_meets_the_rows_before_it() {
        let double: Job = &|db| db.execute("UPDATE tally SET n = 2 * n", params![]);
        let read: Job = &|db| {
            let n = db.query("SELECT doc FROM docs WHERE id = 'a'", params![])?[0].int()?;
            write(db, "b", n)
        };
        assert_eq!(after(&[&|db| write(db, "a", 5), double, read]), Some(vec![5, 10, 5, 5]));
    }

    #[test]
    fn a_job_that_is_undone_takes_only_its_own_rows() {
        let refused: Job = &|db| {
            write(db, "a", 100)?;
            db.query(ALL, params![])?;
            write(db, "b", 100).and(Err(Error::conflict("no")))
        };
        assert_eq!(after(&[&|db| write(db, "a", 1), refused, &|db| write(db, "b", 2)]), Some(vec![1, 1, 2, 2]));
    }

    #[test]
    fn a_row_that_is_lost_fails_the_transaction_whoever_meets_the_error() {
        let bad: Job = &|db| write(db, "a", -1);
        assert_eq!(after(&[bad]), None);
        assert_eq!(after(&[bad, &|db| db.query(ALL, params![]).map(drop)]), None);
        assert_eq!(after(&[bad, &|db| db.query(ALL, params![]).map(drop).or(Ok(()))]), None);
    }
}
