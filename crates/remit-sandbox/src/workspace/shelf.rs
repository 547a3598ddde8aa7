//! One organisation's part of the data folder. Nothing on a shelf is shared with another.
//!
//! | Folder | Holds |
//! |---|---|
//! | `layers` | folders of files, never changed once written |
//! | `snapshots`, `named`, `setups` | records that list layers |
//! | `lacking` | what each named workspace could not take from a task |
//! | `sources`, `git`, `lockfiles` | caches: what was last seen of a source, fetched repositories, a setup's inputs |
//! | `unclaimed` | for each upload that no task has had, a link named as its snapshot, whose target is its size |
//! | `tasks` | each task's own changes |
//! | `sharing` | locks, for passing layers between machines and advancing a named workspace |
//! | `trash` | what collection has yet to remove |

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use remit_core::digest::Digest;
use serde::{Deserialize, Serialize};

use super::{
    disk::{self, Writer},
    folder::name_of,
    ignores::OuterRules,
};

#[derive(Clone, Debug)]
pub struct Shelf(pub PathBuf);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Topmost first.
    pub layers: Vec<String>,
    pub rules: Vec<OuterRules>,
}

/// The present state of a named workspace.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub snapshot: Snapshot,
    /// How many tasks have been committed.
    pub version: u64,
    /// The snapshot that it began as.
    pub pin: Option<String>,
}

impl Shelf {
    pub fn at(&self, folder: &str, name: impl ToString) -> PathBuf {
        self.0.join(folder).join(name.to_string())
    }

    /// Keeps collection away, so that new layers can be written before the records that list them.
    pub fn hold(&self) -> io::Result<disk::Lock> {
        let lock = disk::lock_file(&self.0)?;
        lock.0.lock_shared().map(|()| lock)
    }

    pub fn new_layer(&self) -> io::Result<Writer> {
        Writer::new(&self.0.join("layers"))
    }

    pub fn keep(&self, layer: Writer) -> io::Result<String> {
        let name = name_of(layer.path()).to_string_lossy().replacen("new-", "", 1);
        layer.flush()?;
        layer.keep_as(&self.at("layers", &name))?;
        Ok(name)
    }

    pub fn paths(&self, layers: &[String]) -> Vec<PathBuf> {
        layers.iter().map(|layer| self.at("layers", layer)).collect()
    }

    pub fn snapshot(&self, digest: Option<Digest>) -> io::Result<Snapshot> {
        let Some(digest) = digest else { return Ok(Snapshot::default()) };
        let missing = || io::Error::other(format!("the snapshot {digest} is not in this data folder"));
        disk::read(&self.at("snapshots", digest))?.ok_or_else(missing)
    }

    pub fn head(&self, name: &str) -> io::Result<Head> {
        disk::read(&self.at("named", name))?.ok_or_else(elsewhere)
    }

    /// Records a version, unless a later one is there.
    pub fn advance(&self, name: &str, head: &Head) -> io::Result<()> {
        let _lock = disk::lock(&self.at("sharing", "named"))?;
        let known = disk::read::<Head>(&self.at("named", name))?.is_some_and(|old| old.version >= head.version);
        if known { Ok(()) } else { disk::write(&self.at("named", name), head) }
    }
}

pub fn elsewhere() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the named workspace's files are not in this data folder")
}

/// Marks a record as just used, which puts off its collection. False if there is none.
pub fn touch(record: &Path) -> io::Result<bool> {
    let file = disk::if_found(File::open(record))?;
    file.map_or(Ok(false), |file| file.set_modified(SystemTime::now()).map(|()| true))
}

pub fn digest_of(value: &impl Serialize) -> Digest {
    Digest(blake3::hash(&disk::encode(value)).into())
}
