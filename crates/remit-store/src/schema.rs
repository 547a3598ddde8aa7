//! Creating the schema, and refusing data that this version cannot read.

use std::path::Path;

use remit_core::{
    Error, Result,
    id::{Id, OrgId},
};

use crate::{
    Keys,
    db::{self, Connection, Database, params},
};

/// The step at index `n` takes the data from format `n` to format `n + 1`.
const STEPS: &[&str] = &[include_str!("schema.sql")];
const INSTALLATION: &str = "CREATE TABLE IF NOT EXISTS installation (format BIGINT NOT NULL, keyring BLOB NOT NULL)";

pub(crate) fn prepare(database: &Database, connection: &mut dyn Connection, data: &Path) -> Result<Keys> {
    let key_file = data.join("sealing.key");
    db::transaction(connection, &[OrgId::from_bits(0)], |connection| {
        connection.define(INSTALLATION)?;
        let (format, keyring) = match connection.query("SELECT format, keyring FROM installation", params![])?.pop() {
            Some(mut row) => (row.int()? as usize, row.bytes()?),
            None => {
                let keyring = Keys::create(&key_file)?;
                connection.execute("INSERT INTO installation VALUES (0, $1)", params![keyring.clone()])?;
                (0, keyring)
            }
        };
        let Some(steps) = STEPS.get(format..) else {
            let place = if matches!(database, Database::Sqlite(_)) { "data folder" } else { "database" };
            let known = STEPS.len();
            return Err(Error::conflict(format!(
                "this {place} is in format {format}, from a newer Remit. This one reads up to format {known}: upgrade it"
            )));
        };
        let keys = Keys::open(&key_file, &keyring)?;
        for step in steps {
            connection.define(step)?;
            connection.execute("UPDATE installation SET format = format + 1", params![])?;
        }
        Ok(keys)
    })
}
