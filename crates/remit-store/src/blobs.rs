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
pub struct Blobs(Arc<dyn ObjectStore>, Option<std::path::PathBuf>);

impl Blobs {
    pub(crate) fn folder(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path).doing("creating the blob folder")?;
        let folder = LocalFileSystem::new_with_prefix(path).doing("opening the blob folder")?;
        Ok(Self(Arc::new(folder.with_fsync(true).with_automatic_cleanup(true)), Some(path.to_owned())))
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

    /// The names that follow `folder/`.
    pub async fn list(&self, org: OrgId, task: TaskId, folder: &str) -> Result<Vec<String>> {
        let names =
            self.0.list(Some(&locate(org, task, folder))).map_ok(|blob| blob.location.filename().map(str::to_owned));
        Ok(names.try_collect::<Vec<_>>().await.map_err(failure)?.into_iter().flatten().collect())
    }

    pub async fn delete(&self, org: OrgId, task: TaskId, name: &str) -> Result<()> {
        self.0.delete(&locate(org, task, name)).await.map_err(failure)
    }

    /// Removes the half-written files that a killed `put` leaves in a local folder, and that no listing shows.
    pub fn sweep(&self, org: OrgId, task: TaskId, folder: &str) {
        let files = self.1.iter().flat_map(|root| std::fs::read_dir(root.join(locate(org, task, folder).as_ref())));
        for file in files.flatten().flatten().filter(|file| file.file_name().as_encoded_bytes().contains(&b'#')) {
            let _ = std::fs::remove_file(file.path());
        }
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
