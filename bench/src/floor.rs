//! What a durable step costs on this machine before Remit does any work of its own.
//!
//! A floor is a bare loop with two things added: its tool runs in another process, as a sandbox's must, and it commits
//! to SQLite before each tool and each model call. Commits that wait together share a flush. It has no gate or budget,
//! it writes no JSON, and its requests are blanks of the same length as Remit's.
//!
//! With many tasks it is no strict bound, since another way to group commits may do a little better.

use std::{
    fs,
    hint::black_box,
    io::{self, Read, Write},
    mem,
    path::Path,
    process::{self, Command, Stdio},
    sync::{Condvar, Mutex},
    thread,
    time::Duration,
};

use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use remit_core::digest::Digest;
use rusqlite::{Connection, params};

use crate::{
    measure::own_path,
    quick::{Quick, Seen},
};

/// The argument that makes this program the other process.
pub const TOOL: &str = "--floor-tool";
/// The bytes of a usual burst of events, and of a short piece of content.
const BURST: usize = 800;
const CONTENT: usize = 240;

/// What each commit stores.
#[derive(Clone, Copy)]
pub enum Stores {
    /// The least that any durable design can.
    OneRow,
    /// Blanks in Remit's tables: a burst of events, a piece of content, and the rows of the task, its agent and its spend.
    Record,
    /// The same, once the burst is hashed as three links of a chain and the content is sealed. This floor also calls the
    /// model through Remit's HTTP library, and looks once through the JSON of each reply.
    Sealed,
}

impl Stores {
    pub const ALL: [Self; 3] = [Self::OneRow, Self::Record, Self::Sealed];

    pub fn name(self) -> &'static str {
        match self {
            Self::OneRow => "    floor, with one row in each commit",
            Self::Record => "    floor, with Remit's rows in each commit",
            Self::Sealed => "    floor, with those hashed and sealed, and with HTTP",
        }
    }
}

pub struct Floor {
    stores: Stores,
    /// Added to each flush.
    delay: Duration,
    batches: Mutex<Batches>,
    joined: Condvar,
    flushed: Condvar,
}

#[derive(Default)]
struct Batches {
    /// Whoever takes it commits for all who wait.
    database: Option<Connection>,
    /// Each is a task, and how many commits it has made.
    waiting: Vec<(usize, usize)>,
    /// How many tasks are running.
    tasks: usize,
    begun: usize,
    ended: usize,
}

impl Floor {
    pub fn new(folder: &Path, stores: Stores, delay: Duration) -> Self {
        let path = folder.join(format!("floor-{}-{}.db", stores as usize, delay.as_millis()));
        let database = Connection::open(path).expect("our own folder");
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (data TEXT);";
        let schema = include_str!("../../crates/remit-store/src/schema.sql");
        // A log that has reached its full length is flushed sooner than one that grows.
        let warm = "INSERT INTO log VALUES (zeroblob(20e6)); PRAGMA wal_checkpoint(RESTART);";
        let sql = format!("{settings} PRAGMA wal_autocheckpoint = 4000; {schema} {warm}");
        database.execute_batch(&sql).expect("a new database");
        let batches = Mutex::new(Batches { database: Some(database), ..Batches::default() });
        Self { stores, delay, batches, joined: Condvar::new(), flushed: Condvar::new() }
    }

    /// Runs one task, with requests as long as those in `like`. `tool` is a file to read, or else `bash -c true` runs.
    pub fn run(&self, task: usize, quick: &Quick, like: &[Seen], tool: Option<&Path>) {
        let mut command = Command::new(own_path());
        command.arg(TOOL).args(tool).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut other = command.spawn().expect("this program");
        let (mut to, mut from) = other.stdin.take().zip(other.stdout.take()).expect("its pipes");
        self.batches.lock().expect("no panic").tasks += 1;
        let step = |turn| {
            self.commit(task, 2 * turn);
            to.write_all(&[0]).and_then(|()| from.read_exact(&mut [0])).expect("the other process");
            self.commit(task, 2 * turn + 1);
        };
        if let Stores::Sealed = self.stores {
            quick.http_loop(like, step)
        } else {
            quick.bare_loop(like, step)
        }
        self.batches.lock().expect("no panic").tasks -= 1;
        drop(to);
        other.wait().expect("our child");
    }

    /// What makes one more commit each time that it is called.
    pub fn committer(self) -> impl Fn() + Send + Sync {
        let calls = Mutex::new(0..);
        move || self.commit(0, calls.lock().expect("no panic").next().expect("a number"))
    }

    fn commit(&self, task: usize, number: usize) {
        if let Stores::Sealed = self.stores {
            hash_and_seal();
        }
        let mut batches = self.batches.lock().expect("no panic");
        batches.waiting.push((task, number));
        let mine = batches.begun;
        self.joined.notify_one();
        batches = self.flushed.wait_while(batches, |it| it.ended <= mine && it.database.is_none()).expect("no panic");
        if batches.ended > mine {
            return;
        }
        let database = batches.database.take().expect("it is free");
        // A slow flush is best shared by all.
        let awaited = |it: &mut Batches| it.waiting.len() < it.tasks;
        batches = self.joined.wait_timeout_while(batches, self.delay, awaited).expect("no panic").0;
        let waiting = mem::take(&mut batches.waiting);
        batches.begun += 1;
        drop(batches);
        if let Err(cause) = self.write(&database, &waiting) {
            // A panic would leave the others waiting.
            eprintln!("the floor could not commit: {cause}");
            process::exit(1);
        }
        thread::sleep(self.delay);
        let mut batches = self.batches.lock().expect("no panic");
        (batches.database, batches.ended) = (Some(database), mine + 1);
        self.flushed.notify_all();
    }

    fn write(&self, database: &Connection, batch: &[(usize, usize)]) -> rusqlite::Result<()> {
        let run = |sql, params: &[&dyn rusqlite::ToSql]| database.prepare_cached(sql)?.execute(params).map(drop);
        let (org, agent) = ("o".repeat(36), "a".repeat(36));
        run("BEGIN IMMEDIATE", params![])?;
        for &(task, number) in batch {
            let (task, number) = (format!("{task:036}"), number as i64);
            let blanks = |length: usize| format!("{number:length$}");
            if let Stores::OneRow = self.stores {
                run("INSERT OR FAIL INTO log VALUES (?1)", params![blanks(200)])?;
                continue;
            }
            let (seq, milestone) = (database.total_changes() as i64, (number % 11 == 10).then_some(number));
            let sql = "INSERT OR FAIL INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?3, ?6, ?7)";
            run(sql, params![org, agent, seq, task, number, milestone, blanks(BURST)])?;
            run("INSERT OR FAIL INTO contents VALUES (?1, ?2, ?3, ?4)", params![org, task, number, blanks(CONTENT)])?;
            if number == 0 {
                let sql = "INSERT OR FAIL INTO tasks (id, org_id, agent_id, policy, status, doc) VALUES (?1, ?2, ?3, '', '', '')";
                run(sql, params![task, org, agent])?;
                run("INSERT OR IGNORE INTO agents VALUES (?1, ?2, '', '', NULL, '')", params![agent, org])?;
                run("INSERT OR FAIL INTO spend VALUES (?1, ?2, ?3, '', '', '', 0, 0, 0)", params![org, agent, task])?;
            }
            run("UPDATE OR FAIL tasks SET doc = ?2 WHERE id = ?1", params![task, blanks(900)])?;
            run("UPDATE OR FAIL spend SET calls = calls + 1 WHERE task_id = ?1", params![task])?;
        }
        if !matches!(self.stores, Stores::OneRow) {
            run(
                "UPDATE OR FAIL agents SET doc = ?2 WHERE id = ?1",
                params![agent, format!("{:550}", database.total_changes())],
            )?;
        }
        run("COMMIT", params![])
    }
}

fn hash_and_seal() {
    let link = |link: Digest, _| Digest::sha256([&link.0[..], &[b' '; BURST / 3]].concat());
    let key = (0..3).fold(black_box(Digest::default()), link).0;
    black_box(XChaCha20Poly1305::new(&key.into()).encrypt(&[0; 24].into(), &[b' '; CONTENT][..]).expect("room"));
}

pub fn bash() {
    Command::new("/bin/bash").args(["-c", "true"]).env_clear().env("LANG", "C.UTF-8").output().expect("bash");
}

/// The other process: it runs the tool once for each byte that it reads.
pub fn tool(file: Option<&String>) {
    while io::stdin().read_exact(&mut [0]).is_ok() {
        file.map_or_else(bash, |file| drop(fs::read(file).expect("the file")));
        io::stdout().write_all(b"\n").expect("the floor");
    }
}
