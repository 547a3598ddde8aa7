//! Named workspaces. Each task works above the state that the last one left, so each keeps a diff of its own.

use std::{fs, path::Path};

use remit_core::{Result, id::OrgId};

use super::{Failing, Tree, Workspaces, disk, folder::Folder, shelf::Snapshot};

impl Workspaces {
    /// The version of a named workspace that this data folder has. It is 0 until a task has been committed.
    pub fn version(&self, org: OrgId, name: &str) -> Result<u64> {
        let state = disk::read::<(Snapshot, u64)>(&self.shelf(org).at("named", name));
        Ok(state.failing("reading the named workspace")?.map_or(0, |(_, version)| version))
    }

    /// Lets go of a named workspace's files. Its tasks keep what their diffs need.
    pub fn forget(&self, org: OrgId, name: &str) -> Result<()> {
        disk::if_found(fs::remove_file(self.shelf(org).at("named", name)))
            .map(drop)
            .failing("deleting the named workspace")
    }
}

impl Tree {
    /// Makes the task's files the state of its named workspace, as `version`. Its sandbox has stopped.
    pub fn commit(&self, version: u64) -> Result<()> {
        /// Each commit adds a layer. Past this many, they become one.
        const MAX_LAYERS: usize = 16;
        let Some(name) = &self.spec.name else { return Ok(()) };
        let commit = || {
            let (_hold, (_lock, base)) = (self.shelf.hold()?, self.begin()?);
            let (files, mut layer) = (self.files(&base), self.shelf.new_layer()?);
            let mut snapshot = base.snapshot;
            files.copy_changes(&mut layer, &mut |_| Ok(true))?;
            if fs::read_dir(layer.path())?.next().is_some() {
                snapshot.layers.insert(0, self.shelf.keep(layer)?);
            }
            if snapshot.layers.len() > MAX_LAYERS {
                let mut whole = self.shelf.new_layer()?;
                let all = Folder::open(self.shelf.paths(&snapshot.layers))?;
                all.each(Path::new(""), &mut |folder, path, node| whole.copy(folder, path, node))?;
                snapshot.layers = vec![self.shelf.keep(whole)?];
            }
            disk::write(&self.shelf.at("named", name), &(snapshot, version))
        };
        commit().failing("saving the named workspace")
    }
}
