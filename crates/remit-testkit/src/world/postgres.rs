//! A PostgreSQL server of one test's own, to stop and restart.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::Ran;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    port: u16,
    password: String,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port").port()
}

fn user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

impl Postgres {
    pub fn start() -> Self {
        let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/lib.sh");
        let found = Ran::of(Command::new("bash").args(["-c", r#". "$0" && postgres_bin"#]).arg(library), "");
        let programs = found.expect(0).trim().into();
        let (folder, password) = (TempDir::new().expect("a folder"), format!("{:032x}", fastrand::u128(..)));
        let this = Self { programs, folder, port: free_port(), password };
        chown(this.folder.path(), user(), None).expect("our own folder");
        this.write("password", this.password.as_bytes());
        let options = "--username remit --auth password --pwfile password --encoding UTF8 --locale C --no-sync";
        this.run("initdb", &Vec::from_iter(options.split(' '))).expect(0);
        this.configure(&format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", this.port));
        this.resume();
        this
    }

    /// Without a database's name.
    pub fn url(&self) -> String {
        format!("postgres://remit:{}@127.0.0.1:{}", self.password, self.port)
    }

    /// One of its client programs, such as `psql`.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear();
        command
    }

    /// As after a crash: no checkpoint is written, and no client is warned.
    pub fn stop(&self) {
        self.run("pg_ctl", &["stop", "-m", "immediate"]).expect(0);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--wait", "--timeout", "120", "--log", "log"]).expect(0);
    }

    /// Starts again, offering TLS with this certificate and key.
    pub fn offer_tls(&self, certificate: &Path, key: &Path) {
        self.stop();
        for (name, from) in [("data/server.crt", certificate), ("data/server.key", key)] {
            self.write(name, &fs::read(from).expect("a PEM file"));
        }
        self.configure("ssl = on");
        self.resume();
    }

    fn configure(&self, lines: &str) {
        let so_far = fs::read_to_string(self.folder.path().join("data/postgresql.conf")).expect("our own folder");
        self.write("data/postgresql.conf", format!("{so_far}\n{lines}\n").as_bytes());
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.folder.path().join(name);
        fs::write(&path, bytes).and_then(|()| chown(&path, user(), None)).expect("our own folder");
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).expect("our own file");
    }

    fn run(&self, program: &str, args: &[&str]) -> Ran {
        let mut command = self.client(program);
        command.current_dir(&self.folder).args(["-D", "data"]).args(args);
        user().into_iter().for_each(|user| _ = command.uid(user).gid(user));
        Ran::of(&mut command, "")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "-m", "immediate"]);
    }
}
