//! A task's changes as a patch against its snapshot.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use remit_core::Result;

use super::{
    Failing, Tree,
    folder::{Folder, Kind, Node, name_of},
    ignores::is_git,
    patch::{self, Blob},
};

pub const MAX_BYTES: u64 = 256 << 20;

/// A path, with git's mode and the bytes that it has now, or none if it is deleted.
pub type ChangedFile = (String, Option<(u32, Vec<u8>)>);

impl Tree {
    /// The changes so far, as a patch that `git apply` takes.
    pub fn diff(&self) -> Result<Vec<u8>> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        diff(self).failing("making the diff")
    }

    /// What differs from the files of an earlier task on the same snapshot.
    pub fn diff_since(&self, earlier: &Self) -> Result<Vec<u8>> {
        between(earlier, self).failing("making the diff")
    }

    /// The same changes, as whole files.
    pub fn changed_files(&self, max_files: usize, max_bytes: usize) -> Result<Vec<ChangedFile>> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        changed_files(self, max_files, max_bytes).failing("gathering the changes")
    }
}

fn diff(tree: &Tree) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    each(tree, &mut |path, old, new| add(&mut out, path, old, new)).map(|()| out)
}

/// The patch from the files of `earlier` to those of `tree`. Both lie on one snapshot.
fn between(earlier: &Tree, tree: &Tree) -> io::Result<Vec<u8>> {
    let (mut paths, mut held) = (BTreeMap::<PathBuf, (Option<Blob>, Option<Blob>)>::new(), 0);
    if earlier.exists() {
        each(earlier, &mut |path, old, new| {
            if old != new {
                held += old.iter().chain(&new).map(|blob| blob.bytes.len() as u64).sum::<u64>();
                // Unless the later task has changed it too, it is back to what the snapshot has.
                paths.insert(path.to_owned(), (new, old));
            }
            if held > 2 * MAX_BYTES { Err(too_large(path)) } else { Ok(()) }
        })?;
    }
    let mut out = Vec::new();
    if tree.exists() {
        each(tree, &mut |path, old, new| add(&mut out, path, paths.remove(path).map_or(old, |(was, _)| was), new))?;
    }
    paths.into_iter().try_for_each(|(path, (old, new))| add(&mut out, &path, old, new)).map(|()| out)
}

fn changed_files(tree: &Tree, max_files: usize, max_bytes: usize) -> io::Result<Vec<ChangedFile>> {
    let (mut files, mut bytes) = (Vec::new(), 0);
    each(tree, &mut |path, old, new| {
        if old != new {
            let odd = || io::Error::new(io::ErrorKind::InvalidData, format!("the name {path:?} is not UTF-8"));
            bytes += new.as_ref().map_or(0, |new| new.bytes.len());
            files.push((path.to_str().ok_or_else(odd)?.to_owned(), new.map(|new| (new.mode, new.bytes))));
        }
        if files.len() <= max_files && bytes <= max_bytes {
            return Ok(());
        }
        let limit = format!("{path:?} takes them over {max_files} files or {} MiB", max_bytes >> 20);
        Err(io::Error::new(io::ErrorKind::FileTooLarge, limit))
    })?;
    Ok(files)
}

/// Visits each path that may have changed, with what it was and what it is.
fn each(tree: &Tree, visit: &mut impl FnMut(&Path, Option<Blob>, Option<Blob>) -> io::Result<()>) -> io::Result<()> {
    let (base, taken) = (tree.base()?, tree.taken()?);
    if !tree.is_set_up(&base) {
        return Ok(());
    }
    let snapshot = Folder::open(tree.shelf.paths(&base.snapshot.layers))?;
    let skipped = tree.files(&base).changes(&base.snapshot.rules, &mut |change| {
        let (path, name) = (change.path, name_of(change.path));
        if is_git(name) || change.is_ignored(&taken)? || base.setup.is_some() && change.is_only_touched()? {
            return Ok(false);
        }
        let (before, _) = snapshot.parent(path)?;
        let was = before.node(name)?;
        let is_folder = |node: Option<Node>| node.is_some_and(|node| node.kind == Kind::Folder);
        let (old, new) = (blob(&before, path, was)?, blob(change.folder, path, change.now)?);
        if is_folder(was) && !is_folder(change.now) {
            before.enter(name)?.each(path, &mut |folder, path, node| match path.iter().any(is_git) {
                true => Ok(()),
                false => visit(path, blob(folder, path, Some(node))?, None),
            })?;
        }
        visit(path, old, new)?;
        Ok(true)
    })?;
    match skipped.first() {
        Some((path, why)) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("{path:?} is {why}"))),
        None => Ok(()),
    }
}

fn add(out: &mut Vec<u8>, path: &Path, old: Option<Blob>, new: Option<Blob>) -> io::Result<()> {
    patch::write(out, path, old.as_ref(), new.as_ref())?;
    if out.len() as u64 > MAX_BYTES { Err(too_large(path)) } else { Ok(()) }
}

fn too_large(path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{path:?} takes the diff over {} MiB", MAX_BYTES >> 20))
}

pub fn blob(folder: &Folder, path: &Path, node: Option<Node>) -> io::Result<Option<Blob>> {
    let mode = match node {
        Some(Node { size, .. }) if size > MAX_BYTES => return Err(too_large(path)),
        Some(Node { kind: Kind::Link, .. }) => patch::LINK,
        Some(Node { kind: Kind::File, mode, .. }) if mode & 0o100 != 0 => patch::PROGRAM,
        Some(Node { kind: Kind::File, .. }) => patch::FILE,
        _ => return Ok(None),
    };
    Ok(Some(Blob { mode, bytes: folder.read(name_of(path), MAX_BYTES)? }))
}
