//! Passing layers between machines. Each is stored once, as a checkpoint of itself, and fetched when first needed.

use std::{io, path::Path};

use remit_core::{Result, id::OrgId, workspace::WorkspaceSpec};
use serde::{Deserialize, Serialize};

use super::{
    Blobs, Checkpoints, Failing, Tree, Workspaces, disk,
    folder::{Folder, Kind, Node},
    named::Lacking,
    shelf::{self, Head, Shelf, Snapshot},
    tree::Base,
};

/// The storage that all machines have for the layer of a given name.
pub type Shared<'a> = &'a dyn Fn(&str) -> Result<Box<dyn Blobs>>;

/// All that another machine needs to put the layers together.
#[derive(Serialize, Deserialize)]
struct Ticket {
    source: Snapshot,
    /// A version of a named workspace.
    named: Option<(Snapshot, u64)>,
}

impl Ticket {
    fn layers(&self) -> impl Iterator<Item = &String> {
        self.named.iter().flat_map(|(named, _)| &named.layers).chain(&self.source.layers)
    }
}

impl Shelf {
    fn export(&self, spec: &WorkspaceSpec, base: Base, shared: Shared) -> io::Result<Vec<u8>> {
        let ticket = Ticket {
            source: self.snapshot(spec.snapshot)?,
            named: base.version.map(|version| (base.snapshot, version)),
        };
        for layer in ticket.layers() {
            let _lock = disk::lock(&self.at("sharing", &layer[..1]))?;
            let blobs = shared(layer).map_err(io::Error::other)?;
            // Two machines may both find it missing. They write the same content under the same names.
            if !blobs.list().map_err(io::Error::other)?.iter().any(|name| name.ends_with(".index")) {
                let (folder, mut found) = (Folder::open([self.at("layers", layer)])?, Vec::new());
                list(&folder, Path::new(""), &mut found)?;
                Checkpoints::none(blobs).save_layer(folder, found)?;
            }
        }
        Ok(disk::encode(&ticket))
    }

    fn import(&self, spec: &WorkspaceSpec, ticket: &[u8], shared: Shared) -> io::Result<Option<(Snapshot, u64)>> {
        let ticket: Ticket = postcard::from_bytes(ticket).map_err(io::Error::other)?;
        for name in ticket.layers() {
            let _lock = disk::lock(&self.at("sharing", &name[..1]))?;
            if !self.at("layers", name).exists() {
                let stored = shared(name).and_then(|blobs| Checkpoints::until(blobs, 0)).map_err(io::Error::other)?;
                let mut layer = self.new_layer()?;
                stored.turn().ok_or_else(|| io::Error::other(format!("the layer {name} is not in blob storage")))?;
                stored.fill(&mut layer, true)?;
                layer.flush()?;
                layer.keep_as(&self.at("layers", name))?;
            }
        }
        if let Some(record) = spec.snapshot.map(|digest| self.at("snapshots", digest))
            && !shelf::touch(&record)?
        {
            disk::write(&record, &ticket.source)?;
        }
        Ok(ticket.named)
    }
}

/// Everything in one layer, with no node for a whiteout.
fn list(folder: &Folder, path: &Path, found: &mut Vec<(std::path::PathBuf, Option<Node>)>) -> io::Result<()> {
    for name in folder.names()? {
        let (path, node) = (path.join(&name), folder.node(&name)?);
        found.push((path.clone(), node));
        if node.is_some_and(|node| node.kind == Kind::Folder) {
            list(&folder.enter(&name)?, &path, found)?;
        }
    }
    Ok(())
}

impl Tree {
    /// Shares what the task's changes lie on, and returns what [`Self::import`] takes. A setup is not shared.
    pub fn export(&self, shared: Shared) -> Result<Vec<u8>> {
        let export = || {
            let (_hold, (_lock, base)) = (self.shelf.hold()?, self.begin()?);
            self.shelf.export(&self.spec, base, shared)
        };
        export().failing("sharing the workspace")
    }

    pub fn import(&self, ticket: &[u8], shared: Shared) -> Result<()> {
        let import = || {
            let (_hold, _lock, record) = (self.shelf.hold()?, disk::lock(&self.folder)?, self.folder.join("base"));
            match self.shelf.import(&self.spec, ticket, shared)? {
                Some((snapshot, version)) if !record.exists() => {
                    disk::write(&record, &Base { snapshot, version: Some(version), setup: None })
                }
                _ => Ok(()),
            }
        };
        import().failing("fetching the workspace").and_then(|()| self.pin())
    }

    /// Whether this machine has what the task's changes lie on.
    pub fn has_base(&self) -> bool {
        self.folder.join("base").exists() || self.spec.name.is_none() && self.folder.join("pin").is_symlink()
    }
}

impl Workspaces {
    /// Shares the latest version of the spec's named workspace. What it lacks, if anything, follows the ticket.
    pub fn export(&self, org: OrgId, spec: &WorkspaceSpec, shared: Shared) -> Result<Vec<u8>> {
        let shelf = self.shelf(org);
        let export = |_hold| {
            let mut ticket = shelf.export(spec, shelf.start_of(spec)?, shared)?;
            let lacking = spec.name.as_ref().map(|name| disk::read::<Lacking>(&shelf.at("lacking", name)));
            ticket.extend(lacking.transpose()?.flatten().iter().flat_map(disk::encode));
            Ok(ticket)
        };
        shelf.hold().and_then(export).failing("sharing the workspace")
    }

    /// Takes another machine's version of the spec's named workspace, if that is newer.
    pub fn import(&self, org: OrgId, spec: &WorkspaceSpec, ticket: &[u8], shared: Shared) -> Result<()> {
        let (shelf, pin) = (self.shelf(org), spec.snapshot.map(|digest| digest.to_string()));
        let import = |_hold| match spec.name.as_ref().zip(shelf.import(spec, ticket, shared)?) {
            Some((name, (snapshot, version))) => {
                if let Ok((_, lacking)) = postcard::from_bytes::<(Ticket, Lacking)>(ticket) {
                    disk::write(&shelf.at("lacking", name), &lacking)?;
                }
                shelf.advance(name, &Head { snapshot, version, pin })
            }
            None => Ok(()),
        };
        shelf.hold().and_then(import).failing("fetching the workspace")
    }
}
