//! Workspaces: snapshots of a source, each task's changes above them, and the way back to the user's folder.
//!
//! Every function here blocks. Several processes may share one data folder.

mod apply;
mod backup;
mod checkpoint;
mod collect;
mod diff;
mod disk;
mod exposure;
mod fetch;
pub(crate) mod folder;
mod git;
mod history;
mod ignores;
mod named;
mod parse;
mod patch;
mod reboot;
mod repository;
mod setup;
mod share;
mod shelf;
mod snapshot;
mod source;
mod stack;
mod toolchains;
mod tree;
mod upload;

use std::{
    collections::BTreeMap,
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use remit_core::{
    Code, Error, Result,
    id::{OrgId, TaskId},
    workspace::{Exposed, Workspace, WorkspaceKind, WorkspaceSpec},
};

pub use self::{
    apply::{apply, is_applied},
    backup::{Piece, Records},
    checkpoint::{Blobs, Checkpoints},
    collect::Present,
    exposure::Toolchains,
    fetch::{Reach, repository_url},
    tree::Tree,
    upload::pack,
};
use self::{
    folder::{Folder, Kind, path_of},
    repository::Repository,
    shelf::Shelf,
};

const MAX_GUIDANCE: u64 = 32 << 10;

#[derive(Clone, Debug)]
pub struct Workspaces {
    data: PathBuf,
    listed: Exposed,
    /// Those of the user whose toolchains are looked for.
    variables: Option<BTreeMap<String, String>>,
}

impl Workspaces {
    pub fn open(data: &Path) -> Result<Self> {
        let data = disk::make_private(&data.join("workspaces")).and_then(|()| data.canonicalize());
        Ok(Self { data: data.failing("opening the workspaces' folder")?, listed: Exposed::default(), variables: None })
    }

    fn shelf(&self, org: OrgId) -> Shelf {
        Shelf(self.data.join("workspaces").join(org.to_string()))
    }

    /// Takes a snapshot of the source for a new task. A folder on this machine must lie under one of `roots`.
    /// A repository on the network needs [`Self::fetch`].
    pub fn freeze(&self, org: OrgId, workspace: &Workspace, roots: &[PathBuf]) -> Result<WorkspaceSpec> {
        workspace.check()?;
        match (workspace.kind, &workspace.path) {
            (WorkspaceKind::LocalCopy, Some(path)) => {
                self.copy(org, workspace, &self.within(roots, "workspace.path", Path::new(path))?)
            }
            (WorkspaceKind::Upload, _) => self.uploaded(org, workspace),
            (WorkspaceKind::GitRepository, _) => {
                let resolve = |_: &str, _| Err(Error::invalid("workspace.url", "must be on this machine"));
                self.fetch(org, workspace, &Reach { roots, resolve: &resolve, authorize: &|_| None })
            }
            _ => Ok(WorkspaceSpec { source: workspace.clone(), exposed: self.listed(), ..WorkspaceSpec::default() }),
        }
    }

    fn copy(&self, org: OrgId, workspace: &Workspace, root: &Path) -> Result<WorkspaceSpec> {
        let also = self.variables.as_ref().map(|_| toolchains::ALSO_TAKEN.to_owned());
        let include: Vec<_> = also.into_iter().chain(workspace.include.clone()).collect();
        let frozen =
            snapshot::Source { root, include: &include, data: &self.data, head_only: false }.freeze(&self.shelf(org));
        let (mut spec, signs) = match frozen {
            Err(cause) if !is_full(&cause) => {
                return Err(Error::invalid("workspace.path", format!("cannot be copied: {cause}")));
            }
            frozen => frozen.failing("copying the workspace")?,
        };
        spec.source = Workspace { path: Some(root.to_string_lossy().into_owned()), ..workspace.clone() };
        spec.exposed = self.listed();
        if let Some(variables) = &self.variables {
            spec.exposed = toolchains::Search { root, data: &self.data, variables, exposed: spec.exposed }.run(&signs);
            let listed = spec.left_out.len();
            spec.left_out
                .retain(|left| !signs.dependencies.iter().any(|shown| Path::new(&left.path).starts_with(shown)));
            spec.left_out_count -= (listed - spec.left_out.len()) as u64;
        }
        Ok(spec)
    }

    /// Whether this data folder has the spec's snapshot. Another machine may have taken it.
    pub fn has(&self, org: OrgId, spec: &WorkspaceSpec) -> bool {
        spec.snapshot.is_none_or(|digest| self.shelf(org).at("snapshots", digest).exists())
    }

    /// Lets a snapshot that was taken `again` here stand for the spec's, if it has the same files.
    pub fn substitute(&self, org: OrgId, spec: &WorkspaceSpec, again: &WorkspaceSpec) -> Result<()> {
        let (shelf, Some(digest)) = (self.shelf(org), spec.snapshot.filter(|_| spec.content == again.content)) else {
            return Err(Error::conflict("the task's snapshot is on another machine, and its source has changed since"));
        };
        let copy = |_hold| disk::write(&shelf.at("snapshots", digest), &shelf.snapshot(again.snapshot)?);
        shelf.hold().and_then(copy).failing("recording the snapshot")
    }

    /// The real path of a folder that callers may take. What lies outside the roots is refused alike, whether it
    /// exists or not.
    fn within(&self, roots: &[PathBuf], field: &str, path: &Path) -> Result<PathBuf> {
        let nearest =
            std::path::absolute(path).ok().and_then(|path| path.ancestors().find_map(|up| up.canonicalize().ok()));
        let roots: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
        let under = |real: &Path| roots.iter().any(|root| real.starts_with(root));
        let refusal = match nearest {
            Some(real) if real.starts_with(&self.data) && under(&real) => "is in Remit's data folder",
            Some(real) if under(&real) && Repository::find(&real).is_some_and(|found| found.is_borrowed(&roots)) => {
                "has a .git that leads to a repository outside the `workspace_roots` in remit.toml"
            }
            Some(real) if under(&real) && path.is_dir() => return Ok(real),
            Some(real) if under(&real) => return Err(Error::invalid(field, format!("{path:?} is not a folder"))),
            _ => "is not under any of the `workspace_roots` in remit.toml",
        };
        Err(Error::new(Code::Forbidden, format!("{field}: {path:?} {refusal}")).with("field", field))
    }

    /// The name and text of the project's instructions for agents.
    pub fn guidance(&self, org: OrgId, spec: &WorkspaceSpec) -> Result<Option<(String, String)>> {
        let shelf = self.shelf(org);
        let read = || {
            let root = Folder::open(shelf.paths(&shelf.start_of(spec)?.snapshot.layers))?;
            for name in ["AGENTS.md", "CLAUDE.md"] {
                let Some(bytes) = read_inside(&root, name.into(), MAX_GUIDANCE + 1)? else { continue };
                let mut text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
                if bytes.len() as u64 > MAX_GUIDANCE {
                    text += &format!("\n[This is the first {} KiB. Read {name} for the rest.]", MAX_GUIDANCE >> 10);
                }
                if !text.trim().is_empty() {
                    return Ok(Some((name.to_owned(), text)));
                }
            }
            Ok(None)
        };
        read().failing("reading the project's instructions")
    }

    /// The files of the root task `task`.
    pub fn tree(&self, org: OrgId, task: TaskId, spec: &WorkspaceSpec) -> Tree {
        let shelf = self.shelf(org);
        Tree { folder: shelf.at("tasks", task), shelf, spec: Arc::new(spec.clone()) }
    }
}

/// Reads a file, following a few links as long as they stay inside `root`.
fn read_inside(root: &Folder, mut path: PathBuf, max: u64) -> io::Result<Option<Vec<u8>>> {
    for _ in 0..8 {
        let (folder, name) = root.parent(&path)?;
        let target = match folder.node(name)?.map(|node| node.kind) {
            Some(Kind::File) => return folder.read(name, max).map(Some),
            Some(Kind::Link) => path_of(folder.read(name, 4096)?),
            _ => break,
        };
        path.pop();
        for step in target.components() {
            match step {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => return Ok(None),
            }
        }
        if path.file_name().is_none() {
            break;
        }
    }
    Ok(None)
}

/// Tells a fault in a task's files, which its caller should hear of, from one of the machine.
trait Failing<T> {
    fn failing(self, step: &str) -> Result<T>;
}

impl<T> Failing<T> for io::Result<T> {
    fn failing(self, step: &str) -> Result<T> {
        self.map_err(|cause| {
            let code = match cause.kind() {
                _ if let Some(inner) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) => inner.code,
                io::ErrorKind::FileTooLarge => Code::TooLarge,
                io::ErrorKind::InvalidData => Code::Conflict,
                _ if is_full(&cause) => Code::Unavailable,
                _ => Code::Internal,
            };
            Error::new(code, format!("{step}: {cause}"))
        })
    }
}

/// Room may be made, so whoever meets this waits, or is told to try again.
fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
