//! A task's large content, sealed under its key.

use std::{path::Path, sync::Arc};

use futures_util::{StreamExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path as Location};
use remit_core::{
    Error, Result,
    error::Doing,
    id::{OrgId, TaskId},
};

use crate::TaskKey;

#[derive(Clone)]
pub struct Blobs(Arc<dyn ObjectStore>);

impl Blobs {
    pub(crate) fn folder(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path).doing("creating the blob folder")?;
        let folder = LocalFileSystem::new_with_prefix(path).doing("opening the blob folder")?;
        Ok(Self(Arc::new(folder.with_fsync(true).with_automatic_cleanup(true))))
    }

    pub async fn put(&self, org: OrgId, task: TaskId, key: &TaskKey, name: &str, bytes: &[u8]) -> Result<()> {
        let location = locate(org, task, name);
        let sealed = key.cipher.seal(location.as_ref(), bytes);
        self.0.put(&location, sealed.into()).await.map(drop).map_err(failure)
    }

    pub async fn get(&self, org: OrgId, task: TaskId, key: &TaskKey, name: &str) -> Result<Vec<u8>> {
        let location = locate(org, task, name);
        let sealed = self.0.get(&location).await.map_err(failure)?.bytes().await.map_err(failure)?;
        key.cipher.open(location.as_ref(), &sealed)
    }

    pub async fn erase(&self, org: OrgId, task: TaskId) -> Result<()> {
        let locations = self.0.list(Some(&locate(org, task, ""))).map_ok(|blob| blob.location).boxed();
        self.0.delete_stream(locations).try_for_each(async |_| Ok(())).await.map_err(failure)
    }
}

fn locate(org: OrgId, task: TaskId, name: &str) -> Location {
    Location::from(format!("{org}/{task}/{name}"))
}

fn failure(cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => Error::internal(format!("a blob is missing: {cause}")),
        _ => Error::unavailable(format!("blob storage is not available: {cause}")),
    }
}
