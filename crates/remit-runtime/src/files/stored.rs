//! The bytes of an agent's stored files, for people and for the `storage` tool alike.

use remit_core::{Error, Result, id::OrgId, storage::StoredFile};
use remit_store::{Locker, Tx};

use crate::Remit;

impl Remit {
    pub(crate) async fn fetch_stored(&self, org: OrgId, locker: &Locker, key: &str) -> Result<(StoredFile, Vec<u8>)> {
        let mut failed = None;
        loop {
            let (locker, key) = (locker.clone(), key.to_owned());
            let find = move |tx: &mut Tx| {
                let file = tx.stored_file(&locker, &key)?.ok_or_else(|| Error::not_found("stored file", key))?;
                Ok((tx.key(file.task_id)?.clone(), file))
            };
            let (task_key, file) = self.store.read(org, find).await?;
            match self.store.blobs.get(org, file.task_id, &task_key, &file.tool_call_id.to_string()).await {
                Ok(bytes) => return Ok((file, bytes)),
                // Another task may have replaced the file between the two reads.
                Err(_) if failed.replace(file.tool_call_id) != Some(file.tool_call_id) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) async fn unstore(&self, org: OrgId, locker: Locker, key: String) -> Result<StoredFile> {
        let remove =
            move |tx: &mut Tx| tx.unstore_file(&locker, &key)?.ok_or_else(|| Error::not_found("stored file", key));
        let file = self.store.write(org, remove).await?;
        self.drop_stored_bytes(org, &file).await;
        Ok(file)
    }

    /// Nothing names these bytes any more. If they stay, they go when their task is erased.
    pub(crate) async fn drop_stored_bytes(&self, org: OrgId, file: &StoredFile) {
        if let Err(error) = self.store.blobs.delete(org, file.task_id, &file.tool_call_id.to_string()).await {
            tracing::warn!(%error, "could not remove the bytes of a stored file");
        }
    }
}
