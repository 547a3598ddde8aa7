//! Workspaces: snapshots of a source, each task's changes above them, and the way back to the user's folder.
//!
//! Every function here blocks. Several processes may share one data folder.

mod apply;
mod diff;
mod disk;
mod folder;
mod git;
mod history;
mod ignores;
mod parse;
mod patch;
mod repository;
mod shelf;
mod snapshot;
mod source;
mod stack;
mod tree;

use std::{
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use remit_core::{
    Code, Error, Result,
    id::{OrgId, TaskId},
    workspace::{Workspace, WorkspaceKind, WorkspaceSpec},
};

pub use self::{apply::apply, tree::Tree};
use self::{
    folder::{Folder, Kind, path_of},
    shelf::Shelf,
};

const MAX_GUIDANCE: u64 = 32 << 10;

#[derive(Clone, Debug)]
pub struct Workspaces {
    data: PathBuf,
}

impl Workspaces {
    pub fn open(data: &Path) -> Result<Self> {
        let data = disk::make_private(&data.join("workspaces")).and_then(|()| data.canonicalize());
        Ok(Self { data: data.failing("opening the workspaces' folder")? })
    }

    fn shelf(&self, org: OrgId) -> Shelf {
        Shelf(self.data.join("workspaces").join(org.to_string()))
    }

    /// Takes a snapshot of the source for a new task. A folder on this machine must lie under one of `roots`.
    pub fn freeze(&self, org: OrgId, workspace: &Workspace, roots: &[PathBuf]) -> Result<WorkspaceSpec> {
        workspace.check()?;
        let mut source = workspace.clone();
        let spec = match (workspace.kind, &workspace.path) {
            (WorkspaceKind::LocalCopy, Some(path)) => {
                let root = self.within(roots, "workspace.path", Path::new(path))?;
                source.path = Some(root.to_string_lossy().into_owned());
                let frozen = snapshot::Source { root: &root, include: &workspace.include, data: &self.data }
                    .freeze(&self.shelf(org));
                frozen.map_err(|cause| Error::invalid("workspace.path", format!("cannot be copied: {cause}")))?
            }
            (WorkspaceKind::GitRepository, _) => {
                return Err(Error::invalid("workspace.kind", "cannot be fetched here"));
            }
            _ => WorkspaceSpec::default(),
        };
        Ok(WorkspaceSpec { source, ..spec })
    }

    /// The real path of a folder that callers may take. What lies outside the roots is refused alike, whether it
    /// exists or not.
    fn within(&self, roots: &[PathBuf], field: &str, path: &Path) -> Result<PathBuf> {
        let nearest =
            std::path::absolute(path).ok().and_then(|path| path.ancestors().find_map(|up| up.canonicalize().ok()));
        let under =
            |real: &Path| roots.iter().filter_map(|root| root.canonicalize().ok()).any(|root| real.starts_with(root));
        let refusal = match nearest {
            Some(real) if real.starts_with(&self.data) && under(&real) => "is in Remit's data folder",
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
            let root = Folder::open(shelf.paths(&shelf.start_of(spec)?.layers))?;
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
                io::ErrorKind::FileTooLarge => Code::TooLarge,
                io::ErrorKind::InvalidData => Code::Conflict,
                _ => Code::Internal,
            };
            Error::new(code, format!("{step}: {cause}"))
        })
    }
}
