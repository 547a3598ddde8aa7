//! Forks a launcher for each order from the server, and ends with the server. It never sees a plan, so no sandbox
//! inherits anything of another's.

use std::{
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use remit_core::{Result, error::Doing};
use rustix::{
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process, stdio, thread,
};

use super::{check, fork};

pub fn run() -> Result<()> {
    // SAFETY: nothing in this new process owns a descriptor above 2; any there were leaked by the server's parent.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).doing("closing inherited descriptors")?;
    // Away from the terminal: Ctrl-C is for the server, and commands must not type into it.
    process::setsid().doing("leaving the terminal")?;
    thread::set_name(c"remit-nursery").doing("taking a name")?;
    while let Some([stream, errors]) = next_order().doing("reading an order")? {
        match fork(libc::CLONE_PARENT) {
            Ok(Some(_)) => {}
            Ok(None) => return take_over(stream, errors).doing("opening the stream").and_then(|()| super::run()),
            Err(cause) => drop(rustix::io::write(errors, format!("starting a launcher: {cause}").as_bytes())),
        }
    }
    Ok(())
}

fn next_order() -> io::Result<Option<[OwnedFd; 2]>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(stdio::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let Some(RecvAncillaryMessage::ScmRights(ends)) = control.drain().next() else { return Ok(None) };
    Ok(Vec::from_iter(ends).try_into().ok())
}

/// Replaces all that leads to the nursery, and tells the server whom to wait for.
fn take_over(stream: OwnedFd, errors: OwnedFd) -> io::Result<()> {
    thread::set_name(c"remit-sandbox")?;
    stdio::dup2_stderr(errors)?;
    stdio::dup2_stdin(&stream)?;
    stdio::dup2_stdout(&stream)?;
    Ok(rustix::io::write(stream, &process::getpid().as_raw_pid().to_le_bytes()).map(drop)?)
}
