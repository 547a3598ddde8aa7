//! The real `remit` binary, on a data folder of its own, with a cleared environment and a mock model.
//!
//! With `REMIT_TEST_POSTGRES` set to a server's URL, each world has a database of its own there, and otherwise SQLite.

mod api;
mod bucket;
mod database;
mod postgres;
mod server;

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::runtime::Runtime;

use self::database::Database;
pub use self::{
    api::{Api, Reply, Stream},
    bucket::Bucket,
    postgres::{Postgres, free_port},
    server::Server,
};
use crate::model::{Dialect, MockModel};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

pub struct World {
    pub mock: MockModel,
    /// Variables that each command gets, beside the few that locate its data.
    pub env: Vec<(String, String)>,
    binary: PathBuf,
    dialect: Dialect,
    database: Option<Database>,
    folder: TempDir,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new(binary: impl Into<PathBuf>, mock: MockModel, dialect: Dialect) -> Self {
        Self::on(binary, mock, dialect, std::env::var("REMIT_TEST_POSTGRES").ok())
    }

    /// A world on the PostgreSQL server at this URL, or on SQLite.
    pub fn on(binary: impl Into<PathBuf>, mock: MockModel, dialect: Dialect, postgres: Option<String>) -> Self {
        let folder = tempfile::Builder::new().prefix("remit-test-").tempdir().expect("a temporary folder");
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).expect("our own folder");
        let database = postgres.map(|url| Database::create(&url));
        let world = Self { mock, env: Vec::new(), binary: binary.into(), dialect, database, folder };
        fs::create_dir(world.path("projects")).expect("our own folder");
        world.configure("");
        world
    }

    /// Writes the configuration again, with `extra` keys and tables. `projects` is always a workspace root.
    pub fn configure(&self, extra: &str) {
        let toml =
            format!("workspace_roots = [{:?}]\n{extra}\n{}", self.path("projects"), self.mock.toml(self.dialect));
        fs::write(self.path("remit.toml"), toml).expect("our own folder");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    pub fn database_url(&self) -> Option<String> {
        self.database.as_ref().map(Database::url)
    }

    /// Makes a folder under `projects` with these files.
    pub fn project(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        let project = self.path("projects").join(name);
        fs::create_dir_all(&project).expect("our own folder");
        for (name, text) in files {
            write(&project.join(name), text);
        }
        project
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.path("home"));
        command.env("REMIT_DATA", self.data()).env("REMIT_CONFIG", self.path("remit.toml"));
        command.envs(self.database_url().map(|url| ("REMIT_DATABASE", url))).envs(self.env.iter().cloned());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Ran {
        Ran::of(self.command().args(args), input)
    }

    pub fn serve(&self) -> Server {
        Server::start(self.command(), &self.data()).expect("the server to start")
    }

    /// The command of another machine on the same PostgreSQL: it has a data folder of its own, and shares only the
    /// sealing key and the blobs. Some server must have started before.
    pub fn replica_command(&self, name: &str) -> Command {
        let mut command = self.command();
        command.env("REMIT_DATA", self.path(name)).env("REMIT_SEALING_KEY_FILE", self.data().join("sealing.key"));
        if !self.env.iter().any(|(name, _)| name == "REMIT_BLOBS") {
            command.env("REMIT_BLOBS", format!("file://{}", self.data().join("blobs").display()));
        }
        command
    }

    pub fn replica(&self, name: &str) -> Server {
        Server::start(self.replica_command(name), &self.data()).expect("the replica to start")
    }

    /// A server that kills itself at the `point`th moment just before or after a commit. None if that was at its start.
    pub fn serve_until(&self, point: u64) -> Option<Server> {
        let mut command = self.command();
        command.env("REMIT_TEST_CRASH_AT", point.to_string());
        Server::start(command, &self.data())
    }

    /// Runs SQL behind Remit's back, and returns the first column of each row as text.
    pub fn sql(&self, sql: &str) -> Vec<String> {
        match &self.database {
            Some(database) => database.query(sql),
            None => database::query_sqlite(&self.data().join("remit.db"), sql),
        }
    }

    /// Whether `text` stands in the clear anywhere in the data folder or the database.
    pub fn stores_in_clear(&self, text: &str) -> bool {
        let in_files = Command::new("grep")
            .args(["-rqaF", "-D", "skip", "--", text])
            .arg(self.data())
            .status()
            .expect("grep")
            .success();
        in_files || self.database.as_ref().is_some_and(|database| database.holds(text))
    }
}

impl Ran {
    /// Runs a command to its end, which must come within [`PATIENCE`].
    pub fn of(command: &mut Command, input: &str) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().expect("a temporary file"));
        command
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().expect("our file"))
            .stderr(stderr.reopen().expect("our file"));
        let mut child = server::Owned(command.spawn().expect("the command to start"));
        // The command may end without reading its input.
        let _ = child.0.stdin.take().expect("a pipe").write_all(input.as_bytes());
        let code = until("a command to end", || child.0.try_wait().expect("our child")).code();
        let [stdout, stderr] =
            [stdout, stderr].map(|file| String::from_utf8_lossy_owned(fs::read(file).expect("our file")));
        Self { code, stdout, stderr }
    }

    /// Its output, if it exited with `code`.
    #[track_caller]
    pub fn expect(&self, code: i32) -> &str {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        &self.stdout
    }
}

/// Sets a command's wall clock, as libfaketime spells it: `@2030-01-01 12:00:00` in UTC, or `+2d`.
pub fn set_clock(command: &mut Command, time: &str) {
    let folders = fs::read_dir("/usr/lib").into_iter().flatten().flatten().map(|entry| entry.path());
    let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
    command.env("LD_PRELOAD", library.expect("libfaketime, from scripts/install.sh")).env("FAKETIME", time);
    command.env("TZ", "UTC").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1");
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().expect("a parent")).and_then(|()| fs::write(path, bytes)).expect("our own folder");
}

/// Waits until `found` gives something. Panics after [`PATIENCE`].
#[track_caller]
pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(2));
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(50));
    }
}

/// Waits for `future` on the harness's runtime, where any server that it starts goes on running.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
