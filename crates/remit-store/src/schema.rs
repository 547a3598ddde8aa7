//! Creating the schema, and refusing data that this version cannot read.

use remit_core::{
    Error, Result,
    id::{Id, OrgId},
};

use crate::{
    Keys,
    db::{self, Connection, Database, params},
    sealing::SealingKey,
};

/// The step at index `n` takes the data from format `n` to format `n + 1`.
pub(crate) const STEPS: &[&str] = &[include_str!("schema.sql")];
pub(crate) const INSTALLATION: &str = "CREATE TABLE IF NOT EXISTS installation (
    format BIGINT NOT NULL, keyring BLOB NOT NULL, stop TEXT, blobs_marked BIGINT NOT NULL DEFAULT 0
)";

/// The order of a list, and of one that narrows another. See the head of `schema.sql`.
pub(crate) const BY_ID: &str = "id || ''";
pub(crate) const NARROW_BY_ID: &str = "'' || id";
/// `org_id = $1` for a list whose index has no organisation. No index serves it, and the planner still knows its odds.
pub(crate) const IN_ORG: &str = "(org_id = $1) IS TRUE";

/// Writes to the installation's own row take turns under this.
pub(crate) fn whole() -> OrgId {
    OrgId::from_bits(0)
}

pub(crate) fn prepare(database: &Database, connection: &mut dyn Connection, sealing: &SealingKey) -> Result<Keys> {
    db::transaction(connection, &[whole()], |connection| {
        connection.define(INSTALLATION)?;
        let (format, keyring) = match connection.query("SELECT format, keyring FROM installation", params![])?.pop() {
            Some(mut row) => (row.int()? as usize, row.bytes()?),
            None => {
                let keyring = sealing.new_keyring()?;
                connection
                    .execute("INSERT INTO installation (format, keyring) VALUES (0, $1)", params![keyring.clone()])?;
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
        let keys = Keys::new(&sealing.open(&keyring)?.0);
        for step in steps {
            connection.define(step)?;
            connection.execute("UPDATE installation SET format = format + 1", params![])?;
        }
        Ok(keys)
    })
}
