//! What the helper gives up before it runs anything. Every command inherits it.

use std::{collections::BTreeMap, path::PathBuf};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};
use remit_core::{Result, error::Doing};
use rustix::{
    process::{self, DumpableBehavior, Gid, Resource, Rlimit, Uid},
    thread::{self, CapabilitySet, CapabilitySets},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::{mounts::AGENT, wire::Setup};

/// Commands give way to the server when processors are short.
const NICENESS: i32 = 5;

/// Returns whether Landlock holds.
pub fn apply(setup: &Setup) -> Result<bool> {
    limit(setup).doing("setting resource limits")?;
    drop_privileges().doing("dropping privileges")?;
    let landlock = setup.writable.as_deref().map_or(Ok(false), confine_writes).doing("applying Landlock")?;
    filter_calls().doing("applying the seccomp filter")?;
    Ok(landlock)
}

fn limit(setup: &Setup) -> rustix::io::Result<()> {
    let limits = &setup.limits;
    let lower = |resource, soft: u64, hard: u64| {
        let most = process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
        process::setrlimit(resource, Rlimit { current: Some(soft.min(most)), maximum: Some(hard.min(most)) })
    };
    lower(Resource::Core, 0, 0)?;
    lower(Resource::Nofile, 16_384, 65_536)?;
    lower(Resource::Cpu, limits.cpu_seconds, limits.cpu_seconds + 1)?;
    lower(Resource::Fsize, limits.disk_mb << 20, limits.disk_mb << 20)?;
    if setup.memory_rlimit {
        // Not the address space, of which Node, Go and Java reserve far more than they use.
        lower(Resource::Data, limits.memory_mb << 20, limits.memory_mb << 20)?;
    }
    if setup.process_rlimit {
        lower(Resource::Nproc, limits.processes, limits.processes)?;
    }
    process::umask(0o022.into());
    give_way()
}

pub fn give_way() -> rustix::io::Result<()> {
    process::setpriority_process(None, process::getpriority_process(None)?.max(NICENESS))
}

fn drop_privileges() -> rustix::io::Result<()> {
    if process::geteuid().is_root() {
        thread::set_thread_groups(&[])?;
        thread::set_thread_gid(Gid::from_raw(AGENT))?;
        thread::set_thread_uid(Uid::from_raw(AGENT))?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    thread::set_no_new_privs(true)?;
    // Commands share the helper's user. This keeps them from tracing it or opening its memory and descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

fn confine_writes(writable: &[PathBuf]) -> Result<bool, landlock::RulesetError> {
    let abi = ABI::V9;
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(abi)))?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

/// Closes the parts of the kernel that builds do not need and that escapes have used. The calls answer `ENOSYS`, on
/// which programs fall back: from `clone3`, whose flags a filter cannot see, to `clone`, and from io_uring to threads.
fn filter_calls() -> Result<(), seccompiler::Error> {
    use libc::*;
    #[rustfmt::skip]
    let closed = [
        SYS_unshare, SYS_setns, SYS_clone3, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree,
        SYS_move_mount, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_open_by_handle_at,
        SYS_add_key, SYS_request_key, SYS_keyctl, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_io_uring_setup,
        SYS_io_uring_enter, SYS_io_uring_register, SYS_syslog, SYS_quotactl, SYS_fanotify_init, SYS_init_module,
        SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon, SYS_swapoff, SYS_acct,
    ];
    let first = |test, value: c_int| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64);
    let new_user = first(SeccompCmpOp::MaskedEq(CLONE_NEWUSER as u64), CLONE_NEWUSER)?;
    let mut rules = BTreeMap::from([(SYS_clone, vec![SeccompRule::new(vec![new_user])?])]);
    // Some families, such as vsock, reach past a network namespace.
    let others = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| first(SeccompCmpOp::Ne, family));
    let others = SeccompRule::new(others.into_iter().collect::<Result<_, _>>()?)?;
    rules.extend([SYS_socket, SYS_socketpair].map(|call| (call, vec![others.clone()])));
    let arch = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32), arch)?;
    seccompiler::apply_filter(&[refuse(&closed), filter.try_into()?].concat())
}

/// The head of a filter, with one instruction for each call where the library takes five. The kernel's work on a
/// filter is part of every start, and grows with its length.
fn refuse(calls: &[libc::c_long]) -> BpfProgram {
    use libc::*;
    /// The x32 calls pass the check of the architecture, under numbers from here up.
    const X32: u32 = 0x4000_0000;
    let op = |code: u32, k, jt: usize| seccompiler::sock_filter { code: code as u16, k, jt: jt as u8, jf: 0 };
    let tests = calls.iter().map(|call| (BPF_JEQ, *call as u32)).chain([(BPF_JGE, X32)]);
    let mut head = vec![op(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    // Each jumps to the refusal, over the later tests and over the jump that passes the refusal by.
    head.extend(tests.enumerate().map(|(at, (test, call))| op(BPF_JMP | test, call, calls.len() - at + 1)));
    head.extend([op(BPF_JMP | BPF_JA, 1, 0), op(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS as u32, 0)]);
    head
}
