//! The `Idempotency-Key` header: a repeat of a request gets the first one's answer, for a day.
//!
//! Creating a task keeps its key in the transaction that stores the task. Every other request comes through here.
//! Its change marks the key in the same transaction, so after a crash a repeat knows whether there is anything left to do.

use std::sync::Mutex;

use remit_core::{Error, Result, digest::Digest, id::TaskId, identity::Right, input};
use remit_store::{Outcome, RequestRow, Tx, random};
use tokio::task;

use crate::{
    Caller, Remit, lock,
    state::requests::{HEADER_KEY_LIFE, reused},
};

/// The attempts that this process is carrying out, each with the Tokio task that began it and runs its operation.
static UNDER_WAY: Mutex<Vec<(task::Id, Ticket)>> = Mutex::new(Vec::new());

pub struct Answer {
    pub status: u16,
    pub body: String,
}

/// The first request with its key, which must now be carried out.
pub struct Attempt(Ticket);

impl Drop for Attempt {
    fn drop(&mut self) {
        lock(&UNDER_WAY).retain(|(_, ticket)| ticket.id != self.0.id);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Ticket {
    key: Digest,
    digest: Digest,
    id: Digest,
}

impl Ticket {
    /// That of the request which the caller is carrying out, if it has a key.
    pub(super) fn current() -> Option<Self> {
        let me = task::try_id()?;
        lock(&UNDER_WAY).iter().find(|(task, _)| *task == me).map(|(_, ticket)| *ticket)
    }

    /// Marks the key as its change is made, unless a repeat has taken the key over.
    pub(super) fn apply(self, tx: &mut Tx) -> Result<()> {
        match tx.request(self.key)?.map(|row| row.outcome) {
            Some(Outcome::Running(id) | Outcome::Applied(id)) if id == self.id => self.save(tx, Outcome::Applied(id)),
            _ => Err(still_running()),
        }
    }

    fn save(self, tx: &mut Tx, outcome: Outcome) -> Result<()> {
        tx.save_request(self.key, &RequestRow { digest: self.digest, outcome }, Some(tx.now + HEADER_KEY_LIFE))
    }
}

fn still_running() -> Error {
    Error::conflict("a request with this Idempotency-Key is still running; try again shortly").with("retry", true)
}

impl Remit {
    /// Keys are scoped to the token that sends them.
    pub(super) fn header_key(&self, caller: &Caller, key: &str) -> Result<Digest> {
        input::line("Idempotency-Key", key, 255)?;
        Ok(self.store.keys.tag("header key", format!("{} {}", caller.token, key.trim_matches('"')).as_bytes()))
    }

    /// Either claims the key, or returns the answer that it already has.
    pub async fn begin_request(&self, caller: &Caller, key: &str, request: &[u8]) -> Result<Result<Attempt, Answer>> {
        let (key, digest) = (self.header_key(caller, key)?, self.store.keys.tag("request", request));
        let (ticket, has_replicas) = (Ticket { key, digest, id: Digest(random()) }, self.is_shared());
        let is_under_way = |id| lock(&UNDER_WAY).iter().any(|(_, ticket)| ticket.id == id);
        let begin = move |tx: &mut Tx| match tx.request(key)?.map(|row| (row.digest == digest, row.outcome)) {
            Some((false, _)) => Err(reused()),
            Some((_, Outcome::Answered { status, body, .. })) => Ok(Some(Answer { status, body })),
            Some((_, Outcome::Running(id) | Outcome::Applied(id))) if is_under_way(id) => Err(still_running()),
            None | Some((_, Outcome::Running(_))) => ticket.save(tx, Outcome::Running(ticket.id)).map(|()| None),
            // Another replica may be just about to keep the answer.
            Some(_) => Err(Error::conflict("this request has taken effect, but its answer was lost")
                .with("applied", true)
                .with("retry", has_replicas)),
        };
        lock(&UNDER_WAY).extend(task::try_id().map(|task| (task, ticket)));
        let attempt = Attempt(ticket);
        Ok(self.store.write(caller.may(Right::Read)?, begin).await?.map_or(Ok(attempt), Err))
    }

    /// Keeps the answer. With none, it frees the key for another try, unless the change was made.
    pub async fn end_request(&self, caller: &Caller, attempt: Attempt, answer: Option<Answer>) -> Result<()> {
        let ticket = attempt.0;
        let end = move |tx: &mut Tx| match (tx.request(ticket.key)?.map(|row| row.outcome), answer) {
            (Some(Outcome::Running(id)), None) if id == ticket.id => tx.drop_request(ticket.key),
            (Some(Outcome::Running(id) | Outcome::Applied(id)), Some(Answer { status, body })) if id == ticket.id => {
                let shown: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
                let about =
                    ["task_id", "id"].into_iter().find_map(|field| shown[field].as_str()?.parse::<TaskId>().ok());
                ticket.save(tx, Outcome::Answered { status, body, about })
            }
            _ => Ok(()),
        };
        let ended = self.store.write(caller.may(Right::Read)?, end).await;
        drop(attempt);
        ended
    }
}
