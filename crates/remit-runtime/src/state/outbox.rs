//! What a change to a task leaves in the outbox. It is sent only after the commit, so no receiver can change or delay
//! a task.

use remit_connect::web_url;
use remit_core::{
    Result,
    delivery::{BodyFormat, Channel, Delivery, DeliveryStatus, Occasion, Receiver},
    id::{AgentId, TaskId, TriggerId},
};
use remit_store::{About, DeliveryRow, Fired, Tx, mint};

/// Leaves a delivery for each receiver that wants to hear of this. A child's news is its root task's.
pub(super) fn tell(tx: &mut Tx, task: TaskId, occasion: Occasion, about: About) -> Result<()> {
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

/// Leaves the deliveries of a pull request's task that has just been made, or has just ended.
pub(crate) fn report(tx: &mut Tx, task: TaskId, event: Option<Occasion>) -> Result<()> {
    let Some(Fired { trigger, subject, pull: Some(pull), .. }) = tx.task(task)?.fired.as_deref().cloned() else {
        return Ok(());
    };
    let Some(wanted) = tx.trigger(trigger)?.config.github else { return Ok(()) };
    let channels = [
        (Channel::GithubCheck, wanted.check, &pull.commit),
        (Channel::GithubComment, wanted.comment && event.is_some(), &subject),
    ];
    for (channel, _, place) in channels.into_iter().filter(|(_, wanted, _)| *wanted) {
        let delivery = Delivery { event, ..pending(tx, task, Some(trigger), channel, subject.clone())? };
        enqueue(tx, delivery, &format!("{trigger} {place}"), About::Task)?;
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

pub(crate) fn address(tx: &Tx, to: &str) -> String {
    tx.keys.tag("receiver", format!("{} {to}", tx.org_id).as_bytes()).to_string()
}

/// Read live, so that a receiver that is taken away hears nothing more.
pub(crate) fn receivers(tx: &mut Tx, agent: AgentId, trigger: Option<TriggerId>) -> Result<Vec<Receiver>> {
    Ok(match trigger {
        Some(trigger) => tx.trigger(trigger)?.config.deliver_to.0,
        None => tx.agent(agent).map(|row| row.revision).and_then(|n| tx.revision(agent, n))?.config.deliver_to.0,
    })
}

pub(crate) fn origin(receiver: &Receiver) -> Result<String> {
    Ok(web_url("deliver_to.url", &receiver.url)?.origin().ascii_serialization())
}
