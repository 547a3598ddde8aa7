//! A task's large content, sealed under its key.

use std::{path::PathBuf, sync::Arc};

use futures_util::{StreamExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt, path::Path as Location};
use remit_core::{
    Error, Result,
    id::{OrgId, TaskId},
};

use crate::{Keys, Place, TaskKey};

#[derive(Clone)]
pub struct Blobs {
    pub(crate) store: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
    shared: bool,
}

impl Blobs {
    pub(crate) fn open(place: &Place) -> Result<Self> {
        let (store, folder) = place.blobs.open(&place.data)?;
        Ok(Self { store, folder, shared: place.database.is_some() })
    }

    /// Whether other machines may need what this one stores.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    pub(crate) async fn set_mark(&self, keys: &Keys) -> Result<()> {
        self.store.put(&mark(keys), "remit\n".into()).await.map(drop).map_err(unusable)
    }

    pub(crate) async fn expect_mark(&self, keys: &Keys) -> Result<()> {
        match self.store.head(&mark(keys)).await {
            Err(object_store::Error::NotFound { .. }) => Err(Error::conflict(
                "this database keeps its blobs somewhere else. Every replica needs the same [blobs] url, or REMIT_BLOBS",
            )),
            found => found.map(drop).map_err(unusable),
        }
    }

    pub async fn put(&self, org: OrgId, task: TaskId, key: &TaskKey, name: &str, bytes: &[u8]) -> Result<()> {
        let location = locate(org, task, name);
        let sealed = key.cipher.seal(location.as_ref(), bytes);
        self.store.put(&location, sealed.into()).await.map(drop).map_err(failure)
    }

    pub async fn get(&self, org: OrgId, task: TaskId, key: &TaskKey, name: &str) -> Result<Vec<u8>> {
        let location = locate(org, task, name);
        let sealed = self.store.get(&location).await.map_err(failure)?.bytes().await.map_err(failure)?;
        key.cipher.open(location.as_ref(), &sealed)
    }

    /// The names that follow `folder/`.
    pub async fn list(&self, org: OrgId, task: TaskId, folder: &str) -> Result<Vec<String>> {
        let names = self
            .store
            .list(Some(&locate(org, task, folder)))
            .map_ok(|blob| blob.location.filename().map(str::to_owned));
        Ok(names.try_collect::<Vec<_>>().await.map_err(failure)?.into_iter().flatten().collect())
    }

    pub async fn delete(&self, org: OrgId, task: TaskId, name: &str) -> Result<()> {
        self.store.delete(&locate(org, task, name)).await.map_err(failure)
    }

    /// Removes the half-written files that a killed `put` leaves in a local folder, and that no listing shows.
    pub fn sweep(&self, org: OrgId, task: TaskId, folder: &str) {
        let files =
            self.folder.iter().flat_map(|root| std::fs::read_dir(root.join(locate(org, task, folder).as_ref())));
        for file in files.flatten().flatten().filter(|file| file.file_name().as_encoded_bytes().contains(&b'#')) {
            let _ = std::fs::remove_file(file.path());
        }
    }

    pub async fn erase(&self, org: OrgId, task: TaskId) -> Result<()> {
        let locations = self.store.list(Some(&locate(org, task, ""))).map_ok(|blob| blob.location).boxed();
        self.store.delete_stream(locations).try_for_each(async |_| Ok(())).await.map_err(failure)
    }
}

/// Says which database these blobs belong to.
fn mark(keys: &Keys) -> Location {
    Location::from(format!("installation/{}", keys.tag("blob store", b"")))
}

pub(crate) fn locate(org: OrgId, task: TaskId, name: &str) -> Location {
    Location::from(format!("{org}/{task}/{name}"))
}

pub(crate) fn failure(cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => Error::internal(format!("a blob is missing: {cause}")),
        _ => unusable(cause),
    }
}

fn unusable(cause: object_store::Error) -> Error {
    Error::unavailable(format!("blob storage is not available: {cause}"))
}
