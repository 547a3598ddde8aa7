//! Triggers, their clocks and their fires.

use jiff::Timestamp;
use remit_core::{
    Error, Result,
    digest::Digest,
    error::Doing,
    github::Pull,
    id::{AgentId, ConnectionId, FireId, OrgId, TaskId, TokenId, TriggerId},
    page::{Page, Paging},
    secret::Secret,
    trigger::{Fire, FireOutcome, TriggerConfig},
};
use serde::{Deserialize, Serialize};

use crate::{
    Keys, Signal, Survey, Tx,
    db::{Row, Value, params},
    schema::{BY_ID, IN_ORG, NARROW_BY_ID},
    tx::Select,
};

const TRIGGERS: &str = "SELECT id, sealed FROM triggers WHERE";
const FIRE: &str = "id, trigger_id, subject, at, outcome, task_id, reason";
/// The concatenation keeps the planner on the index of open fires.
const WAITING: &str = "org_id || '' = $1 AND trigger_id = $2 AND subject = $3 AND open = 'waiting'";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriggerRow {
    pub id: TriggerId,
    pub agent_id: AgentId,
    pub config: TriggerConfig,
    pub from_agent: bool,
    pub token: Option<TokenId>,
    pub ingress_secret: Option<Secret>,
    pub created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
}

/// What a task knows of the fire that started it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fired {
    pub trigger: TriggerId,
    pub fire: FireId,
    pub subject: String,
    pub pull: Option<Pull>,
}

#[derive(Clone, Debug)]
pub struct ClockRow {
    pub trigger: TriggerId,
    pub subject: String,
    pub agent: AgentId,
    /// The first fire that is not yet on record.
    pub next_at: Timestamp,
    /// When to look at it again: `next_at`, or sooner while fires wait for their task.
    pub due_at: Timestamp,
    /// Attempts to make that task.
    pub tries: u32,
}

fn open(keys: &Keys, row: &mut Row) -> Result<TriggerRow> {
    keys.cipher.open_json(&row.text()?, &row.bytes()?)
}

fn read_fire(row: &mut Row) -> Result<Fire> {
    Ok(Fire {
        id: row.id()?,
        trigger_id: row.id()?,
        subject: row.text()?,
        at: row.time()?,
        outcome: row.text()?.parse().doing("reading a fire")?,
        task_id: row.optional(Row::id)?,
        reason: row.optional(Row::text)?,
    })
}

impl Tx<'_> {
    pub fn save_trigger(&mut self, trigger: &TriggerRow) -> Result<()> {
        let living = trigger.deleted_at.is_none();
        let name = (living && !trigger.from_agent).then_some(trigger.config.name.as_str());
        let sealed = self.keys.cipher.seal_json(&trigger.id.to_string(), trigger);
        let sql =
            "INSERT INTO triggers (org_id, id, agent_id, name, sealed, connection) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (id) DO UPDATE SET agent_id = $3, name = $4, sealed = $5, connection = $6";
        let connection = trigger.config.github.as_ref().filter(|_| living).map(|it| it.connection.to_ascii_lowercase());
        let agent = Value::optional(living.then_some(trigger.agent_id));
        self.execute(sql, params![trigger.id, agent, Value::optional(name), sealed, Value::optional(connection)])
    }

    pub fn trigger(&mut self, id: TriggerId) -> Result<TriggerRow> {
        let keys = self.keys;
        let found =
            self.one(&format!("{TRIGGERS} org_id || '' = $1 AND id = $2"), params![id], |row| open(keys, row))?;
        found.ok_or_else(|| Error::not_found("trigger", id))
    }

    /// A deleted trigger gives up its name and keeps its id.
    pub fn find_trigger(&mut self, id_or_name: &str) -> Result<TriggerRow> {
        let id = match id_or_name.parse() {
            Ok(id) => id,
            Err(unknown) => self.trigger_named(id_or_name)?.ok_or(unknown)?,
        };
        self.trigger(id)
    }

    pub fn trigger_named(&mut self, name: &str) -> Result<Option<TriggerId>> {
        self.one("SELECT id FROM triggers WHERE org_id = $1 AND name = $2", params![name], Row::id)
    }

    /// Those that are not deleted.
    pub fn triggers(&mut self, agent: Option<AgentId>, paging: &Paging) -> Result<Page<TriggerRow>> {
        let org = if agent.is_some() { IN_ORG } else { "org_id = $1" };
        let (mut select, keys) = (Select::new(&format!("{TRIGGERS} {org} AND agent_id IS NOT NULL")), self.keys);
        select.and("agent_id = ?", agent);
        self.page(select, BY_ID, paging, |row| open(keys, row), |trigger| trigger.id.to_string())
    }

    pub fn triggers_of(&mut self, agent: AgentId) -> Result<Vec<TriggerRow>> {
        let (sql, keys) = (format!("{TRIGGERS} {IN_ORG} AND agent_id = $2 ORDER BY {BY_ID}"), self.keys);
        self.all(&sql, params![agent], |row| open(keys, row))
    }

    /// Those that listen to the `github` connection of this name.
    pub fn triggers_on(&mut self, connection: &str) -> Result<Vec<TriggerRow>> {
        let (sql, keys) = (format!("{TRIGGERS} org_id = $1 AND connection = $2 ORDER BY {NARROW_BY_ID}"), self.keys);
        self.all(&sql, params![connection.to_ascii_lowercase()], |row| open(keys, row))
    }

    /// One of a trigger's clocks, or with no subject all of them.
    pub fn clocks(&mut self, trigger: TriggerId, subject: Option<&str>) -> Result<Vec<ClockRow>> {
        let mut select = Select::new("SELECT subject, agent_id, next_at, due_at, tries FROM clocks WHERE org_id = $1");
        select.and("trigger_id = ?", Some(trigger));
        select.and("subject = ?", subject);
        self.all(&select.sql, select.params, |row| {
            let (subject, agent, next_at, due_at) = (row.text()?, row.id()?, row.time()?, row.time()?);
            Ok(ClockRow { trigger, subject, agent, next_at, due_at, tries: row.int()? as u32 })
        })
    }

    pub fn save_clock(&mut self, clock: ClockRow) -> Result<()> {
        let ClockRow { trigger, subject, agent, next_at, due_at, tries } = clock;
        let sql = "INSERT INTO clocks (org_id, trigger_id, subject, agent_id, next_at, due_at, tries)
            VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (trigger_id, subject) DO UPDATE SET agent_id = $4, next_at = $5, due_at = $6, tries = $7";
        self.signal(Signal::Clock);
        self.execute(sql, params![trigger, subject, agent, next_at, due_at, tries])
    }

    pub fn drop_clock(&mut self, trigger: TriggerId, subject: &str) -> Result<()> {
        let sql = "DELETE FROM clocks WHERE org_id = $1 AND trigger_id = $2 AND subject = $3";
        self.execute(sql, params![trigger, subject])
    }

    pub fn next_fire(&mut self, agent: AgentId) -> Result<Option<Timestamp>> {
        let sql = "SELECT next_at FROM clocks WHERE org_id = $1 AND agent_id = $2 ORDER BY next_at LIMIT 1";
        self.one(sql, params![agent], Row::time)
    }

    /// `key` is its idempotency key, with the digest of the request.
    pub fn add_fire(&mut self, fire: &Fire, key: Option<(Digest, Digest)>) -> Result<()> {
        let outcome = fire.outcome.as_str();
        let open = matches!(fire.outcome, FireOutcome::Waiting | FireOutcome::Run).then_some(outcome);
        let (key, digest) = key.map(|(key, digest)| (key.to_string(), digest.to_string())).unzip();
        let sql = format!(
            "INSERT INTO fires (org_id, {FIRE}, open, key, digest) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
        );
        let mut params = params![fire.id, fire.trigger_id, fire.subject.as_str(), fire.at, outcome];
        params.extend([Value::optional(fire.task_id), Value::optional(fire.reason.as_deref()), Value::optional(open)]);
        params.extend([key, digest].map(Value::optional));
        self.execute(&sql, params)
    }

    /// The fire that came with this key, and whether it came with this request.
    pub fn keyed_fire(&mut self, (key, digest): (Digest, Digest)) -> Result<Option<(Fire, bool)>> {
        let sql = format!("SELECT {FIRE}, digest FROM fires WHERE org_id = $1 AND key = $2");
        self.one(&sql, params![key.to_string()], |row| Ok((read_fire(row)?, row.text()? == digest.to_string())))
    }

    pub fn fires(&mut self, trigger: TriggerId, paging: &Paging) -> Result<Page<Fire>> {
        let mut select = Select::new(&format!("SELECT {FIRE} FROM fires WHERE org_id = $1"));
        select.and("trigger_id = ?", Some(trigger));
        self.page(select, BY_ID, paging, read_fire, |fire| fire.id.to_string())
    }

    pub fn latest_run(&mut self, trigger: TriggerId, subject: &str) -> Result<Option<Fire>> {
        let sql = format!(
            "SELECT {FIRE} FROM fires WHERE org_id = $1 AND trigger_id = $2 AND subject = $3 AND outcome = 'run'
            ORDER BY at DESC, id DESC LIMIT 1"
        );
        self.one(&sql, params![trigger, subject], read_fire)
    }

    /// A trigger's unfinished tasks for one subject, or with none for all.
    pub fn open_tasks(&mut self, trigger: TriggerId, subject: Option<&str>) -> Result<Vec<TaskId>> {
        let mut select = Select::new("SELECT task_id FROM fires WHERE org_id = $1 AND open = 'run'");
        select.and("trigger_id = ?", Some(trigger));
        select.and("subject = ?", subject);
        self.all(&select.sql, select.params, Row::id)
    }

    /// Notes that a fire's task has ended.
    pub fn close_fire(&mut self, fire: FireId) -> Result<()> {
        self.execute("UPDATE fires SET open = NULL WHERE org_id = $1 AND id = $2", params![fire])
    }

    pub fn last_waiting(&mut self, trigger: TriggerId, subject: &str) -> Result<Option<Fire>> {
        let sql = format!("SELECT {FIRE} FROM fires WHERE {WAITING} ORDER BY at DESC LIMIT 1");
        self.one(&sql, params![trigger, subject], read_fire)
    }

    /// How many fires wait, up to and with `last`.
    pub fn count_waiting(&mut self, last: &Fire) -> Result<u64> {
        let sql = format!("SELECT COUNT(*) FROM fires WHERE {WAITING} AND at <= $4");
        let count = self.one(&sql, params![last.trigger_id, last.subject.as_str(), last.at], Row::int)?;
        Ok(count.unwrap_or(0) as u64)
    }

    /// Gives `last` its task, and collapses those that wait before it into that.
    pub fn run_waiting(&mut self, last: &Fire, task: TaskId) -> Result<()> {
        let sql = format!(
            "UPDATE fires SET task_id = $6, reason = NULL, open = CASE WHEN id = $5 THEN 'run' END,
            outcome = CASE WHEN id = $5 THEN 'run' ELSE 'collapsed' END WHERE {WAITING} AND at <= $4"
        );
        self.execute(&sql, params![last.trigger_id, last.subject.as_str(), last.at, last.id, task])
    }

    pub fn skip_waiting(&mut self, trigger: TriggerId, subject: &str, reason: &str) -> Result<()> {
        let sql = format!("UPDATE fires SET outcome = 'skipped', open = NULL, reason = $4 WHERE {WAITING}");
        self.execute(&sql, params![trigger, subject, reason])
    }

    /// Says why a fire still waits, if it does.
    pub fn explain_wait(&mut self, fire: FireId, reason: &str) -> Result<()> {
        let sql = "UPDATE fires SET reason = $3 WHERE org_id = $1 AND id = $2 AND outcome = 'waiting'";
        self.execute(sql, params![fire, reason])
    }
}

impl Survey<'_> {
    /// The clocks that are due soonest.
    pub fn clocks(&mut self, limit: u32) -> Result<Vec<(Timestamp, OrgId, TriggerId, String)>> {
        let sql = "SELECT due_at, org_id, trigger_id, subject FROM clocks ORDER BY due_at LIMIT $1";
        self.all(sql, params![limit], |row| Ok((row.time()?, row.id()?, row.id()?, row.text()?)))
    }

    pub fn org_of_connection(&mut self, id: ConnectionId) -> Result<Option<OrgId>> {
        Ok(self.all("SELECT org_id FROM connections WHERE id = $1", params![id], Row::id)?.pop())
    }

    pub fn org_of_trigger(&mut self, id: TriggerId) -> Result<Option<OrgId>> {
        Ok(self.all("SELECT org_id FROM triggers WHERE id = $1", params![id], Row::id)?.pop())
    }
}
