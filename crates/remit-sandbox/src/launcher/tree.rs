//! Mounts that are not attached anywhere yet. One keeps its files reachable after the host's root is gone.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::Path,
};

use rustix::{
    fs::{CWD, FileType},
    mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree},
    process::{Signal, WaitOptions, kill_process, waitpid},
};

use super::{check, fork, map_ids};

pub const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;
/// A device on a read-only mount can still be written to, but its owner and mode cannot be changed.
pub const DEVICE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY;

pub struct Tree(OwnedFd);

impl Tree {
    pub fn open(path: impl AsRef<Path>, attributes: u64) -> io::Result<Self> {
        Self::open_with(path.as_ref(), attributes, 0)
    }

    /// A read-only view in which the files of the folder's owner belong to `user`. Only root can make one.
    pub fn owned_by(path: &Path, user: (u32, u32)) -> io::Result<Self> {
        let folder = path.metadata()?;
        // The kernel takes the mapping as a user namespace, and a namespace needs a process to be born with.
        let Some(holder) = fork(libc::CLONE_NEWUSER)? else {
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            loop {
                std::thread::park();
            }
        };
        let mapping = map_ids(holder, (folder.uid(), user.0), (folder.gid(), user.1))
            .and_then(|()| File::open(format!("/proc/{holder}/ns/user")));
        kill_process(holder, Signal::KILL)?;
        waitpid(Some(holder), WaitOptions::empty())?;
        let mapping = mapping?;
        Self::open_with(path, READ_ONLY | libc::MOUNT_ATTR_IDMAP, mapping.as_raw_fd() as u64)
    }

    fn open_with(path: &Path, attr_set: u64, userns_fd: u64) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        let tree = open_tree(CWD, path, flags)?;
        // Private, or what is mounted on it in the sandbox would appear on the host too.
        let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: libc::MS_PRIVATE as _, userns_fd };
        let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
        // SAFETY: the pointers are to a C string and to a structure of the size given, and both outlive the call.
        check(unsafe {
            libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &change, size_of_val(&change))
        })?;
        Ok(Self(tree))
    }

    /// Mounts it, on a new file or folder if there is none.
    pub fn attach(self, target: impl AsRef<Path>) -> io::Result<()> {
        let target = target.as_ref();
        if FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode).is_dir() {
            fs::create_dir_all(target)?;
        } else if !target.exists() {
            target.parent().map(fs::create_dir_all).transpose()?;
            File::create(target)?;
        }
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        Ok(move_mount(&self.0, "", CWD, target, flags)?)
    }
}
