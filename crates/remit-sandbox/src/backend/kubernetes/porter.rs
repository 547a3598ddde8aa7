//! The process in the pod that `kubectl exec` reaches. It joins the pilot to the helper, and carries files.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufReader, Read, Write},
    net::Shutdown,
    os::{fd::AsFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use remit_core::{Result, error::Doing};
use serde::{Deserialize, Serialize};

use super::{
    HOLD, arrive, ceiling_mb,
    files::{Receiver, Watched},
    link::{Frame, Link, Listener, Note},
};
use crate::{tools::FileTool, wire::Request};

/// Between replies, changes are sent this often, or as often as takes a twentieth of the time.
const TICK: Duration = Duration::from_millis(500);
/// Longer than a tick of the file system's clock, so that the first write to a loaded file shows.
const SETTLE: Duration = Duration::from_millis(25);

#[derive(Serialize, Deserialize)]
pub struct Orders {
    /// For each piece of cargo.
    pub writable: Vec<bool>,
    pub disk_mb: u64,
}

struct Porter {
    link: Link,
    helper: UnixStream,
    watched: Mutex<Watched>,
    /// Channels whose requests may change files.
    writing: Mutex<HashSet<u64>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn run() -> Result<()> {
    let orders: Orders = super::orders()?;
    let [_anchor, helper, mut last_words] = arrive::gather().doing("reaching the pod's containers")?;
    // This lets it read files whose owner has taken away every permission.
    arrive::own_namespaces()?;
    thread::spawn(move || io::copy(&mut last_words, &mut io::stderr()));
    carry(&orders, helper).doing("carrying the sandbox's files")
}

fn carry(orders: &Orders, helper: UnixStream) -> io::Result<()> {
    let link = Link::new(io::stdout().as_fd().try_clone_to_owned()?);
    let mut from = BufReader::new(Listener(io::stdin().as_fd().try_clone_to_owned()?));
    let ceiling = ceiling_mb(orders.disk_mb);
    let roots: BTreeMap<_, _> = (0..orders.writable.len()).map(|n| (n, Path::new(HOLD).join(n.to_string()))).collect();
    if !unload(&mut from, roots.clone(), ceiling)? {
        return link.note(&Note::End, &[]);
    }
    thread::sleep(SETTLE);
    let watched = Watched::new(roots.into_iter().filter(|(n, _)| orders.writable[*n]).collect(), ceiling)?;
    let porter = Porter { link, helper, watched: Mutex::new(watched), writing: Mutex::default() };
    let leave = |outcome: io::Result<()>| {
        if let Err(cause) = &outcome {
            eprintln!("{cause}");
        }
        std::process::exit(outcome.is_err().into())
    };
    thread::scope(|scope| {
        scope.spawn(|| leave(porter.tick()));
        scope.spawn(|| porter.upward().map_err(|cause| leave(Err(cause))));
        leave(porter.downward(from))
    })
}

/// Returns whether all of the cargo came.
fn unload(mut from: impl Read, roots: BTreeMap<usize, PathBuf>, ceiling_mb: u64) -> io::Result<bool> {
    let mut files = Receiver::new(roots, false, ceiling_mb);
    loop {
        let frame = Frame::read(&mut from)?;
        match frame.note()? {
            Some(Note::Entry(piece, path, entry)) => files.entry(piece, path.as_ref(), entry)?,
            Some(Note::Data) => files.data(frame.body())?,
            Some(Note::Beat) => {}
            last => return Ok(matches!(last, Some(Note::Loaded))),
        }
    }
}

impl Porter {
    fn send_changes(&self) -> io::Result<()> {
        lock(&self.watched).send_changes(&mut |note, body| self.link.note(note, body))
    }

    /// Lets the server see what long commands write, and hold them to the disk limit.
    fn tick(&self) -> io::Result<()> {
        let mut pause = TICK;
        loop {
            thread::sleep(pause);
            let began = Instant::now();
            self.send_changes()?;
            pause = (20 * began.elapsed()).clamp(TICK, 60 * TICK);
        }
    }

    /// Returns when the pilot has gone. Leaving any sooner would stop the container with output still on its way.
    fn downward(&self, mut from: impl Read) -> io::Result<()> {
        while let Ok(frame) = Frame::read(&mut from) {
            match frame.note()? {
                Some(Note::End) => drop(self.helper.shutdown(Shutdown::Write)),
                Some(_) => {}
                None => {
                    if frame.message().is_ok_and(|request| may_write(&request)) {
                        lock(&self.writing).insert(frame.channel);
                    }
                    let _ = (&self.helper).write_all(frame.bytes());
                }
            }
        }
        Ok(())
    }

    fn upward(&self) -> io::Result<()> {
        let mut from = BufReader::new(&self.helper);
        while let Ok(frame) = Frame::read(&mut from) {
            // Channel 0 has the reports on background jobs.
            if lock(&self.writing).remove(&frame.channel) || frame.channel == 0 {
                self.send_changes()?;
            }
            self.link.pass(&frame)?;
        }
        self.send_changes().and_then(|()| self.link.note(&Note::End, &[]))
    }
}

fn may_write(request: &Request) -> bool {
    match request {
        Request::File { tool, .. } => matches!(tool, FileTool::Write(_) | FileTool::Edit(_)),
        Request::Bash { .. } | Request::Put { .. } | Request::Spawn { .. } | Request::KillJobs(_) => true,
        Request::Fetch { .. } | Request::Halt(_) | Request::Cancel | Request::Flow(_) => false,
    }
}
