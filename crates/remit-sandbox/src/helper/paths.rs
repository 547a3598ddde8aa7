//! Acting on exactly the path that the gate judged.
//!
//! A path is first resolved, to ask about any link in it, and then opened one name at a time without following links.
//! A link that appears in between makes the call fail.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    path::{Component, Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rustix::{
    fs::{self, Access, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use crate::wire::{Links, Reply};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The path with every link replaced, whether or not the file at its end exists.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    fn follow(real: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
        for part in path.components() {
            // Links in /proc describe the process that reads them, which would be the helper, so they stay as they are.
            if part == Component::ParentDir && real.starts_with("/proc") {
                return Err(io::Error::other("it leads through /proc"));
            } else if part == Component::ParentDir {
                real.pop();
            } else if part != Component::CurDir {
                real.push(part);
                // Past this length a link could not be read, though the kernel would still follow it.
                if real.as_os_str().len() >= libc::PATH_MAX as usize {
                    return Err(Errno::NAMETOOLONG.into());
                }
                let Some(target) = real.read_link().ok().filter(|_| !real.starts_with("/proc")) else { continue };
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                real.pop();
                follow(real, &target, links)?;
            }
        }
        Ok(())
    }
    let mut real = PathBuf::new();
    follow(&mut real, path, &mut 0).map(|()| real)
}

/// The real path, if the gate has judged it.
pub fn judged(path: &str, links: &Links) -> Result<String, Reply> {
    let target = real(Path::new(path)).map_err(|cause| Reply::Failed(format!("{path}: {cause}")))?;
    let target = target.to_str().ok_or_else(|| Reply::Failed(format!("{path} leads to a name that is not UTF-8")))?;
    if target == path || links.iter().any(|(from, to)| from == path && to == target) {
        return Ok(target.to_owned());
    }
    Err(Reply::Link { path: path.to_owned(), target: target.to_owned() })
}

pub fn unjudged_redirection(paths: &[String], links: &Links) -> Option<Reply> {
    let own_stream = |path: &str| {
        let numbered = path.strip_prefix("/dev/fd/").is_some_and(|number| number.parse::<u32>().is_ok());
        numbered || ["/dev/stdin", "/dev/stdout", "/dev/stderr"].contains(&path)
    };
    paths.iter().filter(|path| !own_stream(path)).find_map(|path| judged(path, links).err())
}

/// Opens the folder that holds `path`, and returns it with the last name.
fn parent(path: &str, create: bool) -> io::Result<(OwnedFd, &str)> {
    // Through /proc the helper would open its own memory and descriptors for the model.
    if Path::new(path).starts_with("/proc") {
        return Err(io::Error::other("only Bash can use /proc"));
    }
    let (folders, name) = path.rsplit_once('/').unwrap_or_default();
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = fs::open("/", flags, Mode::empty())?;
    for name in folders.split('/').skip(1) {
        folder = match fs::openat(&folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => {
                fs::mkdirat(&folder, name, 0o777.into())
                    .or_else(|e| if e == Errno::EXIST { Ok(()) } else { Err(e) })?;
                fs::openat(&folder, name, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok((folder, if name.is_empty() { "." } else { name }))
}

fn regular(mode: u32) -> io::Result<()> {
    match FileType::from_raw_mode(mode) {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(io::Error::other("it is a folder; Glob lists the files in one")),
        FileType::Symlink => Err(io::Error::other("it is a symbolic link")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

pub fn open(path: &str) -> io::Result<File> {
    Opener::default().open(path)
}

/// Keeps the folder of the last file open, since a search's next file is usually beside it.
#[derive(Default)]
pub struct Opener(Option<(String, OwnedFd)>);

impl Opener {
    pub fn open(&mut self, path: &str) -> io::Result<File> {
        let (folders, name) = path.rsplit_once('/').unwrap_or_default();
        // At the root, `parent` must see the name too.
        let (kept, name) = match self.0.take().filter(|(known, _)| known == folders && !folders.is_empty()) {
            Some(kept) => (kept, name),
            None => parent(path, false).map(|(folder, name)| ((folders.to_owned(), folder), name))?,
        };
        // Without NONBLOCK, opening a FIFO waits for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = fs::openat(&self.0.insert(kept).1, name, flags, Mode::empty())?;
        regular(fs::fstat(&file)?.st_mode)?;
        Ok(file.into())
    }
}

/// Writes beside the file and renames, so that a full disk or a kill leaves the old content whole.
pub fn replace(path: &str, bytes: &[u8]) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let (folder, name) = parent(path, true)?;
    let old = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    if let Some(old) = &old {
        regular(old.st_mode)?;
        fs::accessat(&folder, name, Access::WRITE_OK, AtFlags::empty())?;
    }
    let draft = format!(".remit-draft-{}", DRAFTS.fetch_add(1, Relaxed));
    let _ = fs::unlinkat(&folder, &draft, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(&folder, &draft, flags, 0o666.into())?);
    let written = file.write_all(bytes).and_then(|()| {
        old.map(|old| fs::fchmod(&file, Mode::from_raw_mode(old.st_mode))).transpose()?;
        Ok(fs::renameat(&folder, &draft, &folder, name)?)
    });
    written.inspect_err(|_| _ = fs::unlinkat(&folder, &draft, AtFlags::empty()))
}
