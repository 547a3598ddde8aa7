//! Idempotency keys, which make a repeat of a request harmless.

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    id::{AgentId, TaskId},
    task::Task,
};
use remit_store::{Outcome, RequestRow, Tx};

use super::view;

/// How long an `Idempotency-Key` header is honoured.
pub(crate) const HEADER_KEY_LIFE: SignedDuration = SignedDuration::from_hours(24);

pub(crate) fn reused() -> Error {
    Error::new(Code::DuplicateRequest, "this idempotency key was already used for a different request")
}

/// The idempotency keys of a request for a task, each with when it lapses.
#[derive(Clone)]
pub(crate) struct Keys {
    digest: Digest,
    keys: Vec<(Digest, Option<Timestamp>)>,
}

impl Keys {
    pub(crate) fn new(
        tx: &Tx,
        agent: AgentId,
        digest: Digest,
        business: Option<String>,
        header: Option<Digest>,
    ) -> Self {
        let business = business.map(|key| (tx.keys.tag("business key", format!("{agent} {key}").as_bytes()), None));
        let header = header.map(|key| (key, Some(tx.now + HEADER_KEY_LIFE)));
        let digest = tx.keys.tag("task request", format!("{agent} {digest}").as_bytes());
        Self { digest, keys: business.into_iter().chain(header).collect() }
    }

    pub(crate) fn replay(&self, tx: &mut Tx) -> Result<Option<Task>> {
        for (key, _) in &self.keys {
            match tx.request(*key)? {
                Some(RequestRow { digest, outcome: Outcome::Created(task) }) if digest == self.digest => {
                    return view::task(tx, task).map(Some);
                }
                Some(RequestRow { outcome: Outcome::Created(task), .. }) => {
                    return Err(reused().with("task_id", task.to_string()));
                }
                Some(_) => return Err(reused()),
                None => {}
            }
        }
        Ok(None)
    }

    pub(crate) fn save(&self, tx: &mut Tx, task: TaskId) -> Result<()> {
        let request = RequestRow { digest: self.digest, outcome: Outcome::Created(task) };
        self.keys.iter().try_for_each(|(key, lapses)| tx.save_request(*key, &request, *lapses))
    }
}
