//! Live text for watchers on other replicas. It travels sealed, and only while someone there is watching.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use remit_core::event::Event;
use remit_store::Peers;
use serde::{Deserialize, Serialize};

use crate::{Remit, hub::Note, lock};

const RENEW: Duration = Duration::from_secs(10);
const LAPSE: Duration = Duration::from_secs(30);
const LOGS_PER_MESSAGE: usize = 64;

/// A log goes by its id's bits.
#[derive(Serialize, Deserialize)]
enum Message {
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
    fn send(&self, message: &Message) {
        self.peers.get().into_iter().for_each(|peers| peers.send(message));
    }

    pub(crate) fn watch(&self, logs: &[u128]) {
        logs.chunks(LOGS_PER_MESSAGE).for_each(|logs| self.send(&Message::Watching(logs.to_vec())));
    }

    pub(crate) fn is_watched(&self, log: u128) -> bool {
        self.peers.get().is_some() && lock(&self.watched).contains_key(&log)
    }

    pub(crate) fn pass_on(&self, log: u128, note: &Note) {
        if let Note::Live { after, event } = note {
            self.send(&Message::Text { log, after: *after, event: event.clone() });
        }
    }
}

impl Remit {
    pub(crate) fn start_relay(&self) {
        let Some(peers) = self.store.peers() else { return };
        let (hub, mut inbox) = (self.hub.clone(), peers.listen());
        hub.relay.peers.get_or_init(|| peers);
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(async move {
            let mut renew = tokio::time::interval(RENEW);
            loop {
                tokio::select! {
                    _ = renew.tick() => {
                        lock(&hub.relay.watched).retain(|_, said| said.elapsed() < LAPSE);
                        hub.relay.watch(&hub.watched());
                    }
                    message = inbox.next() => match message {
                        Some(Message::Watching(logs)) => {
                            lock(&hub.relay.watched).extend(logs.into_iter().map(|log| (log, Instant::now())));
                        }
                        Some(Message::Text { log, after, event }) => hub.tell_here(log, || Note::Live { after, event }),
                        None => return,
                    },
                }
            }
        }));
    }
}
