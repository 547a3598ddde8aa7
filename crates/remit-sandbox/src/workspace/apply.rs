//! Applying a task's patch to the user's folder: all of it or none, with no program run.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink},
    },
    path::{Path, PathBuf},
};

use remit_core::{Code, Error, Result};

use super::{
    diff, disk,
    folder::{Folder, MAX_DEPTH, path_of},
    ignores::is_git,
    parse::{FilePatch, Hunk, parse},
    patch::{self, Blob, LINK, PROGRAM},
    repository::Repository,
};

/// What one path holds before and after.
struct Step {
    /// The mode that it has, if it exists.
    old: Option<u32>,
    new: Option<Blob>,
}

/// Applies a patch from [`Tree::diff`](super::Tree::diff), and returns the paths that it changed, relative to `dir`.
/// Edits made in `dir` since are kept, if the patch still fits around them.
pub fn apply(patch: &[u8], dir: &Path) -> Result<Vec<PathBuf>> {
    let files =
        parse(patch).map_err(|line| Error::new(Code::InvalidInput, format!("the patch is damaged at line {line}")))?;
    let refused = |cause: io::Error| Error::conflict(format!("nothing was applied to {}: {cause}", dir.display()));
    let dir = dir.canonicalize().map_err(refused)?;
    let steps = plan(&files, &dir).map_err(refused)?;
    if steps.is_empty() {
        return Ok(Vec::new());
    }
    let spare = tempfile::Builder::new().prefix(".remit-apply-").tempdir_in(&dir).map_err(refused)?;
    let mut work = Work { dir: &dir, spare: spare.path(), done: Vec::new() };
    let Err(cause) = work.carry_out(&steps) else { return Ok(steps.into_keys().collect()) };
    match work.undo() {
        Ok(()) => Err(refused(cause)),
        Err(second) => Err(Error::conflict(format!(
            "applying failed ({cause}), and so did undoing it ({second}); the replaced files are in {}",
            spare.keep().display()
        ))),
    }
}

/// Whether `dir` has all of a patch's changes already, perhaps among later edits.
pub fn is_applied(patch: &[u8], dir: &Path) -> bool {
    let (Ok(files), Ok(root)) = (parse(patch), Folder::open([dir])) else { return false };
    // A file that becomes a link is deleted and then created, so only a path's last change says how it ends.
    let last: BTreeMap<_, _> = files.iter().map(|file| (&file.path, file)).collect();
    last.into_iter().all(|(path, file)| {
        let current = root.parent(path).and_then(|(folder, name)| diff::blob(&folder, path, folder.node(name)?));
        current.is_ok_and(|current| has_change(file, current))
    })
}

fn has_change(file: &FilePatch, current: Option<Blob>) -> bool {
    let Some(Blob { mode, bytes }) = current else { return file.deleted };
    let id = patch::blob_id(&bytes);
    match file.ids {
        _ if file.deleted => false,
        None => file.new_mode.is_none_or(|new| new == mode),
        Some((_, new)) if new == id => true,
        Some((old, _)) if old == id => false,
        _ if file.created => true,
        _ => {
            let mut shift = 0;
            let undo = file.hunks.iter().map(|hunk| {
                let start = hunk.start.saturating_add_signed(shift);
                shift += hunk.new.len() as isize - hunk.old.len() as isize;
                Hunk { start, old: hunk.new.clone(), new: hunk.old.clone(), at_end: false }
            });
            // Where lines were removed at a file's end, what is left is found either way, so they must be gone too.
            file.binary.is_none()
                && merge(&bytes, &undo.collect::<Vec<_>>()).is_some()
                && (merge(&bytes, &file.hunks).is_none() || file.hunks.iter().all(|it| it.new.len() > it.old.len()))
        }
    }
}

fn problem(path: &Path, problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{path:?} {problem}"))
}

fn plan(files: &[FilePatch], dir: &Path) -> io::Result<BTreeMap<PathBuf, Step>> {
    let (root, git) = (Folder::open([dir])?, Repository::find(dir).map(|repository| repository.common));
    let mut steps = BTreeMap::<PathBuf, Step>::new();
    for file in files {
        let path = &file.path;
        let names: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'/').collect();
        if names.len() > MAX_DEPTH || names.iter().any(|name| matches!(*name, b"" | b"." | b"..")) {
            return Err(problem(path, "is not a path inside the folder"));
        }
        if path.iter().any(is_git) || git.as_ref().is_some_and(|git| dir.join(path).starts_with(git)) {
            return Err(problem(path, "belongs to git itself"));
        }
        let (old, current) = match steps.remove(path) {
            Some(step) => (step.old, step.new),
            None => {
                let (folder, name) = root.parent(path)?;
                let current = diff::blob(&folder, path, folder.node(name)?)?;
                (current.as_ref().map(|blob| blob.mode), current)
            }
        };
        let new = patched(file, current).map_err(|why| problem(path, why))?;
        steps.insert(path.clone(), Step { old, new });
    }
    Ok(steps)
}

fn patched(file: &FilePatch, current: Option<Blob>) -> Result<Option<Blob>, &'static str> {
    const CHANGED: &str = "has changed where the patch changes it";
    let Blob { mode, bytes } = match (current, file.created) {
        (None, true) => Blob { mode: patch::FILE, bytes: Vec::new() },
        (Some(current), false) => current,
        (Some(_), true) => return Err("already exists"),
        (None, false) => return Err("is no longer there"),
    };
    if file.old_mode.is_some_and(|old| (old == LINK) != (mode == LINK)) {
        return Err(CHANGED);
    }
    let id = patch::blob_id(&bytes);
    let untouched = file.created || file.ids.is_some_and(|(old, _)| old == id);
    if !untouched && file.ids.is_some_and(|(_, new)| new == id) {
        return Err("already has the patch's changes");
    }
    let bytes = match &file.binary {
        Some(new) if untouched => new.clone(),
        Some(_) => return Err(CHANGED),
        None => merge(&bytes, &file.hunks).ok_or(CHANGED)?,
    };
    if untouched && !file.deleted && file.ids.map_or(file.created, |(_, new)| new != patch::blob_id(&bytes)) {
        return Err("is cut short in the patch");
    }
    match file.deleted {
        true if bytes.is_empty() => Ok(None),
        true => Err(CHANGED),
        false => Ok(Some(Blob { mode: file.new_mode.unwrap_or(mode), bytes })),
    }
}

/// Puts each hunk at the nearest place where all of its old lines stand.
fn merge(text: &[u8], hunks: &[Hunk]) -> Option<Vec<u8>> {
    let lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let (mut merged, mut copied, mut shift) = (Vec::<&[u8]>::new(), 0, 0);
    for hunk in hunks {
        let last = lines.len().checked_sub(hunk.old.len())?;
        let expected = hunk.start.saturating_add_signed(shift).min(last);
        let near = (0..=last).flat_map(|distance| [expected.checked_add(distance), expected.checked_sub(distance)]);
        let at = near.flatten().find(|&at| {
            let anchored = (hunk.start > 0 || at == 0) && (!hunk.at_end || at == last);
            (copied..=last).contains(&at) && anchored && lines[at..].starts_with(&hunk.old)
        })?;
        merged.extend(lines[copied..at].iter().chain(&hunk.new));
        (copied, shift) = (at + hunk.old.len(), at.checked_signed_diff(hunk.start)?);
    }
    merged.extend(&lines[copied..]);
    Some(merged.concat())
}

enum Done {
    Moved { from: PathBuf, to: PathBuf },
    MadeFolder(PathBuf),
    RemovedFolder(PathBuf, Metadata),
}

/// New files are written aside first. Then only names change, and each change can be taken back.
struct Work<'a> {
    dir: &'a Path,
    spare: &'a Path,
    done: Vec<Done>,
}

impl Work<'_> {
    fn carry_out(&mut self, steps: &BTreeMap<PathBuf, Step>) -> io::Result<()> {
        let aside = |side: &str, number: usize| self.spare.join(format!("{side}-{number}"));
        let numbered = || steps.iter().enumerate();
        let named = |path: &Path, result: io::Result<()>| {
            result.map_err(|cause| problem(path, format!("cannot be written: {cause}")))
        };
        for (number, (path, step)) in numbered() {
            named(path, self.prepare(path, step, &aside("new", number)))?;
        }
        for (number, (path, _)) in numbered().filter(|(_, (_, step))| step.old.is_some() && step.new.is_none()) {
            named(path, self.rename(self.dir.join(path), aside("old", number)))?;
            self.prune(path, steps)?;
        }
        for (number, (path, step)) in numbered().filter(|(_, (_, step))| step.new.is_some()) {
            self.make_way(path)?;
            let place = self.dir.join(path);
            if step.old.is_some() {
                named(path, self.rename(place.clone(), aside("old", number)))?;
            } else if disk::if_found(place.symlink_metadata())?.is_some() {
                return Err(problem(path, "already exists"));
            }
            named(path, self.rename(aside("new", number), place))?;
        }
        Ok(())
    }

    /// Writes the new content aside, with the owner and permissions of what it replaces.
    fn prepare(&self, path: &Path, step: &Step, aside: &Path) -> io::Result<()> {
        let Some(new) = &step.new else { return Ok(()) };
        let like = if step.old.is_some() { self.dir.join(path).symlink_metadata() } else { self.dir.metadata() }?;
        if new.mode == LINK {
            symlink(path_of(&new.bytes[..]), aside)?;
        } else {
            let mode = if new.mode == PROGRAM { 0o777 } else { 0o666 };
            let mut file = fs::File::options().write(true).create_new(true).mode(mode).open(aside)?;
            file.write_all(&new.bytes)?;
            let kept = like.mode() & 0o777;
            match step.old {
                None | Some(LINK) => {}
                Some(old) if old == new.mode => file.set_permissions(Permissions::from_mode(kept))?,
                Some(_) => file.set_permissions(Permissions::from_mode((kept | (kept & 0o444) >> 2) & mode))?,
            }
        }
        give(aside, &like);
        Ok(())
    }

    fn rename(&mut self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        fs::rename(&from, &to)?;
        self.done.push(Done::Moved { from, to });
        Ok(())
    }

    /// Removes the folders that a deletion has emptied, as git does.
    fn prune(&mut self, deleted: &Path, steps: &BTreeMap<PathBuf, Step>) -> io::Result<()> {
        for folder in deleted.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            let mut inside = steps.range(deleted.to_owned()..).take_while(|(path, _)| path.starts_with(folder));
            let place = self.dir.join(folder);
            let metadata = place.symlink_metadata()?;
            if inside.nth(1).is_some() || fs::remove_dir(&place).is_err() {
                break;
            }
            self.done.push(Done::RemovedFolder(place, metadata));
        }
        Ok(())
    }

    /// Makes the folders above `path`. This is judged on the disk as it now is, so a link that the patch itself
    /// has just made is refused too, under any spelling.
    fn make_way(&mut self, path: &Path) -> io::Result<()> {
        let mut folder = self.dir.to_owned();
        for name in path.parent().into_iter().flatten() {
            folder.push(name);
            match disk::if_found(folder.symlink_metadata())? {
                Some(found) if found.is_dir() => {}
                Some(_) => return Err(problem(path, format!("lies beyond {name:?}, which is a link or a file"))),
                None => {
                    fs::create_dir(&folder)?;
                    self.done.push(Done::MadeFolder(folder.clone()));
                    give(&folder, &self.dir.metadata()?);
                }
            }
        }
        Ok(())
    }

    fn undo(&mut self) -> io::Result<()> {
        self.done.iter().rev().try_for_each(|done| match done {
            Done::Moved { from, to } => fs::rename(to, from),
            Done::MadeFolder(folder) => fs::remove_dir(folder),
            Done::RemovedFolder(folder, metadata) => {
                fs::create_dir(folder)?;
                give(folder, metadata);
                fs::set_permissions(folder, metadata.permissions())
            }
        })
    }
}

/// Only root may give a file away. Anyone else keeps it, as with any editor.
fn give(path: &Path, like: &Metadata) {
    let _ = lchown(path, Some(like.uid()), Some(like.gid()));
}
