//! The server, and what can go wrong under it: its process, its disk, its database and its clock.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use remit_testkit::{
    model::{Dialect, KEY_ENV, MockModel, Options},
    world::{Postgres, Server, World},
};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{
    outside::{Outside, SHOP_TOKEN},
    rig::Fault,
};
use crate::REMIT;

const MODEL_KEY: &str = "planted-model-key-91be";
const OWNER_TOKEN: &str = "planted-owner-token-0123456789abcdef";
const ADMIN_TOKEN: &str = "planted-admin-token-0123456789abcdef";

pub struct Machine {
    server: Option<Server>,
    disk: Option<Disk>,
    pub world: World,
    pub postgres: Option<Postgres>,
    outside: Outside,
    /// How many machines were lost, each with its data folder.
    lost: usize,
    ahead: SignedDuration,
    /// The days that the clock has shown.
    pub days: BTreeSet<i64>,
    /// The processes of servers that were killed.
    pub orphans: Vec<Process>,
    pub start_took: Duration,
}

/// With the time of its start, since ids are used again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process(u32, u64);

impl Process {
    fn living(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        (fields[0] != "Z").then(|| Self(pid, fields[19].parse().unwrap()))
    }

    pub fn is_alive(self) -> bool {
        Self::living(self.0) == Some(self)
    }

    /// Whether it is a launcher or a helper, and not a command.
    pub fn is_sandbox(self) -> bool {
        fs::read(format!("/proc/{}/cmdline", self.0)).is_ok_and(|line| line.starts_with(b"remit-sandbox"))
    }

    pub fn kill(self) -> bool {
        self.is_alive() && kill_process(Pid::from_raw(self.0 as i32).unwrap(), Signal::KILL).is_ok()
    }
}

impl Machine {
    pub fn start(outside: &Outside, dialect: Dialect, faults: &[Fault]) -> Self {
        let shared = std::env::var("REMIT_TEST_POSTGRES").ok();
        let postgres = (faults.contains(&Fault::Database) && shared.is_some()).then(Postgres::start);
        let (options, provider) =
            (Options { key: Some(MODEL_KEY.into()), record: false, ..Options::default() }, outside.clone());
        let mock = MockModel::start_with(options, move |request| provider.answer(request));
        let binary = std::env::var("REMIT_TEST_BINARY").unwrap_or(REMIT.to_owned());
        let mut world = World::on(binary, mock, dialect, postgres.as_ref().map(Postgres::url).or(shared));

        world.configure("allow_private_hosts = [\"127.0.0.1\"]");
        outside.notes().key_file = world.data().join("sealing.key").display().to_string();
        if faults.contains(&Fault::Stall) {
            let toml = fs::read_to_string(world.path("remit.toml")).unwrap();
            fs::write(world.path("remit.toml"), toml.replace("base_url", "idle_timeout_ms = 2000\nbase_url")).unwrap();
        }
        let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
        let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
        let (library, clock) = (library.expect("libfaketime, from scripts/install.sh"), world.path("clock"));
        let env = [
            (KEY_ENV, MODEL_KEY),
            ("REMIT_OWNER_TOKEN", OWNER_TOKEN),
            ("REMIT_ADMIN_TOKEN", ADMIN_TOKEN),
            ("REMIT_LISTEN", "127.0.0.1:0"),
            ("REMIT_LOG_LEVEL", "warn"),
            ("LD_PRELOAD", library.to_str().unwrap()),
            ("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("NO_FAKE_STAT", "1"),
        ];
        world.env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();

        let disk = faults.contains(&Fault::FullDisk).then(|| Disk::mount(world.data()));
        let (server, lost, ahead, days, orphans, start_took) = Default::default();
        let mut this =
            Self { server, disk, world, postgres, outside: outside.clone(), lost, ahead, days, orphans, start_took };
        this.move_clock(SignedDuration::ZERO);
        this.boot();
        this
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    pub fn disk(&self) -> &Disk {
        self.disk.as_ref().unwrap()
    }

    pub fn secrets(&self) -> Vec<String> {
        let data = self.disk.as_ref().map_or(self.world.data(), |disk| disk.path.clone());
        let key = fs::read_to_string(data.join("sealing.key")).unwrap();
        let planted = [MODEL_KEY, OWNER_TOKEN, ADMIN_TOKEN, SHOP_TOKEN, key.trim()].map(str::to_owned);
        planted.into_iter().chain(self.world.database_url()).collect()
    }

    pub fn processes(&self) -> Vec<Process> {
        self.server().descendants().into_iter().filter_map(Process::living).collect()
    }

    fn command(&self) -> Command {
        match &self.disk {
            Some(disk) => disk.enter(&self.world.command()),
            None if self.lost > 0 => self.world.replica_command(&format!("machine-{}", self.lost)),
            None => self.world.command(),
        }
    }

    pub fn boot(&mut self) {
        let began = Instant::now();
        let server = Server::start(self.command(), &self.world.data()).expect("the server to start");
        self.outside.notes().api = Some(server.with_token(OWNER_TOKEN));
        (self.server, self.start_took) = (Some(server), began.elapsed());
    }

    pub fn kill(&mut self) {
        self.orphans.extend(self.processes());
        self.orphans.extend(self.server().nursery().and_then(Process::living));
        self.outside.notes().api = None;
        let pid = self.server.take().unwrap().pid();
        clear_faketime(pid);
    }

    /// Starts a server, and kills it this much later, whether or not it is ready.
    pub fn kill_while_starting(&self, after: Duration) {
        let mut server = self.command().arg("serve").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(after);
        server.kill().and_then(|()| server.wait()).unwrap();
        clear_faketime(server.id());
    }

    /// The next server has nothing but the database, the blobs and the sealing key.
    pub fn lose(&mut self) {
        self.lost += 1;
    }

    /// Moves the clock that the server sees, and no other.
    pub fn move_clock(&mut self, by: SignedDuration) {
        self.note_day();
        self.ahead += by;
        fs::write(self.world.path("clock.new"), format!("{:+}\n", self.ahead.as_secs())).unwrap();
        fs::rename(self.world.path("clock.new"), self.world.path("clock")).unwrap();
        self.note_day();
    }

    pub fn note_day(&mut self) {
        self.days.insert((Timestamp::now() + self.ahead).as_second().div_euclid(86_400));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if self.server.is_some() {
            self.kill();
        }
    }
}

/// libfaketime removes these only from a process that exits.
fn clear_faketime(pid: u32) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        let _ = fs::remove_file(format!("/dev/shm/{name}_{pid}"));
    }
}

/// A small file system over the data folder, in a mount namespace that only the server shares.
pub struct Disk {
    holder: Child,
    /// The way to it from here.
    path: PathBuf,
}

impl Disk {
    fn mount(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        let as_user: &[&str] = if geteuid().is_root() { &[] } else { &["--map-current-user", "--keep-caps"] };
        let script = r#"mount -t tmpfs -o size=192m,nr_inodes=20000,mode=700 small "$0" && echo mounted && exec cat"#;
        let mut command = Command::new("unshare");
        command.args(as_user).args(["--mount", "sh", "-c", script]).arg(&folder);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert_eq!(said.map(Result::unwrap).as_deref(), Some("mounted"));
        Self { path: format!("/proc/{}/root{}", holder.id(), folder.display()).into(), holder }
    }

    fn enter(&self, inner: &Command) -> Command {
        let as_user: &[&str] = if geteuid().is_root() { &[] } else { &["--user", "--preserve-credentials"] };
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.holder.id().to_string(), "--mount"]).args(as_user).arg(inner.get_program());
        command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    /// Takes every free block, and if asked every free inode, without which no folder can be made either.
    pub fn fill(&self, inodes: bool) {
        let folder = self.path.join("filler");
        fs::create_dir(&folder).unwrap();
        let mut file = File::create(folder.join("blocks")).unwrap();
        for size in [1 << 20, 4096] {
            let zeros = vec![0; size];
            while file.write_all(&zeros).is_ok() {}
        }
        let mut names = (0..).map(|number| folder.join(format!("{number}")));
        while inodes && File::create(names.next().unwrap()).is_ok() {}
    }

    pub fn free(&self) {
        fs::remove_dir_all(self.path.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.holder.kill().and_then(|()| self.holder.wait());
    }
}
