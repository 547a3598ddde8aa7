//! What a backup needs of the workspaces: snapshots and named workspaces. Tasks' changes are in their checkpoints, and
//! caches and what `setup` commands made can be made again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, symlink},
    },
    path::{Component, Path},
    time::{Duration, UNIX_EPOCH},
};

use remit_core::{Result, id::OrgId};
use serde::{Deserialize, Serialize};

use super::{
    Failing, Workspaces,
    collect::{entries, whole_records},
    disk::{self, Writer},
    folder::{DELETED, path_of},
    shelf::{Head, Snapshot},
    tree::Base,
};

/// A path is the bytes of one below a shelf, or for the last four, below the latest layer.
#[derive(Serialize, Deserialize)]
pub enum Piece {
    Record(OrgId, Vec<u8>, Vec<u8>),
    Pin(OrgId, Vec<u8>, Vec<u8>),
    Layer(OrgId, String),
    Folder(Vec<u8>, u32),
    File(Vec<u8>, u32, Duration),
    Link(Vec<u8>, Vec<u8>),
    Whiteout(Vec<u8>),
}

type Put<'a> = dyn FnMut(&Piece, u64, &mut dyn Read) -> io::Result<()> + 'a;

/// The records of one moment. While this lives, no layer that they list is collected.
pub struct Records {
    pieces: Vec<Piece>,
    layers: BTreeSet<(OrgId, String)>,
    _holds: Vec<disk::Lock>,
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

impl Workspaces {
    /// The version of each named workspace.
    pub fn versions(&self) -> Result<BTreeMap<Vec<u8>, u64>> {
        let read = || {
            let mut versions = BTreeMap::new();
            for org in self.orgs()? {
                for record in whole_records(&self.shelf(org).0.join("named"))? {
                    versions.extend(disk::read::<Head>(&record)?.map(|head| (bytes(&record), head.version)));
                }
            }
            Ok(versions)
        };
        read().failing("reading the named workspaces")
    }

    pub fn records(&self) -> Result<Records> {
        let read = || {
            let (mut pieces, mut layers, mut holds) = (Vec::new(), BTreeSet::new(), Vec::new());
            for org in self.orgs()? {
                let shelf = self.shelf(org);
                holds.push(shelf.hold()?);
                let below = |path: &Path| bytes(path.strip_prefix(&shelf.0).unwrap_or(path));
                let mut keep = |path: &Path, record: Vec<u8>, snapshot: Snapshot| {
                    layers.extend(snapshot.layers.into_iter().map(|layer| (org, layer)));
                    Piece::Record(org, below(path), record)
                };
                for path in whole_records(&shelf.0.join("named"))? {
                    pieces
                        .extend(disk::read::<Head>(&path)?.map(|head| keep(&path, disk::encode(&head), head.snapshot)));
                }
                for path in whole_records(&shelf.0.join("snapshots"))? {
                    pieces.extend(
                        disk::read::<Snapshot>(&path)?.map(|snapshot| keep(&path, disk::encode(&snapshot), snapshot)),
                    );
                }
                for task in entries(&shelf.0.join("tasks"))? {
                    let (base, pin) = (task.join("base"), task.join("pin"));
                    let bare = disk::read::<Base>(&base)?.map(|found| Base { setup: None, ..found });
                    pieces.extend(bare.map(|bare| keep(&base, disk::encode(&bare), bare.snapshot)));
                    pieces.extend(
                        disk::if_found(fs::read_link(&pin))?.map(|to| Piece::Pin(org, below(&pin), bytes(&to))),
                    );
                }
            }
            Ok(Records { pieces, layers, _holds: holds })
        };
        read().failing("reading the workspaces' records")
    }

    pub fn back_up(&self, records: &Records, put: &mut Put) -> Result<()> {
        let mut copy = || {
            for (org, layer) in &records.layers {
                put(&Piece::Layer(*org, layer.clone()), 0, &mut io::empty())?;
                copy_folder(&self.shelf(*org).at("layers", layer), Path::new(""), put)?;
            }
            records.pieces.iter().try_for_each(|piece| put(piece, 0, &mut io::empty()))
        };
        copy().failing("backing up the workspaces")
    }

    /// `next` gives each piece, whose content is then read from `source`.
    pub fn restore<R: Read>(&self, source: &mut R, next: fn(&mut R) -> io::Result<Option<Piece>>) -> Result<()> {
        let place = |org, path: Vec<u8>| {
            let path = path_of(path);
            let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
            let folder = path.parent().filter(|_| plain).ok_or(io::ErrorKind::InvalidData)?;
            disk::make_private(&self.shelf(org).0.join(folder)).map(|()| self.shelf(org).0.join(path))
        };
        let mut restore = || {
            let mut piece = next(source)?;
            while let Some(first) = piece.take() {
                match first {
                    Piece::Record(org, path, record) => {
                        let path = place(org, path)?;
                        disk::if_found(fs::remove_file(&path))?;
                        let mut file = File::create_new(path)?;
                        io::Write::write_all(&mut file, &record).and_then(|()| file.sync_all())?;
                    }
                    Piece::Pin(org, path, to) => {
                        let path = place(org, path)?;
                        let to = path_of(to).file_name().ok_or(io::ErrorKind::InvalidData)?.to_owned();
                        disk::if_found(fs::remove_file(&path)).and_then(|_| symlink(to, path))?;
                    }
                    Piece::Layer(org, name) => {
                        let (path, mut layer) =
                            (place(org, format!("layers/{name}").into())?, self.shelf(org).new_layer()?);
                        piece = fill(&mut layer, source, next)?;
                        layer.flush().and_then(|()| disk::remove(&path)).and_then(|()| layer.keep_as(&path))?;
                        continue;
                    }
                    _ => return Err(io::ErrorKind::InvalidData.into()),
                }
                piece = next(source)?;
            }
            Ok(())
        };
        restore().failing("restoring the workspaces")
    }
}

fn copy_folder(layer: &Path, folder: &Path, put: &mut Put) -> io::Result<()> {
    for entry in fs::read_dir(layer.join(folder))? {
        let entry = entry?;
        let (path, found) = (folder.join(entry.file_name()), entry.metadata()?);
        let mode = found.mode() & 0o777;
        if found.is_file() {
            let modified = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
            put(&Piece::File(bytes(&path), mode, modified), found.len(), &mut File::open(entry.path())?)?;
        } else if found.is_dir() {
            put(&Piece::Folder(bytes(&path), mode), 0, &mut io::empty())?;
            copy_folder(layer, &path, put)?;
        } else {
            // A layer holds nothing else but links and whiteouts.
            let to = found
                .is_symlink()
                .then(|| fs::read_link(entry.path()))
                .transpose()?
                .filter(|to| to != Path::new(DELETED));
            put(
                &to.map_or_else(|| Piece::Whiteout(bytes(&path)), |to| Piece::Link(bytes(&path), bytes(&to))),
                0,
                &mut io::empty(),
            )?;
        }
    }
    Ok(())
}

/// Returns the first piece that is not the layer's.
fn fill<R: Read>(
    layer: &mut Writer,
    source: &mut R,
    next: fn(&mut R) -> io::Result<Option<Piece>>,
) -> io::Result<Option<Piece>> {
    loop {
        match next(source)? {
            Some(Piece::Folder(path, mode)) => layer.folder(&path_of(path), mode & 0o777)?,
            Some(Piece::File(path, mode, modified)) => layer.file(&path_of(path), mode & 0o777, modified, source)?,
            Some(Piece::Link(path, to)) => layer.link(&path_of(path), &path_of(to))?,
            Some(Piece::Whiteout(path)) => layer.whiteout(&path_of(path))?,
            other => return Ok(other),
        }
    }
}
