//! Removing what no task needs.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use remit_core::{
    Result,
    id::{OrgId, TaskId, WorkspaceId},
};

use super::{
    Failing, Tree, Workspaces, disk,
    folder::name_of,
    shelf::{Head, Shelf, Snapshot},
    tree::{Base, FILES, Setup},
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct Present {
    pub task: TaskId,
    /// Unused for a week.
    pub idle: bool,
    pub has_files: bool,
}

pub(super) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    disk::if_found(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// A half-written record's name is hidden.
pub(super) fn whole_records(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf> + use<>> {
    Ok(entries(folder)?.into_iter().filter(|record| !name_of(record).as_encoded_bytes().starts_with(b".")))
}

fn named<T: std::str::FromStr>(path: &Path) -> Option<T> {
    name_of(path).to_str()?.parse().ok()
}

fn used_within(record: &Path, age: Duration, now: SystemTime) -> bool {
    record.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|used| used + age > now)
}

impl Workspaces {
    pub(super) fn orgs(&self) -> io::Result<Vec<OrgId>> {
        Ok(entries(&self.data.join("workspaces"))?.iter().filter_map(|shelf| named(shelf)).collect())
    }

    /// Whether an hour has passed since any process last took its turn to collect. If so, this one has it.
    pub fn is_collection_due(&self, now: SystemTime) -> bool {
        let stamp = self.data.join("workspaces/collected");
        !used_within(&stamp, DAY / 24, now) && fs::write(stamp, "\n").is_ok()
    }

    /// Removes snapshots that no task has pinned for a day, and caches unused for a week.
    pub fn collect(&self, now: SystemTime) -> Result<()> {
        let collect = || self.orgs()?.into_iter().try_for_each(|org| self.shelf(org).collect(now));
        collect().failing("collecting unused snapshots")
    }

    /// The tasks that have anything here, if only a pin.
    pub fn present(&self, org: OrgId, now: SystemTime) -> Result<Vec<Present>> {
        let found = |folder: &PathBuf| {
            // A task that has only pinned its snapshot has no lock.
            let idle =
                !used_within(Some(&folder.join("lock")).filter(|lock| lock.exists()).unwrap_or(folder), WEEK, now);
            Some(Present { task: named(folder)?, idle, has_files: folder.join(FILES).exists() })
        };
        Ok(entries(&self.shelf(org).0.join("tasks")).failing("listing workspaces")?.iter().filter_map(found).collect())
    }

    /// The named workspaces that have not changed here for a day, and so are not being created.
    pub fn settled_names(&self, org: OrgId, now: SystemTime) -> Result<Vec<WorkspaceId>> {
        let records = entries(&self.shelf(org).0.join("named")).failing("listing workspaces")?;
        Ok(records.iter().filter(|record| !used_within(record, DAY, now)).filter_map(|record| named(record)).collect())
    }
}

impl Tree {
    /// Removes the working files, build output and all, and keeps what a checkpoint needs to be restored on.
    pub fn release(&self) -> Result<()> {
        disk::lock(&self.folder).and_then(|_lock| self.discard()).failing("releasing the task's files")
    }

    pub(super) fn discard(&self) -> io::Result<()> {
        // Half a workspace must never pass for a whole one.
        disk::remove(&self.folder.join("released"))?;
        disk::if_found(fs::rename(self.folder.join(FILES), self.folder.join("released")))?;
        entries(&self.folder)?.iter().filter(|entry| entry.is_dir()).try_for_each(|stack| disk::remove(stack))
    }

    /// Takes the task's setup out of the cache, so that it goes with the last task that has it.
    pub fn uncache_setup(&self) -> Result<()> {
        let uncache = || {
            let Some(own) = disk::read::<Base>(&self.folder.join("base"))?.and_then(|base| base.setup) else {
                return Ok(());
            };
            for record in entries(&self.shelf.0.join("setups"))? {
                if disk::read::<Setup>(&record).ok().flatten().is_some_and(|cached| cached.layers == own.layers) {
                    disk::if_found(fs::remove_file(record))?;
                }
            }
            io::Result::Ok(())
        };
        uncache().failing("forgetting the task's setup")
    }
}

impl Shelf {
    fn collect(&self, now: SystemTime) -> io::Result<()> {
        let all = |folder: &str| entries(&self.0.join(folder));
        let records = |folder: &str| whole_records(&self.0.join(folder));
        let lock = disk::lock_file(&self.0)?;
        if lock.0.try_lock().is_err() {
            return Ok(());
        }
        let (mut layers, mut pins, mut garbage) = (HashSet::new(), HashSet::new(), Vec::new());
        for task in all("tasks")? {
            pins.extend(disk::if_found(fs::read_link(task.join("pin")))?.map(PathBuf::into_os_string));
            if let Some(base) = disk::read::<Base>(&task.join("base"))? {
                layers.extend(base.snapshot.layers);
                layers.extend(base.setup.into_iter().flat_map(|setup| setup.layers.into_values()));
            }
        }
        for record in records("named")? {
            let Some(head) = disk::read::<Head>(&record)? else { continue };
            layers.extend(head.snapshot.layers);
            pins.extend(head.pin.map(Into::into));
        }
        for record in records("snapshots")? {
            if pins.contains(name_of(&record)) || used_within(&record, DAY, now) {
                layers.extend(disk::read::<Snapshot>(&record)?.into_iter().flat_map(|snapshot| snapshot.layers));
            } else {
                fs::remove_file(record)?;
            }
        }
        for link in all("unclaimed")? {
            let snapshot = name_of(&link);
            if pins.contains(snapshot) || !self.0.join("snapshots").join(snapshot).exists() {
                disk::if_found(fs::remove_file(&link))?;
            }
        }
        for record in records("setups")? {
            if used_within(&record, WEEK, now) {
                layers.extend(disk::read::<Setup>(&record)?.into_iter().flat_map(|setup| setup.layers.into_values()));
            } else {
                fs::remove_file(record)?;
            }
        }
        all("lockfiles")?.iter().filter(|record| !used_within(record, DAY, now)).try_for_each(fs::remove_file)?;
        for cache in all("sources")?.into_iter().chain(all("git")?) {
            if used_within(&cache.join("lock"), WEEK, now) {
                // The record of a source's whole layer starts with the layer's name.
                layers.extend(disk::read::<String>(&cache.join("whole")).ok().flatten());
            } else {
                garbage.push(cache);
            }
        }
        garbage.extend(
            all("layers")?.into_iter().filter(|layer| !named(layer).is_some_and(|name: String| layers.contains(&name))),
        );

        // Removing is slow, so it happens once new tasks can start again.
        let trash = self.0.join("trash");
        disk::make_private(&trash)?;
        for folder in garbage {
            fs::rename(folder, tempfile::tempdir_in(&trash)?.keep())?;
        }
        drop(lock);
        all("trash")?.iter().try_for_each(|folder| disk::remove(folder))
    }
}
