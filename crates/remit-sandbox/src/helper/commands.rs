//! Shell commands, background jobs and piped programs.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, PipeReader, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{fs::FileExt, process::CommandExt},
    },
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    event::PollFlags,
    process::{WaitOptions, wait},
};

use super::{
    Event, Interest,
    output::{self, Clipped},
    processes, send,
};
use crate::{
    SandboxLimits,
    mounts::WORKSPACE,
    wire::{CHUNK, MAX_JOBS, Owner, Reply, Setup},
};

const LOGS: &str = "/tmp/remit-jobs";
/// How much of its log a job's report holds.
const REPORT_TAIL: u64 = 4000;
const KILLED: i32 = 128 + libc::SIGKILL;

pub struct Commands {
    shell: &'static str,
    env: BTreeMap<String, String>,
    limits: SandboxLimits,
    /// By process id, which is also the id of the process group.
    running: HashMap<i32, Running>,
    /// Output pipes. One outlives its command while a leftover child holds it, so that the child can go on writing.
    pipes: HashMap<i32, PipeReader>,
    jobs_started: u64,
}

struct Running {
    channel: u64,
    kind: Kind,
    /// When it is killed, and how long that is after its start.
    deadline: Option<(Instant, u64)>,
    killed_because: Option<String>,
}

enum Kind {
    Foreground(Clipped),
    Job { id: u64, owner: Owner, command: String, log: File },
    Piped,
}

impl Commands {
    pub fn new(setup: Setup) -> Self {
        let shell = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"].into_iter().find(|at| Path::new(at).exists());
        let shell = shell.unwrap_or("/bin/sh");
        let inherited = std::env::vars_os().filter(|_| setup.inherit_env);
        let inherited = inherited.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        // Container clients copy the host's proxy settings in, passwords and all. A kubelet names its cluster.
        let foreign = |name: &str| name.to_lowercase().ends_with("_proxy") || name.starts_with("KUBERNETES_");
        let inherited = inherited.filter(|(name, _)| !foreign(name));
        let env = inherited.chain([("SHELL".to_owned(), shell.to_owned())]).chain(setup.env).collect();
        Self { shell, env, limits: setup.limits, running: HashMap::new(), pipes: HashMap::new(), jobs_started: 0 }
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.pipes.iter().map(|(pid, pipe)| (Event::Output(*pid), pipe.as_fd(), PollFlags::IN))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.running.values().filter_map(|running| Some(running.deadline?.0)).min()
    }

    /// With an owner, it is a background job.
    pub fn bash(&mut self, channel: u64, script: &str, timeout_ms: u64, job_of: Option<Owner>) {
        let mut command = self.command(self.shell);
        command.args(["-c", "--", script]).stdin(Stdio::null());
        let started = match job_of {
            Some(owner) => self.background(channel, owner, command, script, timeout_ms),
            None => self.foreground(channel, command, timeout_ms),
        };
        if let Err(cause) = started {
            send(channel, &Reply::Failed(self.could_not_start("the command", &cause)), &[]);
        }
    }

    fn foreground(&mut self, channel: u64, mut command: Command, timeout_ms: u64) -> io::Result<()> {
        let (pipe, writer) = io::pipe()?;
        let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let output = Clipped::new(self.limits.output_bytes as usize);
        let pid = self.track(&child, channel, Kind::Foreground(output), Some(timeout_ms));
        self.pipes.insert(pid, pipe);
        Ok(rustix::io::ioctl_fionbio(&self.pipes[&pid], true)?)
    }

    fn background(
        &mut self,
        channel: u64,
        owner: Owner,
        mut command: Command,
        script: &str,
        timeout_ms: u64,
    ) -> io::Result<()> {
        if self.jobs().count() >= MAX_JOBS {
            return Err(io::Error::other(format!("{MAX_JOBS} background jobs already run")));
        }
        self.jobs_started += 1;
        let id = self.jobs_started;
        let path = format!("{LOGS}/{id}.log");
        std::fs::create_dir_all(LOGS)?;
        let _ = std::fs::remove_file(&path);
        let log = File::options().read(true).append(true).create_new(true).open(&path)?;
        let child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        let command = output::line(script.trim().lines().next().unwrap_or_default().as_bytes(), 200);
        let pid = self.track(&child, channel, Kind::Job { id, owner, command, log }, Some(timeout_ms));
        self.announce(None);
        let text = format!("Started job {id} (pid {pid}). Its output goes to {path}. To stop it: kill -- -{pid}");
        send(channel, &Reply::Text(text), &[]);
        Ok(())
    }

    /// Returns the helper's ends of standard input, output and error, unless the program could not start.
    pub fn spawn(&mut self, channel: u64, argv: &[String], env: Vec<(String, String)>) -> [Option<OwnedFd>; 3] {
        let program = argv.first().map_or("", String::as_str);
        let mut command = self.command(program);
        command.args(argv.iter().skip(1)).envs(env);
        match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => {
                self.track(&child, channel, Kind::Piped, None);
                [child.stdin.map(Into::into), child.stdout.map(Into::into), child.stderr.map(Into::into)]
            }
            Err(cause) => {
                send(channel, &Reply::Failed(self.could_not_start(&format!("{program:?}"), &cause)), &[]);
                [None, None, None]
            }
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(WORKSPACE).process_group(0);
        command
    }

    fn track(&mut self, child: &Child, channel: u64, kind: Kind, timeout_ms: Option<u64>) -> i32 {
        let pid = child.id() as i32;
        processes::offer_to_oom_killer(pid);
        let deadline = timeout_ms.and_then(|ms| Some((Instant::now().checked_add(Duration::from_millis(ms))?, ms)));
        self.running.insert(pid, Running { channel, kind, deadline, killed_because: None });
        pid
    }

    /// With no process to spare, the agent could not even run `kill`, so room is made for it.
    pub fn could_not_start(&mut self, what: &str, cause: &io::Error) -> String {
        if cause.kind() != io::ErrorKind::WouldBlock {
            return format!("Could not start {what}: {cause}");
        }
        let full = format!("the sandbox reached its limit of {} processes", self.limits.processes);
        self.kill_jobs(None, &full);
        // The killed count against the limit until they are reaped.
        let patience = Instant::now() + Duration::from_secs(2);
        while self.running.is_empty()
            && Instant::now() < patience
            && let Ok(reaped) = wait(WaitOptions::NOHANG)
        {
            if reaped.is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        format!("Could not start {what}: {full}. Background processes were killed; try again.")
    }

    /// Returns whether there may be more.
    pub fn read_output(&mut self, pid: i32) -> bool {
        let Some(pipe) = self.pipes.get_mut(&pid) else { return false };
        let mut chunk = [0; CHUNK];
        match pipe.read(&mut chunk) {
            Ok(0) => drop(self.pipes.remove(&pid)),
            Ok(read) => {
                if let Some(Running { kind: Kind::Foreground(output), .. }) = self.running.get_mut(&pid) {
                    output.push(&chunk[..read]);
                }
                return true;
            }
            Err(_) => {}
        }
        false
    }

    pub fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let signal = status.terminating_signal().map(|signal| 128 + signal);
            self.finish(pid.as_raw_pid(), status.exit_status().or(signal).unwrap_or(KILLED));
        }
    }

    fn finish(&mut self, pid: i32, status: i32) {
        // What the command wrote fits in its pipe, at most 1 MiB. Anything more is a leftover child's.
        (0..16).all(|_| self.read_output(pid));
        let Some(Running { channel, kind, killed_because, .. }) = self.running.remove(&pid) else { return };
        let failed = status != 0 || killed_because.is_some();
        let ending = killed_because.map_or_else(|| self.describe(status), |reason| format!("Killed: {reason}"));
        match kind {
            Kind::Foreground(output) => {
                let text = output.into_text();
                let reply = match (failed, text.is_empty()) {
                    (false, true) => Reply::Text("(no output)".to_owned()),
                    (false, false) => Reply::Text(text),
                    (true, true) => Reply::Failed(format!("[{ending}]")),
                    (true, false) => Reply::Failed(format!("{}\n[{ending}]", text.trim_end_matches('\n'))),
                };
                send(channel, &reply, &[]);
            }
            Kind::Job { id, owner, command, log } => {
                let tail = tail(&log).unwrap_or_default();
                let report = format!("Job {id} ({command}) ended. {ending}. The end of {LOGS}/{id}.log:\n{tail}");
                self.announce(Some((owner, report)));
            }
            Kind::Piped => send(channel, &Reply::Exited(status), &[]),
        }
    }

    fn describe(&self, status: i32) -> String {
        let SandboxLimits { memory_mb, cpu_seconds, disk_mb, .. } = self.limits;
        let cause = match status - 128 {
            libc::SIGKILL => format!(": killed, perhaps for passing the memory limit of {memory_mb} MB"),
            libc::SIGXCPU => format!(": it passed the CPU limit of {cpu_seconds} s"),
            libc::SIGXFSZ => format!(": a file passed the disk limit of {disk_mb} MB"),
            _ => String::new(),
        };
        format!("Exit status {status}{cause}")
    }

    fn jobs(&self) -> impl Iterator<Item = (i32, Owner)> {
        self.running.iter().filter_map(|(pid, running)| match running.kind {
            Kind::Job { owner, .. } => Some((*pid, owner)),
            _ => None,
        })
    }

    fn announce(&self, finished: Option<(Owner, String)>) {
        send(0, &Reply::Jobs { running: self.jobs().map(|(_, owner)| owner).collect(), finished }, &[]);
    }

    pub fn kill_overdue(&mut self) {
        for (pid, running) in &mut self.running {
            if let Some((_, ms)) = running.deadline.take_if(|(at, _)| *at <= Instant::now()) {
                running.killed_because = Some(format!("it timed out after {ms} ms"));
                processes::kill_family(*pid);
            }
        }
    }

    pub fn cancel(&self, channel: u64) {
        if let Some((pid, _)) = self.running.iter().find(|(_, running)| running.channel == channel) {
            processes::kill_family(*pid);
        }
    }

    /// Kills a child's jobs, or for the root all jobs and leftovers, and reports on the jobs before it returns.
    pub fn kill_jobs(&mut self, owner: Owner, reason: &str) {
        self.reap();
        let jobs: Vec<_> = self.jobs().filter(|(_, of)| owner.is_none() || *of == owner).map(|(pid, _)| pid).collect();
        if owner.is_some() {
            jobs.iter().copied().for_each(processes::kill_family);
        } else {
            let spared: Vec<_> = self.running.keys().copied().filter(|pid| !jobs.contains(pid)).collect();
            processes::kill_all_but(&spared);
        }
        for pid in jobs {
            self.running.entry(pid).and_modify(|job| job.killed_because = Some(reason.to_owned()));
            self.finish(pid, KILLED);
        }
    }

    pub fn halt(&mut self, reason: &str) {
        self.running.values_mut().for_each(|running| running.killed_because = Some(reason.to_owned()));
        processes::kill_all();
    }
}

fn tail(log: &File) -> io::Result<String> {
    let mut tail = [0; REPORT_TAIL as usize];
    let read = log.read_at(&mut tail, log.metadata()?.len().saturating_sub(REPORT_TAIL))?;
    Ok(output::text(&tail[..read]))
}
