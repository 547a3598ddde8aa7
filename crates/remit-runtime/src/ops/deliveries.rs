//! Reading and resending deliveries, and the receivers and signing secrets that they use.

use jiff::SignedDuration;
use remit_connect::{web_url, webhook};
use remit_core::{
    Error, Result,
    delivery::{Delivery, DeliveryStatus, Receivers},
    id::{AgentId, DeliveryId},
    identity::Right,
    page::{Page, Paging},
    trigger::Shown,
};
use remit_store::{DeliveryFilter, Signer, Tx, random};

use crate::{
    Caller, Remit,
    state::{agents, outbox::origin},
};

/// How long a signing secret goes on signing after it is rotated.
const HANDOVER: SignedDuration = SignedDuration::from_hours(24);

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
            let name = agents::living(tx, id)?.name.clone();
            tx.audit(&author, "agent.rotated", &name)?;
            Ok(Shown { signing_secret: Some(new_signer(tx, &id.to_string())?), ..Shown::default() })
        };
        self.write(caller, Right::Manage, rotate).await
    }

    /// An address is judged here if it is written as one. A name is judged each time that it is resolved.
    pub(super) fn check_receivers(&self, receivers: &Receivers) -> Result<()> {
        const FIELD: &str = "deliver_to.url";
        receivers.0.iter().try_for_each(|receiver| {
            let url = web_url(FIELD, &receiver.url)?;
            self.http.addresses().check_literal(&url).map_err(|refusal| Error::invalid(FIELD, refusal))
        })
    }
}

/// A receiver's URL is often its credential, so only those who may change it see more than its origin.
pub(super) fn conceal(caller: &Caller, receivers: &mut Receivers) -> Result<()> {
    for receiver in receivers.0.iter_mut().filter(|_| !caller.role().has(Right::Manage)) {
        receiver.url = format!("{}/…", origin(receiver)?);
    }
    Ok(())
}

/// Gives the agent or trigger with this id a new signing secret, and returns it.
pub(super) fn new_signer(tx: &mut Tx, owner: &str) -> Result<String> {
    let previous = tx.signer(owner)?.map(|old| (old.secret, tx.now + HANDOVER));
    let signer = Signer { secret: webhook::secret(random()), previous };
    tx.save_signer(owner, &signer).map(|()| signer.secret.expose().to_owned())
}

/// A signing secret for an agent that has just got its first receiver.
pub(super) fn first_signer(tx: &mut Tx, agent: AgentId) -> Result<Option<String>> {
    let owner = agent.to_string();
    (tx.agent(agent)?.delivers && tx.signer(&owner)?.is_none()).then(|| new_signer(tx, &owner)).transpose()
}
