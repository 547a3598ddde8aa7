//! Fires that come from outside: a call with a token, or a signed webhook.

use futures_util::future::join_all;
use jiff::Timestamp;
use remit_connect::{HeaderMap, webhook};
use remit_core::{
    Code, Error, Result,
    digest::{Digest, canonical},
    error::Doing,
    github::Pull,
    id::{OrgId, TaskId},
    identity::Right,
    input,
    task::{NewTask, Source, Trust},
    trigger::{Fire, FireOutcome, Invoke, Invoked, Overlap, Received},
};
use remit_store::{TriggerRow, Tx, mint};
use serde_json::{Map, Value};

use super::{adopt, door, order, overtaken, unfinished, was_overtaken};
use crate::{Caller, Remit, door::Door, ops, outbox};

const MAX_UNFINISHED: usize = 1000;

/// One fire, for one subject.
#[derive(Clone)]
pub(super) struct Firing {
    pub(super) org: OrgId,
    pub(super) trigger: TriggerRow,
    pub(super) subject: String,
    /// The sender's idempotency key, and the digest of what it sent.
    pub(super) key: Option<(String, Digest)>,
    /// The rule where the trigger sets none.
    pub(super) overlap: Overlap,
    pub(super) trust: Trust,
    pub(super) pull: Option<Pull>,
}

/// A fire and its task, or why its slots could not be filled.
type Order = (Firing, Result<NewTask>);

enum Next {
    /// It is on record already.
    Replay(Fire),
    /// With the reason.
    Skip(String),
    /// With the tasks that it replaces.
    Start(Vec<TaskId>),
}

impl Firing {
    fn key(&self, tx: &Tx) -> Option<(Digest, Digest)> {
        let (key, digest) = self.key.as_ref()?;
        Some((tx.keys.tag("fire key", &canonical(&(self.trigger.id, &self.subject, key))), *digest))
    }

    fn next(&self, tx: &mut Tx) -> Result<Next> {
        match self.key(tx).map(|key| tx.keyed_fire(key)).transpose()?.flatten() {
            Some((fire, true)) => return Ok(Next::Replay(fire)),
            Some(_) => return Err(ops::requests::reused()),
            None => {}
        }
        let TriggerRow { id, config, deleted_at, .. } = tx.trigger(self.trigger.id)?;
        if deleted_at.is_some() || !config.enabled {
            let state = if deleted_at.is_some() { "has been deleted" } else { "is disabled" };
            return Err(Error::conflict(format!("the trigger {:?} {state}", config.name)));
        }
        if tx.open_tasks(id, None)?.len() >= MAX_UNFINISHED {
            return Err(Error::new(
                Code::RateLimited,
                format!("{MAX_UNFINISHED} of this trigger's tasks are unfinished"),
            ));
        }
        if let Some(pull) = &self.pull
            && tx.latest_run(id, &self.subject)?.is_some_and(|latest| latest.at > pull.updated_at)
        {
            return Ok(Next::Skip("a later event has already run".to_owned()));
        }
        Ok(match config.overlap.unwrap_or(self.overlap) {
            Overlap::Allow => Next::Start(Vec::new()),
            Overlap::Replace => Next::Start(tx.open_tasks(id, Some(&self.subject))?),
            Overlap::Skip | Overlap::Collapse => tx
                .open_tasks(id, Some(&self.subject))?
                .pop()
                .map(unfinished)
                .map_or(Next::Start(Vec::new()), Next::Skip),
        })
    }

    fn fire(&self, outcome: FireOutcome, reason: Option<String>) -> Fire {
        let (trigger_id, subject) = (self.trigger.id, self.subject.clone());
        let at = self.pull.as_ref().map_or_else(Timestamp::now, |pull| pull.updated_at);
        Fire { id: mint(), trigger_id, subject, at, outcome, task_id: None, reason }
    }

    /// Settles a fire that needs no task.
    fn settle(&self, tx: &mut Tx) -> Result<Option<Fire>> {
        match self.next(tx)? {
            Next::Replay(fire) => Ok(Some(fire)),
            Next::Start(_) => Ok(None),
            Next::Skip(reason) => {
                let fire = self.fire(FireOutcome::Skipped, Some(reason));
                tx.add_fire(&fire, self.key(tx)).map(|()| Some(fire))
            }
        }
    }

    fn record(&self, tx: &mut Tx, fire: &Fire, task: TaskId) -> Result<()> {
        let Next::Start(replaced) = self.next(tx)? else { return Err(overtaken()) };
        tx.add_fire(&Fire { task_id: Some(task), ..fire.clone() }, self.key(tx))?;
        adopt(tx, fire, task, self.pull.clone(), replaced)?;
        outbox::report(tx, task, None)
    }
}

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
        let fires = self.fire_all(firings(self, org, trigger, key.map(|key| format!("call {key}")), context)).await?;
        let Some(task) = fires.iter().find_map(|fire| fire.task_id) else {
            let reason = fires.into_iter().find_map(|fire| fire.reason).unwrap_or_default();
            return Err(Error::conflict(format!("the fire was skipped: {reason}")).with("outcome", "skipped"));
        };
        Ok(Invoked { task: self.store.read(org, move |tx| ops::tasks::view(tx, task)).await?, fires })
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
        let firings = firings(self, org, trigger, Some(format!("message {message}")), input::from_json(body)?);
        self.accept(firings).await
    }

    /// Answers a sender that knows only whether to send again.
    pub(super) async fn accept(&self, firings: Vec<Order>) -> Result<Received> {
        let fires = self.fire_all(firings).await.map_err(|error| match error.code {
            Code::DuplicateRequest | Code::RateLimited | Code::Conflict | Code::Internal => error,
            _ if error.details.get("field").and_then(Value::as_str).is_some_and(comes_from_sender) => error,
            _ => Error::unavailable(format!("no task was made, so send this again: {error}")),
        })?;
        Ok(Received { fires })
    }

    /// One that fails does not stop the others, and all go on if the sender hangs up.
    async fn fire_all(&self, firings: Vec<Order>) -> Result<Vec<Fire>> {
        let remit = self.clone();
        let all = async move { join_all(firings.into_iter().map(|(firing, new)| remit.fire(firing, new))).await };
        self.drivers.spawn(all).await.doing("firing a trigger")?.into_iter().collect()
    }

    async fn fire(&self, firing: Firing, new: Result<NewTask>) -> Result<Fire> {
        let org = firing.org;
        loop {
            let settling = firing.clone();
            if let Some(fire) = self.store.write(org, move |tx| settling.settle(tx)).await? {
                return Ok(fire);
            }
            let fire = firing.fire(FireOutcome::Run, None);
            let (recording, recorded) = (firing.clone(), fire.clone());
            let door =
                door(org, &firing.trigger, Source::Webhook, move |tx, task| recording.record(tx, &recorded, task));
            match async { self.create_task(Door { trust: firing.trust, ..door }, new.clone()?).await }.await {
                Ok(task) => return Ok(Fire { task_id: Some(task.id), ..fire }),
                Err(error) if was_overtaken(&error) => {}
                Err(error) => {
                    // It goes on record without its key, which stays free for the next try.
                    let failed = firing.fire(FireOutcome::Failed, Some(error.message.clone()));
                    let _ = self.store.write(org, move |tx| tx.add_fire(&failed, None)).await;
                    return Err(error);
                }
            }
        }
    }
}

/// Whether the sender's own values fill this field, so that the same message would fail again.
fn comes_from_sender(field: &str) -> bool {
    field.starts_with("context") || ["text", "memory_key"].contains(&field)
}

fn firings(
    remit: &Remit,
    org: OrgId,
    trigger: TriggerRow,
    key: Option<String>,
    context: Map<String, Value>,
) -> Vec<Order> {
    let key = key.map(|key| (key, remit.store.keys.tag("fire", &canonical(&context))));
    let overlap = if trigger.config.schedule.is_some() { Overlap::Skip } else { Overlap::Allow };
    let each = trigger.config.subjects().into_iter().map(|subject| {
        let new = order(&trigger, &subject, Timestamp::now(), context.clone());
        (
            Firing {
                org,
                trigger: trigger.clone(),
                subject,
                key: key.clone(),
                overlap,
                trust: Trust::Full,
                pull: None,
            },
            new,
        )
    });
    each.collect()
}

/// An address that names nothing gets the same answer, so that no id can be probed for.
pub(super) fn unsigned() -> Error {
    Error::new(Code::Unauthorized, "the signature is missing, stale, or not made with this address's secret")
}
