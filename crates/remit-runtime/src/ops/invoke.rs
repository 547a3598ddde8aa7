//! Firing a trigger from outside: by a call with a token, a signed webhook, or GitHub's event.

use jiff::Timestamp;
use remit_connect::{
    HeaderMap,
    github::{PullEvent, is_signed},
    webhook,
};
use remit_core::{
    Code, Error, Result,
    identity::Right,
    input,
    trigger::{Invoke, Invoked, Received},
};
use remit_store::Tx;
use serde_json::Value;

use crate::{Caller, Remit, credentials::Secrets, state::view, triggers::firing::Order};

impl Remit {
    /// Takes the trigger's own token, or anyone who may send tasks. `header_key` is the `Idempotency-Key` header.
    pub async fn invoke(
        &self,
        caller: &Caller,
        trigger: String,
        Invoke { context, idempotency_key }: Invoke,
        header_key: Option<&str>,
    ) -> Result<Invoked> {
        let (org, only) = caller.may_or_trigger(Right::Run)?;
        let header_key = header_key.map(|key| key.trim_matches('"').to_owned());
        if idempotency_key.is_some() && header_key.is_some() && idempotency_key != header_key {
            return Err(Error::invalid("idempotency_key", "differs from the Idempotency-Key header; give one of them"));
        }
        let key = idempotency_key.or(header_key);
        key.iter().try_for_each(|key| input::line("idempotency_key", key, 255))?;
        let find = move |tx: &mut Tx| {
            let found = Some(tx.find_trigger(&trigger)?).filter(|found| only.is_none_or(|only| only == found.id));
            found.ok_or_else(|| Error::not_found("trigger", trigger))
        };
        let trigger = self.store.read(org, find).await?;
        if trigger.config.github.is_some() {
            return Err(Error::conflict("this trigger fires only for GitHub's events"));
        }
        let fires = self.fire_all(self.orders(org, trigger, key.map(|key| format!("call {key}")), context)).await?;
        let Some(task) = fires.iter().find_map(|fire| fire.task_id) else {
            let reason = fires.into_iter().find_map(|fire| fire.reason).unwrap_or_default();
            return Err(Error::conflict(format!("the fire was skipped: {reason}")).with("outcome", "skipped"));
        };
        Ok(Invoked { task: self.store.read(org, move |tx| view::task(tx, task)).await?, fires })
    }

    /// A Standard Webhooks message, whose body is the context.
    pub async fn receive(&self, trigger: &str, headers: &HeaderMap, body: &[u8]) -> Result<Received> {
        let id = trigger.parse().map_err(|_| unsigned())?;
        let org = self.store.survey(move |survey| survey.org_of_trigger(id)).await?.ok_or_else(unsigned)?;
        let trigger = self.store.read(org, move |tx| tx.trigger(id)).await?;
        let verify = |secret| webhook::verify(secret, headers, body, Timestamp::now());
        let message = trigger
            .ingress_secret
            .as_ref()
            .filter(|_| trigger.config.github.is_none())
            .and_then(verify)
            .ok_or_else(unsigned)?;
        let orders = self.orders(org, trigger, Some(format!("message {message}")), input::from_json(body)?);
        self.accept(orders).await
    }

    /// Nothing is parsed or stored before the signature holds.
    pub async fn receive_github(&self, connection: &str, headers: &HeaderMap, body: &[u8]) -> Result<Received> {
        let id = connection.parse().map_err(|_| unsigned())?;
        let org = self.store.survey(move |survey| survey.org_of_connection(id)).await?.ok_or_else(unsigned)?;
        let (connection, secrets) = self.store.read(org, move |tx| tx.connection::<Secrets>(id)).await?;
        // Triggers name the organisation's connections, so a member's own of the same name must not speak for one.
        let secret = secrets.github.webhook_secret.filter(|_| connection.member_id.is_none());
        if !secret.is_some_and(|secret| is_signed(&secret, headers, body)) {
            return Err(unsigned());
        }
        let Some(event) = PullEvent::read(id, headers, body)? else { return Ok(Received::default()) };
        self.accept(self.pull_orders(org, connection, event, body).await?).await
    }

    /// Answers a sender that knows only whether to send again.
    async fn accept(&self, orders: Vec<Order>) -> Result<Received> {
        let fires = self.fire_all(orders).await.map_err(|error| match error.code {
            Code::DuplicateRequest | Code::RateLimited | Code::Conflict | Code::Internal => error,
            _ if error.details.get("field").and_then(Value::as_str).is_some_and(comes_from_sender) => error,
            _ => Error::unavailable(format!("no task was made, so send this again: {error}")),
        })?;
        Ok(Received { fires })
    }
}

/// Whether the sender's own values fill this field, so that the same message would fail again.
fn comes_from_sender(field: &str) -> bool {
    field.starts_with("context") || ["text", "memory_key"].contains(&field)
}

/// An address that names nothing gets the same answer, so that no id can be probed for.
fn unsigned() -> Error {
    Error::new(Code::Unauthorized, "the signature is missing, stale, or not made with this address's secret")
}
