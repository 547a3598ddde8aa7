//! Builds a sandbox from Linux namespaces. It has one thread, so it may fork freely.
//!
//! The launcher stays outside. It waits until the server's end of the stream closes, for whatever reason, then kills
//! the sandbox's first process, which takes the rest along, and removes the cgroups. Its child builds the file system
//! and becomes the helper.
#![allow(unsafe_code)]

pub mod nursery;
mod root;
mod tree;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::CommandExt,
    },
    process::{Command, Stdio},
};

use remit_core::{Error, Result, error::Doing};
use rustix::{
    event::{PollFd, PollFlags, poll},
    net::{AddressFamily, SocketType},
    process::{self, Gid, Pid, PidfdFlags, Signal, Uid, WaitOptions},
    thread,
};

use crate::{helper, mounts::AGENT, owner, plan::Plan, wire};

fn run() -> Result<()> {
    let stream = File::from(io::stdin().as_fd().try_clone_to_owned().doing("opening the stream")?);
    let (_, plan, _): (_, Plan, _) = wire::read(&stream).doing("reading the plan")?;
    let outcome = launch(&plan, stream);
    for group in &plan.cgroups {
        let _ = fs::remove_dir(&group.folder);
    }
    outcome
}

fn launch(plan: &Plan, stream: File) -> Result<()> {
    let cgroups: Vec<_> = plan.cgroups.iter().map(|group| group.create()).collect::<Result<_>>()?;
    let (uid, gid) = owner().unwrap_or((process::geteuid().as_raw(), process::getegid().as_raw()));
    let mut opened = root::Opened::default();
    if owner().is_some() {
        let groups: Vec<_> = plan.machine.iter().filter_map(|machine| machine.kvm_group).map(Gid::from_raw).collect();
        thread::set_thread_groups(&groups).doing("leaving root's groups")?;
        opened = root::Opened::as_root(&plan.mounts, (uid, gid));
    }
    let (mut mapped, mut tell_mapped) = io::pipe().doing("making a pipe")?;
    let namespaces = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS;
    let Some(child) = fork(namespaces | libc::CLONE_NEWNET | libc::CLONE_NEWUSER).doing("creating namespaces")? else {
        drop((tell_mapped, stream));
        let outcome = mapped.read_exact(&mut [0]).doing("waiting for the id maps");
        drop(mapped);
        let outcome = outcome.and_then(|()| enter(plan, cgroups, opened)).inspect_err(|error| eprintln!("{error}"));
        std::process::exit(outcome.is_err().into());
    };
    drop((mapped, cgroups, opened));
    let watched = map_ids(child, (AGENT, uid), (AGENT, gid)).doing("mapping user ids").and_then(|()| {
        tell_mapped.write_all(&[0]).doing("releasing the sandbox")?;
        let ended = process::pidfd_open(child, PidfdFlags::empty()).doing("watching the sandbox")?;
        let mut either = [PollFd::new(&ended, PollFlags::IN), PollFd::new(&stream, PollFlags::RDHUP)];
        rustix::io::retry_on_intr(|| poll(&mut either, None)).doing("watching the sandbox")?;
        Ok(either[1].revents().is_empty())
    });
    let _ = process::kill_process(child, Signal::KILL);
    // The first process is reaped only when all the others are gone.
    let status = process::waitpid(Some(child), WaitOptions::empty()).doing("waiting for the sandbox")?;
    match status.and_then(|(_, status)| status.terminating_signal()) {
        Some(signal) if watched? => {
            Err(Error::internal(format!("signal {signal} killed it; it may have run out of memory")))
        }
        _ => Ok(()),
    }
}

fn enter(plan: &Plan, cgroups: Vec<File>, opened: root::Opened) -> Result<()> {
    for mut members in cgroups {
        members.write_all(b"0").doing("joining a cgroup")?;
    }
    // SAFETY: a new cgroup namespace changes nothing that Rust relies on.
    check(unsafe { libc::unshare(libc::CLONE_NEWCGROUP) }.into()).doing("creating a cgroup namespace")?;
    root::build(plan, opened)?;
    raise_loopback().doing("raising loopback")?;
    rustix::system::sethostname(b"sandbox").doing("setting the host name")?;
    // After the change of user, which clears it.
    process::set_parent_process_death_signal(Some(Signal::KILL)).doing("tying the sandbox to its launcher")?;
    process::setsid().doing("starting a session")?;
    let Some(machine) = &plan.machine else { return helper::run() };
    thread::set_no_new_privs(true).and_then(|()| helper::confine::give_way()).doing("dropping privileges")?;
    // The guest's console takes QEMU's standard output, so that a failed boot can be explained.
    let stream = rustix::io::dup(io::stdin()).doing("handing the stream to QEMU")?;
    let mut qemu = Command::new(&machine.program);
    qemu.args(&machine.args).args(["-chardev", &format!("socket,id=stream,fd={}", stream.as_raw_fd())]);
    Err(qemu.stdin(Stdio::null()).stdout(io::stderr()).exec()).doing("running QEMU")
}

/// Under root, the child is still host root until here, which is how it opens folders below a private parent.
fn become_agent() -> rustix::io::Result<()> {
    let (uid, gid) = (Uid::from_raw(AGENT), Gid::from_raw(AGENT));
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)
}

/// Returns the child's id in the parent, and nothing in the child.
fn fork(flags: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = flags | libc::SIGCHLD;
    // SAFETY: without a stack this is `fork`, and the process has one thread, so the child inherits no held lock.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(pid as i32))
}

/// Each pair is an id inside and the id that it is outside.
fn map_ids(child: Pid, user: (u32, u32), group: (u32, u32)) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{child}/{file}"), text);
    write("setgroups", "deny")?;
    write("uid_map", &format!("{} {} 1", user.0, user.1))?;
    write("gid_map", &format!("{} {} 1", group.0, group.1))
}

pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and the call only reads it.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    check(outcome.into()).map(drop)
}

fn check(outcome: libc::c_long) -> io::Result<libc::c_long> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}
