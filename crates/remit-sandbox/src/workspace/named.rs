//! Named workspaces. Each task works above the state that the last one left, so each keeps a diff of its own.

use std::{fs, path::Path};

use remit_core::{
    Result,
    id::OrgId,
    workspace::{LeftOut, WorkspaceSpec},
};
use serde::{Deserialize, Serialize};

use super::{
    Failing, Tree, Workspaces, disk,
    folder::Folder,
    shelf::{Head, elsewhere},
    snapshot::listed,
};

/// Each commit adds a layer. Past this many, they become one.
const MAX_LAYERS: usize = 16;

/// A version, and what its task had that it lacks.
#[derive(Serialize, Deserialize)]
pub(super) struct Lacking(u64, #[serde(with = "disk::as_json")] Vec<LeftOut>);

impl Workspaces {
    /// Starts a named workspace, at version 0, from a frozen source.
    pub fn name(&self, org: OrgId, name: &str, source: &WorkspaceSpec) -> Result<()> {
        let (shelf, pin) = (self.shelf(org), source.snapshot.map(|digest| digest.to_string()));
        let write = |_hold| {
            disk::write(
                &shelf.at("named", name),
                &Head { snapshot: shelf.snapshot(source.snapshot)?, version: 0, pin },
            )?;
            source.snapshot.map_or(Ok(()), |snapshot| shelf.claim(snapshot))
        };
        shelf.hold().and_then(write).failing("creating the named workspace")
    }

    /// The spec of a new task in a named workspace.
    pub fn named(&self, name: String, source: WorkspaceSpec) -> WorkspaceSpec {
        WorkspaceSpec { name: Some(name), exposed: self.listed(), ..source }
    }

    /// Fails unless this data folder has that version of the named workspace.
    pub fn expect(&self, org: OrgId, name: &str, version: u64) -> Result<()> {
        let same = |head: Head| if head.version == version { Ok(()) } else { Err(elsewhere()) };
        self.shelf(org).head(name).and_then(same).failing("opening the workspace")
    }

    /// What the task that made this version had, and the workspace could not take.
    pub fn lacking(&self, org: OrgId, name: &str, version: u64) -> Result<Vec<LeftOut>> {
        let last = disk::read::<Lacking>(&self.shelf(org).at("lacking", name)).failing("opening the workspace")?;
        Ok(last.filter(|last| last.0 == version).map(|last| last.1).unwrap_or_default())
    }

    /// Lets go of a named workspace's files. Its tasks keep what their diffs need.
    pub fn forget(&self, org: OrgId, name: &str) -> Result<()> {
        let remove = |folder| disk::if_found(fs::remove_file(self.shelf(org).at(folder, name))).map(drop);
        remove("lacking").and_then(|()| remove("named")).failing("deleting the named workspace")
    }
}

impl Tree {
    /// Makes an ended task's files `version` of its named workspace, unless that is done already.
    pub fn commit(&self, version: u64) -> Result<()> {
        let Some(name) = &self.spec.name else { return Ok(()) };
        let commit = || {
            let (_hold, (_lock, base)) = (self.shelf.hold()?, self.begin()?);
            if self.shelf.head(name).is_ok_and(|head| head.version >= version) {
                return Ok(());
            }
            if base.version.map(|base| base + 1) != Some(version) {
                return Err(elsewhere());
            }
            let pin = self.spec.snapshot.map(|digest| digest.to_string());
            let mut head = Head { snapshot: base.snapshot.clone(), version, pin };
            let (mut layer, layers) = (self.shelf.new_layer()?, &mut head.snapshot.layers);
            if self.is_set_up(&base) {
                let skipped = self.files(&base).copy_changes(&mut layer, &mut |_| Ok(true))?;
                if !skipped.is_empty() {
                    disk::write(&self.shelf.at("lacking", name), &Lacking(version, listed(skipped)))?;
                }
            }
            if fs::read_dir(layer.path())?.next().is_some() {
                layers.insert(0, self.shelf.keep(layer)?);
            }
            if layers.len() > MAX_LAYERS {
                let (mut whole, all) = (self.shelf.new_layer()?, Folder::open(self.shelf.paths(layers))?);
                all.each(Path::new(""), &mut |folder, path, node| whole.copy(folder, path, node))?;
                *layers = vec![self.shelf.keep(whole)?];
            }
            self.shelf.advance(name, &head)
        };
        commit().failing("saving the named workspace")
    }
}
