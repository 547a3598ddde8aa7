//! The ledger: one log with two gapless sequences and a hash chain for each task.

use remit_core::{
    Error, Result,
    digest::Digest,
    event::{Event, Fact},
    id::{AgentId, Id, TaskId},
    receipt,
};

use crate::{
    Signal, Slot, Tx,
    db::{Row, Shape, Value, json, params},
};

static EVENT: Shape = Shape::insert("events", "org_id, agent_id, task_id, seq, task_seq, kind, at, data, slot, link");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogOf {
    Agent(AgentId),
    Task(TaskId),
}

impl LogOf {
    /// What [`Signal::Log`] knows it by.
    pub fn bits(self) -> u128 {
        match self {
            Self::Agent(id) => id.bits(),
            Self::Task(id) => id.bits(),
        }
    }
}

pub struct EventRow {
    pub event: Event,
    pub slot: Option<Slot>,
    pub link: Digest,
}

impl Tx<'_> {
    /// The only way into the ledger. `slot` names the content that readers may see beside the fact.
    pub fn record(&mut self, task: TaskId, fact: Fact, slot: Option<Slot>) -> Result<()> {
        let now = self.now;
        let agent = self.agent_of(task)?;
        agent.seq += 1;
        let (agent, seq) = (agent.id, agent.seq);
        let row = self.task(task)?;
        (row.log.seq, row.log.task_seq) = (seq, row.log.task_seq + 1);
        let event = fact.into_event(task, seq, row.log.task_seq, now);
        row.link = receipt::next_link(row.link, &event);
        let (task_seq, link) = (row.log.task_seq, row.link.0.to_vec());
        self.events.push(params![
            agent,
            task,
            seq,
            task_seq,
            event.kind.clone(),
            now,
            json(&event.data),
            Value::optional(slot),
            link
        ]);
        self.committed.events.push((self.org_id, event));
        self.signal(Signal::Log(agent.bits()));
        self.signal(Signal::Log(task.bits()));
        Ok(())
    }

    pub(crate) fn save_events(&mut self) -> Result<()> {
        std::mem::take(&mut self.events).into_iter().try_for_each(|event| self.gather(&EVENT, event))
    }

    /// Events past position `after`, as the ledger holds them.
    pub fn events(&mut self, log: LogOf, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        let (owner, position, id) = match log {
            LogOf::Agent(id) => ("agent_id", "seq", Value::from(id)),
            LogOf::Task(id) => ("task_id", "task_seq", Value::from(id)),
        };
        let sql = format!(
            "SELECT seq, task_id, task_seq, kind, at, data, slot, link FROM events
            WHERE org_id = $1 AND {owner} = $2 AND {position} > $3 ORDER BY {position} LIMIT $4"
        );
        self.all(&sql, params![id, after, limit], read)
    }

    pub fn events_of_kind(&mut self, task: TaskId, kind: &str) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, task_id, task_seq, kind, at, data, slot, link FROM events
            WHERE org_id = $1 AND task_id = $2 AND kind = $3 ORDER BY task_seq";
        self.all(sql, params![task, kind], read)
    }

    /// Removes the events of ended tasks that lie wholly before the agent's last `keep`.
    pub fn prune(&mut self, agent: AgentId, keep: u64) -> Result<()> {
        let through = self.agent(agent)?.seq.saturating_sub(keep);
        let sql = "SELECT id FROM tasks WHERE org_id || '' = $1 AND agent_id = $2 AND retained_seq <= $3
            ORDER BY retained_seq LIMIT 64";
        for task in self.all(sql, params![agent, through], Row::id::<TaskId>)? {
            self.execute("DELETE FROM events WHERE org_id = $1 AND task_id = $2", params![task])?;
            let log = &mut self.task(task)?.log;
            log.pruned = true;
            let (seq, agent) = (log.seq, self.agent(agent)?);
            agent.pruned_seq = agent.pruned_seq.max(seq);
        }
        Ok(())
    }
}

fn read(row: &mut Row) -> Result<EventRow> {
    let event = Event {
        seq: Some(row.int()? as u64),
        task_id: row.id()?,
        task_seq: Some(row.int()? as u64),
        kind: row.text()?,
        at: row.time()?,
        data: row.document()?,
    };
    let slot = row.optional(Row::int)?;
    let link = row.bytes()?.try_into().map_err(|_| Error::internal("a link has the wrong length"))?;
    Ok(EventRow { event, slot, link: Digest(link) })
}
