//! Deliveries. The transaction that changes a task leaves a row here, and `send` carries it out afterwards, so no
//! receiver can change or delay a task.

mod message;
mod pulls;
mod send;

use jiff::SignedDuration;
use remit_connect::{web_url, webhook};
use remit_core::{
    Error, Result,
    delivery::{BodyFormat, Channel, Delivery, DeliveryStatus, Occasion, Receiver, Receivers},
    id::{AgentId, DeliveryId, TaskId, TriggerId},
    identity::Right,
    page::{Page, Paging},
    trigger::Shown,
};
use remit_store::{About, DeliveryFilter, DeliveryRow, Signer, Tx, mint, random};

pub(crate) use self::pulls::report;
use crate::{Caller, Remit, ops};

/// How long a signing secret goes on signing after it is rotated.
const HANDOVER: SignedDuration = SignedDuration::from_hours(24);

/// Leaves a delivery for each receiver that wants to hear of this. A child's news is its root task's.
pub(crate) fn tell(tx: &mut Tx, task: TaskId, occasion: Occasion, about: About) -> Result<()> {
    let root = tx.root_of(task)?;
    let (root, agent, fired) = (root.id, root.agent_id, root.fired.as_ref().map(|fired| fired.trigger));
    let own = tx.agent(agent)?.delivers.then_some(None);
    for trigger in own.into_iter().chain(fired.map(Some)) {
        for receiver in receivers(tx, agent, trigger)?.iter().filter(|receiver| receiver.events.contains(&occasion)) {
            let channel = if receiver.format == BodyFormat::Slack { Channel::Slack } else { Channel::Webhook };
            let delivery =
                Delivery { event: Some(occasion), ..pending(tx, root, trigger, channel, origin(receiver)?)? };
            enqueue(tx, delivery, &receiver.url, about)?;
        }
    }
    Ok(())
}

fn pending(
    tx: &mut Tx,
    task_id: TaskId,
    trigger_id: Option<TriggerId>,
    channel: Channel,
    receiver: String,
) -> Result<Delivery> {
    Ok(Delivery {
        id: mint(),
        agent_id: tx.task(task_id)?.agent_id,
        trigger_id,
        task_id,
        event: None,
        channel,
        receiver,
        status: DeliveryStatus::Pending,
        attempts: Vec::new(),
        next_attempt_at: Some(tx.now),
        created_at: tx.now,
    })
}

fn enqueue(tx: &mut Tx, delivery: Delivery, to: &str, about: About) -> Result<()> {
    tx.save_delivery(&DeliveryRow { delivery, address: address(tx, to), about, failures: 0, sending: false })
}

fn address(tx: &Tx, to: &str) -> String {
    tx.keys.tag("receiver", format!("{} {to}", tx.org_id).as_bytes()).to_string()
}

/// Read live, so that a receiver that is taken away hears nothing more.
fn receivers(tx: &mut Tx, agent: AgentId, trigger: Option<TriggerId>) -> Result<Vec<Receiver>> {
    Ok(match trigger {
        Some(trigger) => tx.trigger(trigger)?.config.deliver_to.0,
        None => tx.agent(agent).map(|row| row.revision).and_then(|n| tx.revision(agent, n))?.config.deliver_to.0,
    })
}

/// A receiver's URL is often its credential, so only those who may change it see more than its origin.
pub(crate) fn conceal(caller: &Caller, receivers: &mut Receivers) -> Result<()> {
    for receiver in receivers.0.iter_mut().filter(|_| !caller.role().has(Right::Manage)) {
        receiver.url = format!("{}/…", origin(receiver)?);
    }
    Ok(())
}

fn origin(receiver: &Receiver) -> Result<String> {
    Ok(web_url("deliver_to.url", &receiver.url)?.origin().ascii_serialization())
}

/// Gives the agent or trigger with this id a new signing secret, and returns it.
pub(crate) fn new_signer(tx: &mut Tx, owner: &str) -> Result<String> {
    let previous = tx.signer(owner)?.map(|old| (old.secret, tx.now + HANDOVER));
    let signer = Signer { secret: webhook::secret(random()), previous };
    tx.save_signer(owner, &signer).map(|()| signer.secret.expose().to_owned())
}

/// A signing secret for an agent that has just got its first receiver.
pub(crate) fn first_signer(tx: &mut Tx, agent: AgentId) -> Result<Option<String>> {
    let owner = agent.to_string();
    (tx.agent(agent)?.delivers && tx.signer(&owner)?.is_none()).then(|| new_signer(tx, &owner)).transpose()
}

impl Remit {
    pub async fn delivery(&self, caller: &Caller, id: DeliveryId) -> Result<Delivery> {
        self.read(caller, move |tx| Ok(tx.delivery(id)?.delivery)).await
    }

    /// The newest first.
    pub async fn deliveries(&self, caller: &Caller, filter: DeliveryFilter, paging: Paging) -> Result<Page<Delivery>> {
        self.read(caller, move |tx| tx.deliveries(filter, &paging)).await
    }

    /// Sends it again now, under the same id, with all its retries ahead of it.
    pub async fn resend(&self, caller: &Caller, id: DeliveryId) -> Result<Delivery> {
        let resend = move |tx: &mut Tx| {
            let mut row = tx.delivery(id)?;
            (row.delivery.status, row.delivery.next_attempt_at) = (DeliveryStatus::Pending, Some(tx.now));
            (row.failures, row.sending) = (0, false);
            tx.save_delivery(&row).map(|()| row.delivery)
        };
        self.write(caller, Right::Manage, resend).await
    }

    pub async fn rotate_signing_secret(&self, caller: &Caller, agent: String) -> Result<Shown> {
        let author = caller.author.clone();
        let rotate = move |tx: &mut Tx| {
            let id = tx.find_agent(&agent)?.id;
            let name = ops::agents::living(tx, id)?.name.clone();
            tx.audit(&author, "agent.rotated", &name)?;
            Ok(Shown { signing_secret: Some(new_signer(tx, &id.to_string())?), ..Shown::default() })
        };
        self.write(caller, Right::Manage, rotate).await
    }

    /// An address is judged here if it is written as one. A name is judged each time that it is resolved.
    pub(crate) fn check_receivers(&self, receivers: &Receivers) -> Result<()> {
        const FIELD: &str = "deliver_to.url";
        receivers.0.iter().try_for_each(|receiver| {
            let url = web_url(FIELD, &receiver.url)?;
            self.http.addresses().check_literal(&url).map_err(|refusal| Error::invalid(FIELD, refusal))
        })
    }
}
