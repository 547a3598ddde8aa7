//! Presence on PostgreSQL: one session holds an advisory lock, listens for signals, and sends ours.
//!
//! The server ends a session that stays silent, so the lock is a lease that runs on the database's clock alone.

use std::{collections::BTreeSet, future::poll_fn, sync::mpsc as blocking, time::Duration};

use remit_core::{Error, Result, error::Doing, id::ProcessId};
use tokio::{sync::mpsc, time};
use tokio_postgres::{AsyncMessage, Config};

use crate::{
    Signal,
    db::{
        Connection, params,
        postgres::{self, failure, lock_key},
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

pub(crate) struct Session(mpsc::UnboundedSender<Signal>);

impl Session {
    pub(super) fn join(config: &Config, me: ProcessId, listener: Listener) -> Result<Self> {
        let (outbox, mut signals) = mpsc::unbounded_channel();
        let (ready, joined) = blocking::channel();
        let (config, runtime) = (config.clone(), postgres::runtime()?);
        spawn("store-presence", move || {
            let mut ready = Some(ready);
            while let Err(error) = runtime.block_on(attend(&config, me, &listener, &mut signals, &mut ready)) {
                if let Some(ready) = ready.take() {
                    return drop(ready.send(Err(error)));
                }
                tracing::warn!(%error, "lost the database; trying again");
                std::thread::sleep(Duration::from_millis(500));
                // Joining again announces a resync, which covers these.
                while signals.try_recv().is_ok() {}
                if signals.is_closed() {
                    return;
                }
            }
        })?;
        joined.recv().doing("joining the database")?.map(|()| Self(outbox))
    }

    pub(super) fn tell(&self, signals: &[Signal]) {
        let _ = signals.iter().try_for_each(|signal| self.0.send(*signal));
    }

    pub(super) fn is_alive(connection: &mut dyn Connection, process: ProcessId) -> Result<bool> {
        let mut rows = connection.query("SELECT pg_try_advisory_xact_lock_shared($1)", params![lock_key(process)])?;
        Ok(rows.pop().map(|mut row| row.int()).transpose()? == Some(0))
    }
}

/// Holds the session until the store is dropped or the connection fails.
async fn attend(
    config: &Config,
    me: ProcessId,
    listener: &Listener,
    signals: &mut mpsc::UnboundedReceiver<Signal>,
    ready: &mut Option<blocking::Sender<Result<()>>>,
) -> Result<()> {
    let (client, mut connection) = postgres::dial(config).await?;
    let sender = me.to_string();
    let hear = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notice) = message.map_err(failure)?
                && let Some((_, encoded)) = notice.payload().split_once(' ').filter(|(from, _)| *from != sender)
            {
                Signal::decode(&hex::decode(encoded).unwrap_or_default()).for_each(&**listener);
            }
        }
        Err(Error::unavailable("PostgreSQL closed the connection"))
    };
    let run = async |sql: String| {
        let answer = time::timeout(LEASE, client.batch_execute(&sql)).await;
        answer.map_err(|_| Error::unavailable("PostgreSQL did not answer in time"))?.map_err(failure)
    };
    let notify = async |signals: &[Signal]| {
        let encoded: String = signals.iter().map(|signal| hex::encode(signal.encode())).collect();
        run(format!("NOTIFY remit, '{sender} {encoded}'")).await
    };
    let speak = async {
        let (lease, key) = (LEASE.as_millis(), lock_key(me));
        run(format!("SET idle_session_timeout = {lease}; SET synchronous_commit = off; LISTEN remit")).await?;
        run(format!("SELECT pg_advisory_lock(CAST('{key}' AS BIGINT))")).await?;
        notify(&[Signal::Resync]).await?;
        listener(Signal::Resync);
        // After the database restarts, the others need a moment to take their locks again.
        let grace =
            if ready.take().is_some_and(|ready| ready.send(Ok(())).is_ok()) { HEARTBEAT } else { 2 * HEARTBEAT };
        let mut heartbeat = time::interval_at(time::Instant::now() + grace, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = heartbeat.tick() => {
                    run("SELECT 1".to_owned()).await?;
                    listener(Signal::Departed);
                }
                first = signals.recv() => {
                    let Some(first) = first else { return Ok(()) };
                    let gathered: BTreeSet<_> = std::iter::from_fn(|| signals.try_recv().ok()).chain([first]).collect();
                    for chunk in Vec::from_iter(gathered).chunks(SIGNALS_PER_NOTICE) {
                        notify(chunk).await?;
                    }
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
