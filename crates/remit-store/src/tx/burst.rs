//! How the ledger is stored: a row for each burst, which is the events that one write adds to a task in a row.
//!
//! Rows are keyed by their place in the agent's log, so tasks that share a commit write to the same pages. An index by
//! task would add a page for each of them. So each burst names its task's previous one, and a task's log is read
//! backwards, from its end or from a milestone, which are the only bursts in such an index.

use std::borrow::Cow;

use jiff::Timestamp;
use remit_core::{
    Result,
    digest::Digest,
    error::Doing,
    event::Event,
    id::{AgentId, TaskId},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{
    EventRow, Slot, Tx,
    db::{Row, Shape, Value, json, params},
};

/// Milestone `n` is the burst with its task's event `n * MILE`. A burst has at most this many events, so it is at most
/// one milestone. The number is part of the stored format.
const MILE: u64 = 32;

static BURST: Shape = Shape::insert("events", "org_id, agent_id, seq, task_id, task_seq, previous, milestone, doc");

/// The `seq` of each burst of task `$3`, newest first. It starts at milestone `$4`, or at the task's last `seq`, `$5`, if
/// there is none yet. It ends with the first burst that has no event past position `$6`, or at a link that leads forwards.
/// Subqueries stand for joins here, since PostgreSQL may run a join by reading all of the agent's rows.
const WALK: &str = "(WITH RECURSIVE walk (seq) AS (
    SELECT COALESCE((SELECT seq FROM events WHERE task_id = $3 AND milestone = $4), $5)
    UNION ALL SELECT (
        SELECT previous FROM events e WHERE org_id = $1 AND agent_id = $2 AND e.seq = w.seq AND task_id || '' = $3
        AND task_seq > $6 AND previous < e.seq
    ) FROM walk w WHERE w.seq > 0
) SELECT seq FROM walk WHERE seq > 0) w";

/// A burst that is not stored yet.
pub(super) struct Burst {
    pub(super) agent: AgentId,
    pub(super) task: TaskId,
    previous: u64,
    pub(super) rows: Vec<EventRow>,
}

#[derive(Serialize, Deserialize)]
struct Doc<E> {
    /// Of the first event.
    task_seq: u64,
    at: Timestamp,
    events: Vec<E>,
}

/// An event's kind, data, slot and link.
#[derive(Serialize, Deserialize)]
struct Stored<'a>(Cow<'a, str>, Cow<'a, Map<String, Json>>, Option<Slot>, Digest);

/// The events of the burst that ends at `seq`.
fn unpack(task_id: TaskId, seq: u64, doc: &str) -> Result<Vec<EventRow>> {
    let Doc { task_seq, at, events } = serde_json::from_str(doc).doing("reading stored events")?;
    let first = (seq + 1).saturating_sub(events.len() as u64);
    let read = |(Stored(kind, data, slot, link), index): (Stored, u64)| {
        let (seq, task_seq) = (Some(first + index), Some(task_seq + index));
        let event = Event { seq, task_id, task_seq, kind: kind.into_owned(), at, data: data.into_owned() };
        EventRow { event, slot, link }
    };
    Ok(events.into_iter().zip(0..).map(read).collect())
}

impl Tx<'_> {
    /// `previous` is the `seq` of the task's event before this one, or 0.
    pub(super) fn extend_burst(&mut self, agent: AgentId, previous: u64, row: EventRow) {
        let task = row.event.task_id;
        match self.bursts.last_mut().filter(|last| last.task == task && last.rows.len() < MILE as usize) {
            Some(last) => last.rows.push(row),
            None => self.bursts.push(Burst { agent, task, previous, rows: vec![row] }),
        }
    }

    pub(super) fn add_burst(&mut self, Burst { agent, task, previous, rows }: &Burst) -> Result<()> {
        let Event { seq: Some(seq), task_seq: Some(task_seq), at, .. } = rows[0].event else {
            unreachable!("a recorded event has its positions")
        };
        let events = rows.iter().map(|EventRow { event, slot, link }| {
            Stored(event.kind.as_str().into(), Cow::Borrowed(&event.data), *slot, *link)
        });
        let (doc, rest) = (json(&Doc { task_seq, at, events: events.collect() }), rows.len() as u64 - 1);
        let milestone = Value::optional(Some((task_seq + rest) / MILE).filter(|mile| mile * MILE >= task_seq));
        self.gather(&BURST, params![*agent, seq + rest, *task, task_seq + rest, *previous, milestone, doc])
    }

    /// The whole bursts that hold an agent's `limit` events past position `after`.
    pub(super) fn agent_bursts(&mut self, agent: AgentId, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        let sql = "SELECT task_id, seq, doc FROM events WHERE org_id = $1 AND agent_id = $2 AND seq > $3 AND seq < $4
            ORDER BY seq";
        let end = after.saturating_add(u64::from(limit) + MILE);
        let read = |row: &mut Row| unpack(row.id()?, row.int()? as u64, &row.text()?);
        Ok(self.all(sql, params![agent, after, end], read)?.into_iter().flatten().collect())
    }

    /// The whole bursts that hold a task's `limit` events past position `after`.
    pub(super) fn task_bursts(&mut self, task: TaskId, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        let sql = format!(
            "SELECT seq, (
                SELECT doc FROM events e WHERE org_id = $1 AND agent_id = $2 AND e.seq = w.seq AND task_id || '' = $3
                AND task_seq > $6
            ) FROM {WALK}"
        );
        let params = self.walk(task, after, limit)?;
        let mut found = self.all(&sql, params, |row| Ok((row.int()? as u64, row.optional(Row::text)?)))?;
        found.sort_by_key(|(seq, _)| *seq);
        let mut rows = Vec::new();
        for (seq, doc) in found.into_iter().filter_map(|(seq, doc)| Some((seq, doc?))) {
            rows.extend(unpack(task, seq, &doc)?);
        }
        Ok(rows)
    }

    /// Says how many there were. Each has its own statement, since PostgreSQL may test a list against every row.
    pub(super) fn remove_bursts(&mut self, task: TaskId) -> Result<usize> {
        let (params, agent) = (self.walk(task, 0, u32::MAX)?, self.task(task)?.agent_id);
        let all = self.all(&format!("SELECT seq FROM {WALK}"), params, Row::int)?;
        let sql = "DELETE FROM events WHERE org_id = $1 AND agent_id = $2 AND seq = $3 AND task_id || '' = $4";
        all.iter().try_for_each(|seq| self.execute(sql, params![agent, *seq, task])).map(|()| all.len())
    }

    /// The parameters of [`WALK`].
    fn walk(&mut self, task: TaskId, after: u64, limit: u32) -> Result<Vec<Value>> {
        let (milestone, row) = (after.saturating_add(limit.into()).div_ceil(MILE), self.task(task)?);
        Ok(params![row.agent_id, task, milestone, row.log.seq, after])
    }
}
