//! The `Idempotency-Key` header: a repeat of a request gets the first one's answer, for a day.
//!
//! Creating a task keeps its key in the transaction that stores the task. Every other request comes through here.

use jiff::SignedDuration;
use remit_core::{Code, Error, Result, digest::Digest, id::TaskId, identity::Right, input};
use remit_store::{Outcome, RequestRow, Tx};

use crate::{Caller, Remit, door::HEADER_KEY_LIFE};

/// A request whose server died is no longer taken to be running after this.
const RUNNING_LIFE: SignedDuration = SignedDuration::from_mins(5);

pub struct Answer {
    pub status: u16,
    pub body: String,
}

/// The first request with its key, which must now be carried out.
pub struct Attempt {
    key: Digest,
    digest: Digest,
}

pub(crate) fn reused() -> Error {
    Error::new(Code::DuplicateRequest, "this idempotency key was already used for a different request")
}

impl Remit {
    /// Keys are scoped to the token that sends them.
    pub(crate) fn header_key(&self, caller: &Caller, key: &str) -> Result<Digest> {
        input::line("Idempotency-Key", key, 255)?;
        Ok(self.store.keys.tag("header key", format!("{} {}", caller.token, key.trim_matches('"')).as_bytes()))
    }

    /// Either claims the key, or returns the answer that it already has.
    pub async fn begin_request(&self, caller: &Caller, key: &str, request: &[u8]) -> Result<Result<Attempt, Answer>> {
        let (key, digest) = (self.header_key(caller, key)?, self.store.keys.tag("request", request));
        let begin = move |tx: &mut Tx| match tx.request(key)? {
            Some(earlier) if earlier.digest != digest => Err(reused()),
            Some(RequestRow { outcome: Outcome::Answered { status, body, .. }, .. }) => {
                Ok(Err(Answer { status, body }))
            }
            Some(_) => Err(Error::conflict("a request with this Idempotency-Key is still running; try again shortly")
                .with("retry", true)),
            None => {
                tx.save_request(key, &RequestRow { digest, outcome: Outcome::Running }, Some(tx.now + RUNNING_LIFE))?;
                Ok(Ok(Attempt { key, digest }))
            }
        };
        self.write(caller, Right::Read, begin).await
    }

    /// Keeps the answer, or with none frees the key for another try.
    pub async fn end_request(
        &self,
        caller: &Caller,
        Attempt { key, digest }: Attempt,
        answer: Option<Answer>,
    ) -> Result<()> {
        let end = move |tx: &mut Tx| {
            let Some(Answer { status, body }) = answer else { return tx.drop_request(key) };
            let shown: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            let about = ["task_id", "id"].into_iter().find_map(|field| shown[field].as_str()?.parse::<TaskId>().ok());
            let outcome = Outcome::Answered { status, body, about };
            tx.save_request(key, &RequestRow { digest, outcome }, Some(tx.now + HEADER_KEY_LIFE))
        };
        self.write(caller, Right::Read, end).await
    }
}
