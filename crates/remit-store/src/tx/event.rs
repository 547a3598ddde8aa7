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
    db::{Row, params},
};

/// Past this many rows, further tasks are left for the next time, since other writes wait meanwhile.
const PRUNED_AT_ONCE: usize = 10_000;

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

    pub fn position(self, event: &Event) -> u64 {
        if let Self::Agent(_) = self { event.seq } else { event.task_seq }.unwrap_or(0)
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
        let previous = std::mem::replace(&mut row.log.seq, seq);
        row.log.task_seq += 1;
        let event = fact.into_event(task, seq, row.log.task_seq, now);
        row.link = receipt::next_link(row.link, &event);
        let link = row.link;
        self.extend_burst(agent, previous, EventRow { event, slot, link });
        Ok(())
    }

    pub(crate) fn save_events(&mut self) -> Result<()> {
        for burst in std::mem::take(&mut self.bursts) {
            self.add_burst(&burst)?;
            self.signal(Signal::Log(burst.agent.bits()));
            self.signal(Signal::Log(burst.task.bits()));
            self.committed.events.extend(burst.rows.into_iter().map(|row| (self.org_id, row.event)));
        }
        Ok(())
    }

    /// Events past position `after`, as the ledger holds them.
    pub fn events(&mut self, log: LogOf, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        self.save_events()?;
        let mut rows = match log {
            LogOf::Agent(agent) => self.agent_bursts(agent, after, limit)?,
            LogOf::Task(task) => self.task_bursts(task, after, limit)?,
        };
        rows.retain(|row| log.position(&row.event) > after);
        rows.truncate(limit as usize);
        // A task's log is read backwards, so a row that someone has deleted would hide all those before it.
        if let LogOf::Task(task) = log {
            let stored = &self.task(task)?.log;
            let missing = rows.first().map_or(stored.task_seq, |first| log.position(&first.event) - 1);
            if missing > after && !stored.pruned {
                return Err(Error::conflict(format!("the stored ledger does not verify: event {missing} is missing")));
            }
        }
        Ok(rows)
    }

    /// Removes the events of ended tasks that lie wholly before the agent's last `keep`.
    pub fn prune(&mut self, agent: AgentId, keep: u64) -> Result<()> {
        self.save_events()?;
        let through = self.agent(agent)?.seq.saturating_sub(keep);
        let sql = "SELECT id FROM tasks WHERE org_id || '' = $1 AND agent_id = $2 AND retained_seq <= $3
            ORDER BY retained_seq LIMIT 64";
        let mut removed = 0;
        for task in self.all(sql, params![agent, through], Row::id::<TaskId>)? {
            if removed > PRUNED_AT_ONCE {
                break;
            }
            removed += self.remove_bursts(task)?;
            let log = &mut self.task(task)?.log;
            log.pruned = true;
            let (seq, agent) = (log.seq, self.agent(agent)?);
            agent.pruned_seq = agent.pruned_seq.max(seq);
        }
        Ok(())
    }
}
