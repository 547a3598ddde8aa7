//! A fire that comes from outside: replayed, skipped, or given a task.

use futures_util::future::join_all;
use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    digest::{Digest, canonical},
    error::Doing,
    github::Pull,
    id::{OrgId, TaskId},
    task::{NewTask, Source, Trust},
    trigger::{Fire, FireOutcome, Overlap},
};
use remit_store::{TriggerRow, Tx, mint};
use serde_json::{Map, Value};

use super::{adopt, door, order, overtaken, unfinished, was_overtaken};
use crate::{
    Remit,
    door::Door,
    state::{outbox, requests},
};

const MAX_UNFINISHED: usize = 1000;

/// One fire, for one subject.
#[derive(Clone)]
pub(crate) struct Firing {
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
pub(crate) type Order = (Firing, Result<NewTask>);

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
            Some(_) => return Err(requests::reused()),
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
    /// One for each of the trigger's subjects.
    pub(crate) fn orders(
        &self,
        org: OrgId,
        trigger: TriggerRow,
        key: Option<String>,
        context: Map<String, Value>,
    ) -> Vec<Order> {
        let key = key.map(|key| (key, self.store.keys.tag("fire", &canonical(&context))));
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

    /// One that fails does not stop the others, and all go on if the sender hangs up.
    pub(crate) async fn fire_all(&self, orders: Vec<Order>) -> Result<Vec<Fire>> {
        let remit = self.clone();
        let all = async move { join_all(orders.into_iter().map(|(firing, new)| remit.fire(firing, new))).await };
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
