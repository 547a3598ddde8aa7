//! Who in this process is waiting for what. It holds nothing for a task that is not running or being watched.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use remit_core::{
    event::Event,
    id::{AgentId, OrgId, TaskId},
};
use remit_store::{Peers, Signal};
use tokio::sync::{Mutex as Line, Notify, OwnedMutexGuard, broadcast, watch};

use crate::{
    lock,
    relay::{Message, RENEW, Relay},
};

/// A watcher that falls this far behind loses live text, and catches up from the store.
const NOTES_KEPT: usize = 64;

#[derive(Clone)]
pub(crate) enum Note {
    /// The log grew.
    Stored,
    /// Text of the reply that follows position `after` of its task's log.
    Live { after: u64, event: Arc<Event> },
}

#[derive(Default)]
pub(crate) struct Hub {
    pub(crate) board: Notify,
    pub(crate) timers: Notify,
    pub(crate) clocks: Notify,
    pub(crate) outbox: Notify,
    pub(crate) departures: Notify,
    pub(crate) freed: watch::Sender<()>,
    /// Whether the board has had to leave work queued for want of room in this process.
    pub(crate) crowded: AtomicBool,
    /// The agent of the latest task that is being stored, until the board takes it.
    pub(crate) expected: Mutex<Option<(OrgId, AgentId)>>,
    relay: Relay,
    watchers: Mutex<HashMap<u128, broadcast::Sender<Note>>>,
    roots: Mutex<HashMap<TaskId, watch::Sender<()>>>,
    lines: Mutex<HashMap<u128, Weak<Line<()>>>>,
}

impl Hub {
    pub(crate) fn hear(&self, signal: Signal) {
        match signal {
            Signal::Log(log) => self.tell_here(log, || Note::Stored),
            Signal::Nudge(root) => lock(&self.roots).get(&root).into_iter().for_each(|nudge| nudge.send_replace(())),
            Signal::Board => self.board.notify_one(),
            Signal::Timer => self.timers.notify_one(),
            Signal::Clock => self.clocks.notify_one(),
            Signal::Outbox => self.outbox.notify_one(),
            Signal::Freed => self.freed.send_replace(()),
            Signal::Departed => self.departures.notify_one(),
            Signal::Resync => {
                lock(&self.watchers).values().for_each(|watchers| drop(watchers.send(Note::Stored)));
                lock(&self.roots).values().for_each(|nudge| nudge.send_replace(()));
                [Signal::Board, Signal::Timer, Signal::Clock, Signal::Outbox, Signal::Freed, Signal::Departed]
                    .into_iter()
                    .for_each(|signal| self.hear(signal));
            }
        }
    }

    /// Wakes the board while a task is still being stored, so that its claim can share the commit.
    pub(crate) fn expect(&self, org: OrgId, agent: AgentId) {
        *lock(&self.expected) = Some((org, agent));
        self.board.notify_one();
    }

    /// Tells a log's watchers, on any replica.
    pub(crate) fn tell(&self, log: u128, note: impl FnOnce() -> Note) {
        if !self.relay.is_watched(log) {
            return self.tell_here(log, note);
        }
        let note = note();
        if let Note::Live { after, event } = &note {
            self.relay.send(&Message::Text { log, after: *after, event: event.clone() });
        }
        self.tell_here(log, || note);
    }

    /// Trades live text with other replicas, for as long as the result is polled.
    pub(crate) fn relay_through(self: Arc<Self>, peers: Peers) -> impl Future<Output = ()> {
        let mut inbox = peers.listen();
        self.relay.connect(peers);
        async move {
            let mut renew = tokio::time::interval(RENEW);
            loop {
                tokio::select! {
                    _ = renew.tick() => self.relay.renew(&self.watched()),
                    message = inbox.next() => match message {
                        Some(Message::Watching(logs)) => self.relay.heard_of(logs),
                        Some(Message::Text { log, after, event }) => self.tell_here(log, || Note::Live { after, event }),
                        None => return,
                    },
                }
            }
        }
    }

    fn watched(&self) -> Vec<u128> {
        lock(&self.watchers).keys().copied().collect()
    }

    fn tell_here(&self, log: u128, note: impl FnOnce() -> Note) {
        if let Some(watchers) = lock(&self.watchers).get(&log) {
            let _ = watchers.send(note());
        }
    }

    pub(crate) fn watch(self: &Arc<Self>, log: u128) -> Watching {
        let notes = lock(&self.watchers).entry(log).or_insert_with(|| broadcast::Sender::new(NOTES_KEPT)).subscribe();
        self.relay.watch(&[log]);
        Watching { hub: self.clone(), log, notes: Some(notes) }
    }

    /// Notes that a driver has this root task, until the result is dropped.
    pub(crate) fn drive(self: &Arc<Self>, root: TaskId) -> Driving {
        let nudge = watch::Sender::new(());
        lock(&self.roots).insert(root, nudge.clone());
        Driving { hub: self.clone(), root, nudge }
    }

    pub(crate) fn is_driving(&self, root: TaskId) -> bool {
        lock(&self.roots).contains_key(&root)
    }

    pub(crate) fn running(&self) -> usize {
        lock(&self.roots).len()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    /// Whether anyone is in line for the cap of the organisation, agent or task with these id bits.
    pub(crate) fn has_line(&self, holder: u128) -> bool {
        lock(&self.lines).get(&holder).is_some_and(|line| line.strong_count() > 0)
    }

    /// Waits to be first in that line, and stays first until the result is dropped.
    pub(crate) fn join_line(&self, holder: u128) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        let mut lines = lock(&self.lines);
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(&holder).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(holder, Arc::downgrade(&line));
        line.lock_owned()
    }
}

pub(crate) struct Watching {
    hub: Arc<Hub>,
    log: u128,
    notes: Option<broadcast::Receiver<Note>>,
}

impl Watching {
    pub(crate) async fn next(&mut self) -> Note {
        let Some(notes) = &mut self.notes else { return Note::Stored };
        notes.recv().await.unwrap_or(Note::Stored)
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.notes = None;
        let mut watchers = lock(&self.hub.watchers);
        if watchers.get(&self.log).is_some_and(|others| others.receiver_count() == 0) {
            watchers.remove(&self.log);
        }
    }
}

pub(crate) struct Driving {
    hub: Arc<Hub>,
    root: TaskId,
    pub(crate) nudge: watch::Sender<()>,
}

impl Drop for Driving {
    fn drop(&mut self) {
        let mut roots = lock(&self.hub.roots);
        // The task may already have been woken and given to a new driver.
        if roots.get(&self.root).is_some_and(|nudge| nudge.same_channel(&self.nudge)) {
            roots.remove(&self.root);
        }
        self.hub.board.notify_one();
    }
}
