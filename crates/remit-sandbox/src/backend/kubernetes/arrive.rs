//! The first process of each of the pod's containers. Each ends when the porter does, or if it never comes.
#![allow(unsafe_code)]

use std::{
    fs, io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    path::Path,
    time::{Duration, Instant},
};

use remit_core::{Error, Result, error::Doing};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{getegid, geteuid},
};

use super::{HOLD, SINGLE, role};
use crate::{
    Source,
    backend::{self, Program},
    helper,
    launcher::raise_loopback,
    mounts::AGENT,
    wire::VERSION,
};

/// The script that starts the helper in any image.
pub const START: &str = "/.remit/start";
/// Abstract sockets. They belong to the pod's network, which commands are not in.
const ANCHOR: &str = "remit-anchor";
const HELPER: &str = "remit-helper";
const PATIENCE: Duration = Duration::from_secs(120);

/// The init container: copies this program to where the sandbox has it, and makes what is to be mounted.
pub fn install() -> Result<()> {
    let (version, folders): (String, Vec<bool>) = super::orders()?;
    if version != VERSION {
        return Err(Error::internal(format!("`helper_image` has Remit {VERSION}, but the server is {version}")));
    }
    let program = Program::find(None)?;
    let write = || -> io::Result<()> {
        for mount in &program.mounts {
            if let Source::ReadOnly(file) = &mount.source {
                fs::copy(file, &mount.target)?;
            }
        }
        fs::write(START, format!("exec {}\n", program.argv.join(" ").replace(backend::HELPER, role::POD_HELPER)))?;
        for (number, is_folder) in folders.iter().enumerate() {
            let folder = Path::new(HOLD).join(number.to_string());
            fs::create_dir_all(&folder)?;
            if !is_folder {
                fs::write(folder.join(SINGLE), "")?;
            }
        }
        Ok(())
    };
    write().doing("installing the helper")
}

/// Keeps the porter's container alive.
pub fn anchor() -> Result<()> {
    let wait = || io::copy(&mut accept(&listen(ANCHOR)?)?, &mut io::sink());
    wait().map(drop).doing("waiting for the porter")
}

/// The sandbox's container. Its own output would go to the node's logs, so it takes its streams from the porter.
pub fn helper() -> Result<()> {
    let join = || -> io::Result<()> {
        let listener = listen(HELPER)?;
        let (stream, last_words) = (accept(&listener)?, accept(&listener)?);
        rustix::stdio::dup2_stdin(&stream)?;
        rustix::stdio::dup2_stdout(&stream)?;
        Ok(rustix::stdio::dup2_stderr(last_words)?)
    };
    join().doing("waiting for the porter")?;
    leave_network()?;
    helper::run()
}

/// The porter's ends: of the anchor, of the helper's stream, and of its standard error.
pub(super) fn gather() -> io::Result<[UnixStream; 3]> {
    let began = Instant::now();
    let connect = |name| loop {
        match UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?) {
            Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    };
    Ok([connect(ANCHOR)?, connect(HELPER)?, connect(HELPER)?])
}

fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    match poll(&mut [PollFd::new(listener, PollFlags::IN)], Timespec::try_from(PATIENCE).ok().as_ref())? {
        0 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(listener.accept()?.0),
    }
}

/// Moves this process, which has one thread, into user and network namespaces of its own.
pub(super) fn own_namespaces() -> Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let enter = || {
        // SAFETY: neither namespace changes anything that Rust relies on.
        if unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET) } < 0 {
            return Err(io::Error::last_os_error());
        }
        fs::write("/proc/self/uid_map", format!("{AGENT} {uid} 1"))?;
        // Not every runtime has this file. One that needs it refuses the next.
        let _ = fs::write("/proc/self/setgroups", "deny");
        fs::write("/proc/self/gid_map", format!("{AGENT} {gid} 1"))
    };
    enter().doing("leaving the pod's network, which needs user namespaces on the node")
}

/// A cluster may accept a NetworkPolicy and ignore it, so the helper leaves the pod's network, and checks that it has.
fn leave_network() -> Result<()> {
    let network = || fs::read_link("/proc/self/ns/net").doing("naming the network");
    let pods = network()?;
    own_namespaces()?;
    raise_loopback().doing("raising loopback")?;
    let routes = fs::read_to_string("/proc/self/net/route").doing("listing routes")?;
    if network()? == pods || routes.lines().skip(1).any(|route| route.split_whitespace().next() != Some("lo")) {
        return Err(Error::unavailable("the sandbox is still in the pod's network"));
    }
    Ok(())
}
