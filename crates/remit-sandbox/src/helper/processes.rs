//! Finding and killing processes in the sandbox.

use std::{
    collections::{HashMap, HashSet},
    io,
    os::fd::OwnedFd,
    sync::OnceLock,
};

use rustix::{
    event::{EventfdFlags, eventfd},
    process::{Pid, Signal, kill_process, kill_process_group},
};

static CHILD_ENDED: OnceLock<OwnedFd> = OnceLock::new();

/// Returns a descriptor that becomes readable when a child ends. A handler, unlike a blocked signal, does not pass
/// to commands.
#[allow(unsafe_code)]
pub fn watch_children() -> io::Result<&'static OwnedFd> {
    extern "C" fn note(_: libc::c_int) {
        if let Some(ended) = CHILD_ENDED.get() {
            let _ = rustix::io::write(ended, &1u64.to_ne_bytes());
        }
    }
    let ended = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    // SAFETY: the handler makes one raw system call and touches no lock or allocation. The other signals lose any
    // disposition that the server's own parent left them, such as `nohup`'s.
    unsafe {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::signal(libc::SIGCHLD, note as *const () as libc::sighandler_t);
    }
    Ok(CHILD_ENDED.get_or_init(|| ended))
}

/// Makes the kernel choose a command, not the helper, when memory runs out.
pub fn offer_to_oom_killer(pid: i32) {
    let _ = std::fs::write(format!("/proc/{pid}/oom_score_adj"), "1000");
}

/// Kills the group that `leader` started and its descendants, those in groups of their own too.
pub fn kill_family(leader: i32) {
    signal_group(leader, Signal::STOP);
    let all = list();
    let family = family(&all, &[leader]);
    all.iter().filter(|process| family.contains(&process.pid)).for_each(kill);
    signal_group(leader, Signal::KILL);
}

/// Kills everything but the families of these leaders.
pub fn kill_all_but(leaders: &[i32]) {
    if leaders.is_empty() {
        return kill_all();
    }
    let all = list();
    let spared = family(&all, leaders);
    all.iter().filter(|process| !spared.contains(&process.pid)).for_each(kill);
}

pub fn kill_all() {
    // The group of process 1 is spelled -1, which means every process but the caller.
    let _ = kill_process_group(Pid::INIT, Signal::KILL);
}

struct Process {
    pid: i32,
    parent: i32,
    group: i32,
}

fn list() -> Vec<Process> {
    let read = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok().filter(|pid| *pid > 1)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(1);
        Some(Process { pid, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn family(all: &[Process], leaders: &[i32]) -> HashSet<i32> {
    let mut kin: HashMap<i32, Vec<i32>> = HashMap::new();
    for process in all {
        kin.entry(process.parent).or_default().push(process.pid);
        kin.entry(process.group).or_default().push(process.pid);
    }
    let (mut family, mut next) = (HashSet::new(), leaders.to_vec());
    while let Some(pid) = next.pop() {
        family.insert(pid);
        next.extend(kin.remove(&pid).unwrap_or_default());
    }
    family
}

/// The group goes too, which catches children forked since the listing.
fn kill(process: &Process) {
    signal_group(process.group, Signal::KILL);
    let _ = Pid::from_raw(process.pid).map(|pid| kill_process(pid, Signal::KILL));
}

fn signal_group(group: i32, signal: Signal) {
    let _ = Pid::from_raw(group).filter(|group| !group.is_init()).map(|group| kill_process_group(group, signal));
}
