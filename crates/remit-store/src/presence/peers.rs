//! Small sealed messages between replicas. None is stored, and any may be lost.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{
    broadcast::{self, error::RecvError},
    mpsc,
};

use crate::{Keys, Signal};

const PLACE: &str = "a message between replicas";
/// In hex, it must fit a notification.
const MAX_SEALED: usize = 3900;

pub(super) enum Outgoing {
    Signal(Signal),
    Message(Vec<u8>),
}

pub struct Peers {
    pub(super) keys: Arc<Keys>,
    pub(super) outbox: mpsc::WeakUnboundedSender<Outgoing>,
    pub(super) inbox: broadcast::Sender<Vec<u8>>,
}

impl Peers {
    /// One that is too long is dropped.
    pub fn send(&self, message: &impl Serialize) {
        let sealed = self.keys.cipher.seal_json(PLACE, message);
        if let Some(outbox) = self.outbox.upgrade().filter(|_| sealed.len() <= MAX_SEALED) {
            let _ = outbox.send(Outgoing::Message(sealed));
        }
    }

    pub fn listen(&self) -> Inbox {
        Inbox(self.keys.clone(), self.inbox.subscribe())
    }
}

pub struct Inbox(Arc<Keys>, broadcast::Receiver<Vec<u8>>);

impl Inbox {
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.1.recv().await.map(|sealed| self.0.cipher.open_json(PLACE, &sealed)) {
                Ok(Ok(message)) => return Some(message),
                Err(RecvError::Closed) => return None,
                _ => {}
            }
        }
    }
}
