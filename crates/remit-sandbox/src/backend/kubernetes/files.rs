//! Copying folders over the link: finding what has changed at one end, and writing it at the other.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::OsStringExt,
        fs::{PermissionsExt, fchown, lchown, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use tempfile::TempPath;

use super::link::{Entry, Note};
use crate::{
    owner,
    wire::CHUNK,
    workspace::folder::{Folder, Kind, MAX_DEPTH, Node, name_of},
};

pub type Post<'a> = &'a mut dyn FnMut(&Note, &[u8]) -> io::Result<()>;

/// Visits all that `folder` holds, parents first. `visit` says whether to enter a folder.
pub fn walk(
    folder: &Folder,
    path: &Path,
    visit: &mut dyn FnMut(&Folder, &Path, Node) -> io::Result<bool>,
) -> io::Result<()> {
    if path.iter().count() > MAX_DEPTH {
        return Err(io::Error::other(format!("its files are more than {MAX_DEPTH} folders deep")));
    }
    for name in folder.names()? {
        let Some(node) = folder.node(&name)?.filter(|node| node.kind != Kind::Special) else { continue };
        let path = path.join(&name);
        if visit(folder, &path, node)? && node.kind == Kind::Folder {
            walk(&folder.enter(&name)?, &path, visit)?;
        }
    }
    Ok(())
}

/// Sends one name, with a file's bytes or a link's target from `content`.
pub fn send(post: Post, piece: usize, path: &Path, node: Node, mut content: impl Read) -> io::Result<()> {
    let mut chunk = Vec::new();
    let mut next = |chunk: &mut Vec<u8>| {
        chunk.clear();
        (&mut content).take(4 * CHUNK as u64).read_to_end(chunk)
    };
    let entry = match node.kind {
        Kind::Folder => Entry::Folder { mode: node.mode },
        Kind::Link => next(&mut chunk).map(|_| Entry::Link(OsString::from_vec(std::mem::take(&mut chunk))))?,
        _ => Entry::File { mode: node.mode, modified: node.modified },
    };
    let mut more = matches!(entry, Entry::File { .. });
    post(&Note::Entry(piece, path.into(), entry), &[])?;
    while more {
        more = next(&mut chunk)? > 0;
        post(&Note::Data, &chunk)?;
    }
    Ok(())
}

pub fn content(folder: &Folder, path: &Path, node: Node) -> io::Result<Box<dyn Read>> {
    if node.kind == Kind::Folder { Ok(Box::new(io::empty())) } else { folder.content(name_of(path)) }
}

/// Folders in the pod, with what the other end has of each.
pub struct Watched {
    roots: Vec<(usize, PathBuf)>,
    /// A path has no node if it changed so lately that a second write might not show.
    known: BTreeMap<(usize, PathBuf), Option<Node>>,
    ceiling_mb: u64,
}

impl Watched {
    /// Starts from folders that are the same at both ends.
    pub fn new(roots: Vec<(usize, PathBuf)>, ceiling_mb: u64) -> io::Result<Self> {
        let mut watched = Self { roots, known: BTreeMap::new(), ceiling_mb };
        watched.scan(None).map(|()| watched)
    }

    pub fn send_changes(&mut self, post: Post) -> io::Result<()> {
        self.scan(Some(post))
    }

    fn scan(&mut self, mut post: Option<Post>) -> io::Result<()> {
        let (began, mut now, mut size) = (SystemTime::now(), BTreeMap::new(), 0u64);
        for (piece, root) in &self.roots {
            walk(&Folder::open([root])?, Path::new(""), &mut |folder, path, node| {
                // By length, since a sparse file would fill the other end.
                size = size.saturating_add(node.size);
                if size >> 20 > self.ceiling_mb {
                    return Err(io::Error::other(format!("its files passed {} MB", self.ceiling_mb)));
                }
                let key = (*piece, path.to_owned());
                let same = self.known.get(&key) == Some(&Some(node));
                if let Some(post) = post.as_mut().filter(|_| !same) {
                    match content(folder, path, node) {
                        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
                        content => send(post, *piece, path, node, content?)?,
                    }
                }
                self.known.remove(&key);
                now.insert(key, Some(node).filter(|node| node.settled(began)));
                Ok(true)
            })?;
        }
        let gone = std::mem::replace(&mut self.known, now);
        let Some(post) = post else { return Ok(()) };
        gone.into_keys().rev().try_for_each(|(piece, path)| post(&Note::Entry(piece, path.into(), Entry::Gone), &[]))
    }
}

/// Writes what arrives. The sender is not trusted, and nothing else writes to these folders meanwhile.
pub struct Receiver {
    roots: BTreeMap<usize, PathBuf>,
    /// Whether a file is written beside its root and then moved in, so that no reader sees half of one.
    staged: bool,
    most_bytes: u64,
    open: Option<Arriving>,
}

struct Arriving {
    file: File,
    stage: Option<TempPath>,
    path: PathBuf,
    mode: u32,
    modified: SystemTime,
    bytes: u64,
}

impl Receiver {
    pub fn new(roots: BTreeMap<usize, PathBuf>, staged: bool, ceiling_mb: u64) -> Self {
        Self { roots, staged, most_bytes: (ceiling_mb + 1) << 20, open: None }
    }

    pub fn entry(&mut self, piece: usize, path: &Path, entry: Entry) -> io::Result<()> {
        let root = self.roots.get(&piece).ok_or_else(|| io::Error::other("that folder is not writable"))?;
        let path = match (place(root, path)?, &entry) {
            (Some(path), _) => path,
            (None, Entry::Gone) => return Ok(()),
            (None, _) => return Err(io::Error::other(format!("{path:?} is not in a folder"))),
        };
        let (uid, gid) = owner().unzip();
        let present = path.symlink_metadata().ok();
        let stays = present.as_ref().is_some_and(|present| match entry {
            Entry::Folder { .. } => present.is_dir(),
            Entry::File { .. } => present.is_file(),
            Entry::Link(_) | Entry::Gone => false,
        });
        if let Some(present) = present.filter(|_| !stays) {
            if present.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }?;
        }
        match entry {
            Entry::Folder { mode } => {
                if !stays {
                    fs::create_dir(&path).and_then(|()| lchown(&path, uid, gid))?;
                }
                // In the pod, a folder that is mounted on belongs to the runtime.
                let _ = fs::set_permissions(&path, Permissions::from_mode(mode & 0o777 | 0o700));
            }
            Entry::Link(target) => symlink(target, &path).and_then(|()| lchown(&path, uid, gid))?,
            Entry::File { mode, modified } => {
                let (file, stage) = match root.parent().filter(|_| self.staged) {
                    Some(beside) => {
                        let (file, stage) = tempfile::NamedTempFile::new_in(beside)?.into_parts();
                        (file, Some(stage))
                    }
                    None => (File::create(&path)?, None),
                };
                fchown(&file, uid, gid)?;
                let modified = UNIX_EPOCH.checked_add(modified).unwrap_or(UNIX_EPOCH);
                self.open = Some(Arriving { file, stage, path, mode, modified, bytes: 0 });
            }
            Entry::Gone => {}
        }
        Ok(())
    }

    pub fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut open = self.open.take().ok_or_else(|| io::Error::other("data came without a file"))?;
        open.bytes += bytes.len() as u64;
        if open.bytes > self.most_bytes {
            return Err(io::Error::other("a file is past the disk limit"));
        }
        open.file.write_all(bytes)?;
        if !bytes.is_empty() {
            self.open = Some(open);
            return Ok(());
        }
        open.file.set_permissions(Permissions::from_mode(open.mode & 0o777 | 0o400))?;
        open.file.set_modified(open.modified)?;
        open.stage.map_or(Ok(()), |stage| Ok(stage.persist(open.path)?))
    }
}

/// Where `path` is under `root`, if only real folders lead there. They are made writable on the way.
fn place(root: &Path, path: &Path) -> io::Result<Option<PathBuf>> {
    let depth = path.components().count();
    if !(1..=MAX_DEPTH + 1).contains(&depth) || !path.components().all(|step| matches!(step, Component::Normal(_))) {
        return Err(io::Error::other(format!("{path:?} is not a plain path")));
    }
    let mut at = root.to_owned();
    for name in path {
        let Some(folder) = at.symlink_metadata().ok().filter(fs::Metadata::is_dir) else { return Ok(None) };
        let mode = folder.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(&at, Permissions::from_mode(mode | 0o700))?;
        }
        at.push(name);
    }
    Ok(Some(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_arrives_is_written_outside_its_folder() {
        let top = tempfile::tempdir().unwrap();
        let [root, outside] = ["root", "outside"].map(|name| top.path().join(name));
        fs::create_dir(&root).and(fs::create_dir(&outside)).and(fs::write(outside.join("kept"), "kept")).unwrap();
        let mut receiver = Receiver::new([(0, root.clone())].into(), true, 0);
        let file = || Entry::File { mode: 0o4755, modified: std::time::Duration::MAX };
        receiver.entry(0, "link".as_ref(), Entry::Link(outside.clone().into())).unwrap();
        for path in [Path::new("link/new"), "../outside/new".as_ref(), &outside.join("new"), "".as_ref()] {
            assert!(receiver.entry(0, path, file()).is_err(), "{path:?}");
        }
        assert!(receiver.entry(1, "new".as_ref(), file()).is_err());
        receiver.entry(0, "link/kept".as_ref(), Entry::Gone).unwrap();
        receiver.entry(0, "large".as_ref(), file()).unwrap();
        assert!(receiver.data(&vec![0; 2 << 20]).is_err());
        receiver.entry(0, "link".as_ref(), file()).and_then(|()| receiver.data(&[])).unwrap();
        assert_eq!(root.join("link").symlink_metadata().unwrap().permissions().mode(), 0o100755);
        let count = |folder: &Path| fs::read_dir(folder).unwrap().count();
        assert_eq!([count(top.path()), count(&root), count(&outside)], [2, 1, 1]);
    }
}
