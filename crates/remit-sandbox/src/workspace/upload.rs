//! A folder that travels to a server as a gzipped tar archive, and becomes a snapshot there.

use std::{
    cell::Cell,
    fs,
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    id::OrgId,
    workspace::{MAX_UPLOAD, Workspace, WorkspaceSpec},
};
use tar::{Archive, Builder, EntryType, Header};

use super::{
    Failing, Workspaces,
    collect::entries,
    disk::{self, Writer},
    folder::{Folder, Kind, MAX_DEPTH, name_of, path_of},
    shelf::{self, Shelf, Snapshot},
    snapshot::Source,
};

const MAX_ENTRIES: usize = 200_000;
const MAX_UNPACKED: u64 = 2 << 30;
const MAX_UNCLAIMED: usize = 10_000;
const MAX_UNCLAIMED_BYTES: u64 = 100 << 30;
/// What may stand ahead of one entry's content. The reader holds all of it in memory.
const MAX_HEADERS: u64 = 32 << 10;
/// Keeps times within what a file system takes.
const LATEST: u64 = 1 << 33;

/// Archives what a `local_copy` of `root` would take, and says what that was. `data` is left out.
pub fn pack(root: &Path, include: &[String], data: &Path) -> Result<(Vec<u8>, WorkspaceSpec)> {
    let pack = || {
        let scratch = tempfile::tempdir()?;
        let shelf = Shelf(scratch.path().join("shelf"));
        let (spec, _) = Source { root, include, data, head_only: false }.freeze(&shelf)?;
        let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let files = Folder::open(shelf.paths(&shelf.snapshot(spec.snapshot)?.layers))?;
        files.each(Path::new(""), &mut |folder, path, node| {
            let (mut header, name) = (Header::new_gnu(), name_of(path));
            header.set_mode(node.mode);
            header.set_mtime(node.modified.as_secs());
            header.set_size(if node.kind == Kind::File { node.size } else { 0 });
            match node.kind {
                Kind::File => archive.append_data(&mut header, path, folder.content(name)?)?,
                Kind::Link => {
                    header.set_entry_type(EntryType::Symlink);
                    archive.append_link(&mut header, path, path_of(folder.read(name, 4096)?))?;
                }
                _ => {
                    header.set_entry_type(EntryType::Directory);
                    archive.append_data(&mut header, path, io::empty())?;
                }
            }
            if archive.get_ref().get_ref().len() > MAX_UPLOAD {
                let problem = format!(
                    "with its recent git history it is over {} MiB, compressed. Ignore large files, \
                     or give the agent a git_repository workspace",
                    MAX_UPLOAD >> 20
                );
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
            }
            Ok(())
        })?;
        Ok((archive.into_inner()?.finish()?, spec))
    };
    pack().failing("packing the folder")
}

/// No upload's id leads to a snapshot that was taken in another way.
fn snapshot_of(upload: Digest) -> Digest {
    shelf::digest_of(&("upload", upload.0))
}

impl Shelf {
    fn check_room_for_upload(&self) -> io::Result<()> {
        let links = entries(&self.0.join("unclaimed"))?;
        let size = |link: &PathBuf| fs::read_link(link).ok()?.to_str()?.parse::<u64>().ok();
        let full = match links.len() {
            MAX_UNCLAIMED.. => format!("{MAX_UNCLAIMED} uploads"),
            _ if links.iter().filter_map(size).sum::<u64>() < MAX_UNCLAIMED_BYTES => return Ok(()),
            _ => format!("{} GiB of uploads", MAX_UNCLAIMED_BYTES >> 30),
        };
        let message = format!(
            "the organisation has {full} that no task has, which is the limit. \
             Send a task with one of them, or wait: each is removed after a day"
        );
        Err(io::Error::other(Error::new(Code::RateLimited, message)))
    }

    /// Looks for room again, since other uploads may have arrived while this one was unpacked.
    fn count_upload(&self, snapshot: Digest, bytes: u64) -> io::Result<()> {
        let _lock = disk::lock(&self.at("sharing", "unclaimed"))?;
        self.claim(snapshot)?;
        self.check_room_for_upload()?;
        disk::make_private(&self.0.join("unclaimed"))?;
        symlink(bytes.to_string(), self.at("unclaimed", snapshot))
    }

    /// Stops counting a snapshot as an upload that no task has, if it was one.
    pub(super) fn claim(&self, snapshot: Digest) -> io::Result<()> {
        disk::if_found(fs::remove_file(self.at("unclaimed", snapshot))).map(drop)
    }
}

impl Workspaces {
    /// Keeps an archive's files for a day, or for as long as a task has them. Returns the upload's id.
    pub fn admit(&self, org: OrgId, archive: &[u8]) -> Result<Digest> {
        self.keep_upload(org, archive, true)
    }

    /// The same for an archive that another machine admitted, so it is not counted again.
    pub fn receive(&self, org: OrgId, archive: &[u8]) -> Result<Digest> {
        self.keep_upload(org, archive, false)
    }

    fn keep_upload(&self, org: OrgId, archive: &[u8], counted: bool) -> Result<Digest> {
        let (shelf, id) = (self.shelf(org), Digest::sha256(archive));
        let record = shelf.at("snapshots", snapshot_of(id));
        let receive = || {
            let _hold = shelf.hold()?;
            if !shelf::touch(&record)? {
                if counted {
                    shelf.check_room_for_upload()?;
                }
                let mut layer = shelf.new_layer()?;
                let bytes = unpack(archive, &mut layer).map_err(|cause| {
                    let code = match cause.kind() {
                        _ if super::is_full(&cause) => Code::Unavailable,
                        io::ErrorKind::FileTooLarge => Code::TooLarge,
                        _ => Code::InvalidInput,
                    };
                    io::Error::other(Error::new(code, cause.to_string()))
                })?;
                if counted {
                    shelf.count_upload(snapshot_of(id), bytes)?;
                }
                disk::write(&record, &Snapshot { layers: vec![shelf.keep(layer)?], rules: Vec::new() })?;
            }
            io::Result::Ok(id)
        };
        receive().failing("unpacking the upload as a gzipped tar archive")
    }

    pub(super) fn uploaded(&self, org: OrgId, workspace: &Workspace) -> Result<WorkspaceSpec> {
        let unknown =
            || Error::invalid("workspace.upload", "this server has no such upload; send it with POST /v1/uploads");
        let (shelf, id) = (self.shelf(org), workspace.upload.ok_or_else(unknown)?);
        let (snapshot, mut files) = (Some(snapshot_of(id)), 0);
        let mut count = || {
            let _hold = shelf.hold()?;
            if !shelf::touch(&shelf.at("snapshots", snapshot_of(id)))? {
                return Ok(false);
            }
            Folder::open(shelf.paths(&shelf.snapshot(snapshot)?.layers))?.each(
                Path::new(""),
                &mut |_, path, node| {
                    files += u64::from(node.kind != Kind::Folder && !path.starts_with(".git"));
                    Ok(())
                },
            )?;
            io::Result::Ok(true)
        };
        if !count().failing("reading the upload")? {
            return Err(unknown());
        }
        let (source, exposed) = (workspace.clone(), self.listed());
        Ok(WorkspaceSpec { source, content: Some(id), snapshot, files, exposed, ..WorkspaceSpec::default() })
    }
}

/// Reads no more than its owner allows at each step.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() == 0 {
            return Err(io::Error::other("an entry's headers are too long"));
        }
        let count = (&mut self.0).take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - count as u64);
        Ok(count)
    }
}

/// The layer makes every name new, in folders that it made itself, so no entry is written through a link.
/// Returns the bytes of its files.
fn unpack(archive: &[u8], layer: &mut Writer) -> io::Result<u64> {
    let (ration, mut bytes, mut names) = (Cell::new(MAX_HEADERS), 0u64, 0);
    let (mut archive, mut previous) = (Archive::new(Rationed(GzDecoder::new(archive), &ration)), PathBuf::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.components().filter(|part| *part != Component::CurDir).collect();
        let refuse = |problem: &str| io::Error::other(format!("{path:?} {problem}"));
        if path.iter().count() > MAX_DEPTH || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(refuse("is not a path inside the folder, or is too deep"));
        }
        // Folders that the archive only implies count too.
        names += (path.iter().count() - path.iter().zip(&previous).take_while(|(a, b)| a == b).count()).max(1);
        let size = entry.size();
        bytes = bytes.saturating_add(size);
        if names > MAX_ENTRIES || bytes > MAX_UNPACKED {
            let limit = format!("it is over the limit of {MAX_ENTRIES} files and {} GiB", MAX_UNPACKED >> 30);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        ration.set(size + MAX_HEADERS);
        let header = entry.header();
        let (mode, modified) = (header.mode()? & 0o777 | 0o400, Duration::from_secs(header.mtime()?.min(LATEST)));
        let written = match header.entry_type() {
            EntryType::Directory => layer.folder(&path, mode),
            EntryType::XGlobalHeader => Ok(()),
            EntryType::Regular => layer.folder_of(&path).and_then(|()| layer.file(&path, mode, modified, &mut entry)),
            EntryType::Symlink => {
                let target = entry.link_name()?.unwrap_or_default();
                layer.folder_of(&path).and_then(|()| layer.link(&path, &target))
            }
            _ => return Err(refuse("is not a file, a folder or a symbolic link")),
        };
        written.map_err(|cause| io::Error::new(cause.kind(), format!("{path:?}: {cause}")))?;
        io::copy(&mut entry, &mut io::sink())?;
        ration.set(MAX_HEADERS);
        previous = path;
    }
    // The checksum comes last, and tells a whole archive from one that was cut short.
    io::copy(&mut archive.into_inner().0.take(1 << 20), &mut io::sink()).map(|_| bytes)
}
