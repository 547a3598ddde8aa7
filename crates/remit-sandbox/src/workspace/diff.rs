//! A task's changes as a patch against its snapshot.

use std::{io, path::Path};

use super::{
    folder::{Folder, Kind, Node, name_of},
    ignores::{OuterRules, is_git},
    patch::{self, Blob},
    stack::{Change, Stack},
};

pub const MAX_BYTES: u64 = 256 << 20;

pub fn diff(stack: &Stack, snapshot: &Folder, rules: &[OuterRules]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    let skipped = stack.changes(rules, &mut |change| {
        let (path, name) = (change.path, name_of(change.path));
        if is_git(name) {
            return Ok(false);
        }
        let (before, _) = snapshot.parent(path)?;
        let was = before.node(name)?;
        if was.is_none() && (change.ignored || is_generated(change)?) {
            return Ok(false);
        }
        let is_folder = |node: Option<Node>| node.is_some_and(|node| node.kind == Kind::Folder);
        let (old, new) = (blob(&before, path, was)?, blob(change.folder, path, change.now)?);
        if is_folder(was) && !is_folder(change.now) {
            before.enter(name)?.each(path, &mut |folder, path, node| match path.iter().any(is_git) {
                true => Ok(()),
                false => add(&mut out, path, blob(folder, path, Some(node))?, None),
            })?;
        }
        add(&mut out, path, old, new)?;
        Ok(true)
    })?;
    match skipped.first() {
        Some((path, why)) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("{path:?} is {why}"))),
        None => Ok(out),
    }
}

fn add(out: &mut Vec<u8>, path: &Path, old: Option<Blob>, new: Option<Blob>) -> io::Result<()> {
    patch::write(out, path, old.as_ref(), new.as_ref())?;
    if out.len() as u64 > MAX_BYTES { Err(too_large(path)) } else { Ok(()) }
}

fn too_large(path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{path:?} takes the diff over {} MiB", MAX_BYTES >> 20))
}

/// Whether a new folder is one that tools make, which nobody wants in a patch even if no rule says so.
fn is_generated(change: &Change) -> io::Result<bool> {
    let name = name_of(change.path);
    if change.now.is_none_or(|now| now.kind != Kind::Folder) {
        return Ok(false);
    }
    if name == "__pycache__" || name == "node_modules" {
        return Ok(true);
    }
    let inside = change.folder.enter(name)?;
    Ok(inside.node("CACHEDIR.TAG".as_ref())?.or(inside.node("pyvenv.cfg".as_ref())?).is_some())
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
