//! The outbox, and the secrets that sign what leaves it. A delivery names content and holds none.

use jiff::Timestamp;
use remit_core::{
    Error, Micros, Result,
    delivery::{Delivery, DeliveryStatus},
    id::{AgentId, ApprovalId, DeliveryId, OrgId, TaskId, TriggerId},
    page::{Page, Paging},
    secret::Secret,
};
use serde::{Deserialize, Serialize};

use crate::{
    Signal, Slot, Survey, Tx,
    db::{Row, Value, json, params},
    schema::{BY_ID, IN_ORG, NARROW_BY_ID},
    tx::Select,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveryRow {
    pub delivery: Delivery,
    /// A keyed digest of where it goes. The address itself is read when it is sent.
    pub address: String,
    pub about: About,
    /// Since it was last asked for.
    pub failures: u32,
    /// A process is sending it, and `next_attempt_at` is when that process is given up on.
    pub sending: bool,
}

/// What a delivery tells of, beside its task.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    Task,
    Approval(ApprovalId),
    Question(TaskId, Slot),
    Budget { spent: Micros, cap: Micros },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeliveryFilter {
    pub agent: Option<AgentId>,
    pub trigger: Option<TriggerId>,
    pub task: Option<TaskId>,
    pub status: Option<DeliveryStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signer {
    pub secret: Secret,
    /// The one before, and until when it signs too.
    pub previous: Option<(Secret, Timestamp)>,
}

impl Tx<'_> {
    pub fn save_delivery(&mut self, row: &DeliveryRow) -> Result<()> {
        let Delivery { id, agent_id, trigger_id, task_id, status, next_attempt_at, .. } = row.delivery;
        let sql =
            "INSERT INTO deliveries (org_id, id, agent_id, trigger_id, task_id, address, status, due_at, sending, doc)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (id) DO UPDATE SET status = $7, due_at = $8, sending = $9, doc = $10";
        let [due_at, sending] = [next_attempt_at, next_attempt_at.filter(|_| row.sending)].map(Value::optional);
        let (trigger, address) = (Value::optional(trigger_id), row.address.as_str());
        self.signal(Signal::Outbox);
        self.execute(sql, params![id, agent_id, trigger, task_id, address, status.as_str(), due_at, sending, json(row)])
    }

    pub fn delivery(&mut self, id: DeliveryId) -> Result<DeliveryRow> {
        let found =
            self.one("SELECT doc FROM deliveries WHERE org_id || '' = $1 AND id = $2", params![id], Row::document)?;
        found.ok_or_else(|| Error::not_found("delivery", id))
    }

    pub fn deliveries(&mut self, filter: DeliveryFilter, paging: &Paging) -> Result<Page<Delivery>> {
        let mut select = Select::new("SELECT doc FROM deliveries WHERE");
        // The concatenations keep the planner on the index of the narrowest filter, which comes first.
        let mut aside = "";
        let (task, trigger) = (filter.task.map(Value::from), filter.trigger.map(Value::from));
        for (column, id) in [("task_id", task), ("trigger_id", trigger), ("agent_id", filter.agent.map(Value::from))] {
            if id.is_some() {
                select.then(&format!("{column}{aside} = ? AND"), id);
                aside = " || ''";
            }
        }
        select.sql += &format!(" {}", if aside.is_empty() { "org_id = $1" } else { IN_ORG });
        select.and("status = ?", filter.status.map(DeliveryStatus::as_str));
        let read = |row: &mut Row| Ok(row.document::<DeliveryRow>()?.delivery);
        let order = if filter.status.is_some() && filter.task.is_none() { NARROW_BY_ID } else { BY_ID };
        self.page(select, order, paging, read, |delivery| delivery.id.to_string())
    }

    /// Whether any process is sending to this address now.
    pub fn is_sending_to(&mut self, address: &str) -> Result<bool> {
        let sql = "SELECT id FROM deliveries WHERE org_id || '' = $1 AND address = $2 AND sending > $3 LIMIT 1";
        Ok(self.one(sql, params![address, self.now], Row::text)?.is_some())
    }

    /// `owner` is the id of an agent or a trigger.
    pub fn signer(&mut self, owner: &str) -> Result<Option<Signer>> {
        let sql = "SELECT sealed FROM signers WHERE org_id = $1 AND owner = $2";
        let sealed = self.one(sql, params![owner], Row::bytes)?;
        sealed.map(|sealed| self.keys.cipher.open_json(&format!("the signer of {owner}"), &sealed)).transpose()
    }

    pub fn save_signer(&mut self, owner: &str, signer: &Signer) -> Result<()> {
        let sql = "INSERT INTO signers (org_id, owner, sealed) VALUES ($1, $2, $3)
            ON CONFLICT (owner) DO UPDATE SET sealed = $3";
        self.execute(sql, params![owner, self.keys.cipher.seal_json(&format!("the signer of {owner}"), signer)])
    }
}

impl Survey<'_> {
    /// Some of the deliveries that are due soonest, with their addresses, leaving out those to a `busy` one.
    pub fn outbox(&mut self, busy: &[String], limit: u32) -> Result<Vec<(Timestamp, OrgId, DeliveryId, String)>> {
        const SOONEST: &str =
            "SELECT due_at, org_id, id, address FROM deliveries WHERE due_at IS NOT NULL ORDER BY due_at LIMIT $1";
        /// It steps from address to address, and so over the backlog of each.
        const FIRST_OF_EACH: &str = "WITH RECURSIVE firsts (id) AS (
                SELECT (SELECT id FROM deliveries WHERE due_at IS NOT NULL ORDER BY address, due_at LIMIT 1)
                UNION ALL SELECT (
                    SELECT id FROM deliveries WHERE due_at IS NOT NULL
                    AND address > (SELECT address FROM deliveries WHERE id = f.id) ORDER BY address, due_at LIMIT 1
                ) FROM firsts f WHERE f.id IS NOT NULL
            )
            SELECT due_at, org_id, d.id, address FROM firsts f CROSS JOIN deliveries d WHERE d.id = f.id
            ORDER BY due_at + 0 LIMIT $1";
        let read = |row: &mut Row| Ok((row.time()?, row.id()?, row.id()?, row.text()?));
        let mut found = self.all(SOONEST, params![limit], read)?;
        if found.len() == limit as usize && found.iter().all(|(.., address)| busy.contains(address)) {
            found = self.all(FIRST_OF_EACH, params![limit + busy.len() as u32], read)?;
        }
        found.retain(|(.., address)| !busy.contains(address));
        Ok(found)
    }
}
