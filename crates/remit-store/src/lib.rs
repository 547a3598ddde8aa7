//! Remit's records, on SQLite or PostgreSQL, with sealed content and blobs.
//!
//! Each query is written once, as a method of [`Tx`], which sees one organisation. A write holds its organisation's
//! lock, so both databases run the same serial history, and writes that arrive together share one flush.

mod archive;
mod backup;
mod blobs;
mod bucket;
mod db;
mod installation;
mod keys;
mod pace;
mod place;
mod presence;
mod schema;
mod sealing;
mod signal;
mod survey;
mod tx;
mod workers;

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use remit_core::{
    Result,
    error::Doing,
    event::Event,
    id::{Id, OrgId, ProcessId},
};

pub use self::{
    archive::{ArchiveReader, ArchiveWriter},
    backup::{Moment, Restoring},
    blobs::Blobs,
    bucket::BlobConfig,
    keys::{Keys, TaskKey, random, secret_file},
    place::Place,
    presence::{Inbox, Peers},
    signal::Signal,
    survey::Survey,
    tx::*,
};
use self::{
    presence::Presence,
    sealing::SealingKey,
    signal::Listener,
    tx::Committed,
    workers::{Readers, Writer},
};

pub struct Store {
    pub keys: Arc<Keys>,
    pub blobs: Blobs,
    /// This process, as the tasks that it owns name it.
    pub process: ProcessId,
    sealing: SealingKey,
    writer: Writer,
    readers: Readers,
    presence: Arc<Presence>,
}

impl Store {
    /// `listener` hears every signal, from this process and from others, after its commit. `observer` is given each
    /// event that this process commits, and must be quick.
    pub async fn open(
        place: Place,
        listener: impl Fn(Signal) + Send + Sync + 'static,
        observer: impl Fn(OrgId, Event) + Send + 'static,
    ) -> Result<Self> {
        let blobs_are_apart = place.database.is_some() || place.blobs.url.is_some();
        let open = move || Self::open_blocking(&place, Arc::new(listener), observer);
        let store = tokio::task::spawn_blocking(open).await.doing("opening the store")??;
        store.check_blobs(blobs_are_apart).await.map(|()| store)
    }

    fn open_blocking(
        place: &Place,
        listener: Listener,
        observer: impl Fn(OrgId, Event) + Send + 'static,
    ) -> Result<Self> {
        let (database, sealing, blobs) = (place.database()?, place.sealing()?, Blobs::open(place)?);
        let mut connection = database.connect()?;
        let keys = Arc::new(schema::prepare(&database, connection.as_mut(), &sealing)?);
        let process = mint();
        let presence = Arc::new(Presence::join(&database, &place.data, process, listener.clone())?);
        let peers = presence.clone();
        let announce = move |Committed { signals, events }| {
            signals.iter().copied().for_each(&*listener);
            peers.tell(&signals);
            events.into_iter().for_each(|(org, event)| observer(org, event));
        };
        Ok(Self {
            blobs,
            sealing,
            writer: Writer::start(database.clone(), connection, keys.clone(), announce)?,
            readers: Readers::start(database)?,
            keys,
            process,
            presence,
        })
    }

    /// Runs `work` atomically and returns once it is durable. If `work` fails, nothing of it is kept.
    pub async fn write<T: Send + 'static>(
        &self,
        org: OrgId,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(org, work).await
    }

    /// Runs `work` on one consistent view of an organisation.
    pub async fn read<T: Send + 'static>(
        &self,
        org: OrgId,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let keys = self.keys.clone();
        self.readers
            .submit(move |connection| {
                db::snapshot(connection, |connection| work(&mut Tx::new(db::Gathered::new(connection), &keys, org)))
            })
            .await
    }

    /// Reads across organisations, for the platform's own use.
    pub async fn survey<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Survey) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.readers.submit(move |connection| work(&mut Survey(connection))).await
    }

    /// The other replicas, if there can be any.
    pub fn peers(&self) -> Option<Peers> {
        self.presence.peers(self.keys.clone())
    }

    /// The processes that own tasks and no longer hold their lock.
    pub async fn departed(&self) -> Result<Vec<ProcessId>> {
        let (presence, me) = (self.presence.clone(), self.process);
        let check = move |connection: &mut dyn db::Connection| {
            let owners = Survey(connection).owners()?;
            presence.departed(connection, owners.into_iter().filter(|owner| *owner != me).collect())
        };
        self.readers.submit(check).await
    }

    /// Overwrites what deleted rows have left in the database's own files, where the database allows it.
    pub async fn scrub(&self) -> Result<()> {
        self.readers.submit(|connection| connection.scrub()).await
    }
}

/// The time to the microsecond, as columns hold it, so that it reads and hashes the same once it is stored.
pub fn now() -> Timestamp {
    Timestamp::from_microsecond(Timestamp::now().as_microsecond()).expect("the clock is within range")
}

/// A new id: the time in microseconds, which never repeats or runs backwards in a process, and 64 random bits.
pub fn mint<T: Id>() -> T {
    static LAST: Mutex<u64> = Mutex::new(0);
    let mut last = LAST.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    *last = (*last + 1).max(Timestamp::now().as_microsecond() as u64);
    T::from_bits(u128::from(*last) << 64 | u128::from(u64::from_le_bytes(random())))
}
