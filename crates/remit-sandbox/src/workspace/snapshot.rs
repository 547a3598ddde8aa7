//! Taking a snapshot of a folder.
//!
//! A snapshot is named by the digest of its content. It is one whole layer, or the source's last whole layer under
//! a second that holds what differs. A file is read again only if its node has changed since it was last read.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use remit_core::{
    digest::Digest,
    workspace::{LeftOut, Omission, WorkspaceSpec},
};
use rustix::fs::{AtFlags, statat};
use serde::{Deserialize, Serialize};

use super::{
    disk::{self, Writer},
    folder::{Folder, Kind, Node, name_of},
    history::History,
    ignores::OuterRules,
    repository::Repository,
    shelf::{self, Shelf, Snapshot},
    source::{Choice, Item, Skipped, Watched, still},
    toolchains::{self, Signs},
};

const MAX_LISTED: usize = 100;
const MAX_DEPENDENCY_FOLDERS: usize = 500;

pub struct Source<'a> {
    pub root: &'a Path,
    pub include: &'a [String],
    pub data: &'a Path,
    /// The repository's other refs are not the source's, but left by earlier fetches.
    pub head_only: bool,
}

/// What was last seen of a source, and what came of it.
#[derive(Serialize, Deserialize)]
struct Seen {
    at: SystemTime,
    items: Vec<Item>,
    watched: Vec<Watched>,
    history: History,
    digest: [u8; 32],
    #[serde(with = "disk::as_json")]
    left_out: Vec<LeftOut>,
    left_out_count: u64,
    content: [u8; 32],
    signs: Signs,
}

/// The source's last whole layer.
#[derive(Serialize, Deserialize)]
struct Whole {
    layer: String,
    items: Vec<Item>,
}

impl Item {
    fn is_git(&self) -> bool {
        self.path.starts_with(".git")
    }

    fn identity(&self) -> (Kind, u32, Option<[u8; 32]>) {
        (self.node.kind, self.node.mode, self.hash)
    }
}

impl Seen {
    /// Whether nothing has changed. A new or removed name shows in the node of its folder.
    fn holds(&self, root: &Path) -> io::Result<bool> {
        let root = std::fs::File::open(root)?;
        let same = |item: &Item| {
            let stat = || statat(&root, &item.path, AtFlags::SYMLINK_NOFOLLOW);
            item.is_git() || item.node.settled(self.at) && stat().is_ok_and(|stat| Node::of(&stat) == item.node)
        };
        Ok(still(&self.watched, self.at) && self.history.holds() && self.items.iter().all(same))
    }

    fn spec(self) -> (WorkspaceSpec, Signs) {
        let spec = WorkspaceSpec {
            content: Some(Digest(self.content)),
            snapshot: Some(Digest(self.digest)),
            files: self.items.iter().filter(|item| item.node.kind != Kind::Folder && !item.is_git()).count() as u64,
            commit: self.history.commit,
            left_out: self.left_out,
            left_out_count: self.left_out_count,
            ..WorkspaceSpec::default()
        };
        (spec, self.signs)
    }
}

/// The first of what was skipped, the unexpected ahead of the ignored.
pub fn listed(mut skipped: Skipped) -> Vec<LeftOut> {
    skipped.sort_by_key(|(_, reason)| *reason == Omission::Ignored);
    let named = |(path, reason): (PathBuf, _)| LeftOut { path: path.to_string_lossy().into_owned(), reason };
    skipped.into_iter().take(MAX_LISTED).map(named).collect()
}

impl Source<'_> {
    pub fn freeze(&self, shelf: &Shelf) -> io::Result<(WorkspaceSpec, Signs)> {
        let cache = shelf.at("sources", shelf::digest_of(&(self.root.as_os_str(), self.include)));
        let _locks = (shelf.hold()?, disk::lock(&cache)?);
        shelf::touch(&cache.join("lock"))?;
        let last = match disk::read::<Seen>(&cache.join("seen")).ok().flatten() {
            Some(last) if last.holds(self.root)? && shelf::touch(&shelf.at("snapshots", Digest(last.digest)))? => {
                return Ok(last.spec());
            }
            last => last,
        };

        let at = SystemTime::now();
        let (repository, mut watched) = Repository::around(self.root, self.data)?;
        let mut never = vec![(self.data, Omission::DataFolder)];
        let (mut rules, mut tracked, mut history) = (Vec::new(), HashSet::new(), History::default());
        if let Some(repository) = &repository {
            never.push((&repository.common, Omission::NestedGit));
            rules.clone_from(&repository.rules);
            if let Some(files) = repository.tracked()? {
                tracked = files;
                history = History::update(repository, self.head_only, &cache, last.as_ref().map(|last| &last.history))?;
            }
        }
        let choice = Choice { root: self.root, rules: &rules, include: self.include, tracked: &tracked, never: &never };
        let mut chosen = choice.walk()?;
        watched.append(&mut chosen.watched);
        let mut items = chosen.items;
        let own = items.len();
        if history.is_made() {
            items.extend(History::items(&cache)?);
        }
        if let Some(last) = &last {
            let settled = last.items.iter().filter(|item| item.node.settled(last.at));
            let known: HashMap<_, _> = settled.map(|item| (item.path.as_os_str(), item)).collect();
            for item in &mut items {
                item.hash =
                    known.get(item.path.as_os_str()).filter(|old| old.node == item.node).and_then(|old| old.hash);
            }
        }

        let roots = Roots { files: Folder::open([self.root])?, git: Folder::open([&cache])? };
        let digest = store(shelf, &cache, &roots, &mut items, rules)?.0;
        let content = self::digest(&items[..own], &[]).0;
        let text = |path: &Path| path.to_str().map(str::to_owned);
        let markers = items.iter().filter(|item| toolchains::is_marker(&item.path)).filter_map(|item| text(&item.path));
        let ignored = chosen.left_out.iter().filter(|(_, reason)| *reason == Omission::Ignored);
        let dependencies = ignored.filter_map(|(path, _)| text(toolchains::dependencies(self.root, path)?));
        let signs =
            Signs { markers: markers.collect(), dependencies: dependencies.take(MAX_DEPENDENCY_FOLDERS).collect() };
        let left_out_count = chosen.left_out.len() as u64;
        let seen = Seen {
            at,
            items,
            watched,
            history,
            digest,
            left_out: listed(chosen.left_out),
            left_out_count,
            content,
            signs,
        };
        disk::write_cache(&cache.join("seen"), &seen, false)?;
        Ok(seen.spec())
    }
}

fn digest(items: &[Item], rules: &[OuterRules]) -> Digest {
    let items: Vec<_> = items.iter().map(|item| (item.path.as_os_str(), item.identity())).collect();
    shelf::digest_of(&(items, rules))
}

/// Makes sure that the shelf has a snapshot of the items, and fills in their hashes.
fn store(shelf: &Shelf, cache: &Path, roots: &Roots, items: &mut [Item], rules: Vec<OuterRules>) -> io::Result<Digest> {
    let whole = disk::read::<Whole>(&cache.join("whole")).ok().flatten();
    let mut whole = whole.filter(|whole| shelf.at("layers", &whole.layer).exists());
    if whole.is_some() {
        let unknown = items.iter_mut().filter(|item| item.hash.is_none());
        roots.read(unknown.collect(), |_, content| io::copy(content, &mut io::sink()).map(drop))?;
        let digest = digest(items, &rules);
        if shelf::touch(&shelf.at("snapshots", digest))? {
            return Ok(digest);
        }
    }

    let mut layer = shelf.new_layer()?;
    let changed = match &whole {
        Some(whole) => difference(&whole.items, items, &mut layer)?,
        None => None,
    };
    let changed = changed.unwrap_or_else(|| {
        whole = None;
        vec![true; items.len()]
    });
    let changed: Vec<_> = items.iter_mut().zip(changed).filter_map(|(item, changed)| changed.then_some(item)).collect();
    for item in &changed {
        match item.node.kind {
            Kind::Folder => layer.folder(&item.path, item.node.mode)?,
            _ => layer.folder_of(&item.path)?,
        }
    }
    // The hash is taken again from what is copied, in case the file has changed since.
    roots.read(changed, |item, content| layer.leaf(&item.path, item.node, content))?;

    let digest = digest(items, &rules);
    let (record, layer) = (shelf.at("snapshots", digest), shelf.keep(layer)?);
    if !shelf::touch(&record)? {
        let layers = [layer.clone()].into_iter().chain(whole.as_ref().map(|whole| whole.layer.clone())).collect();
        disk::write(&record, &Snapshot { layers, rules })?;
    }
    if whole.is_none() {
        disk::write_cache(&cache.join("whole"), &Whole { layer, items: items.to_vec() }, false)?;
    }
    Ok(digest)
}

/// Writes a whiteout for what is gone and marks what has changed, unless so much has that a whole layer is due.
fn difference(old: &[Item], new: &[Item], layer: &mut Writer) -> io::Result<Option<Vec<bool>>> {
    let before: HashMap<_, _> = old.iter().map(|item| (item.path.as_os_str(), item.identity())).collect();
    let changed: Vec<_> = new.iter().map(|item| before.get(item.path.as_os_str()) != Some(&item.identity())).collect();
    // Making a file costs about as much as copying 64 KiB.
    let cost = |item: &Item| item.node.size + (64 << 10);
    let cost_changed: u64 = new.iter().zip(&changed).filter(|(_, changed)| **changed).map(|(item, _)| cost(item)).sum();
    if cost_changed > new.iter().map(cost).sum::<u64>() / 4 {
        return Ok(None);
    }
    let now: HashMap<_, _> = new.iter().map(|item| (item.path.as_os_str(), item.node.kind)).collect();
    for gone in old.iter().filter(|item| !now.contains_key(item.path.as_os_str())) {
        let parent = gone.path.parent().unwrap_or(Path::new("")).as_os_str();
        if parent.is_empty() || now.get(parent) == Some(&Kind::Folder) {
            layer.folder_of(&gone.path)?;
            layer.whiteout(&gone.path)?;
        }
    }
    Ok(Some(changed))
}

/// Where items are read from: the source, and the cache that holds the sandbox's `.git`.
struct Roots {
    files: Folder,
    git: Folder,
}

impl Roots {
    /// Passes on the content of each file and link, on several threads, and sets its hash.
    fn read(
        &self,
        mut items: Vec<&mut Item>,
        take: impl Fn(&Item, &mut dyn Read) -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        items.retain(|item| item.node.kind != Kind::Folder);
        let share = |items: &mut [&mut Item]| {
            for siblings in items.chunk_by_mut(|a, b| a.path.parent() == b.path.parent()) {
                let root = if siblings[0].is_git() { &self.git } else { &self.files };
                let folder = root.parent(&siblings[0].path)?.0;
                for item in siblings {
                    let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{:?}: {cause}", item.path));
                    let mut content =
                        Hashing(folder.content(name_of(&item.path)).map_err(named)?, blake3::Hasher::new());
                    take(item, &mut content).map_err(named)?;
                    item.hash = Some(content.1.finalize().into());
                }
            }
            Ok(())
        };
        if items.len() < 256 {
            return share(&mut items);
        }
        let each = items.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from).min(8));
        std::thread::scope(|scope| {
            let threads: Vec<_> = items.chunks_mut(each).map(|items| scope.spawn(|| share(items))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("reading does not panic"))
        })
    }
}

pub struct Hashing<R>(pub R, pub blake3::Hasher);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.update(&buffer[..count]);
        Ok(count)
    }
}
