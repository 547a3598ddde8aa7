//! A task's files.

use std::{collections::BTreeMap, fs, io, os::unix::fs::symlink, path::PathBuf, sync::Arc};

use remit_core::{
    Result,
    workspace::{Access, LeftOut, WorkspaceSpec},
};
use serde::{Deserialize, Serialize};

use super::{
    Failing,
    disk::{self, Writer},
    folder::Folder,
    shelf::{self, Head, Shelf, Snapshot},
    snapshot::listed,
    stack::Stack,
};
use crate::{
    Mount, Mounts, Source,
    mounts::{HOME, PATH, WORKSPACE},
};

pub(super) const FILES: &str = "workspace";
/// Names the latest checkpoint that the files here have reached.
pub(super) const MARK: &str = "checkpoint";

/// A handle on the files of a root task and its children. They outlast parking and restarts.
#[derive(Clone, Debug)]
pub struct Tree {
    pub(super) shelf: Shelf,
    pub(super) folder: PathBuf,
    pub(super) spec: Arc<WorkspaceSpec>,
}

/// What a task's changes lie on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Base {
    pub snapshot: Snapshot,
    /// The version of the named workspace that the snapshot is.
    pub version: Option<u64>,
    pub setup: Option<Setup>,
}

/// What a `setup` command left: one layer for each stack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Setup {
    pub layers: BTreeMap<String, String>,
    /// It changed files of the snapshot, and so lies above it. Otherwise it lies below, and fits newer ones too.
    pub above: bool,
}

impl Tree {
    /// A task's base is on record once it is more than the spec's snapshot.
    pub(super) fn base(&self) -> io::Result<Base> {
        match disk::read(&self.folder.join("base"))? {
            Some(base) => Ok(base),
            None => self.shelf.start_of(&self.spec),
        }
    }

    /// Takes the right to rearrange the task's folder, and fixes its base.
    pub(super) fn begin(&self) -> io::Result<(disk::Lock, Base)> {
        let lock = disk::lock(&self.folder)?;
        shelf::touch(&self.folder.join("lock"))?;
        self.mark()?;
        let base = self.base()?;
        if self.spec.name.is_some() && !self.folder.join("base").exists() {
            disk::write(&self.folder.join("base"), &base)?;
        }
        Ok((lock, base))
    }

    fn mark(&self) -> io::Result<()> {
        let Some(digest) = self.spec.snapshot else { return Ok(()) };
        disk::make_private(&self.folder)?;
        self.shelf.claim(digest)?;
        match symlink(digest.to_string(), self.folder.join("pin")) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    /// Keeps the snapshot until the task is erased. Without this or [`Self::mounts`], it is kept for a day.
    pub fn pin(&self) -> Result<()> {
        self.mark().failing("pinning the snapshot")
    }

    fn stack(&self, base: &Base, name: &str, mut lower: Vec<PathBuf>) -> Stack {
        if let Some((setup, layer)) = base.setup.as_ref().and_then(|setup| Some((setup, setup.layers.get(name)?))) {
            lower.insert(if name == FILES && !setup.above { lower.len() } else { 0 }, self.shelf.at("layers", layer));
        }
        Stack { folder: self.folder.join(name), lower }
    }

    pub(super) fn files(&self, base: &Base) -> Stack {
        self.stack(base, FILES, self.shelf.paths(&base.snapshot.layers))
    }

    /// Every folder that the task may change, by where the sandbox has it.
    pub(super) fn stacks(&self, base: &Base) -> BTreeMap<&str, Stack> {
        let copied =
            self.spec.exposed.folders.iter().enumerate().filter(|(_, shown)| shown.access == Access::CopyOnWrite);
        copied
            .map(|(number, shown)| {
                (&*shown.at, self.stack(base, &format!("exposed-{number}"), vec![shown.path.clone().into()]))
            })
            .chain([(WORKSPACE, self.files(base)), (HOME, self.stack(base, "home", Vec::new()))])
            .collect()
    }

    /// Until then, the changes are those of a `setup` command and not the task's.
    pub(super) fn is_set_up(&self, base: &Base) -> bool {
        self.spec.source.setup.is_none() || base.setup.is_some() || self.files(base).folder.join(MARK).exists()
    }

    /// The files that came from the source. Ignore rules do not apply to them.
    pub(super) fn taken(&self) -> io::Result<Folder> {
        Folder::open(self.shelf.paths(&self.shelf.snapshot(self.spec.snapshot)?.layers))
    }

    /// Whether this machine has the task's files.
    pub fn exists(&self) -> bool {
        Stack { folder: self.folder.join(FILES), lower: Vec::new() }.exists()
    }

    /// What a sandbox is to show. Without `overlay`, every folder that may change is a plain copy.
    pub fn mounts(&self, overlay: bool) -> Result<Mounts> {
        self.mount(overlay).failing("preparing the workspace")
    }

    fn mount(&self, overlay: bool) -> io::Result<Mounts> {
        let (_lock, base) = self.begin()?;
        self.note_boot()?;
        let (stacks, exposed) = (self.stacks(&base), &self.spec.exposed);
        let writable = |at: &str| {
            let layers = stacks[at].layers(overlay)?;
            io::Result::Ok(if layers.lower.is_empty() {
                Source::Writable(layers.upper)
            } else {
                Source::CopyOnWrite(layers)
            })
        };
        let mut extra = vec![Mount { target: HOME.into(), source: writable(HOME)? }];
        for shown in &exposed.folders {
            if !fs::exists(&shown.path)? {
                return Err(io::Error::new(io::ErrorKind::InvalidData, format!("{} is no longer there", shown.path)));
            }
            let source = match shown.access {
                Access::ReadOnly => Source::ReadOnly(shown.path.clone().into()),
                Access::CopyOnWrite => writable(&shown.at)?,
            };
            let target = PathBuf::from(&shown.at);
            let hidden = shown.hidden.iter().map(|file| Mount { target: target.join(file), source: Source::Hidden });
            extra.extend([Mount { target: target.clone(), source }].into_iter().chain(hidden));
        }
        for (number, (at, text)) in exposed.files.iter().enumerate() {
            let file = self.folder.join(format!("file-{number}"));
            fs::write(&file, text)?;
            disk::hand_over(&file, 0o644)?;
            extra.push(Mount { target: at.into(), source: Source::ReadOnly(file) });
        }

        let alias = |at: &String| Mount { target: at.into(), source: Source::Link(WORKSPACE.into()) };
        extra.extend(exposed.aliases.iter().map(alias));

        let mut env = exposed.env.clone();
        if !exposed.path.is_empty() {
            env.insert("PATH".into(), format!("{}:{PATH}", exposed.path.join(":")));
        }
        env.extend(self.spec.source.env.clone());
        let (workspace, image) = (stacks[WORKSPACE].layers(overlay)?, self.spec.source.image.clone());
        Ok(Mounts { workspace, extra, env: env.into_iter().collect(), image })
    }

    /// Starts from all that an earlier task with the same spec left. A named workspace has that already.
    /// Returns what could not be copied.
    pub fn copy_from(&self, earlier: &Self) -> Result<Vec<LeftOut>> {
        let copy = || {
            let (_lock, base) = self.adopt(earlier)?;
            self.note_boot()?;
            let (sources, mut skipped) = (earlier.stacks(&base), Vec::new());
            // The workspace goes last, since its presence says that the copy is whole.
            let mut stacks: Vec<_> = self.stacks(&base).into_iter().collect();
            stacks.sort_by_key(|(at, _)| *at == WORKSPACE);
            for (at, stack) in stacks {
                let Some(source) = sources.get(at).filter(|source| source.exists()) else { continue };
                let mut changes = Writer::new(&stack.folder)?;
                let left = source.copy_changes(&mut changes, &mut |_| Ok(true))?;
                skipped.extend(left.into_iter().map(|(path, reason)| (PathBuf::from(at).join(path), reason)));
                stack.replace(changes)?;
            }
            Ok(listed(skipped))
        };
        if self.spec.name.is_some() {
            self.pin().map(|()| Vec::new())
        } else {
            copy().failing("copying the earlier task's files")
        }
    }

    /// Takes another task's base, so that its changes mean the same here.
    pub(super) fn adopt(&self, other: &Self) -> io::Result<(disk::Lock, Base)> {
        let (lock, _) = self.begin()?;
        let base = other.base()?;
        if other.folder != self.folder && other.folder.join("base").exists() {
            disk::write(&self.folder.join("base"), &base)?;
        }
        Ok((lock, base))
    }

    /// Removes the task's files, and its hold on the snapshot. Its sandbox has stopped.
    pub fn erase(&self) -> Result<()> {
        disk::remove(&self.folder).failing("erasing the task's files")
    }
}

impl Shelf {
    /// What a task with this spec would start from now.
    pub(super) fn start_of(&self, spec: &WorkspaceSpec) -> io::Result<Base> {
        let Some(name) = &spec.name else {
            return Ok(Base { snapshot: self.snapshot(spec.snapshot)?, ..Base::default() });
        };
        let Head { snapshot, version, .. } = self.head(name)?;
        Ok(Base { snapshot, version: Some(version), setup: None })
    }
}
