//! Writing layers and small records into the data folder, and removing them.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown, symlink},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, UNIX_EPOCH},
};

use serde::{Serialize, de::DeserializeOwned};
use tempfile::{NamedTempFile, TempDir};

use super::folder::{DELETED, Folder, Kind, Node, name_of, path_of};
use crate::owner;

/// Up to this many files are flushed one by one. For more, flushing the whole file system is faster.
const FEW: usize = 32;

/// A layer under construction. It vanishes unless it is kept.
pub struct Writer {
    root: TempDir,
    /// Everything is made new inside one of these, so nothing is ever written through a link.
    folders: HashSet<PathBuf>,
    unflushed: Mutex<Vec<File>>,
    owner: Option<(u32, u32)>,
}

impl Writer {
    pub fn new(parent: &Path) -> io::Result<Self> {
        make_private(parent)?;
        let root = tempfile::Builder::new().prefix("new-").rand_bytes(12).tempdir_in(parent)?;
        hand_over(root.path(), 0o755)?;
        Ok(Self { root, folders: HashSet::from([PathBuf::new()]), unflushed: Mutex::default(), owner: owner() })
    }

    fn place(&self, path: &Path) -> io::Result<PathBuf> {
        if path.file_name().is_none() || !path.parent().is_some_and(|parent| self.folders.contains(parent)) {
            return Err(io::Error::other(format!("{path:?} is in no folder of the layer")));
        }
        Ok(self.root.path().join(path))
    }

    /// Makes a folder and those above it, unless they are made already.
    pub fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if !self.folders.contains(path) {
            self.folder_of(path)?;
            let place = self.place(path)?;
            fs::create_dir(&place)?;
            hand_over(&place, mode | 0o700)?;
            self.folders.insert(path.to_owned());
        }
        Ok(())
    }

    pub fn folder_of(&mut self, path: &Path) -> io::Result<()> {
        self.folder(path.parent().ok_or(io::ErrorKind::InvalidInput)?, 0o755)
    }

    pub fn file(&self, path: &Path, mode: u32, modified: Duration, content: &mut dyn Read) -> io::Result<()> {
        let mut file = File::create_new(self.place(path)?)?;
        io::copy(&mut io::BufReader::with_capacity(64 << 10, content), &mut file)?;
        if let Some((user, group)) = self.owner {
            fchown(&file, Some(user), Some(group))?;
        }
        file.set_permissions(Permissions::from_mode(mode))?;
        file.set_modified(UNIX_EPOCH + modified)?;
        let mut unflushed = self.unflushed.lock().expect("no holder panics");
        if unflushed.len() <= FEW {
            unflushed.push(file);
        }
        Ok(())
    }

    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let place = self.place(path)?;
        symlink(target, &place)?;
        self.owner.map_or(Ok(()), |(user, group)| lchown(&place, Some(user), Some(group)))
    }

    /// Writes a file or a link.
    pub fn leaf(&self, path: &Path, node: Node, content: &mut dyn Read) -> io::Result<()> {
        if node.kind == Kind::File {
            return self.file(path, node.mode, node.modified, content);
        }
        let mut target = Vec::new();
        content.read_to_end(&mut target)?;
        self.link(path, &path_of(target))
    }

    /// Hides what lower layers hold at `path`.
    pub fn whiteout(&self, path: &Path) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{CWD, FileType, Mode, mknodat};
            if mknodat(CWD, self.place(path)?, FileType::CharacterDevice, Mode::empty(), 0).is_ok() {
                return Ok(());
            }
        }
        self.link(path, DELETED.as_ref())
    }

    /// Copies what `from` holds under the last name of `path`. A pipe or socket means nothing without its
    /// process, so it counts as absent.
    pub fn copy(&mut self, from: &Folder, path: &Path, node: Node) -> io::Result<()> {
        match node.kind {
            Kind::Folder => self.folder(path, node.mode),
            Kind::File | Kind::Link => self.leaf(path, node, &mut from.content(name_of(path))?),
            Kind::Special => Ok(()),
        }
    }

    pub fn path(&self) -> &Path {
        self.root.path()
    }

    /// Makes the layer outlast a power cut.
    pub fn flush(&self) -> io::Result<()> {
        let unflushed = self.unflushed.lock().expect("no holder panics");
        if unflushed.len() <= FEW {
            return unflushed.iter().try_for_each(File::sync_data);
        }
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&unflushed[0])?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        Ok(())
    }

    pub fn keep_as(self, path: &Path) -> io::Result<()> {
        fs::rename(self.root.path(), path)?;
        let _ = self.root.keep();
        Ok(())
    }
}

/// Gives a folder to the sandbox's user.
pub fn hand_over(folder: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(mode))?;
    owner().map_or(Ok(()), |(user, group)| lchown(folder, Some(user), Some(group)))
}

pub fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The file that stands for the right to change a folder.
pub struct Lock(pub File);

impl Drop for Lock {
    /// Closing is not enough, since a child that is being started holds a copy of the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub fn lock_file(folder: &Path) -> io::Result<Lock> {
    make_private(folder)?;
    File::options().append(true).create(true).open(folder.join("lock")).map(Lock)
}

pub fn lock(folder: &Path) -> io::Result<Lock> {
    let lock = lock_file(folder)?;
    lock.0.lock().map(|()| lock)
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(record).expect("records hold only sequences of known length")
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let decode =
        |bytes: Vec<u8>| postcard::from_bytes(&bytes).map_err(|cause| io::Error::other(format!("{path:?}: {cause}")));
    if_found(fs::read(path))?.map(decode).transpose()
}

/// Replaces a record whole, and durably.
pub fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    write_cache(path, record, true)?;
    File::open(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?.sync_all()
}

/// Replaces a record whole. Without `flush`, a power cut may leave it unreadable.
pub fn write_cache(path: &Path, record: &impl Serialize, flush: bool) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_private(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&encode(record))?;
    if flush {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}

/// Removes a folder that no sandbox has mounted, whatever modes were left in it.
pub fn remove(folder: &Path) -> io::Result<()> {
    match if_found(fs::remove_dir_all(folder)) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
        result => return result.map(drop),
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    fs::remove_dir_all(folder)
}

/// For the public types in a record, which read only from a format that describes itself.
pub mod as_json {
    use serde::{Deserialize, de, ser};

    pub fn serialize<S: ser::Serializer>(value: &impl ser::Serialize, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: de::DeserializeOwned, D: de::Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        serde_json::from_str(<&str>::deserialize(from)?).map_err(de::Error::custom)
    }
}
