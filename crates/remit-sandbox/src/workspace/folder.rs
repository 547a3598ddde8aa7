//! Reading a stack of layers as the one folder that an overlay makes of it.
//!
//! Every step goes from an open folder to one name in it and follows no link, so an agent that rearranges its
//! files meanwhile cannot lead a reader anywhere else.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, Stat},
    io::Errno,
};
use serde::{Deserialize, Serialize};

pub const MAX_DEPTH: usize = 100;

/// A link to this stands for a whiteout where the file system allows none, and so no overlay either.
pub const DELETED: &str = "/.remit/deleted";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Link,
    Folder,
    Special,
}

/// What the file system says of one name. Any write changes it, unless both fall within one tick of its clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub modified: Duration,
    changed: Duration,
    inode: u64,
}

impl Node {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub fn of(stat: &Stat) -> Self {
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Symlink => Kind::Link,
            FileType::Directory => Kind::Folder,
            _ => Kind::Special,
        };
        let time = |seconds: i64, nanos: u32| Duration::new(seconds.max(0) as u64, nanos);
        Self {
            kind,
            mode: stat.st_mode as u32 & 0o777,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
            inode: stat.st_ino as u64,
        }
    }

    /// Whether every write after `then` must show in the node. Only such a node may vouch for a file's content.
    pub fn settled(&self, then: SystemTime) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2000 } else { 20 });
        UNIX_EPOCH + self.changed + tick < then
    }
}

/// The layers that merge at one folder, topmost first. A folder that does not exist has none.
#[derive(Default)]
pub struct Folder(Vec<OwnedFd>);

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

impl Folder {
    pub fn open(layers: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<Self> {
        let open = |layer: &Path| Ok(fs::open(layer, DIRECTORY, Mode::empty())?);
        layers.into_iter().map(|layer| open(layer.as_ref())).collect::<io::Result<_>>().map(Self)
    }

    /// Whether a lower layer shows through the top one.
    pub fn is_merged(&self) -> bool {
        self.0.len() > 1
    }

    /// The names in any layer, deleted ones too.
    pub fn names(&self) -> io::Result<BTreeSet<OsString>> {
        names(&self.0)
    }

    pub fn top_names(&self) -> io::Result<BTreeSet<OsString>> {
        names(self.0.get(..1).unwrap_or_default())
    }

    fn find(&self, name: &OsStr) -> io::Result<Option<(&OwnedFd, Node)>> {
        for layer in &self.0 {
            let stat = match fs::statat(layer, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => stat?,
            };
            let deleted = match FileType::from_raw_mode(stat.st_mode) {
                FileType::CharacterDevice => stat.st_rdev == 0,
                FileType::Symlink => {
                    fs::readlinkat(layer, name, []).is_ok_and(|to| to.as_bytes() == DELETED.as_bytes())
                }
                _ => false,
            };
            return Ok((!deleted).then(|| (layer, Node::of(&stat))));
        }
        Ok(None)
    }

    pub fn node(&self, name: &OsStr) -> io::Result<Option<Node>> {
        Ok(self.find(name)?.map(|(_, node)| node))
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        let mut layers = Vec::new();
        for (depth, layer) in self.0.iter().enumerate() {
            let folder = match fs::openat(layer, name, DIRECTORY, Mode::empty()) {
                Err(Errno::NOENT) => continue,
                Err(Errno::NOTDIR | Errno::LOOP) => break,
                folder => folder?,
            };
            let last = depth + 1 == self.0.len() || is_opaque(&folder);
            layers.push(folder);
            if last {
                break;
            }
        }
        Ok(Self(layers))
    }

    /// The folder that holds `path`, and its name there. The path has only plain components.
    pub fn parent<'p>(&self, path: &'p Path) -> io::Result<(Self, &'p OsStr)> {
        let mut names = path.iter();
        let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
        let mut folder = match names.next() {
            Some(first) => self.enter(first)?,
            None => Self(self.0.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?),
        };
        for name in names {
            folder = folder.enter(name)?;
        }
        Ok((folder, name))
    }

    /// A file's content, no more than it held when found, or a link's target. `NotFound` if it is neither by now.
    pub fn content(&self, name: &OsStr) -> io::Result<Box<dyn Read>> {
        let (layer, node) = self.find(name)?.ok_or(io::ErrorKind::NotFound)?;
        if node.kind == Kind::Link {
            return Ok(Box::new(io::Cursor::new(fs::readlinkat(layer, name, [])?.into_bytes())));
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match fs::openat(layer, name, flags, Mode::empty()) {
            Ok(file) if Node::of(&fs::fstat(&file)?).kind == Kind::File => {
                Ok(Box::new(File::from(file).take(node.size)))
            }
            Ok(_) | Err(Errno::LOOP | Errno::NXIO) => Err(io::ErrorKind::NotFound.into()),
            Err(cause) => Err(cause.into()),
        }
    }

    /// The first `max` bytes of the content.
    pub fn read(&self, name: &OsStr, max: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.content(name)?.take(max).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Visits all that it holds, each folder before its content. `path` is the folder's own.
    pub fn each(&self, path: &Path, visit: &mut dyn FnMut(&Self, &Path, Node) -> io::Result<()>) -> io::Result<()> {
        if path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("{path:?} is more than {MAX_DEPTH} folders deep")));
        }
        for name in self.names()? {
            let Some(node) = self.node(&name)? else { continue };
            let path = path.join(&name);
            visit(self, &path, node)?;
            if node.kind == Kind::Folder {
                self.enter(&name)?.each(&path, visit)?;
            }
        }
        Ok(())
    }
}

fn names(layers: &[OwnedFd]) -> io::Result<BTreeSet<OsString>> {
    let mut names = BTreeSet::new();
    for layer in layers {
        for entry in fs::Dir::read_from(layer)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                names.insert(OsStr::from_bytes(name).to_owned());
            }
        }
    }
    Ok(names)
}

fn is_opaque(folder: &OwnedFd) -> bool {
    let mut value = [0; 1];
    fs::fgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

/// The hash of what `folder` holds under the last name of `path`.
pub fn hash(folder: &Folder, path: &Path) -> io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(folder.content(name_of(path))?)?.finalize().into())
}

pub fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

pub fn path_of(bytes: impl Into<Vec<u8>>) -> PathBuf {
    OsString::from_vec(bytes.into()).into()
}

/// Serde takes only paths that are UTF-8; file names need not be.
pub mod any_path {
    use super::*;

    pub fn serialize<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        <&[u8]>::deserialize(from).map(path_of)
    }
}
