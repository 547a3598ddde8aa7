//! The threads that hold connections: one writer, which commits in groups, and a few readers.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use remit_core::{Code, Error, Result, error::Doing, id::OrgId};
use tokio::sync::oneshot;

use crate::{
    Keys, Tx,
    db::{self, Connection, Database, Gathered},
    pace::Pace,
    tx::{Cache, Committed},
};

const READERS: usize = 4;

/// A write: it runs, and later learns whether its batch was committed.
trait Job: Send {
    fn org(&self) -> OrgId;
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn answer(self: Box<Self>, outcome: Result<()>);
}

struct Write<F, T> {
    org: OrgId,
    work: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Job for Write<F, T> {
    fn org(&self) -> OrgId {
        self.org
    }

    fn run(&mut self, tx: &mut Tx) -> Result<()> {
        self.value = self.work.take().map(|work| contain(|| work(tx))).transpose()?;
        Ok(())
    }

    fn answer(self: Box<Self>, outcome: Result<()>) {
        let Self { reply, value, .. } = *self;
        let _ = reply.send(outcome.and_then(|()| value.ok_or_else(stopped)));
    }
}

pub(crate) struct Writer(mpsc::Sender<Box<dyn Job>>);

impl Writer {
    pub(crate) fn start(
        database: Database,
        connection: Box<dyn Connection>,
        keys: Arc<Keys>,
        announce: impl Fn(Committed) + Send + 'static,
    ) -> Result<Self> {
        let (sender, jobs) = mpsc::channel::<Box<dyn Job>>();
        let mut slot = Some(connection);
        spawn("store-writer", move || {
            let (mut pace, mut cache, mut queue) = (Pace::default(), Cache::new(), VecDeque::new());
            while let Some(first) = queue.pop_front().or_else(|| jobs.recv().ok()) {
                let (mut batch, room, started) = (vec![first], pace.room(), Instant::now());
                queue.extend(jobs.try_iter());
                batch.extend(queue.drain(..queue.len().min(room - 1)));
                // Locks are taken in order at the start, so another organisation's job begins the next batch.
                let latecomer = |locked: &[OrgId], writes| {
                    if writes == room {
                        return None;
                    }
                    queue.extend(jobs.recv_timeout(pace.patience(writes, started.elapsed())).ok());
                    queue.pop_front_if(|job| locked.contains(&job.org()))
                };
                // A database that has failed over may have lost commits.
                let outcome = database
                    .reuse(&mut slot, || cache = Cache::new())
                    .and_then(|connection| commit(connection, &keys, &mut cache, &mut batch, latecomer));
                // They are counted before any is answered, so that no task counts twice.
                queue.extend(jobs.try_iter());
                pace.note(outcome.as_ref().map_or(Duration::ZERO, |(.., flush)| *flush), batch.len() + queue.len());
                match outcome {
                    Ok((outcomes, committed, _)) => {
                        crash_point();
                        batch.into_iter().zip(outcomes).for_each(|(job, outcome)| job.answer(outcome));
                        announce(committed);
                    }
                    Err(error) => {
                        cache = Cache::new();
                        // One job's fault is not the others', so they are told that trying again may work.
                        let shared = batch.len() > 1 && error.code != Code::Unavailable;
                        if shared {
                            tracing::error!(%error, "a group commit failed");
                        }
                        let error =
                            if shared { Error::unavailable("the write was not stored; try again") } else { error };
                        batch.into_iter().for_each(|job| job.answer(Err(error.clone())));
                    }
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub(crate) async fn submit<T: Send + 'static>(
        &self,
        org: OrgId,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Box::new(Write { org, work: Some(work), value: None, reply })).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

/// Runs a batch in one transaction, with the jobs that arrive meanwhile. A job that is refused is undone alone.
/// Also says how long the flush took.
fn commit(
    connection: &mut dyn Connection,
    keys: &Keys,
    cache: &mut Cache,
    batch: &mut Vec<Box<dyn Job>>,
    mut latecomer: impl FnMut(&[OrgId], usize) -> Option<Box<dyn Job>>,
) -> Result<(Vec<Result<()>>, Committed, Duration)> {
    let mut orgs: Vec<_> = batch.iter().map(|job| job.org()).collect();
    orgs.sort();
    orgs.dedup();
    db::transaction(connection, &orgs, |connection| {
        let (mut outcomes, mut all) = (Vec::new(), Committed::default());
        orgs.iter().try_for_each(|org| cache.check(connection, *org))?;
        let mut db = Gathered::new(connection);
        while let Some(job) = batch.get_mut(outcomes.len()) {
            let mut tx = Tx::new(db, keys, job.org());
            tx.kept = cache.lend(job.org());
            let outcome = job.run(&mut tx).and_then(|()| tx.save());
            db = tx.db.end(&outcome)?;
            // A job that is undone gives nothing back.
            if outcome.is_ok() {
                cache.take_back(job.org(), tx.kept);
                all.signals.extend(tx.committed.signals);
                all.events.extend(tx.committed.events);
            }
            outcomes.push(outcome);
            if outcomes.len() == batch.len() {
                batch.extend(latecomer(&orgs, outcomes.len()));
            }
        }
        db.send_all()?;
        crash_point();
        all.signals.sort();
        all.signals.dedup();
        Ok((outcomes, all, Instant::now()))
    })
    .map(|(outcomes, all, written)| (outcomes, all, written.elapsed()))
}

type Read = Box<dyn FnOnce(Result<&mut dyn Connection>) + Send>;

pub(crate) struct Readers(mpsc::Sender<Read>);

impl Readers {
    pub(crate) fn start(database: Database) -> Result<Self> {
        let (sender, reads) = mpsc::channel::<Read>();
        let reads = Arc::new(Mutex::new(reads));
        for _ in 0..READERS {
            let (reads, database) = (reads.clone(), database.clone());
            spawn("store-reader", move || {
                let mut slot = None;
                while let Some(read) = reads.lock().ok().and_then(|reads| reads.recv().ok()) {
                    if catch_unwind(AssertUnwindSafe(|| read(database.reuse(&mut slot, || ())))).is_err() {
                        slot = None;
                    }
                }
            })?;
        }
        Ok(Self(sender))
    }

    pub(crate) async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Box::new(move |connection| drop(reply.send(connection.and_then(work))))).map_err(|_| stopped())?;
        answer.await.map_err(|_| Error::internal("a read panicked"))?
    }
}

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(body).map(drop).doing("starting a thread")
}

/// One job's panic must not take the only writer with it.
fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::internal("a write panicked")))
}

/// Lets a test kill a debug build just before or just after any one commit.
fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering};

        use rustix::process::{Signal, getpid, kill_process};

        static PASSED: AtomicU64 = AtomicU64::new(0);
        let here = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
        if std::env::var("REMIT_TEST_CRASH_AT").is_ok_and(|point| point == here.to_string()) {
            let _ = kill_process(getpid(), Signal::KILL);
        }
    }
}

fn stopped() -> Error {
    Error::unavailable("the store has stopped")
}
