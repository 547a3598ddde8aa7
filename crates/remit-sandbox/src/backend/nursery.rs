//! The server's side of the nursery: one process that forks each launcher. Loading this binary afresh would take a
//! third of a sandbox's start, and most of its memory.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::{Pid, Signal, WaitOptions, kill_process, waitpid},
};
use tokio::{
    io::AsyncReadExt,
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::NURSERY;

/// So few always fit in the socket.
const ORDERS: usize = 16;

/// Its process starts when first needed, and again if it has died.
pub struct Nursery {
    running: Mutex<Option<Running>>,
    orders: Semaphore,
}

struct Running {
    child: Child,
    socket: UnixStream,
}

/// A child of the server's, though the nursery forked it.
pub struct Launcher {
    pid: Pid,
    status: Option<ExitStatus>,
}

impl Nursery {
    pub fn new() -> Self {
        Self { running: Mutex::default(), orders: Semaphore::new(ORDERS) }
    }

    /// `theirs` is the other end of `stream`, and then the launcher's standard error. If the future is dropped, nobody
    /// reaps the launcher.
    pub async fn launch(
        &self,
        stream: &mut tokio::net::UnixStream,
        theirs: [OwnedFd; 2],
        patience: Duration,
    ) -> io::Result<Launcher> {
        let silent = |_| io::Error::other(format!("it did not answer in {} s", patience.as_secs()));
        let _turn = timeout(patience, self.orders.acquire()).await.map_err(silent)?;
        self.order(theirs)?;
        let said = timeout(patience, stream.read_i32_le()).await.inspect_err(|_| *self.running() = None);
        let pid = Pid::from_raw(said.map_err(silent)??).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Launcher { pid, status: None })
    }

    fn running(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn order(&self, ends: [OwnedFd; 2]) -> io::Result<()> {
        let (ends, mut running) = (ends.each_ref().map(AsFd::as_fd), self.running());
        running.take_if(|running| !matches!(running.child.try_wait(), Ok(None)));
        match &*running {
            Some(running) => running.send(&ends),
            None => running.insert(Running::start()?).send(&ends),
        }
    }
}

impl Running {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // This name finds the running binary even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("remit-sandbox").arg(NURSERY).env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        Ok(Self { child: command.spawn()?, socket })
    }

    fn send(&self, ends: &[BorrowedFd; 2]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(ends));
        Ok(sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT).map(drop)?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Launcher {
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        while self.status.is_none() {
            // A server that is out of descriptors must still reap.
            if self.end().await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
            let reaped = waitpid(Some(self.pid), WaitOptions::NOHANG)?;
            self.status = reaped.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
        }
        Ok(self.status.unwrap_or_default())
    }

    async fn end(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        #[allow(unsafe_code)]
        {
            let ended = rustix::process::pidfd_open(self.pid, rustix::process::PidfdFlags::NONBLOCK)?;
            // SAFETY: it owns the descriptor, which therefore stays open and the same.
            drop(unsafe { tokio::io::unix::AsyncFd::register(ended) }?.readable().await?);
        }
        Ok(())
    }

    /// Once it is reaped, its id may be another's.
    pub fn kill(&self) -> io::Result<()> {
        if self.status.is_some() { Ok(()) } else { Ok(kill_process(self.pid, Signal::KILL)?) }
    }
}
