//! Copying every row and blob out of one installation and into another. The schema says which tables there are.
//!
//! Every function here blocks.

use std::{collections::BTreeMap, io};

use futures_util::TryStreamExt;
use object_store::ObjectStoreExt;
use remit_core::{Code, Error, Result, error::Doing, operation::Stop, secret::Secret};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::{
    ArchiveReader, ArchiveWriter, Blobs, Keys, Place, Survey,
    blobs::failure,
    db::{Connection, Database, Value, json, params},
    schema::{INSTALLATION, STEPS, whole},
    sealing::SealingKey,
    secret_file,
};

const ROWS_PER_FLUSH: u64 = 256;
const READING: &str = "reading the backup";
const WRITING: &str = "writing the backup";

#[derive(Serialize, Deserialize)]
struct Header {
    format: usize,
    keyring: Vec<u8>,
    stop: Option<String>,
    sealing_key: Option<String>,
    shared: bool,
}

#[derive(Serialize, Deserialize)]
enum Piece {
    /// The rows that follow are this table's.
    Table(String),
    Row(Vec<Value>),
}

/// Each table of this format, with its columns.
fn tables(format: usize) -> Result<BTreeMap<String, Vec<String>>> {
    let newer = || Error::conflict(format!("the data is in format {format}, from a newer Remit: upgrade this one"));
    let steps = STEPS.get(..format).ok_or_else(newer)?;
    let read = || {
        let scratch = rusqlite::Connection::open_in_memory()?;
        steps.iter().try_for_each(|step| scratch.execute_batch(step))?;
        let sql = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' ORDER BY c.cid";
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for column in scratch.prepare(sql)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))? {
            column.map(|(table, column)| tables.entry(table).or_default().push(column))?;
        }
        Ok::<_, rusqlite::Error>(tables)
    };
    read().doing("reading the schema")
}

fn connect(database: &Database) -> Result<Box<dyn Connection>> {
    let mut connection = database.connect()?;
    if let Database::Postgres(_) = database {
        let patient = "SET idle_in_transaction_session_timeout = 0; SET enable_seqscan = on; SET application_name = 'remit backup'";
        connection.define(patient)?;
    }
    Ok(connection)
}

/// The records as they were at one moment, whatever is written meanwhile.
pub struct Moment {
    connection: Box<dyn Connection>,
    header: Header,
    blobs: Blobs,
    keys: Keys,
}

impl Moment {
    /// With `with_key`, a sealing key that lives in the data folder goes along.
    pub fn take(place: &Place, with_key: bool) -> Result<Self> {
        let empty = |place: &str| Error::new(Code::NotFound, format!("there is nothing to back up in {place}"));
        if place.database.is_none() && !place.data.join("remit.db").exists() {
            return Err(empty(&place.data.display().to_string()));
        }
        let (sealing, mut connection) = (place.sealing()?, connect(&place.database()?)?);
        connection.begin_read()?;
        let row = connection.query("SELECT format, keyring, stop, blobs_marked FROM installation", params![])?.pop();
        let mut row = row.ok_or_else(|| empty("this database"))?;
        let (format, keyring, stop) = (row.int()? as usize, row.bytes()?, row.optional(|row| row.text())?);
        let (root, key) = sealing.open(&keyring)?;
        let sealing_key = (with_key && matches!(sealing, SealingKey::Own(_))).then(|| hex::encode(key));
        let header = Header { format, keyring, stop, sealing_key, shared: place.database.is_some() };
        let (blobs, keys) = (Blobs::open(place)?, Keys::new(&root));
        if row.int()? == 1 {
            Handle::current().block_on(blobs.expect_mark(&keys))?;
        }
        Ok(Self { connection, header, blobs, keys })
    }

    pub fn has_key(&self) -> bool {
        self.header.sealing_key.is_some()
    }

    /// Returns how many rows and blobs it wrote.
    pub fn write(mut self, archive: &mut ArchiveWriter) -> Result<(u64, u64)> {
        let mut rows = 0;
        archive.put(&self.header, 0, &mut io::empty()).doing(WRITING)?;
        let mut put = |piece| archive.put(&piece, 0, &mut io::empty()).doing(WRITING);
        for (table, columns) in tables(self.header.format)? {
            let sql = format!("SELECT {} FROM {table}", columns.join(", "));
            put(Piece::Table(table))?;
            self.connection.scan(&sql, &mut |row| put(Piece::Row(row)).map(|()| rows += 1))?;
        }
        let open = Survey(self.connection.as_mut()).open_in_workspaces(&self.keys)?;
        let mut uncopied = Survey(self.connection.as_mut()).stored_blobs(&self.keys)?;
        self.connection.finish("ROLLBACK")?;
        archive.end_section()?;

        // A blob is stored before the row that names it, so listing them now finds all that is not removed meanwhile.
        let copy = async {
            let (mut listed, mut count) = (self.blobs.store.list(None), 0);
            while let Some(blob) = listed.try_next().await.map_err(failure)? {
                let bytes = match async { self.blobs.store.get(&blob.location).await?.bytes().await }.await {
                    // It was erased meanwhile.
                    Err(object_store::Error::NotFound { .. }) => continue,
                    bytes => bytes.map_err(failure)?,
                };
                archive.put(&blob.location.as_ref(), bytes.len() as u64, &mut &bytes[..]).doing(WRITING)?;
                uncopied.remove(&blob.location);
                count += 1;
            }
            Ok(count)
        };
        let blobs = Handle::current().block_on(copy)?;
        if !uncopied.is_empty() && !uncopied.is_subset(&Survey(self.connection.as_mut()).stored_blobs(&self.keys)?) {
            return Err(Error::conflict("a stored file was replaced or deleted before it was copied; back up again"));
        }
        // The rows say that a workspace has yet to take these tasks' files from their checkpoints.
        for task in open {
            if self.connection.query("SELECT 1 FROM task_keys WHERE task_id = $1", params![task])?.is_empty() {
                return Err(Error::conflict(format!(
                    "{task} was erased while its files were being copied; back up again"
                )));
            }
        }
        archive.end_section().map(|()| (rows, blobs))
    }
}

/// A restore whose rows are written and not yet committed.
pub struct Restoring {
    connection: Box<dyn Connection>,
    /// Whether the backup came from PostgreSQL.
    pub was_shared: bool,
    pub rows: u64,
    pub blobs: u64,
}

impl Restoring {
    pub fn begin(place: &Place, archive: &mut ArchiveReader) -> Result<Self> {
        let header: Header = archive.piece().doing(READING)?.ok_or_else(|| Error::internal("the backup is empty"))?;
        let (tables, mut connection) = (tables(header.format)?, connect(&place.database()?)?);
        connection.begin_write(&[whole()])?;
        connection.define(INSTALLATION)?;
        if !connection.query("SELECT format FROM installation", params![])?.is_empty() {
            let what = if place.database.is_some() { "database" } else { "data folder" };
            return Err(Error::conflict(format!("this {what} is already in use. Restore into a new one")));
        }
        let keyring = keyring(&place.sealing()?, &header)?;
        let (store, marks) = (Blobs::open(place)?.store, object_store::path::Path::from("installation"));
        if Handle::current().block_on(store.list(Some(&marks)).try_next()).map_err(failure)?.is_some() {
            return Err(Error::conflict("this blob store is already in use. Restore into a new prefix or folder"));
        }
        STEPS[..header.format].iter().try_for_each(|step| connection.define(step))?;
        let sql = "INSERT INTO installation (format, keyring, stop) VALUES ($1, $2, $3)";
        connection.execute(sql, params![header.format as u64, keyring, Value::optional(header.stop)])?;

        let (mut insert, mut rows) = (String::new(), 0);
        while let Some(piece) = archive.piece().doing(READING)? {
            match piece {
                Piece::Table(table) => {
                    let columns = tables
                        .get(&table)
                        .ok_or_else(|| Error::conflict(format!("this Remit has no table {table:?}")))?;
                    let places: Vec<_> = (1..=columns.len()).map(|at| format!("${at}")).collect();
                    insert = format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), places.join(", "));
                }
                Piece::Row(values) => {
                    connection.execute(&insert, values)?;
                    rows += 1;
                    if rows % ROWS_PER_FLUSH == 0 {
                        connection.query("SELECT 1", params![])?;
                    }
                }
            }
        }
        let mut blobs = 0;
        while let Some(name) = archive.piece::<String>().doing(READING)? {
            let (location, bytes) =
                (object_store::path::Path::parse(name).doing(READING)?, archive.body().doing(READING)?);
            // The first start leaves the mark, so a restore that fails can be tried again.
            if location.prefix_matches(&marks) {
                continue;
            }
            Handle::current().block_on(store.put(&location, bytes.into())).map_err(failure)?;
            blobs += 1;
        }
        Ok(Self { connection, was_shared: header.shared, rows, blobs })
    }

    pub fn survey(&mut self) -> Survey<'_> {
        Survey(self.connection.as_mut())
    }

    pub fn commit(mut self, stop: Option<Stop>) -> Result<()> {
        if let Some(stop) = stop {
            self.connection.execute("UPDATE installation SET stop = $1", params![json(&stop)])?;
        }
        self.connection.finish("COMMIT")
    }
}

/// The backup's keyring, sealed under the key of the place that it goes to.
fn keyring(sealing: &SealingKey, header: &Header) -> Result<Vec<u8>> {
    let Some(key) = &header.sealing_key else { return sealing.open(&header.keyring).map(|_| header.keyring.clone()) };
    if let SealingKey::Own(path) = sealing {
        secret_file(path, || key.clone())?;
    }
    sealing.seal(&SealingKey::Given(Secret::new(key)).open(&header.keyring)?.0)
}
