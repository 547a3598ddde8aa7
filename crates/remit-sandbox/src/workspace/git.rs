//! Running the `git` program. It only ever reads the user's repository or Remit's own, never a task's.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_OUTPUT: u64 = 256 << 20;

pub struct Git {
    command: Command,
    settings: usize,
}

impl Git {
    /// With a clean environment, no configuration but the repository's own, no hooks and no network.
    pub fn new(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command.current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_ALLOW_PROTOCOL", ""),
        ]);
        Self { command, settings: 0 }
            .set("core.hooksPath", "/dev/null")
            .set("core.fsmonitor", "false")
            .set("gc.autoDetach", "false")
            .set("maintenance.autoDetach", "false")
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Passes on those of Remit's own variables that are set.
    pub fn inherit(mut self, names: &[&str]) -> Self {
        for name in names {
            match std::env::var_os(name) {
                Some(value) => self.command.env(name, value),
                None => self.command.env_remove(name),
            };
        }
        self
    }

    /// Settings travel in the environment, which other users cannot read as they can arguments.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        let number = self.settings;
        self.settings += 1;
        self.env(&format!("GIT_CONFIG_KEY_{number}"), key)
            .env(&format!("GIT_CONFIG_VALUE_{number}"), value)
            .env("GIT_CONFIG_COUNT", (number + 1).to_string())
    }

    /// Its output. `NotFound` means that git is not installed.
    pub fn run(self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.attempt(arguments, input)?.map_err(|said| io::Error::other(format!("git {}: {said}", arguments[0])))
    }

    pub fn text(self, arguments: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, b"")?).trim_end().to_owned())
    }

    /// The answer to a question that may have none.
    pub fn ask(self, arguments: &[&str]) -> io::Result<Option<String>> {
        Ok(self.attempt(arguments, b"")?.ok().map(|output| String::from_utf8_lossy(&output).trim_end().to_owned()))
    }

    fn attempt(mut self, arguments: &[&str], input: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
        self.command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.process_group(0).spawn()?;
        let group = Pid::from_child(&child);
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (mut output, mut said) = (Vec::new(), Vec::new());
        let (done, wait) = mpsc::channel::<()>();
        let late = std::thread::scope(|scope| {
            if input.is_empty() {
                drop(stdin);
            } else {
                scope.spawn(move || stdin.write_all(input));
            }
            let errors = scope.spawn(|| {
                stderr.by_ref().take(2048).read_to_end(&mut said)?;
                io::copy(&mut stderr, &mut io::sink())
            });
            let watchdog = scope.spawn(move || {
                wait.recv_timeout(TIME_LIMIT) == Err(mpsc::RecvTimeoutError::Timeout)
                    && kill_process_group(group, Signal::KILL).is_ok()
            });
            let read = stdout.take(MAX_OUTPUT).read_to_end(&mut output);
            let _ = errors.join();
            drop(done);
            read.map(|_| watchdog.join().unwrap_or(false))
        });
        let status = child.wait()?;
        if late? {
            return Err(io::Error::other(format!("git {} took over {} s", arguments[0], TIME_LIMIT.as_secs())));
        }
        if output.len() as u64 == MAX_OUTPUT {
            let problem = format!("the repository is too large: git's account of it is over {} MiB", MAX_OUTPUT >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        Ok(if status.success() {
            Ok(output)
        } else {
            Err(String::from_utf8_lossy(&said).trim().replace(char::is_control, " "))
        })
    }
}

/// The records of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}
