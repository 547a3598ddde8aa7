//! Presence on one machine. Each process keeps `ID.lock` locked and reads signals from the pipe `ID.pipe`.

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use remit_core::{Result, error::Doing, id::ProcessId};
use rustix::fs::{CWD, Mode, OFlags};

use crate::{Signal, signal::Listener, workers::spawn};

/// A write this small is never interleaved with another's.
const SIGNALS_PER_WRITE: usize = 512 / Signal::SIZE;
/// A reader that finds this much waiting has fallen so far behind that writers may have dropped signals.
const BACKLOG: usize = 240 * Signal::SIZE;

pub(crate) struct Folder(Arc<Shared>);

struct Shared {
    path: PathBuf,
    me: ProcessId,
    listener: Listener,
    peers: Mutex<HashMap<ProcessId, File>>,
    /// Ours, kept open so that reading it never meets an end.
    pipe: File,
    _lock: File,
}

impl Folder {
    pub(super) fn join(path: PathBuf, me: ProcessId, listener: Listener) -> Result<Self> {
        let enter = || -> io::Result<_> {
            fs::create_dir_all(&path)?;
            rustix::fs::mkfifoat(CWD, file(&path, me, "pipe"), Mode::RUSR | Mode::WUSR)?;
            let pipe = File::options().read(true).write(true).open(file(&path, me, "pipe"))?;
            // Locked before it has its name, so that nobody sees it free.
            let lock = tempfile::NamedTempFile::new_in(&path)?;
            lock.as_file().lock()?;
            Ok((File::open(file(&path, me, "pipe"))?, pipe, lock.persist(file(&path, me, "lock"))?))
        };
        let (inbox, pipe, _lock) = enter().doing(format_args!("registering in {}", path.display()))?;
        let shared = Arc::new(Shared { path, me, listener, peers: Mutex::default(), pipe, _lock });
        shared.meet().doing("looking for other Remit processes")?;
        let weak = Arc::downgrade(&shared);
        spawn("store-signals", move || listen(inbox, weak))?;
        shared.tell(&[Signal::Resync]);
        Ok(Self(shared))
    }

    pub(super) fn tell(&self, signals: &[Signal]) {
        self.0.tell(signals);
    }

    pub(super) fn is_alive(&self, process: ProcessId) -> Result<bool> {
        self.0.held_lock(process).map(|lock| lock.is_some()).doing("checking another process's lock")
    }
}

impl Shared {
    fn peers(&self) -> MutexGuard<'_, HashMap<ProcessId, File>> {
        self.peers.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn tell(&self, signals: &[Signal]) {
        for mut pipe in self.peers().values() {
            for chunk in signals.chunks(SIGNALS_PER_WRITE) {
                // A full pipe is a stalled peer, which must not stall us. It will see its backlog and resync.
                let _ = pipe.write(&chunk.iter().flat_map(|signal| signal.encode()).collect::<Vec<_>>());
            }
        }
    }

    /// The lock file of a living process. A dead one's files are cleared away.
    fn held_lock(&self, process: ProcessId) -> io::Result<Option<File>> {
        let lock = match File::open(file(&self.path, process, "lock")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match lock.try_lock_shared() {
            Err(TryLockError::WouldBlock) => return Ok(Some(lock)),
            free => free?,
        }
        remove(&self.path, process);
        Ok(None)
    }

    /// Opens the pipe of each new peer and waits on its lock, which tells of its death without polling.
    fn meet(self: &Arc<Self>) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            let Some(peer) = name.to_str().and_then(|name| name.strip_suffix(".lock")?.parse().ok()) else { continue };
            if peer == self.me || self.peers().contains_key(&peer) {
                continue;
            }
            let Some(lock) = self.held_lock(peer)? else { continue };
            // Open for reading too, so that writing to a dead peer raises no SIGPIPE.
            let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let Ok(pipe) = rustix::fs::open(file(&self.path, peer, "pipe"), flags, Mode::empty()) else { continue };
            self.peers().insert(peer, pipe.into());
            let weak = Arc::downgrade(self);
            spawn("store-peer", move || {
                if let (Ok(()), Some(shared)) = (lock.lock_shared(), weak.upgrade()) {
                    shared.peers().remove(&peer);
                    // It may have committed something and never told of it.
                    (shared.listener)(Signal::Resync);
                }
            })
            .map_err(io::Error::other)?;
            // It has missed whatever we committed before we knew of it.
            self.tell(&[Signal::Resync]);
        }
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        remove(&self.path, self.me);
        let _ = self.pipe.write(&Signal::Resync.encode());
    }
}

fn listen(mut inbox: File, shared: Weak<Shared>) {
    let mut buffer = [0; BACKLOG];
    while let (Ok(length @ 1..), Some(shared)) = (inbox.read(&mut buffer), shared.upgrade()) {
        for signal in Signal::decode(&buffer[..length]).chain((length == BACKLOG).then_some(Signal::Resync)) {
            if signal == Signal::Resync
                && let Err(error) = shared.meet()
            {
                tracing::warn!(%error, "could not look for other Remit processes");
            }
            (shared.listener)(signal);
        }
    }
}

fn file(folder: &Path, process: ProcessId, extension: &str) -> PathBuf {
    folder.join(format!("{process}.{extension}"))
}

/// Several peers may clear the same dead process, so a missing file is no failure.
fn remove(folder: &Path, process: ProcessId) {
    for extension in ["pipe", "lock"] {
        let _ = fs::remove_file(file(folder, process, extension));
    }
}
