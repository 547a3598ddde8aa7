//! How the ledger is stored: a row for each stretch, which is events of one task that were recorded in a row.
//!
//! Rows are keyed by their place in the agent's log, so tasks that share a commit write to the same pages. An index by
//! task would add a page for each of them. So each stretch names its task's previous one, and a task's log is read
//! backwards, from its end or from a milestone, which are the only stretches in such an index.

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

/// Milestone `n` is the stretch with its task's event `n * MILE`, and no stretch is longer. It is part of the format.
const MILE: u64 = 32;
const REMOVED_AT_ONCE: usize = 64;

static STRETCH: Shape = Shape::insert("events", "org_id, agent_id, seq, task_id, task_seq, previous, milestone, doc");

/// The `seq` of each stretch of task `$3`, back from milestone `$4`, or else from `$5`, to its position `$6`.
/// Subqueries stand for joins here, since PostgreSQL may run a join by reading all of the agent's rows.
const WALK: &str = "(WITH RECURSIVE walk (seq) AS (
    SELECT COALESCE((SELECT seq FROM events WHERE task_id = $3 AND milestone = $4), $5)
    UNION ALL SELECT (
        SELECT previous FROM events e WHERE org_id = $1 AND agent_id = $2 AND e.seq = w.seq AND task_id || '' = $3
        AND task_seq > $6 AND previous < e.seq
    ) FROM walk w WHERE w.seq > 0
) SELECT seq FROM walk WHERE seq > 0) w";

/// One that is not stored yet.
pub(super) struct Stretch {
    pub(super) agent: AgentId,
    pub(super) task: TaskId,
    previous: u64,
    pub(super) rows: Vec<EventRow>,
}

#[derive(Serialize, Deserialize)]
struct Doc<'a> {
    /// Of the first event.
    task_seq: u64,
    at: Timestamp,
    events: Vec<Stored<'a>>,
}

/// An event's kind, data, slot and link.
#[derive(Serialize, Deserialize)]
struct Stored<'a>(Cow<'a, str>, Cow<'a, Map<String, Json>>, Option<Slot>, Digest);

/// The events of the stretch that ends at `seq`.
fn unpack(task_id: TaskId, seq: u64, Doc { task_seq, at, events }: Doc) -> impl Iterator<Item = EventRow> {
    let first = (seq + 1).saturating_sub(events.len() as u64);
    events.into_iter().zip(0..).map(move |(Stored(kind, data, slot, link), index)| {
        let (seq, task_seq) = (Some(first + index), Some(task_seq + index));
        let event = Event { seq, task_id, task_seq, kind: kind.into_owned(), at, data: data.into_owned() };
        EventRow { event, slot, link }
    })
}

impl Tx<'_> {
    /// `previous` is the `seq` of the task's event before this one, or 0.
    pub(super) fn extend_stretch(&mut self, agent: AgentId, previous: u64, row: EventRow) {
        let task = row.event.task_id;
        match self.stretches.last_mut().filter(|last| last.task == task && last.rows.len() < MILE as usize) {
            Some(last) => last.rows.push(row),
            None => self.stretches.push(Stretch { agent, task, previous, rows: vec![row] }),
        }
    }

    pub(super) fn add_stretch(&mut self, Stretch { agent, task, previous, rows }: &Stretch) -> Result<()> {
        let Event { seq: Some(seq), task_seq: Some(task_seq), at, .. } = rows[0].event else {
            unreachable!("a recorded event has its positions")
        };
        let events = rows.iter().map(|EventRow { event, slot, link }| {
            Stored(event.kind.as_str().into(), Cow::Borrowed(&event.data), *slot, *link)
        });
        let (doc, rest) = (json(&Doc { task_seq, at, events: events.collect() }), rows.len() as u64 - 1);
        let milestone = Value::optional(Some((task_seq + rest) / MILE).filter(|mile| mile * MILE >= task_seq));
        self.gather(&STRETCH, params![*agent, seq + rest, *task, task_seq + rest, *previous, milestone, doc])
    }

    /// Whole stretches, which hold the `limit` events past position `after`.
    pub(super) fn agent_stretches(&mut self, agent: AgentId, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        let sql = "SELECT task_id, seq, doc FROM events WHERE org_id = $1 AND agent_id = $2 AND seq > $3
            AND seq < $4 + (SELECT seq FROM events WHERE agent_id = $2 AND seq > $3 ORDER BY seq LIMIT 1) ORDER BY seq";
        let read = |row: &mut Row| Ok(unpack(row.id()?, row.int()? as u64, row.document()?));
        Ok(self.all(sql, params![agent, after, u64::from(limit) + MILE], read)?.into_iter().flatten().collect())
    }

    /// The same for a task. With a `kind`, stretches that have no such event may be left out.
    pub(super) fn task_stretches(
        &mut self,
        task: TaskId,
        after: u64,
        limit: u32,
        kind: Option<&str>,
    ) -> Result<Vec<EventRow>> {
        let sql = format!(
            "SELECT seq, (
                SELECT doc FROM events e WHERE org_id = $1 AND agent_id = $2 AND e.seq = w.seq AND task_id || '' = $3
                AND task_seq > $6 AND doc LIKE $7
            ) FROM {WALK}"
        );
        let mut params = self.walk(task, after, limit)?;
        params.push(kind.map_or("%".to_owned(), |kind| format!("%[\"{kind}\",%")).into());
        let mut found = self.all(&sql, params, |row| Ok((row.int()? as u64, row.optional(Row::text)?)))?;
        found.sort_by_key(|(seq, _)| *seq);
        let mut rows = Vec::new();
        for (seq, doc) in found.into_iter().filter_map(|(seq, doc)| Some((seq, doc?))) {
            rows.extend(unpack(task, seq, serde_json::from_str(&doc).doing("reading stored events")?));
        }
        Ok(rows)
    }

    pub(super) fn remove_stretches(&mut self, task: TaskId) -> Result<()> {
        let params = self.walk(task, 0, u32::MAX)?;
        let (agent, all) = (params[0].clone(), self.all(&format!("SELECT seq FROM {WALK}"), params, Row::int)?);
        let marks: Vec<_> = (0..REMOVED_AT_ONCE).map(|at| format!("${}", at + 4)).collect();
        let sql = format!(
            "DELETE FROM events WHERE org_id = $1 AND agent_id = $2 AND task_id || '' = $3 AND seq IN ({})",
            marks.join(", ")
        );
        all.chunks(REMOVED_AT_ONCE).try_for_each(|some| {
            // Repeats fill a short list, so that one statement serves all.
            let seqs = some.iter().cycle().take(REMOVED_AT_ONCE).map(|seq| Value::from(*seq));
            self.execute(&sql, [agent.clone(), task.into()].into_iter().chain(seqs).collect())
        })
    }

    /// The parameters of [`WALK`].
    fn walk(&mut self, task: TaskId, after: u64, limit: u32) -> Result<Vec<Value>> {
        let (milestone, row) = (after.saturating_add(limit.into()).div_ceil(MILE), self.task(task)?);
        Ok(params![row.agent_id, task, milestone, row.log.seq, after])
    }
}
