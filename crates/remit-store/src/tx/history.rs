//! Removing old fires and deliveries. An id starts with the time at which it was made, so the primary key finds them.

use jiff::Timestamp;
use remit_core::{
    Result,
    id::{DeliveryId, FireId, Id, OrgId},
};

use crate::{Survey, Tx, db::params};

#[derive(Clone, Copy)]
pub enum History {
    Fires,
    Deliveries,
}

impl History {
    /// Its table, and which rows nothing needs any more. A fire's idempotency key is permanent, so that fire stays.
    fn settled(self) -> (&'static str, &'static str) {
        match self {
            Self::Fires => ("fires", "open IS NULL AND key IS NULL"),
            Self::Deliveries => ("deliveries", "status <> 'pending'"),
        }
    }

    fn first_id_at(self, time: Timestamp) -> String {
        let bits = u128::try_from(time.as_microsecond()).unwrap_or(0) << 64;
        match self {
            Self::Fires => FireId::from_bits(bits).to_string(),
            Self::Deliveries => DeliveryId::from_bits(bits).to_string(),
        }
    }
}

impl Survey<'_> {
    /// Settled rows that were made before this time, in order from past the id `after`.
    pub fn history(&mut self, of: History, before: Timestamp, after: &str, limit: u32) -> Result<Vec<(OrgId, String)>> {
        let (table, settled) = of.settled();
        let sql =
            format!("SELECT org_id, id FROM {table} WHERE id > $1 AND id < $2 AND {settled} ORDER BY id LIMIT $3");
        self.all(&sql, params![after, of.first_id_at(before), limit], |row| Ok((row.id()?, row.text()?)))
    }
}

impl Tx<'_> {
    /// It stays if it is no longer settled, as a delivery is that someone has just asked for again.
    pub fn remove_history(&mut self, of: History, id: &str) -> Result<()> {
        let (table, settled) = of.settled();
        self.execute(&format!("DELETE FROM {table} WHERE org_id || '' = $1 AND id = $2 AND {settled}"), params![id])
    }
}
