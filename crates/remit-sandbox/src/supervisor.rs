//! The task that owns a sandbox's stream and child process. Closing the stream is what kills a sandbox, so the kernel
//! does the same when the server dies.

use std::{
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use remit_core::{Error, Result, error::Doing};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixStream, unix::pipe},
    process::Command,
    sync::mpsc,
    time::timeout,
};

use crate::{
    Doors,
    backend::{Origin, nursery::Launcher},
    connection::Connection,
    disk,
};

/// How long a child has to end by itself, where it may not see the stream close.
const LAST_CHANCE: Duration = Duration::from_secs(2);
const EMPTYING: Duration = Duration::from_secs(60);

pub struct Supervisor {
    pub connection: Arc<Connection>,
    pub frames: mpsc::Receiver<Vec<u8>>,
    pub doors: Option<Arc<dyn Doors>>,
    pub written: Vec<PathBuf>,
    pub disk_mb: u64,
    pub remove: Option<Command>,
    pub cgroups: Vec<PathBuf>,
    /// Whether the child is a launcher whose sandbox is not yet ready. One that hangs then never sees the stream close.
    pub launching: Arc<AtomicBool>,
}

enum Child {
    Program(tokio::process::Child),
    Launcher(Launcher),
}

impl Child {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Program(child) => child.wait().await,
            Self::Launcher(launcher) => launcher.wait().await,
        }
    }

    fn kill(&mut self) -> io::Result<()> {
        match self {
            Self::Program(child) => child.start_kill(),
            Self::Launcher(launcher) => launcher.kill(),
        }
    }
}

impl Supervisor {
    /// `patience` is how long the caller waits for the sandbox to be ready.
    pub fn start(self, origin: Origin, patience: Duration) -> Result<()> {
        let (mut stream, errors, theirs) = ends().doing("making the sandbox's stream")?;
        match origin {
            Origin::Program(mut command) => {
                let [theirs, stderr] = theirs;
                let child = theirs.try_clone().and_then(|it| command.stdin(it).stdout(theirs).stderr(stderr).spawn());
                let child = child.doing(format!("running {}", command.as_std().get_program().display()))?;
                tokio::spawn(self.run(stream, errors, Ok(Child::Program(child))))
            }
            Origin::Nursery(nursery) => tokio::spawn(async move {
                let launcher = nursery.launch(&mut stream, theirs, patience).await;
                self.run(stream, errors, launcher.map(Child::Launcher)).await;
            }),
        };
        Ok(())
    }

    async fn run(self, mut stream: UnixStream, errors: pipe::Receiver, child: io::Result<Child>) {
        let Self { connection, mut frames, doors, written, disk_mb, remove, cgroups, launching } = self;
        let serve = async {
            let mut child = match child {
                Ok(child) => child,
                Err(cause) => {
                    drop((stream, frames));
                    return (Err(cause), None);
                }
            };
            let (from, mut to) = stream.split();
            let write = async {
                while let Some(frame) = frames.recv().await {
                    to.write_all(&frame).await?;
                }
                Ok(())
            };
            let outcome: io::Result<()> = tokio::select! {
                outcome = connection.receive(from, doors.as_deref()) => outcome,
                outcome = write => outcome,
                never = disk::watch(&connection, written, disk_mb) => match never {},
                () = connection.kill.notified() => Ok(()),
            };
            drop((stream, frames));
            if (remove.is_some() || launching.load(Ordering::Relaxed))
                && timeout(LAST_CHANCE, child.wait()).await.is_err()
            {
                if let Some(mut remove) = remove {
                    let _ = remove.output().await;
                }
                let _ = child.kill();
            }
            (outcome, child.wait().await.ok())
        };
        let ((outcome, status), said) = tokio::join!(serve, last_words(Some(errors)));
        // A launcher that was killed has left these. Each is busy until the last of its processes has gone.
        for group in cgroups {
            let emptied = async {
                while std::fs::remove_dir(&group).is_err_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy) {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = timeout(EMPTYING, emptied).await;
        }
        connection.close(Error::unavailable(match (outcome, status) {
            (Ok(()), _) => "the sandbox was stopped".to_owned(),
            (Err(broken), _) if broken.kind() == io::ErrorKind::InvalidData => format!("the sandbox ended: {broken}"),
            (Err(_), _) if !said.is_empty() => format!("the sandbox ended: {said}"),
            (Err(_), Some(status)) => format!("the sandbox ended ({status})"),
            (Err(cause), None) => format!("the sandbox ended: {cause}"),
        }));
    }
}

/// Our ends of the stream and of standard error, and then the child's.
fn ends() -> io::Result<(UnixStream, pipe::Receiver, [OwnedFd; 2])> {
    let ((ours, theirs), (errors, stderr)) = (std::os::unix::net::UnixStream::pair()?, io::pipe()?);
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, pipe::Receiver::from_owned_fd(errors.into())?, [theirs.into(), stderr.into()]))
}

/// Reads a program's errors to their end, and keeps the last of them.
pub async fn last_words(stderr: Option<impl tokio::io::AsyncRead + Unpin>) -> String {
    const KEPT: usize = 2000;
    let mut said = Vec::new();
    if let Some(mut stderr) = stderr {
        while stderr.read_buf(&mut said).await.is_ok_and(|read| read > 0) {
            said.drain(..said.len().saturating_sub(KEPT));
        }
    }
    String::from_utf8_lossy(&said).trim().replace(|c: char| c.is_control() && c != '\n', "")
}
