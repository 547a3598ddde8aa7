//! An agent's stored files, for people and for the `storage` tool alike.

use remit_core::{
    Error, Result,
    id::OrgId,
    identity::Right,
    input,
    page::{Page, Paging},
    storage::StoredFile,
};
use remit_store::{Locker, Tx};

use super::Download;
use crate::{Caller, Remit};

impl Remit {
    /// In order of key. Without a `memory_key`, the files that members' and schedules' tasks share.
    pub async fn stored_files(
        &self,
        caller: &Caller,
        agent: String,
        memory_key: Option<String>,
        prefix: String,
        paging: Paging,
    ) -> Result<Page<StoredFile>> {
        let locker = self.locker(caller, agent, memory_key).await?;
        let mut files = self.read(caller, move |tx| tx.stored_files(&locker, &prefix)).await?;
        files.retain(|file| paging.after.as_ref().is_none_or(|after| file.key > *after));
        Ok(Page::new(files, paging.limit, |file| file.key.clone()))
    }

    pub async fn stored_file(
        &self,
        caller: &Caller,
        agent: String,
        memory_key: Option<String>,
        key: String,
    ) -> Result<Download> {
        let locker = self.locker(caller, agent, memory_key).await?;
        let (_, bytes) = self.fetch_stored(caller.may(Right::Read)?, &locker, &key).await?;
        Ok(Download { file_name: key.rsplit('/').next().unwrap_or_default().to_owned(), bytes })
    }

    pub async fn delete_stored_file(
        &self,
        caller: &Caller,
        agent: String,
        memory_key: Option<String>,
        key: String,
    ) -> Result<StoredFile> {
        let org = caller.may(Right::Manage)?;
        self.unstore(org, self.locker(caller, agent, memory_key).await?, key).await
    }

    async fn locker(&self, caller: &Caller, agent: String, memory_key: Option<String>) -> Result<Locker> {
        memory_key.iter().try_for_each(|key| input::line("memory_key", key, 255))?;
        Ok(Locker { agent: self.agent_id(caller, agent).await?, scope: self.memory_scope(memory_key.as_deref()) })
    }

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
