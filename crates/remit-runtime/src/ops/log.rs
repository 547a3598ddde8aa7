//! Reading the log, by the page or live, with content joined in.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use futures_util::{Stream, stream};
use remit_core::{
    Code, Result,
    event::{Event, EventPage},
    id::{Id, OrgId, TaskId},
    identity::Right,
    page::Paging,
    transcript::Entry,
};
use remit_store::{Content, EventRow, LogOf, Slot, Tx};
use serde_json::{Map, Value, json};

use super::fill;
use crate::{
    Caller, Remit,
    caller::Reader,
    hub::{Note, Watching},
};

const STREAM_PAGE: u32 = 256;
/// In place of a position, for a task whose live text is not for this stream, so that it costs one read a turn at most.
const MUTED: u64 = u64::MAX;
const MAX_STREAMING: usize = 4_096;
const RETRY: Duration = Duration::from_millis(500);

impl Remit {
    pub async fn events(&self, caller: &Caller, log: LogOf, paging: Paging) -> Result<EventPage> {
        let caller = &if let LogOf::Task(task) = log { self.watcher_of(caller, task).await? } else { caller.clone() };
        let reader = caller.reader();
        self.read(caller, move |tx| Ok(page(tx, reader, log, paging.position()?, paging.limit)?.0)).await
    }

    /// Every event past `after` exactly once and in order, with live text between them. A task's stream ends with
    /// the task. A `truncated` event stands for those that retention has removed. The page says where the replay
    /// starts, and has no items.
    pub async fn watch(
        &self,
        caller: &Caller,
        log: LogOf,
        after: u64,
    ) -> Result<(EventPage, impl Stream<Item = Result<Event>> + use<>)> {
        let caller = &if let LogOf::Task(task) = log { self.watcher_of(caller, task).await? } else { caller.clone() };
        // Listening starts before the first read, so nothing falls between the two.
        let (org, notes) = (caller.may(Right::Read)?, self.hub.watch(log.bits()));
        let mut watch = Watch {
            remit: self.clone(),
            caller: caller.clone(),
            org,
            log,
            after,
            notes,
            ready: VecDeque::new(),
            more: true,
            ended: false,
            streaming: HashMap::new(),
        };
        let start = watch.read().await?;
        let events = stream::try_unfold(watch, async |mut watch| Ok(watch.next().await?.map(|event| (event, watch))));
        Ok((start, events))
    }
}

/// A watcher reads the store at its own pace, so a slow one holds up nobody.
struct Watch {
    remit: Remit,
    caller: Caller,
    org: OrgId,
    log: LogOf,
    after: u64,
    notes: Watching,
    ready: VecDeque<Event>,
    more: bool,
    ended: bool,
    /// For each unfinished task, the position of the latest event sent. Live text from before it is stale.
    streaming: HashMap<TaskId, u64>,
}

impl Watch {
    async fn read(&mut self) -> Result<EventPage> {
        let (log, after) = (self.log, self.after);
        let caller = self.caller.clone();
        let read = move |tx: &mut Tx| {
            caller.check_standing(tx)?;
            let (page, ended) = page(tx, caller.reader(), log, after, STREAM_PAGE)?;
            let mut private = HashSet::new();
            for event in &page.items {
                private.extend((!caller.reader().sees(tx, event.task_id)?).then_some(event.task_id));
            }
            Ok((page, ended, private))
        };
        let (mut page, ended, private) = self.remit.store.read(self.org, read).await?;
        (self.more, self.ended) = (page.next_cursor.is_some(), ended);
        if page.truncated {
            self.after = page.earliest_seq - 1;
            // The ends of these tasks may be among what is gone.
            self.streaming.clear();
            self.ready.push_back(gap(log, page.earliest_seq));
        }
        for event in page.items.drain(..) {
            self.after = log.position(&event);
            match event.kind.as_str() {
                "task_finished" => {
                    self.streaming.remove(&event.task_id);
                }
                "turn_started" | "tools_offered" | "usage" | "error" if !private.contains(&event.task_id) => {
                    self.streaming.insert(event.task_id, event.task_seq.unwrap_or(0));
                }
                _ => {}
            }
            self.ready.push_back(event);
        }
        Ok(page)
    }

    /// An open stream waits for as long as the database is away.
    async fn catch_up(&mut self) -> Result<()> {
        loop {
            match self.read().await {
                Err(error) if error.code == Code::Unavailable && !self.remit.draining.is_cancelled() => {
                    tokio::time::sleep(RETRY).await;
                }
                read => return read.map(drop),
            }
        }
    }

    async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(Some(event));
            }
            if !self.more {
                let draining = self.remit.draining.clone();
                match if self.ended { None } else { draining.run_until_cancelled(self.notes.next()).await } {
                    None => return Ok(None),
                    Some(Note::Live { after, event }) => match self.streaming.get(&event.task_id) {
                        Some(sent) if *sent == after => return Ok(Some(Event::clone(&event))),
                        Some(sent) if *sent > after => continue,
                        // The turn's own start has not been read yet, or was before this stream began.
                        _ => {
                            self.catch_up().await?;
                            if self.streaming.len() > MAX_STREAMING {
                                self.streaming.retain(|_, sent| *sent != MUTED);
                            }
                            if *self.streaming.entry(event.task_id).or_insert(MUTED) == after {
                                self.ready.push_back(Event::clone(&event));
                            }
                            continue;
                        }
                    },
                    Some(Note::Stored) => {}
                }
            }
            self.catch_up().await?;
        }
    }
}

/// It is in no log, so it has no position, and on an agent's stream it belongs to no task.
fn gap(log: LogOf, earliest_seq: u64) -> Event {
    Event {
        seq: None,
        task_id: if let LogOf::Task(task) = log { task } else { TaskId::from_bits(0) },
        task_seq: None,
        kind: "truncated".to_owned(),
        at: remit_store::now(),
        data: Map::from_iter([("earliest_seq".to_owned(), earliest_seq.into())]),
    }
}

/// Also says whether the log is that of a task which has ended.
fn page(tx: &mut Tx, reader: Reader, log: LogOf, after: u64, limit: u32) -> Result<(EventPage, bool)> {
    let (pruned, last, ended) = match log {
        LogOf::Agent(agent) => tx.agent(agent).map(|row| (row.pruned_seq, row.seq, false))?,
        LogOf::Task(task) => tx
            .task(task)
            .map(|row| (if row.log.pruned { row.log.task_seq } else { 0 }, row.log.task_seq, row.status.has_ended()))?,
    };
    let from = after.max(pruned);
    let rows = if from < last { tx.events(log, from, limit)? } else { Vec::new() };
    // A reply's events come together, so only the latest content is worth keeping.
    let mut latest: Option<((TaskId, Slot), Option<Content>)> = None;
    let (items, _) = fill(rows, |EventRow { mut event, slot, .. }| {
        let Some(place) = slot.map(|slot| (event.task_id, slot)) else { return Ok((event, 0)) };
        if latest.as_ref().is_none_or(|(known, _)| *known != place) {
            latest = Some((place, if reader.sees(tx, place.0)? { tx.content(place.0, place.1)? } else { None }));
        }
        let size =
            latest.as_ref().and_then(|(_, content)| content.as_ref()).map_or(0, |content| reveal(&mut event, content));
        Ok((event, size))
    })?;
    let next_cursor = items
        .last()
        .map(|event| log.position(event))
        .filter(|position| *position < last)
        .map(|position| position.to_string());
    Ok((EventPage { items, next_cursor, earliest_seq: pruned + 1, truncated: after < pruned }, ended))
}

/// Adds to an event the content that it has the digest of, and returns the size of that.
fn reveal(event: &mut Event, content: &Content) -> usize {
    let (key, value): (_, Value) = match (event.kind.as_str(), content) {
        ("tool_call" | "approval_requested", Content::Entry(Entry::Assistant(reply))) => {
            let Some(call) = reply.calls.iter().find(|call| json!(call.id) == event.data["tool_call_id"]) else {
                return 0;
            };
            event.data.insert("name".to_owned(), call.name.as_str().into());
            call.input().map_or_else(|_| ("arguments", call.arguments.as_str().into()), |input| ("input", input))
        }
        (_, Content::Findings(findings)) => ("input", json!(findings.input)),
        ("tool_result", _) => ("output", content.text().into()),
        ("network", _) => ("host", content.text().into()),
        ("approval_decided", _) => ("note", content.text().into()),
        ("error", _) => ("message", content.text().into()),
        ("task_finished", Content::Note(error)) => ("error", error.as_str().into()),
        ("task_finished", _) => ("result", content.text().into()),
        _ => ("text", content.text().into()),
    };
    let size = value.as_str().map_or_else(|| value.to_string().len(), str::len);
    event.data.insert(key.to_owned(), value);
    size
}
