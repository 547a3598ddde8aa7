//! Live text for watchers on other replicas. It travels sealed, and only while someone there is watching.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use remit_core::event::Event;
use remit_store::Peers;
use serde::{Deserialize, Serialize};

use crate::lock;

pub(crate) const RENEW: Duration = Duration::from_secs(10);
const LAPSE: Duration = Duration::from_secs(30);
const LOGS_PER_MESSAGE: usize = 64;

/// A log goes by its id's bits.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Watching(Vec<u128>),
    Text { log: u128, after: u64, event: Arc<Event> },
}

#[derive(Default)]
pub(crate) struct Relay {
    peers: OnceLock<Peers>,
    /// When each log was last said to be watched elsewhere.
    watched: Mutex<HashMap<u128, Instant>>,
}

impl Relay {
    pub(crate) fn connect(&self, peers: Peers) {
        self.peers.get_or_init(|| peers);
    }

    /// Notes that these logs are watched elsewhere.
    pub(crate) fn heard_of(&self, logs: Vec<u128>) {
        lock(&self.watched).extend(logs.into_iter().map(|log| (log, Instant::now())));
    }

    /// Forgets the watchers that have gone quiet, and says again which logs are watched here.
    pub(crate) fn renew(&self, logs: &[u128]) {
        lock(&self.watched).retain(|_, said| said.elapsed() < LAPSE);
        self.watch(logs);
    }

    pub(crate) fn send(&self, message: &Message) {
        self.peers.get().into_iter().for_each(|peers| peers.send(message));
    }

    pub(crate) fn watch(&self, logs: &[u128]) {
        logs.chunks(LOGS_PER_MESSAGE).for_each(|logs| self.send(&Message::Watching(logs.to_vec())));
    }

    pub(crate) fn is_watched(&self, log: u128) -> bool {
        self.peers.get().is_some() && lock(&self.watched).contains_key(&log)
    }
}
