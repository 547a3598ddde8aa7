//! Working files are never flushed, so those from before the machine last started may have lost writes.
//!
//! A link beside them names the boot in which they were last written. It is made ahead of them and has no content to
//! lose, so it needs no flush either.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use remit_core::Result;

use super::{Checkpoints, Failing, Tree, disk};

/// Stands for the boot from a rollback until the task's driver has heard of it.
const ROLLED_BACK: &str = "rolled-back";

static BOOT: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").map_or("unknown".to_owned(), |id| id.trim().to_owned())
});

impl Tree {
    fn boot(&self) -> Option<PathBuf> {
        fs::read_link(self.folder.join("boot")).ok()
    }

    fn set_boot(&self, boot: &str) -> io::Result<()> {
        let next = self.folder.join("next-boot");
        disk::if_found(fs::remove_file(&next))?;
        symlink(boot, &next).and_then(|()| fs::rename(next, self.folder.join("boot")))
    }

    /// Comes before any write that is not flushed. The caller has the lock.
    pub(super) fn note_boot(&self) -> io::Result<()> {
        if self.boot().is_some_and(|boot| boot == Path::new(&*BOOT)) { Ok(()) } else { self.set_boot(&BOOT) }
    }

    /// Whether the files need [`Checkpoints::recover`] before they are used.
    pub fn predates_boot(&self) -> bool {
        self.boot().is_some_and(|boot| boot != Path::new(&*BOOT))
    }

    /// For the task's driver, once it has recovered the files.
    pub fn trust(&self) -> Result<()> {
        disk::lock(&self.folder).and_then(|_lock| self.note_boot()).failing("opening the workspace")
    }
}

impl Checkpoints {
    /// Rolls files from before this boot back to this state, unless they match it and their task was at rest. Says
    /// whether they have been rolled back since they were last trusted.
    pub fn recover(&self, tree: &Tree, was_working: bool) -> Result<bool> {
        let recover = || {
            let (_lock, base) = tree.begin()?;
            if tree.predates_boot() && (was_working || !self.matches(tree, &base)?) {
                tree.set_boot(ROLLED_BACK)?;
                tree.discard()?;
                self.reinstate(tree, &base)?;
            }
            Ok(tree.boot().is_some_and(|boot| boot == Path::new(ROLLED_BACK)))
        };
        recover().failing("recovering the workspace after a reboot")
    }
}
