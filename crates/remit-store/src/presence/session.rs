//! Presence on PostgreSQL: one session holds an advisory lock, listens for signals, and sends ours.
//!
//! The server ends a session that stays silent, so the lock is a lease that runs on the database's clock alone.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc as blocking,
    },
    time::Duration,
};

use remit_core::{Error, Result, error::Doing, id::ProcessId};
use tokio::{
    sync::{broadcast, mpsc},
    time,
};
use tokio_postgres::{AsyncMessage, SimpleQueryMessage};

use super::peers::{Outgoing, Peers};
use crate::{
    Keys, Signal,
    db::{
        Connection, Server, params,
        postgres::{self, failure, lock_key},
        silent,
    },
    signal::Listener,
    workers::spawn,
};

const HEARTBEAT: Duration = Duration::from_secs(2);
const LEASE: Duration = Duration::from_secs(10);
/// Signals that come within this time of each other travel together.
const GATHER: Duration = Duration::from_millis(5);
/// A notification holds under 8,000 bytes.
const SIGNALS_PER_NOTICE: usize = 200;
const MESSAGES_KEPT: usize = 1024;

/// Ends any statement that waits on a frozen process, which no timeout of the server's covers. Then lists who is here.
const LOOK_ROUND: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND usename = current_user AND application_name = 'remit'
        AND state = 'active' AND wait_event_type = 'Client' AND query_start < now() - INTERVAL '5s';
    SELECT string_agg(CAST(pid AS TEXT), ' ' ORDER BY pid) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'remit presence'";

pub(crate) struct Session {
    outbox: mpsc::UnboundedSender<Outgoing>,
    shared: Arc<Shared>,
}

struct Shared {
    server: Arc<Server>,
    me: ProcessId,
    listener: Listener,
    inbox: broadcast::Sender<Vec<u8>>,
    /// False from losing the database until the others have had time to take their locks again.
    settled: AtomicBool,
}

impl Session {
    pub(super) fn join(server: Arc<Server>, me: ProcessId, listener: Listener) -> Result<Self> {
        let (outbox, mut outgoing) = mpsc::unbounded_channel();
        let (ready, joined) = blocking::channel();
        let inbox = broadcast::Sender::new(MESSAGES_KEPT);
        let shared = Arc::new(Shared { server, me, listener, inbox, settled: AtomicBool::new(true) });
        let (session, runtime) = (Self { outbox, shared: shared.clone() }, postgres::runtime()?);
        spawn("store-presence", move || {
            let mut ready = Some(ready);
            while let Err(error) = runtime.block_on(attend(&shared, &mut outgoing, &mut ready)) {
                if let Some(ready) = ready.take() {
                    return drop(ready.send(Err(error)));
                }
                if shared.settled.swap(false, Relaxed) {
                    tracing::warn!(%error, "lost the database; trying again");
                }
                std::thread::sleep(Duration::from_millis(500));
                // Joining again announces a resync, which covers these.
                while outgoing.try_recv().is_ok() {}
                if outgoing.is_closed() {
                    return;
                }
            }
        })?;
        joined.recv().doing("joining the database")?.map(|()| session)
    }

    pub(super) fn tell(&self, signals: &[Signal]) {
        let _ = signals.iter().try_for_each(|signal| self.outbox.send(Outgoing::Signal(*signal)));
    }

    pub(super) fn peers(&self, keys: Arc<Keys>) -> Peers {
        Peers { keys, outbox: self.outbox.downgrade(), inbox: self.shared.inbox.clone() }
    }

    pub(super) fn is_alive(&self, connection: &mut dyn Connection, process: ProcessId) -> Result<bool> {
        let mut rows = connection.query("SELECT pg_try_advisory_xact_lock_shared($1)", params![lock_key(process)])?;
        Ok(rows.pop().map(|mut row| row.int()).transpose()? == Some(0) || !self.shared.settled.load(Relaxed))
    }
}

/// Holds the session until the store is dropped or the connection fails.
async fn attend(
    shared: &Shared,
    outgoing: &mut mpsc::UnboundedReceiver<Outgoing>,
    ready: &mut Option<blocking::Sender<Result<()>>>,
) -> Result<()> {
    let (client, mut connection) = shared.server.dial().await?;
    let (sender, listener, newcomer) = (shared.me.to_string(), &shared.listener, AtomicBool::new(false));
    let hear = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            let AsyncMessage::Notification(notice) = message.map_err(failure)? else { continue };
            let Some((_, encoded)) = notice.payload().split_once(' ').filter(|(from, _)| *from != sender) else {
                continue;
            };
            let bytes = hex::decode(encoded).unwrap_or_default();
            if notice.channel() == "remit_message" {
                let _ = shared.inbox.send(bytes);
                continue;
            }
            for signal in Signal::decode(&bytes) {
                newcomer.fetch_or(signal == Signal::Resync, Relaxed);
                listener(signal);
            }
        }
        Err(Error::unavailable("PostgreSQL closed the connection"))
    };
    // Gives the first column of the last row.
    let run = async |sql: &str| {
        let answer = time::timeout(LEASE, client.simple_query(sql)).await.map_err(|_| silent())?.map_err(failure)?;
        let first =
            |message: &_| if let SimpleQueryMessage::Row(row) = message { row.get(0).map(str::to_owned) } else { None };
        Ok::<_, Error>(answer.iter().rev().find_map(first))
    };
    let notice = |channel: &str, bytes: &[u8]| format!("NOTIFY {channel}, '{sender} {}';", hex::encode(bytes));
    let speak = async {
        let (lease, key) = (LEASE.as_millis(), lock_key(shared.me));
        run(&format!(
            "SET idle_session_timeout = {lease}; SET synchronous_commit = off; SET application_name = 'remit presence';
            LISTEN remit; LISTEN remit_message"
        ))
        .await?;
        run(&format!("SELECT pg_advisory_lock(CAST('{key}' AS BIGINT))")).await?;
        run(&notice("remit", &Signal::Resync.encode())).await?;
        listener(Signal::Resync);
        let mut present = run(LOOK_ROUND).await?;
        let rejoined = ready.take().is_none_or(|ready| ready.send(Ok(())).is_err());
        let grace = if rejoined { 2 * HEARTBEAT } else { HEARTBEAT };
        let mut heartbeat = time::interval_at(time::Instant::now() + grace, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = heartbeat.tick() => {
                    let arrived = newcomer.swap(false, Relaxed);
                    let before = std::mem::replace(&mut present, run(LOOK_ROUND).await?);
                    if !shared.settled.swap(true, Relaxed) {
                        tracing::info!("the database is back");
                    }
                    // A process that has gone may have committed something and never told of it.
                    listener(if arrived || before != present { Signal::Resync } else { Signal::Departed });
                }
                first = outgoing.recv() => {
                    let Some(first) = first else { return Ok(()) };
                    let (mut signals, mut sql) = (BTreeSet::new(), String::new());
                    for item in std::iter::once(first).chain(std::iter::from_fn(|| outgoing.try_recv().ok())) {
                        match item {
                            Outgoing::Signal(signal) => drop(signals.insert(signal)),
                            Outgoing::Message(sealed) => sql += &notice("remit_message", &sealed),
                        }
                    }
                    let encoded: Vec<_> = signals.into_iter().flat_map(Signal::encode).collect();
                    sql.extend(encoded.chunks(SIGNALS_PER_NOTICE * Signal::SIZE).map(|chunk| notice("remit", chunk)));
                    run(&sql).await?;
                    time::sleep(GATHER).await;
                }
            }
        }
    };
    tokio::select! {
        result = hear => result,
        result = speak => result,
    }
}
