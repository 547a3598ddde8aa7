//! Reading and deleting an agent's stored files.

use remit_core::{
    Result,
    identity::Right,
    input,
    page::{Page, Paging},
    storage::StoredFile,
};
use remit_store::Locker;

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
        let (after, most) = (paging.after.unwrap_or_default(), paging.limit as usize + 1);
        let files = self.read(caller, move |tx| tx.stored_files(&locker, &prefix, &after, most)).await?;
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
}
