//! The sandbox's file system: a folder in memory, with the system, the workspace and a few devices mounted in it.
//!
//! Sources are opened while the host's root is still there, and attached after it is gone. A link that an agent left
//! in its workspace can therefore send no mount anywhere but into its own sandbox.

use std::{
    collections::HashMap,
    ffi::CString,
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use remit_core::{Result, error::Doing};
use rustix::{
    fs::{Mode, OFlags},
    mount::{self, MountFlags, MountPropagationFlags, UnmountFlags},
    process::{chdir, pivot_root},
};

use super::{
    become_agent,
    tree::{DEVICE, READ_ONLY, Tree, WRITABLE},
};
use crate::{
    Layers, Mount, Mounts, Source,
    mounts::{AGENT, HOME, WORKSPACE},
    plan::{GUEST_ROOT, Plan},
};

/// Covered, in the sandbox's own mount namespace, to hold what is being built.
const STAGE: &str = "/tmp";
const EMPTY_FILE: &str = "/run/empty";
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Sources that root opened before it entered the namespaces. Whatever is missing is opened from inside.
#[derive(Default)]
pub struct Opened {
    /// They may lie below another user's private folder.
    read_only: HashMap<PathBuf, Tree>,
    /// Lower layers that belong to someone else, shown as the sandbox's own so that it can change its copy.
    lower: HashMap<PathBuf, Tree>,
}

impl Opened {
    pub fn as_root(mounts: &Mounts, user: (u32, u32)) -> Self {
        use std::os::unix::fs::MetadataExt;
        let mut opened = Self::default();
        for mount in &mounts.extra {
            match &mount.source {
                Source::ReadOnly(path) => {
                    opened.read_only.extend(Tree::open(path, READ_ONLY).ok().map(|tree| (path.clone(), tree)));
                }
                Source::CopyOnWrite(layers) => {
                    let foreign = layers.lower.iter().filter(|path| path.metadata().is_ok_and(|it| it.uid() != user.0));
                    opened
                        .lower
                        .extend(foreign.filter_map(|path| Some((path.clone(), Tree::owned_by(path, user).ok()?))));
                }
                _ => {}
            }
        }
        opened
    }
}

/// A source that is open.
enum Part {
    Tree(Tree),
    Overlay { lower: Vec<Lower>, upper: OwnedFd, work: OwnedFd },
    Link(PathBuf),
    Hidden,
}

enum Lower {
    Folder(OwnedFd),
    Mapped(Tree),
}

pub fn build(plan: &Plan, mut opened: Opened) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).doing("making mounts private")?;
    rustix::process::umask(0o022.into());
    let workspace = Mount { target: WORKSPACE.into(), source: Source::CopyOnWrite(plan.mounts.workspace.clone()) };
    let mut parts = Vec::new();
    for Mount { target, source } in plan.system.iter().chain([&workspace]).chain(&plan.mounts.extra) {
        parts.push((
            target,
            open(source, &mut opened).doing(format_args!("opening what goes at {}", target.display()))?,
        ));
    }
    let kvm = plan.machine.as_ref().and_then(|machine| machine.kvm_group).map(|_| "kvm");
    let devices = ["null", "zero", "full", "random", "urandom", "tty"].into_iter().chain(kvm);
    let devices = devices.map(|name| format!("/dev/{name}")).map(|path| Ok((Tree::open(&path, DEVICE)?, path)));
    let devices = devices.collect::<io::Result<Vec<_>>>().doing("opening devices")?;
    become_agent().doing("becoming the sandbox's user")?;

    mount::mount("tmpfs", STAGE, "tmpfs", PLAIN, None).doing("mounting a tmpfs")?;
    let mut stage = (0..).map(|number| format!("{STAGE}/{number}"));
    for (target, part) in &mut parts {
        if let Part::Overlay { lower, upper, work } = part {
            let overlay = overlay(std::mem::take(lower), upper, work, &mut stage);
            *part = Part::Tree(overlay.doing(format_args!("mounting an overlay for {}", target.display()))?);
        }
    }
    // The kernel allows a new /proc only while the old one is in sight.
    let proc = new_mount(&mut stage, "proc", "").and_then(|at| Tree::open(at, WRITABLE)).doing("mounting /proc")?;
    let size = format!("mode=755,size={}m,nr_inodes={}", plan.scratch_mb, 4096 + plan.scratch_mb * 64);
    new_mount(&mut stage, "tmpfs", &size).and_then(|root| change_root(&root)).doing("changing the root")?;

    furnish().doing("making the standard folders")?;
    for (target, part) in parts {
        attach(part, target).doing(format_args!("mounting {}", target.display()))?;
    }
    if plan.machine.is_some() {
        // Before /proc, through which a guest could reach QEMU's memory.
        Tree::open("/", 0).and_then(|root| root.attach(GUEST_ROOT)).doing("sharing the root with the guest")?;
    }
    proc.attach("/proc").doing("mounting /proc")?;
    devices.into_iter().try_for_each(|(device, path)| device.attach(path)).doing("mounting devices")?;
    let terminals = c"newinstance,ptmxmode=0666,max=64";
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, terminals).doing("mounting /dev/pts")
}

fn folder(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

fn open(source: &Source, opened: &mut Opened) -> io::Result<Part> {
    Ok(match source {
        Source::ReadOnly(path) => {
            Part::Tree(opened.read_only.remove(path).map_or_else(|| Tree::open(path, READ_ONLY), Ok)?)
        }
        Source::Writable(path) => Part::Tree(Tree::open(path, WRITABLE)?),
        Source::CopyOnWrite(Layers { lower, upper, .. }) if lower.is_empty() => {
            Part::Tree(Tree::open(upper, WRITABLE)?)
        }
        Source::CopyOnWrite(Layers { lower, upper, work }) => {
            let layer = |path| match opened.lower.remove(path) {
                Some(tree) => Ok(Lower::Mapped(tree)),
                None => folder(path).map(Lower::Folder),
            };
            let lower = lower.iter().map(layer).collect::<io::Result<_>>()?;
            Part::Overlay { lower, upper: folder(upper)?, work: folder(work)? }
        }
        Source::Link(to) => Part::Link(to.clone()),
        Source::Hidden => Part::Hidden,
    })
}

fn new_mount(stage: &mut impl Iterator<Item = String>, kind: &str, options: &str) -> io::Result<String> {
    let at = stage.next().unwrap_or_default();
    fs::create_dir(&at)?;
    mount::mount(kind, &at, kind, PLAIN, CString::new(options)?.as_c_str())?;
    Ok(at)
}

/// Layers are named by descriptor: that needs no right to their parents, no escaping, and few of the bytes allowed.
fn overlay(
    lower: Vec<Lower>,
    upper: &OwnedFd,
    work: &OwnedFd,
    stage: &mut impl Iterator<Item = String>,
) -> io::Result<Tree> {
    let layer = |layer| match layer {
        Lower::Folder(folder) => Ok(folder),
        Lower::Mapped(tree) => {
            let at = stage.next().unwrap_or_default();
            tree.attach(&at).and_then(|()| folder(at))
        }
    };
    let lower = lower.into_iter().map(layer).collect::<io::Result<Vec<_>>>()?;
    let names: Vec<_> = lower.iter().map(|layer| layer.as_raw_fd().to_string()).collect();
    let (names, upper, work) = (names.join(":"), upper.as_raw_fd(), work.as_raw_fd());
    chdir("/proc/self/fd")?;
    let options = format!("lowerdir={names},upperdir={upper},workdir={work},userxattr,index=off");
    Tree::open(new_mount(stage, "overlay", &options)?, WRITABLE)
}

fn change_root(root: &str) -> io::Result<()> {
    chdir(root)?;
    pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}

fn furnish() -> io::Result<()> {
    for folder in ["/etc", "/proc", "/dev/pts", "/dev/shm", "/tmp", "/var/tmp", "/run", HOME] {
        fs::create_dir_all(folder)?;
    }
    let files = [
        ("/etc/passwd", &*format!("agent:x:{AGENT}:{AGENT}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
        ("/etc/group", &format!("agent:x:{AGENT}:\nnogroup:x:65534:\n")),
        ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"),
        (EMPTY_FILE, ""),
    ];
    files.into_iter().try_for_each(|(path, text)| fs::write(path, text))?;
    let links = [
        ("/proc/self/fd", "/dev/fd"),
        ("/proc/self/fd/0", "/dev/stdin"),
        ("/proc/self/fd/1", "/dev/stdout"),
        ("/proc/self/fd/2", "/dev/stderr"),
        ("pts/ptmx", "/dev/ptmx"),
        ("/proc/self/mounts", "/etc/mtab"),
    ];
    links.into_iter().try_for_each(|(to, at)| symlink(to, at))
}

fn attach(part: Part, target: &Path) -> io::Result<()> {
    match part {
        Part::Tree(tree) => tree.attach(target),
        Part::Link(to) => {
            target.parent().map(fs::create_dir_all).transpose()?;
            symlink(to, target)
        }
        Part::Hidden if target.is_dir() => {
            Ok(mount::mount("tmpfs", target, "tmpfs", PLAIN | MountFlags::RDONLY, None)?)
        }
        Part::Hidden if target.exists() => Tree::open(EMPTY_FILE, READ_ONLY)?.attach(target),
        Part::Hidden | Part::Overlay { .. } => Ok(()),
    }
}
