//! Choosing what to take from a folder: what git would, and what `include` adds.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use ignore::gitignore::Gitignore;
use remit_core::workspace::Omission;
use serde::{Deserialize, Serialize};

use super::{
    folder::{Folder, Kind, MAX_DEPTH, Node, any_path, name_of},
    ignores::{self, Ignores, OuterRules},
};

pub const MAX_FILES: usize = 1_000_000;
pub const MAX_BYTES: u64 = 20 << 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub node: Node,
    /// Of a file's content or a link's target, once it is known.
    pub hash: Option<[u8; 32]>,
}

/// A path outside the items on which their choice depends, and what was there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched(#[serde(with = "any_path")] PathBuf, pub Option<Node>);

impl Watched {
    pub fn new(path: PathBuf) -> Self {
        let node = rustix::fs::stat(&path).ok().map(|stat| Node::of(&stat));
        Self(path, node)
    }

    pub fn holds(&self) -> bool {
        rustix::fs::stat(&self.0).ok().map(|stat| Node::of(&stat)) == self.1
    }
}

/// Whether all is as it was seen at `then`.
pub fn still(watched: &[Watched], then: SystemTime) -> bool {
    watched.iter().all(|watched| watched.1.is_none_or(|node| node.settled(then)) && watched.holds())
}

pub type Skipped = Vec<(PathBuf, Omission)>;

pub struct Choice<'a> {
    pub root: &'a Path,
    pub rules: &'a [OuterRules],
    pub include: &'a [String],
    /// The files that git tracks, and the folders above them.
    pub tracked: &'a HashSet<PathBuf>,
    pub never: &'a [(&'a Path, Omission)],
}

#[derive(Default)]
pub struct Chosen {
    /// Each folder before its content.
    pub items: Vec<Item>,
    pub left_out: Skipped,
    pub watched: Vec<Watched>,
    bytes: u64,
}

struct Walk<'a> {
    choice: Choice<'a>,
    ignores: Ignores,
    include: Gitignore,
    /// The folders that a pattern of `include` leads through. No other ignored folder is searched.
    passages: Gitignore,
    chosen: Chosen,
}

pub fn too_large(what: &str) -> io::Error {
    let limit = format!("{MAX_FILES} files and {} GiB", MAX_BYTES >> 30);
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{what} is over the limit of {limit}"))
}

impl Choice<'_> {
    pub fn walk(self) -> io::Result<Chosen> {
        let patterns = || self.include.iter().map(|pattern| pattern.trim_start_matches("./"));
        let passages: Vec<_> = patterns()
            .map(|pattern| pattern.trim_matches('/'))
            .filter(|pattern| !pattern.starts_with(['!', '*']))
            .flat_map(|pattern| pattern.match_indices('/').map(|(end, _)| format!("/{}/", &pattern[..end])))
            .collect();
        let root = Folder::open([self.root])?;
        let mut walk = Walk {
            ignores: Ignores::new(self.rules),
            include: ignores::compile(patterns()),
            passages: ignores::compile(passages.iter().map(String::as_str)),
            chosen: Chosen { watched: vec![Watched::new(self.root.to_owned())], ..Chosen::default() },
            choice: self,
        };
        walk.folder(&root, Path::new(""), false)?;
        Ok(walk.chosen)
    }
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Folder, path: &Path, ignored: bool) -> io::Result<()> {
        let names = folder.names()?;
        // An ignore file may ignore itself, and then is no item.
        if names.contains(std::ffi::OsStr::new(".gitignore")) {
            self.chosen.watched.push(Watched::new(self.choice.root.join(path).join(".gitignore")));
        }
        self.ignores.enter(folder, path)?;
        for name in names {
            let path = path.join(&name);
            let Some(node) = folder.node(&name)? else { continue };
            if path == Path::new(".git") {
                continue;
            }
            let ignored = ignored || self.ignores.ignores(&path, node.kind);
            if let Some(reason) = self.omission(&path, node, ignored) {
                self.chosen.left_out.push((path, reason));
                continue;
            }
            self.chosen.bytes += node.size;
            if self.chosen.items.len() >= MAX_FILES || self.chosen.bytes > MAX_BYTES {
                return Err(too_large("the folder, without what it ignores,"));
            }
            if node.kind != Kind::Folder {
                self.chosen.items.push(Item { path, node, hash: None });
                continue;
            }
            self.chosen.items.push(Item { path: path.clone(), node, hash: None });
            match folder.enter(&name) {
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    self.chosen.left_out.push((path, Omission::Unreadable));
                }
                inner => self.folder(&inner?, &path, ignored)?,
            }
        }
        Ok(())
    }

    fn omission(&self, path: &Path, node: Node, ignored: bool) -> Option<Omission> {
        let folder = node.kind == Kind::Folder;
        let never = || {
            let place = self.choice.root.join(path);
            self.choice.never.iter().find(|(never, _)| *never == place).map(|(_, reason)| *reason)
        };
        let wanted = || {
            self.choice.tracked.contains(path)
                || self.include.matched_path_or_any_parents(path, folder).is_ignore()
                || self.passages.matched(path, folder).is_ignore()
        };
        match node.kind {
            _ if name_of(path) == ".git" => Some(Omission::NestedGit),
            Kind::Folder if never().is_some() => never(),
            _ if ignored && !wanted() => Some(Omission::Ignored),
            Kind::Special => Some(Omission::Special),
            Kind::Folder if path.iter().count() >= MAX_DEPTH => Some(Omission::TooDeep),
            _ => None,
        }
    }
}
