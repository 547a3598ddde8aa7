//! Where an installation keeps its records, its blobs and its key.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, path::PathBuf};

use remit_core::{Error, Result, error::Doing, secret::Secret};

use crate::{
    BlobConfig,
    db::Database,
    sealing::{KEY_FILE, SealingKey},
};

#[derive(Clone, Default)]
pub struct Place {
    pub data: PathBuf,
    /// A `postgres://` URL. Without one, SQLite in the data folder.
    pub database: Option<String>,
    pub blobs: BlobConfig,
    pub sealing_key: Option<Secret>,
    pub sealing_key_file: Option<PathBuf>,
}

impl Place {
    /// Makes sure of the data folder.
    pub(crate) fn database(&self) -> Result<Database> {
        let folder = DirBuilder::new().recursive(true).mode(0o700).create(&self.data);
        folder.doing(format_args!("creating {}", self.data.display()))?;
        Database::new(&self.data, self.database.as_deref())
    }

    pub(crate) fn sealing(&self) -> Result<SealingKey> {
        match (&self.sealing_key, &self.sealing_key_file) {
            (Some(_), Some(_)) => Err(Error::invalid("sealing_key_file", "give it or REMIT_SEALING_KEY, and not both")),
            (Some(key), None) => Ok(SealingKey::Given(key.clone())),
            (None, Some(file)) => Ok(SealingKey::File(file.clone())),
            (None, None) => Ok(SealingKey::Own(self.data.join(KEY_FILE))),
        }
    }
}
