//! Carrying out deliveries. Each address has its own room, so one that hangs holds up only itself.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use remit_connect::{
    web_url,
    webhook::{self, Undelivered},
};
use remit_core::{
    Result,
    delivery::{BodyFormat, DeliveryAttempt, DeliveryStatus, retry_after},
    id::{DeliveryId, OrgId},
};
use remit_store::{DeliveryRow, Tx};

use super::message;
use crate::{
    Remit, lock,
    retry::sleep_for,
    state::outbox::{address, receivers},
};

const BATCH: u32 = 128;
const PER_ADDRESS: usize = 8;
const IN_ALL: usize = 512;
const ATTEMPTS_KEPT: usize = 50;
/// The longest that an attempt takes. A little after it, its process is taken to have died.
const ATTEMPT_TIME: Duration = Duration::from_secs(50);
const LEASE: SignedDuration = SignedDuration::from_secs(60);
/// The longest that a receiver may put off a retry.
const MAX_WAIT: SignedDuration = SignedDuration::from_hours(6);

type InFlight = Arc<Mutex<HashMap<String, usize>>>;

/// One attempt's share of its address's room.
struct Place {
    remit: Remit,
    in_flight: InFlight,
    address: String,
}

impl Place {
    fn take(remit: &Remit, in_flight: &InFlight, address: String) -> Option<Self> {
        let mut counts = lock(in_flight);
        if counts.values().sum::<usize>() >= IN_ALL || counts.get(&address) >= Some(&PER_ADDRESS) {
            return None;
        }
        *counts.entry(address.clone()).or_default() += 1;
        Some(Self { remit: remit.clone(), in_flight: in_flight.clone(), address })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.in_flight).retain(|address, count| {
            *count -= usize::from(*address == self.address);
            *count > 0
        });
        self.remit.hub.outbox.notify_one();
    }
}

/// An attempt that did not fail.
pub(super) enum Sent {
    /// With the receiver's status.
    Delivered(Option<u16>),
    /// With the reason.
    Cancelled(&'static str),
}

impl Remit {
    pub(crate) fn start_outbox(&self) {
        let in_flight = InFlight::default();
        self.repeat("sending deliveries", move |remit, _| {
            let in_flight = in_flight.clone();
            async move {
                let wait = remit.send_due(&in_flight).await?;
                sleep_for(wait, &remit.hub.outbox).await;
                Ok(())
            }
        });
    }

    /// Starts on what is due, and returns how long it is until the next for which there is room.
    async fn send_due(&self, in_flight: &InFlight) -> Result<Option<Duration>> {
        let counts = lock(in_flight).clone();
        if counts.values().sum::<usize>() >= IN_ALL {
            return Ok(None);
        }
        let busy: Vec<_> =
            counts.into_iter().filter(|(_, count)| *count >= PER_ADDRESS).map(|(full, _)| full).collect();
        let soonest = self.store.survey(move |survey| survey.outbox(&busy, BATCH)).await?;
        let now = Timestamp::now();
        let wait = soonest.first().map(|(at, ..)| at.duration_since(now).try_into().unwrap_or_default());
        let due = soonest.into_iter().take_while(|(at, ..)| *at <= now).map(async |(_, org, id, address)| {
            let Some(place) = Place::take(self, in_flight, address) else { return Ok(()) };
            if let Some(row) = self.store.write(org, move |tx| claim(tx, id)).await? {
                self.drivers.spawn(async move { place.remit.attempt(org, row).await.inspect(|()| drop(place)) });
            }
            Ok(())
        });
        join_all(due).await.into_iter().collect::<Result<()>>().map(|()| wait)
    }

    /// If its outcome cannot be stored, the delivery is sent again when its lease ends.
    async fn attempt(&self, org: OrgId, row: DeliveryRow) -> Result<()> {
        let (at, started) = (Timestamp::now(), Instant::now());
        let sent = tokio::time::timeout(ATTEMPT_TIME, self.post(org, row.clone())).await;
        let sent = sent.unwrap_or_else(|_| Err(Undelivered::new("the receiver took too long")));
        let (status, error) = match &sent {
            Ok(Sent::Delivered(status)) => (*status, None),
            Ok(Sent::Cancelled(reason)) => (None, Some((*reason).to_owned())),
            Err(failure) => (failure.status, Some(failure.message.clone())),
        };
        let attempt = DeliveryAttempt { at, duration_ms: started.elapsed().as_millis() as u64, status, error };
        self.store.write(org, move |tx| conclude(tx, &row, attempt, sent)).await
    }

    async fn post(&self, org: OrgId, row: DeliveryRow) -> Result<Sent, Undelivered> {
        if row.delivery.channel.is_github() {
            return self.post_to_pull(org, row).await;
        }
        let (id, link) = (row.delivery.id.to_string(), self.config.console_link(row.delivery.task_id));
        let prepare = move |tx: &mut Tx| {
            let (agent, trigger) = (row.delivery.agent_id, row.delivery.trigger_id);
            let receiver =
                receivers(tx, agent, trigger)?.into_iter().find(|found| address(tx, &found.url) == row.address);
            let Some(receiver) = receiver else { return Ok(None) };
            let write = if receiver.format == BodyFormat::Slack { message::slack } else { message::webhook };
            let signer = tx.signer(&trigger.map_or_else(|| agent.to_string(), |trigger| trigger.to_string()))?;
            let secrets = signer.into_iter().flat_map(|signer| {
                let previous = signer.previous.filter(|(_, until)| *until > tx.now).map(|(secret, _)| secret);
                [signer.secret].into_iter().chain(previous)
            });
            let secrets: Vec<_> = secrets.collect();
            Ok(Some((
                web_url("deliver_to.url", &receiver.url)?,
                secrets,
                write(tx, &row, link.as_deref())?.to_string(),
            )))
        };
        let Some((url, secrets, body)) = self.store.read(org, prepare).await? else {
            return Ok(Sent::Cancelled("the receiver is no longer in deliver_to"));
        };
        webhook::send(&self.http, &url, &id, &secrets, body).await.map(|status| Sent::Delivered(Some(status)))
    }
}

fn claim(tx: &mut Tx, id: DeliveryId) -> Result<Option<DeliveryRow>> {
    let mut row = tx.delivery(id)?;
    if row.delivery.next_attempt_at.is_none_or(|at| at > tx.now) {
        return Ok(None);
    }
    // A comment or a check is read and then written, so two attempts at one must not overlap.
    row.sending = !(row.delivery.channel.is_github() && tx.is_sending_to(&row.address)?);
    row.delivery.next_attempt_at = Some(tx.now + if row.sending { LEASE } else { SignedDuration::from_secs(1) });
    tx.save_delivery(&row)?;
    Ok(row.sending.then_some(row))
}

fn conclude(
    tx: &mut Tx,
    claimed: &DeliveryRow,
    attempt: DeliveryAttempt,
    sent: Result<Sent, Undelivered>,
) -> Result<()> {
    let mut row = tx.delivery(claimed.delivery.id)?;
    let delivery = &mut row.delivery;
    delivery.attempts.push(attempt);
    delivery.attempts.drain(..delivery.attempts.len().saturating_sub(ATTEMPTS_KEPT));
    // Otherwise it was asked for again meanwhile, and that attempt decides.
    if delivery.next_attempt_at == claimed.delivery.next_attempt_at {
        row.sending = false;
        (delivery.status, delivery.next_attempt_at) = match sent {
            Ok(Sent::Delivered(_)) => (DeliveryStatus::Delivered, None),
            Ok(Sent::Cancelled(_)) => (DeliveryStatus::Cancelled, None),
            Err(failure) => {
                row.failures += 1;
                let asked = failure.wait.unwrap_or_default().min(MAX_WAIT);
                match retry_after(row.failures).filter(|_| !failure.is_final) {
                    Some(wait) => (DeliveryStatus::Pending, Some(tx.now + wait.max(asked))),
                    None => (DeliveryStatus::Failed, None),
                }
            }
        };
    }
    tx.save_delivery(&row)
}
