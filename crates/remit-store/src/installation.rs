//! What holds for the whole installation: its sealing key, the mark on its blobs, and the switch that stops it.

use remit_core::{Error, Result, id::OrgId, operation::Stop};

use crate::{
    Store, Survey, Tx,
    db::{Row, Value, json, params},
    schema::whole,
    sealing,
};

fn keyring(tx: &mut Tx) -> Result<Vec<u8>> {
    let mut row = tx.db.query("SELECT keyring FROM installation", params![])?.pop();
    row.as_mut().ok_or_else(|| Error::internal("the database has no keyring"))?.bytes()
}

impl Store {
    /// Seals the keyring under a new key, and returns that key's fingerprint.
    pub async fn rotate_sealing_key(&self) -> Result<String> {
        let (sealing, alone) = (self.sealing.clone(), !self.blobs.is_shared());
        let reseal = move |tx: &mut Tx| {
            let (keyring, key) = sealing.reseal(&keyring(tx)?, alone)?;
            tx.db.execute("UPDATE installation SET keyring = $1", params![keyring])?;
            Ok(sealing::fingerprint(&key))
        };
        let fingerprint = self.write(whole(), reseal).await?;
        if alone {
            let (sealing, sealed) = (self.sealing.clone(), fingerprint.clone());
            let retire = move |tx: &mut Tx| {
                // Another rotation may be under way, and not yet be committed.
                let keyring = keyring(tx)?;
                if sealing::fingerprint(&sealing.open(&keyring)?.1) == sealed {
                    sealing.retire(&keyring)
                } else {
                    Ok(())
                }
            };
            self.write(whole(), retire).await?;
        }
        self.scrub().await.map(|()| fingerprint)
    }

    /// While there is a stop, no task can be claimed.
    pub async fn set_stop(&self, stop: Option<Stop>) -> Result<()> {
        let set = move |tx: &mut Tx| {
            tx.signal(crate::Signal::Board);
            tx.db.execute("UPDATE installation SET stop = $1", vec![Value::optional(stop.as_ref().map(json))])
        };
        self.write(whole(), set).await
    }

    /// A replica with blobs of its own would lose whatever the others store, so the first start leaves a mark there.
    pub(crate) async fn check_blobs(&self, are_apart: bool) -> Result<()> {
        let marked = self.survey(|survey| survey.all("SELECT blobs_marked FROM installation", params![], Row::int));
        if marked.await? == [1] {
            return self.blobs.expect_mark(&self.keys).await;
        }
        if !are_apart {
            return Ok(());
        }
        self.blobs.set_mark(&self.keys).await?;
        self.write(whole(), |tx| tx.db.execute("UPDATE installation SET blobs_marked = 1", params![])).await
    }
}

impl Survey<'_> {
    pub fn stop(&mut self) -> Result<Option<Stop>> {
        Ok(self.all("SELECT stop FROM installation WHERE stop IS NOT NULL", params![], Row::document)?.pop())
    }

    pub fn org_ids(&mut self) -> Result<Vec<OrgId>> {
        self.all("SELECT id FROM orgs", params![], Row::id)
    }

    /// How many tasks have this status, in all organisations.
    pub fn count_tasks(&mut self, status: remit_core::task::Status) -> Result<i64> {
        let sql = "SELECT (SELECT COUNT(*) FROM tasks WHERE org_id = o.id AND status = $1) FROM orgs o";
        Ok(self.all(sql, params![status.as_str()], Row::int)?.into_iter().sum())
    }
}
