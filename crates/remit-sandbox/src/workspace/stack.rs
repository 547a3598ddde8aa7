//! One folder of a task that it may change: shared layers below, and its own changes above.
//!
//! The changes lie in `upper` in an overlay's form. Where there are no overlays, `plain` holds a whole copy instead.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use remit_core::workspace::Omission;

use super::{
    disk::{self, Writer},
    folder::{Folder, Kind, MAX_DEPTH, Node, hash, name_of},
    ignores::{Ignores, OuterRules},
    source::Skipped,
};
use crate::Layers;

/// Leaves room for the data folder's own path within the system's 4,096 bytes.
const MAX_PATH: usize = 3072;

pub struct Stack {
    pub folder: PathBuf,
    pub lower: Vec<PathBuf>,
}

/// A name that the task may have touched.
pub struct Change<'a> {
    pub path: &'a Path,
    /// The folder that holds it now.
    pub folder: &'a Folder,
    pub now: Option<Node>,
    /// In the shared layers.
    pub was: Option<Node>,
    before: &'a Folder,
    ignored: bool,
}

impl Change<'_> {
    /// Whether the project ignores it, or it is a folder that tools make and nobody wants in a patch. What was
    /// `taken` from the source always counts.
    pub fn is_ignored(&self, taken: &Folder) -> io::Result<bool> {
        let name = name_of(self.path);
        let is_generated = || {
            if self.now.or(self.was).is_none_or(|node| node.kind != Kind::Folder) {
                return Ok(false);
            }
            let inside = if self.now.is_some() { self.folder } else { self.before }.enter(name)?;
            let tag = inside.node("CACHEDIR.TAG".as_ref())?.or(inside.node("pyvenv.cfg".as_ref())?);
            io::Result::Ok(tag.is_some() || name == "__pycache__" || name == "node_modules")
        };
        Ok((self.ignored || is_generated()?) && taken.parent(self.path)?.0.node(name)?.is_none())
    }

    /// Whether a file or link is as it was, as when a package manager writes a lockfile back.
    pub fn is_only_touched(&self) -> io::Result<bool> {
        let Some((was, now)) = self.was.zip(self.now) else { return Ok(false) };
        Ok(was.kind != Kind::Folder
            && (was.kind, was.mode, was.size) == (now.kind, now.mode, now.size)
            && hash(self.before, self.path)? == hash(self.folder, self.path)?)
    }
}

/// Says whether to go into a folder.
pub type Visit<'a> = &'a mut dyn FnMut(&Change) -> io::Result<bool>;

impl Stack {
    fn upper(&self) -> PathBuf {
        self.folder.join("upper")
    }

    fn plain(&self) -> PathBuf {
        self.folder.join("plain")
    }

    pub fn exists(&self) -> bool {
        self.upper().exists() || self.plain().exists()
    }

    /// What the task sees.
    pub fn view(&self) -> io::Result<Folder> {
        if self.plain().exists() {
            return Folder::open([self.plain()]);
        }
        Folder::open(Some(self.upper()).filter(|upper| upper.exists()).iter().chain(&self.lower))
    }

    pub fn layers(&self, overlay: bool) -> io::Result<Layers> {
        if !overlay && !self.lower.is_empty() && !self.plain().exists() {
            self.flatten()?;
        }
        if self.plain().exists() {
            return Ok(Layers::plain(self.plain()));
        }
        let made = |folder: PathBuf| {
            if !folder.exists() {
                Writer::new(&self.folder)?.keep_as(&folder)?;
            }
            io::Result::Ok(folder)
        };
        if self.lower.is_empty() {
            return made(self.upper()).map(Layers::plain);
        }
        Ok(Layers { lower: self.lower.clone(), upper: made(self.upper())?, work: made(self.folder.join("work"))? })
    }

    /// Makes the whole copy, and notes which files in it are as the shared layers have them.
    fn flatten(&self) -> io::Result<()> {
        let mut copy = Writer::new(&self.folder)?;
        self.view()?.each(Path::new(""), &mut |folder, path, node| copy.copy(folder, path, node))?;
        let mut changed = std::collections::HashSet::new();
        self.changes(&[], &mut |change| Ok(changed.insert(change.path.to_owned())))?;
        let (now, mut pristine) = (SystemTime::now(), HashMap::new());
        Folder::open([copy.path()])?.each(Path::new(""), &mut |_, path, node| {
            if node.kind != Kind::Folder && node.settled(now) && !changed.contains(path) {
                pristine.insert(path.as_os_str().to_owned(), node);
            }
            Ok(())
        })?;
        disk::write_cache(&self.folder.join("pristine"), &pristine, false)?;
        copy.keep_as(&self.plain())?;
        disk::remove(&self.upper())
    }

    /// Visits what may differ from the shared layers, each folder before its content. Under an overlay that costs
    /// what changed. A file that was only touched is visited too.
    pub fn changes(&self, rules: &[OuterRules], visit: Visit) -> io::Result<Skipped> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let pristine = disk::read(&self.folder.join("pristine")).ok().flatten().unwrap_or_default();
        let mut walk = Walk { ignores: Ignores::new(rules), pristine, visit, skipped: Vec::new() };
        walk.folder(Path::new(""), &self.view()?, &Folder::open(&self.lower)?, false)?;
        // What vanishes during a walk is passed over, so a part could be taken for the whole.
        let released = || io::Error::new(io::ErrorKind::InvalidData, "the files were being put away; try again");
        if self.exists() { Ok(walk.skipped) } else { Err(released()) }
    }

    /// Writes the changes that are `wanted` as a layer, but for those that it returns.
    pub fn copy_changes(&self, to: &mut Writer, wanted: Visit) -> io::Result<Skipped> {
        self.changes(&[], &mut |change| {
            if !wanted(change)? {
                return Ok(false);
            }
            match change.now.filter(|now| now.kind != Kind::Special) {
                Some(now) => to.copy(change.folder, change.path, now)?,
                None if change.was.is_some() => to.whiteout(change.path)?,
                None => {}
            }
            Ok(true)
        })
    }

    /// Puts a layer of changes in place of the task's own. No sandbox has the stack mounted.
    pub fn replace(&self, changes: Writer) -> io::Result<()> {
        disk::if_found(fs::remove_file(self.folder.join("pristine")))?;
        for old in [self.plain(), self.upper(), self.folder.join("work")] {
            disk::remove(&old)?;
        }
        changes.keep_as(&self.upper())
    }
}

struct Walk<'a> {
    ignores: Ignores,
    pristine: HashMap<OsString, Node>,
    visit: Visit<'a>,
    skipped: Skipped,
}

impl Walk<'_> {
    fn folder(&mut self, path: &Path, now: &Folder, was: &Folder, ignored: bool) -> io::Result<()> {
        if !ignored {
            self.ignores.enter(now, path)?;
        }
        let mut names = now.top_names()?;
        if !now.is_merged() {
            names.append(&mut was.names()?);
        }
        for name in names {
            let path = path.join(name);
            if path.iter().count() > MAX_DEPTH || path.as_os_str().len() > MAX_PATH {
                self.skipped.push((path, Omission::TooDeep));
                continue;
            }
            match self.name(&path, now, was, ignored) {
                // A command is still at work, and has just removed it.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    self.skipped.push((path, Omission::Unreadable));
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn name(&mut self, path: &Path, folder: &Folder, before: &Folder, ignored: bool) -> io::Result<()> {
        let name = name_of(path);
        let now = folder.node(name)?;
        if now.is_some() && self.pristine.get(path.as_os_str()) == now.as_ref() {
            return Ok(());
        }
        let was = before.node(name)?;
        let Some(Node { kind, .. }) = now.or(was) else { return Ok(()) };
        let ignored = ignored || self.ignores.ignores(path, kind);
        if (self.visit)(&Change { path, folder, now, was, before, ignored })? && now.is_some() && kind == Kind::Folder {
            self.folder(path, &folder.enter(name)?, &before.enter(name)?, ignored)?;
        }
        Ok(())
    }
}
