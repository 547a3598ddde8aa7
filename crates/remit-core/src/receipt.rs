//! A task's record in a form that anyone can check offline.
//!
//! The chain starts at the SHA-256 of the spec. Each link is the SHA-256 of the previous link's 32 bytes and the event.
//! JSON is hashed in its RFC 8785 form. Ed25519 signs the last link and the number of events.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    digest::{Digest, are_canonical, canonical},
    event::Event,
    id::TaskId,
};

const FORMAT: &str = "remit-receipt-1";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub format: String,
    #[schema(value_type = Object)]
    pub spec: Value,
    /// As the ledger holds them, without content.
    #[schema(value_type = Vec<Object>)]
    pub events: Vec<Value>,
    /// The spec's digest, then one link for each event.
    pub chain: Vec<Digest>,
    /// The signer's key, in hex. Anyone can put a key here: verify against a copy that you trust.
    pub public_key: String,
    pub signature: String,
}

/// The first thing wrong with a receipt.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("the receipt is not in the format {FORMAT}")]
    Format,
    #[error("the public key is not 64 hex digits of an Ed25519 key")]
    Key,
    #[error("the spec was altered")]
    Spec,
    #[error("event {0} was altered")]
    Altered(usize),
    #[error("event {0} is missing")]
    Missing(usize),
    #[error("event {0} is out of order")]
    Reordered(usize),
    #[error("event {0} was added")]
    Added(usize),
    #[error("the signature does not match: the key is not the signer's, or the chain was rewritten or cut short")]
    Signature,
}

fn link(previous: Digest, event: &impl Serialize) -> Digest {
    Digest::sha256([&previous.0[..], &canonical(event)].concat())
}

/// The link of a new event. Every step makes six, so where it can it skips the search for a canonical form.
pub fn next_link(previous: Digest, event: &Event) -> Digest {
    #[derive(Serialize)]
    struct InOrder<'a> {
        at: &'a Timestamp,
        data: &'a Map<String, Value>,
        kind: &'a str,
        seq: u64,
        task_id: &'a TaskId,
        task_seq: u64,
    }

    match event {
        &Event { ref at, ref data, ref kind, seq: Some(seq), ref task_id, task_seq: Some(task_seq) }
            if are_canonical(data) =>
        {
            let mut bytes = Vec::with_capacity(1024);
            bytes.extend(previous.0);
            serde_json::to_writer(&mut bytes, &InOrder { at, data, kind, seq, task_id, task_seq }).expect("plain data");
            Digest::sha256(bytes)
        }
        _ => link(previous, event),
    }
}

pub fn public_key(secret: &[u8; 32]) -> String {
    hex::encode(SigningKey::from_bytes(secret).verifying_key())
}

fn signed_text(chain: &[Digest]) -> String {
    format!("{FORMAT}\n{}\n{}", chain.len().saturating_sub(1), chain.last().copied().unwrap_or_default())
}

impl Receipt {
    pub fn sign(spec: Value, events: Vec<Value>, chain: Vec<Digest>, secret: &[u8; 32]) -> Self {
        let signature = hex::encode(SigningKey::from_bytes(secret).sign(signed_text(&chain).as_bytes()).to_bytes());
        Self { format: FORMAT.to_owned(), spec, events, chain, public_key: public_key(secret), signature }
    }

    /// Checks the spec and each event against the chain, and the chain against the signature.
    pub fn verify(&self, public_key: &str) -> Result<(), Flaw> {
        let key =
            hex::FromHex::from_hex(public_key).ok().and_then(|bytes: [u8; 32]| VerifyingKey::from_bytes(&bytes).ok());
        let key = key.ok_or(Flaw::Key)?;
        if self.format != FORMAT {
            return Err(Flaw::Format);
        }
        self.verify_chain()?;
        let signature = hex::decode(&self.signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        key.verify_strict(signed_text(&self.chain).as_bytes(), &signature.ok_or(Flaw::Signature)?)
            .map_err(|_| Flaw::Signature)
    }

    pub fn verify_chain(&self) -> Result<(), Flaw> {
        if self.chain.first() != Some(&Digest::of_json(&self.spec)) {
            return Err(Flaw::Spec);
        }
        for number in 1..self.chain.len() {
            let is_it = |event: &Value| event["task_seq"] == number;
            let fits = |event: &Value| link(self.chain[number - 1], event) == self.chain[number];
            match self.events.get(number - 1) {
                Some(event) if fits(event) => {}
                Some(event) if is_it(event) => return Err(Flaw::Altered(number)),
                _ if self.events.iter().any(is_it) => return Err(Flaw::Reordered(number)),
                Some(event) if event["task_seq"] != number + 1 && self.events.len() + 1 == self.chain.len() => {
                    return Err(Flaw::Altered(number));
                }
                _ => return Err(Flaw::Missing(number)),
            }
        }
        if self.events.len() >= self.chain.len() { Err(Flaw::Added(self.chain.len())) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::id::Id;

    fn verify_after(change: impl Fn(&mut Receipt)) -> Result<(), Flaw> {
        let spec = json!({"model": "m"});
        let events: Vec<_> = (1..=5).map(|n| json!({"task_seq": n, "data": {"cost": n}})).collect();
        let mut chain = vec![Digest::of_json(&spec)];
        for event in &events {
            chain.push(link(chain[chain.len() - 1], event));
        }
        let mut receipt = Receipt::sign(spec, events, chain, &[7; 32]);
        change(&mut receipt);
        receipt.verify(&public_key(&[7; 32]))
    }

    #[test]
    fn a_new_event_has_the_link_that_a_verifier_finds() {
        let task = TaskId::from_bits(7);
        for data in [json!({"b": "é\n\u{7f}", "a": [1, null]}), json!({"n": u64::MAX}), json!({"n": 1e21}), json!({})]
        {
            let at = "2027-01-02T03:04:05.000060Z";
            let stored = json!({"seq": 9, "task_id": task, "task_seq": 2, "kind": "usage", "at": at, "data": data});
            let event: Event = serde_json::from_value(stored).unwrap();
            assert_eq!(next_link(Digest([3; 32]), &event), link(Digest([3; 32]), &json!(event)), "{data}");
        }
    }

    #[test]
    fn the_first_flaw_is_named() {
        assert_eq!(verify_after(|_| {}), Ok(()));
        assert_eq!(verify_after(|r| r.spec["model"] = json!("n")), Err(Flaw::Spec));
        assert_eq!(verify_after(|r| r.events[2]["data"]["cost"] = json!(0)), Err(Flaw::Altered(3)));
        assert_eq!(verify_after(|r| r.events[2]["task_seq"] = json!(30)), Err(Flaw::Altered(3)));
        assert_eq!(verify_after(|r| drop(r.events.remove(1))), Err(Flaw::Missing(2)));
        assert_eq!(verify_after(|r| drop(r.events.pop())), Err(Flaw::Missing(5)));
        assert_eq!(verify_after(|r| r.events.swap(1, 3)), Err(Flaw::Reordered(2)));
        assert_eq!(verify_after(|r| r.events.push(json!({"task_seq": 6}))), Err(Flaw::Added(6)));
    }

    #[test]
    fn a_shortened_or_resigned_chain_fails() {
        assert_eq!(verify_after(|r| drop((r.events.pop(), r.chain.pop()))), Err(Flaw::Signature));
        let resign = |r: &mut Receipt| *r = Receipt::sign(r.spec.clone(), r.events.clone(), r.chain.clone(), &[8; 32]);
        assert_eq!(verify_after(resign), Err(Flaw::Signature));
    }
}
