//! Checkpoints of a task's changes, from which any turn's files can be had again on any machine.
//!
//! Checkpoint `N` is the blobs `N.0`, `N.1`, … with the content that no earlier one has, end to end, and then
//! `N.index` with what differs from the checkpoint before. Without its index a checkpoint does not exist.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use remit_core::{
    Result,
    workspace::{LeftOut, Omission},
};
use serde::{Deserialize, Serialize};

use super::{
    Failing, Tree,
    disk::{self, Writer},
    folder::{Folder, Kind, Node, hash, path_of},
    shelf::elsewhere,
    snapshot::{Hashing, listed},
    source::{MAX_BYTES, MAX_FILES, Skipped, too_large},
    tree::{Base, FILES, MARK},
};

const BLOB: usize = 4 << 20;
const MAX_FILE: u64 = 4 << 30;
/// How many checkpoints a summary may fall behind.
const SUMMARY_EVERY: u64 = 8;

/// An ignored file or folder larger than this is taken for build output, which can be made again.
const MAX_IGNORED_BYTES: u64 = 64 << 20;
const MAX_IGNORED_FILES: usize = 5000;

/// One task's sealed storage. A blob appears whole or not at all.
pub trait Blobs: Send {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()>;
    fn get(&self, name: &str) -> Result<Vec<u8>>;
    fn list(&self) -> Result<Vec<String>>;
    fn delete(&self, name: &str) -> Result<()>;
}

type Hash = [u8; 32];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Entry {
    Deleted,
    Folder { mode: u32 },
    Leaf(Node, Hash),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place {
    checkpoint: u64,
    offset: u64,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct Index {
    turn: u64,
    at: SystemTime,
    /// Of the named workspace that the changes lie on.
    version: Option<u64>,
    /// With no entry, the path is as the task found it again.
    entries: Vec<(OsString, Option<Entry>)>,
    places: Vec<(Hash, Place)>,
    #[serde(with = "disk::as_json")]
    skipped: Vec<LeftOut>,
}

/// The state after some of a task's checkpoints.
pub struct Checkpoints {
    blobs: Box<dyn Blobs>,
    count: u64,
    turn: Option<u64>,
    /// Tells the latest checkpoint from another of the same number that was never finished.
    id: SystemTime,
    version: Option<u64>,
    /// When the entries were last held against the files.
    at: SystemTime,
    entries: BTreeMap<PathBuf, Entry>,
    places: HashMap<Hash, Place>,
    skipped: Vec<LeftOut>,
}

impl Checkpoints {
    pub(super) fn none(blobs: Box<dyn Blobs>) -> Self {
        let (entries, places, skipped) = Default::default();
        Self { blobs, count: 0, turn: None, id: UNIX_EPOCH, version: None, at: UNIX_EPOCH, entries, places, skipped }
    }

    /// The state at the end of `turn`, to restore from.
    pub fn until(blobs: Box<dyn Blobs>, turn: u64) -> Result<Self> {
        let names = blobs.list()?;
        Self::none(blobs).read_on(&names, turn)
    }

    fn read_on(mut self, names: &[String], turn: u64) -> Result<Self> {
        let count = names.iter().filter(|name| name.ends_with(".index")).count() as u64;
        while self.count < count {
            let index = self.index(self.count)?;
            if index.turn > turn {
                break;
            }
            self.advance(index);
        }
        Ok(self)
    }

    fn index(&self, number: u64) -> Result<Index> {
        let index = postcard::from_bytes(&self.blobs.get(&format!("{number}.index"))?);
        index.map_err(io::Error::other).failing("reading a checkpoint")
    }

    /// The latest state, for the one process that runs the task. What a cut-off checkpoint left is removed.
    pub fn resume(blobs: Box<dyn Blobs>) -> Result<Self> {
        Self::none(blobs).latest()
    }

    /// The same, from a summary beside the task's files, so that a wake does not read every index again.
    pub fn resume_beside(blobs: Box<dyn Blobs>, tree: &Tree) -> Result<Self> {
        let (mut state, file) = (Self::none(blobs), tree.folder.join(FILES).join("summary"));
        if let Ok(Some((last, summary))) = disk::read::<(u64, Index)>(&file)
            && state.index(last).is_ok_and(|index| index.at == summary.at)
        {
            state.count = last;
            state.advance(summary);
        }
        let (known, state) = (state.count, state.latest()?);
        if state.count >= known + SUMMARY_EVERY && tree.exists() {
            // Without it, the next wake is only slower.
            let _ = disk::write_cache(&file, &(state.count - 1, state.summary()), true);
        }
        Ok(state)
    }

    /// One index that stands for all so far.
    fn summary(&self) -> Index {
        Index {
            turn: self.turn.unwrap_or(0),
            at: self.id,
            version: self.version,
            entries: self.entries.iter().map(|(path, entry)| (path.into(), Some(*entry))).collect(),
            places: self.places.iter().map(|(hash, place)| (*hash, *place)).collect(),
            skipped: self.skipped.clone(),
        }
    }

    fn latest(self) -> Result<Self> {
        let names = self.blobs.list()?;
        let state = self.read_on(&names, u64::MAX)?;
        state.tidy(&names).map(|()| state)
    }

    fn tidy(&self, names: &[String]) -> Result<()> {
        let unfinished = format!("{}.", self.count);
        names.iter().filter(|name| name.starts_with(&unfinished)).try_for_each(|name| self.blobs.delete(name))
    }

    /// The turn of the latest checkpoint. A turn that changes nothing has none.
    pub fn turn(&self) -> Option<u64> {
        self.turn
    }

    /// What the task had that the latest checkpoint lacks.
    pub fn skipped(&self) -> &[LeftOut] {
        &self.skipped
    }

    fn advance(&mut self, index: Index) {
        for (path, entry) in index.entries {
            match entry {
                Some(entry) => self.entries.insert(path.into(), entry),
                None => self.entries.remove(Path::new(&path)),
            };
        }
        self.places.extend(index.places);
        (self.id, self.version) = (index.at, index.version);
        (self.count, self.turn, self.at, self.skipped) = (self.count + 1, Some(index.turn), index.at, index.skipped);
    }

    /// Stores what has changed since the last checkpoint.
    pub fn save(&mut self, tree: &Tree, turn: u64) -> Result<()> {
        if !tree.exists() {
            return Ok(());
        }
        let store = || {
            let (at, base) = (SystemTime::now(), tree.base()?);
            Ok(Index { turn, version: base.version, ..self.store(at, survey(tree, &base)?)? })
        };
        let index = store()
            .failing("saving a checkpoint")
            .inspect_err(|_| drop(self.blobs.list().and_then(|names| self.tidy(&names))))?;
        if index.entries.is_empty() && index.skipped == self.skipped {
            self.at = index.at;
            return Ok(());
        }
        let mark = disk::write_cache(&mark_of(tree), &(self.count + 1, index.at), false);
        mark.failing("saving a checkpoint")?;
        self.blobs.put(&format!("{}.index", self.count), &disk::encode(&index))?;
        self.advance(index);
        Ok(())
    }

    pub(super) fn save_layer(&self, layer: Folder, found: Found) -> io::Result<()> {
        let index = self.store(SystemTime::now(), (layer, found, Vec::new()))?;
        self.blobs.put("0.index", &disk::encode(&index)).map_err(io::Error::other)
    }

    fn store(&self, at: SystemTime, (view, found, mut skipped): (Folder, Found, Skipped)) -> io::Result<Index> {
        let mut stream = Stream { blobs: &*self.blobs, checkpoint: self.count, written: 0, buffer: Vec::new() };
        let (mut now, mut places) = (BTreeMap::new(), HashMap::new());
        for (path, node) in found {
            let mut leaf = |node: Node| {
                let (folder, name) = view.parent(&path)?;
                let known = hash(&folder, &path)?;
                if self.places.contains_key(&known) || places.contains_key(&known) {
                    return Ok(Entry::Leaf(node, known));
                }
                // A background command may be writing, so the hash that counts is that of what is stored.
                let (offset, mut content) = (stream.position(), Hashing(folder.content(name)?, blake3::Hasher::new()));
                let length = io::copy(&mut content, &mut stream)?;
                let stored = content.1.finalize().into();
                places.insert(stored, Place { checkpoint: self.count, offset, length });
                io::Result::Ok(Entry::Leaf(node, stored))
            };
            let entry = match (node, self.entries.get(&path)) {
                (None, _) => Entry::Deleted,
                (Some(Node { kind: Kind::Folder, mode, .. }), _) => Entry::Folder { mode },
                (Some(node), Some(last @ Entry::Leaf(old, _))) if node == *old && node.settled(self.at) => *last,
                (Some(node), _) => match disk::if_found(leaf(node)) {
                    Ok(entry) => entry.unwrap_or(Entry::Deleted),
                    Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                        skipped.push((path, Omission::Unreadable));
                        continue;
                    }
                    Err(cause) => return Err(cause),
                },
            };
            now.insert(path, entry);
        }
        stream.flush()?;
        let undone = self.entries.keys().filter(|path| !now.contains_key(*path)).map(|path| (path.into(), None));
        let changed = now.iter().filter(|(path, entry)| self.entries.get(*path) != Some(entry));
        let entries = undone.chain(changed.map(|(path, entry)| (path.into(), Some(*entry)))).collect();
        Ok(Index {
            turn: 0,
            at,
            version: None,
            entries,
            places: places.into_iter().collect(),
            skipped: listed(skipped),
        })
    }

    /// Gives a new task the files that `from` had in this state.
    pub fn restore(&self, from: &Tree, to: &Tree) -> Result<()> {
        to.adopt(from).and_then(|(_lock, base)| self.write(to, &base)).failing("restoring a checkpoint")
    }

    /// Restores the task's own files if this machine lacks them, or has only older ones. Says whether it did.
    pub fn catch_up(&self, tree: &Tree) -> Result<bool> {
        let catch_up = || {
            let (_lock, base) = tree.begin()?;
            // A mark is written ahead of its checkpoint. One that a power cut has spoilt still shows where it ran.
            let current = match disk::read::<(u64, SystemTime)>(&mark_of(tree)) {
                Ok(mark) => mark.is_some_and(|(count, id)| count > self.count || (count, id) == (self.count, self.id)),
                Err(_) => true,
            };
            if current && tree.exists() {
                return Ok(false);
            }
            self.reinstate(tree, &base).map(|()| true)
        };
        if self.count == 0 { Ok(false) } else { catch_up().failing("restoring a checkpoint") }
    }

    pub(super) fn reinstate(&self, tree: &Tree, base: &Base) -> io::Result<()> {
        self.write(tree, base)?;
        disk::write(&mark_of(tree), &(self.count, self.id))
    }

    /// Whether a checkpoint of the files would hold the same as this one. It goes by content, since a power cut can
    /// leave a file its size and times.
    pub(super) fn matches(&self, tree: &Tree, base: &Base) -> io::Result<bool> {
        let (view, found, _) = match survey(tree, base) {
            // No checkpoint could hold these files, so none can judge them.
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => return Ok(true),
            surveyed => surveyed?,
        };
        let mut seen = 0;
        for (path, node) in found {
            let content = node.filter(|node| node.kind != Kind::Folder).map(|_| hash(&view.parent(&path)?.0, &path));
            let content = match content.transpose() {
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => continue,
                content => content?,
            };
            match (self.entries.get(&path), node) {
                (Some(Entry::Deleted), None) => {}
                (Some(Entry::Folder { .. }), Some(Node { kind: Kind::Folder, .. })) => {}
                (Some(Entry::Leaf(old, hash)), Some(node)) if (old.mode, Some(*hash)) == (node.mode, content) => {}
                _ => return Ok(false),
            }
            seen += 1;
        }
        Ok(seen == self.entries.len())
    }

    /// Stores this state again as a later one, so that what a lost driver wrote after it, on another machine, is stale.
    pub fn renew(&mut self, tree: &Tree) -> Result<()> {
        let (turn, version) = (self.turn.unwrap_or(0), tree.base().failing("saving a checkpoint")?.version);
        let (entries, places) = Default::default();
        let index = Index { turn, at: SystemTime::now(), version, entries, places, skipped: self.skipped.clone() };
        self.blobs.put(&format!("{}.index", self.count), &disk::encode(&index))?;
        self.advance(index);
        self.catch_up(tree).map(drop)
    }

    fn write(&self, to: &Tree, base: &Base) -> io::Result<()> {
        if self.count > 0 && self.version != base.version {
            return Err(elsewhere());
        }
        let files = to.files(base);
        let mut layer = Writer::new(&files.folder)?;
        self.fill(&mut layer, !files.lower.is_empty())?;
        layer.flush()?;
        files.replace(layer)
    }

    pub(super) fn fill(&self, layer: &mut Writer, has_lower: bool) -> io::Result<()> {
        let mut leaves = Vec::new();
        for (path, entry) in &self.entries {
            match entry {
                Entry::Deleted if !has_lower => {}
                Entry::Deleted => layer.whiteout(path)?,
                Entry::Folder { mode } => layer.folder(path, *mode)?,
                Entry::Leaf(node, hash) => leaves.push((self.places[hash], path, node)),
            }
        }
        // In the order of storage, each blob is fetched once.
        leaves.sort_by_key(|(place, ..)| *place);
        let mut reader =
            Reader { blobs: &*self.blobs, left: Place { checkpoint: 0, offset: 0, length: 0 }, held: None };
        for (place, path, node) in leaves {
            reader.left = place;
            layer.leaf(path, *node, &mut reader)?;
        }
        Ok(())
    }
}

fn mark_of(tree: &Tree) -> PathBuf {
    tree.folder.join(FILES).join(MARK)
}

type Found = Vec<(PathBuf, Option<Node>)>;

/// What a checkpoint is to hold and to skip, before any content is read.
fn survey(tree: &Tree, base: &Base) -> io::Result<(Folder, Found, Skipped)> {
    /// An ignored folder or file under way: where it starts among the found, and its size so far.
    struct Ignored(PathBuf, usize, Option<u64>);

    let (files, taken) = (tree.files(base), tree.taken()?);
    let (mut found, mut skipped, mut bytes) = (Found::new(), Skipped::new(), 0);
    let mut ignored = Ignored(path_of("/"), 0, None);
    let mut unread = files.changes(&base.snapshot.rules, &mut |change| {
        let path = change.path;
        let size = change.now.filter(|now| now.kind == Kind::File).map_or(0, |now| now.size);

        if !path.starts_with(&ignored.0) && !path.starts_with(".git") && change.is_ignored(&taken)? {
            ignored = Ignored(path.to_owned(), found.len(), Some(0));
        }
        if path.starts_with(&ignored.0) {
            let Some(before) = ignored.2 else { return Ok(false) };
            ignored.2 = Some(before + size)
                .filter(|sum| *sum <= MAX_IGNORED_BYTES && found.len() - ignored.1 < MAX_IGNORED_FILES);
            if ignored.2.is_none() {
                found.truncate(ignored.1);
                skipped.push((ignored.0.clone(), Omission::Ignored));
                bytes -= before;
                return Ok(false);
            }
        }
        let omission = match change.now {
            Some(now) if now.kind == Kind::Special => Some(Omission::Special),
            _ => (size > MAX_FILE).then_some(Omission::TooLarge),
        };
        skipped.extend(omission.map(|reason| (path.to_owned(), reason)));
        let now = change.now.filter(|_| omission.is_none());
        if now.or(change.was).is_some() {
            bytes += now.map_or(0, |_| size);
            found.push((path.to_owned(), now));
        }
        if bytes > MAX_BYTES || found.len() > MAX_FILES { Err(too_large("what the task wrote")) } else { Ok(true) }
    })?;
    skipped.append(&mut unread);
    Ok((files.view()?, found, skipped))
}

/// Cuts what is written to it into blobs.
struct Stream<'a> {
    blobs: &'a dyn Blobs,
    checkpoint: u64,
    written: u64,
    buffer: Vec<u8>,
}

impl Stream<'_> {
    fn position(&self) -> u64 {
        self.written * BLOB as u64 + self.buffer.len() as u64
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == BLOB {
            self.flush()?;
        }
        self.buffer.write(&bytes[..bytes.len().min(BLOB - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            self.blobs.put(&format!("{}.{}", self.checkpoint, self.written), &self.buffer).map_err(io::Error::other)?;
            self.written += 1;
            self.buffer.clear();
        }
        Ok(())
    }
}

struct Reader<'a> {
    blobs: &'a dyn Blobs,
    left: Place,
    held: Option<((u64, u64), Vec<u8>)>,
}

impl Read for Reader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.left.length == 0 {
            return Ok(0);
        }
        let key = (self.left.checkpoint, self.left.offset / BLOB as u64);
        let blob = match self.held.take().filter(|(held, _)| *held == key) {
            Some((_, blob)) => blob,
            None => self.blobs.get(&format!("{}.{}", key.0, key.1)).map_err(io::Error::other)?,
        };
        let rest = blob.get(self.left.offset as usize % BLOB..).filter(|rest| !rest.is_empty());
        let count = rest.ok_or(io::ErrorKind::UnexpectedEof)?.take(self.left.length).read(into)?;
        self.held = Some((key, blob));
        self.left.offset += count as u64;
        self.left.length -= count as u64;
        Ok(count)
    }
}
