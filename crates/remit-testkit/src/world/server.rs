//! A running `remit serve`.

use std::{
    fs,
    io::{BufRead, BufReader},
    ops::Deref,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Api, until};

/// A child that is killed when this is dropped.
pub(super) struct Owned(pub(super) Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Dropping it is SIGKILL.
pub struct Server {
    api: Api,
    child: Owned,
    log: NamedTempFile,
    /// The admin plane, with its own token.
    pub admin: Api,
    /// The one-time link to the console, if it printed one.
    pub link: Option<String>,
}

impl Server {
    pub fn start(mut command: Command, data: &Path) -> Option<Self> {
        let log = NamedTempFile::new().expect("a temporary file");
        if !command.get_envs().any(|(name, _)| name == "REMIT_LISTEN") {
            command.env("REMIT_LISTEN", "127.0.0.1:0");
        }
        let mut child = Owned(
            command.arg("serve").stdout(Stdio::piped()).stderr(log.reopen().expect("our file")).spawn().expect("remit"),
        );
        let mut lines = BufReader::new(child.0.stdout.as_mut().expect("a pipe")).lines().map_while(Result::ok);
        let Some(url) = lines.find_map(|line| line.strip_prefix("Remit is listening on ").map(str::to_owned)) else {
            eprint!("{}", fs::read_to_string(&log).unwrap_or_default());
            return None;
        };
        let link = lines.next().and_then(|line| Some(line[line.find("http")?..].to_owned()));
        let [api, admin] = ["token", "admin-token"]
            .map(|file| Api::new(&url, fs::read_to_string(data.join(file)).unwrap_or_default().trim()));
        Some(Self { api, admin, link, child, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child.0), signal).expect("our child");
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.0.try_wait().expect("our child").is_some()
    }

    pub fn wait_for_exit(mut self) -> ExitStatus {
        until("the server to exit", || self.child.0.try_wait().expect("our child"))
    }

    /// Every process below the server, but for the nursery, which belongs to no task.
    pub fn descendants(&self) -> Vec<u32> {
        self.all_below().into_iter().filter(|pid| !is_nursery(*pid)).collect()
    }

    pub fn nursery(&self) -> Option<u32> {
        self.all_below().into_iter().find(|pid| is_nursery(*pid))
    }

    fn all_below(&self) -> Vec<u32> {
        let mut found = vec![self.pid()];
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
            let children: String =
                threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
            found.extend(children.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok()));
            next += 1;
        }
        found.split_off(1)
    }
}

/// Launchers are forks of it, so only its name tells it apart.
fn is_nursery(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "remit-nursery\n")
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}
