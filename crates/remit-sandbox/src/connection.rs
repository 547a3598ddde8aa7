//! The server's end of the stream. The helper is not trusted: every frame and queue here has a bound, and a helper
//! that passes one is ended.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use remit_core::{Error, Result, error::Doing};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, ReadHalf, WriteHalf},
    sync::{Notify, Semaphore, mpsc, oneshot, watch},
};

use crate::{
    Doors,
    wire::{
        self, CHUNK, Flow, HEADER, HELPER_CHANNELS, Header, MAX_CONNECTIONS, MAX_JOBS, Owed, Owner, Reply, Request,
        WINDOW,
    },
};

/// Room for any frame that nobody asked for, or that nobody waits for any more.
const UNASKED: usize = CHUNK + 1024;
/// Reports that nobody has collected. Past this the oldest go.
const MAX_REPORTS: usize = 8 * MAX_JOBS;

/// A reply with its raw bytes.
pub type Replied = (Reply, Vec<u8>);

pub struct Connection {
    outgoing: mpsc::Sender<Vec<u8>>,
    next_channel: AtomicU64,
    channels: Mutex<Channels>,
    pub jobs: watch::Sender<JobBoard>,
    /// Asks for the sandbox to be killed.
    pub kill: Notify,
    /// Why the sandbox ended, once every process in it has.
    pub ended: watch::Sender<Option<Error>>,
}

#[derive(Default)]
pub struct JobBoard {
    pub running: Vec<Owner>,
    pub finished: Vec<(Owner, String)>,
}

#[derive(Default)]
struct Channels {
    /// Who waits for a reply, and how large it may be.
    waiting: HashMap<u64, (usize, oneshot::Sender<Replied>)>,
    streams: HashMap<u64, Stream>,
}

struct Stream {
    incoming: Option<mpsc::UnboundedSender<Vec<u8>>>,
    /// Bytes in `incoming`, which the window bounds.
    queued: Arc<AtomicUsize>,
    credit: Arc<Semaphore>,
}

/// A reply that is still to come. Dropping it cancels the request.
pub struct Pending {
    connection: Arc<Connection>,
    pub channel: u64,
    reply: oneshot::Receiver<Replied>,
}

impl Connection {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Vec<u8>>) {
        let (outgoing, frames) = mpsc::channel(16);
        let connection = Self {
            outgoing,
            next_channel: AtomicU64::new(1),
            channels: Mutex::default(),
            jobs: watch::Sender::default(),
            kill: Notify::new(),
            ended: watch::Sender::new(None),
        };
        (Arc::new(connection), frames)
    }

    fn channels(&self) -> MutexGuard<'_, Channels> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn end(&self) -> Error {
        let mut ended = self.ended.subscribe();
        let reason = ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| Error::unavailable("the sandbox ended"))
    }

    pub fn has_ended(&self) -> bool {
        self.ended.borrow().is_some()
    }

    pub fn close(&self, reason: Error) {
        self.ended.send_replace(Some(reason));
        for (_, stream) in self.channels().streams.drain() {
            stream.credit.close();
        }
    }

    pub async fn send(&self, channel: u64, message: &impl serde::Serialize, body: &[u8]) -> Result<()> {
        let frame = wire::encode(channel, message, body).doing("writing to the sandbox")?;
        match self.outgoing.send(frame).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.end().await),
        }
    }

    /// Sets aside a channel for a reply of at most `max` bytes, and the three after it for a process's pipes.
    pub fn expect(self: &Arc<Self>, max: usize) -> Pending {
        let channel = self.next_channel.fetch_add(4, Relaxed);
        let (sender, reply) = oneshot::channel();
        self.channels().waiting.insert(channel, (max, sender));
        Pending { connection: self.clone(), channel, reply }
    }

    /// Joins a channel to an in-memory pipe, and returns the pipe's other end.
    pub fn stream(self: &Arc<Self>, channel: u64) -> DuplexStream {
        let (theirs, ours) = tokio::io::duplex(CHUNK);
        let (incoming, chunks) = mpsc::unbounded_channel();
        let (queued, credit) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(WINDOW)));
        let stream = Stream { incoming: Some(incoming), queued: queued.clone(), credit: credit.clone() };
        let mut channels = self.channels();
        if self.ended.borrow().is_some() {
            return theirs;
        }
        channels.streams.insert(channel, stream);
        let connection = self.clone();
        tokio::spawn(async move {
            let (from, to) = tokio::io::split(ours);
            tokio::join!(connection.pump_in(channel, from, &credit), connection.pump_out(channel, chunks, to, &queued));
            connection.channels().streams.remove(&channel);
        });
        theirs
    }

    async fn pump_in(&self, channel: u64, mut from: ReadHalf<DuplexStream>, credit: &Semaphore) {
        let pump = async {
            let mut chunk = Vec::with_capacity(CHUNK);
            while from.read_buf(&mut chunk).await.ok()? > 0 {
                credit.acquire_many(chunk.len() as u32).await.ok()?.forget();
                self.send(channel, &Request::Flow(Flow::Data), &chunk).await.ok()?;
                chunk.clear();
            }
            self.send(channel, &Request::Flow(Flow::End), &[]).await.ok()
        };
        pump.await;
    }

    async fn pump_out(
        &self,
        channel: u64,
        mut chunks: mpsc::UnboundedReceiver<Vec<u8>>,
        mut to: WriteHalf<DuplexStream>,
        queued: &AtomicUsize,
    ) {
        let mut owed = Owed::default();
        while let Some(chunk) = chunks.recv().await {
            if to.write_all(&chunk).await.is_err() {
                let _ = self.send(channel, &Request::Flow(Flow::Refuse), &[]).await;
                return;
            }
            queued.fetch_sub(chunk.len(), Relaxed);
            if let Some(credit) = owed.add(chunk.len()) {
                let _ = self.send(channel, &Request::Flow(credit), &[]).await;
            }
        }
        let _ = to.shutdown().await;
    }

    /// Delivers frames until the stream ends or the helper breaks a rule. It never waits for a receiver.
    pub async fn receive(self: &Arc<Self>, from: impl AsyncRead + Unpin, doors: Option<&dyn Doors>) -> io::Result<()> {
        let mut from = BufReader::new(from);
        loop {
            let mut header = [0; HEADER];
            from.read_exact(&mut header).await?;
            let Header { channel, message, body } = Header::parse(header);
            let max = self.channels().waiting.get(&channel).map(|(max, _)| *max);
            if message + body > max.unwrap_or(0).max(UNASKED) {
                if max.is_some() || !(1..self.next_channel.load(Relaxed)).contains(&channel) {
                    return Err(broken("a frame is too large"));
                }
                // The reply to a cancelled request.
                tokio::io::copy(&mut (&mut from).take((message + body) as u64), &mut tokio::io::sink()).await?;
                continue;
            }
            let (mut message, mut body) = (vec![0; message], vec![0; body]);
            from.read_exact(&mut message).await?;
            from.read_exact(&mut body).await?;
            match serde_json::from_slice(&message).map_err(|_| broken("a frame is not understood"))? {
                Reply::Flow(flow) => self.flow(channel, flow, body)?,
                Reply::Jobs { running, finished } => self.jobs.send_modify(|board| {
                    board.running = running.into_iter().take(MAX_JOBS).collect();
                    board.finished.extend(finished);
                    board.finished.drain(..board.finished.len().saturating_sub(MAX_REPORTS));
                }),
                Reply::Opened(door) => {
                    let doors = doors.ok_or_else(|| broken("there are no doors"))?;
                    let (known, open) = {
                        let streams = &self.channels().streams;
                        (streams.contains_key(&channel), streams.len())
                    };
                    // A connection that the helper has closed still counts here until its reader has caught up.
                    if channel < HELPER_CHANNELS || known || open > 4 * MAX_CONNECTIONS {
                        return Err(broken("too many connections"));
                    }
                    doors.open(door, self.stream(channel));
                }
                reply => {
                    if let Some((_, waiter)) = self.channels().waiting.remove(&channel) {
                        let _ = waiter.send((reply, body));
                    }
                }
            }
        }
    }

    fn flow(&self, channel: u64, flow: Flow, body: Vec<u8>) -> io::Result<()> {
        let mut channels = self.channels();
        let Some(stream) = channels.streams.get_mut(&channel) else { return Ok(()) };
        match flow {
            Flow::Data if body.is_empty() || stream.queued.fetch_add(body.len(), Relaxed) + body.len() > WINDOW => {
                return Err(broken("data came without credit"));
            }
            Flow::Data => drop(stream.incoming.as_ref().map(|incoming| incoming.send(body))),
            Flow::Credit(bytes) if stream.credit.available_permits().saturating_add(bytes) > WINDOW => {
                return Err(broken("credit came without data"));
            }
            Flow::Credit(bytes) => stream.credit.add_permits(bytes),
            Flow::End => stream.incoming = None,
            Flow::Refuse => stream.credit.close(),
        }
        Ok(())
    }
}

fn broken(rule: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its helper broke the protocol: {rule}"))
}

impl Pending {
    pub async fn reply(mut self) -> Result<Replied> {
        tokio::select! {
            biased;
            Ok(reply) = &mut self.reply => Ok(reply),
            reason = self.connection.end() => Err(reason),
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let unanswered = self.connection.channels().waiting.remove(&self.channel).is_some();
        if unanswered
            && let Ok(frame) = wire::encode(self.channel, &Request::Cancel, &[])
            && let Err(mpsc::error::TrySendError::Full(frame)) = self.connection.outgoing.try_send(frame)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let outgoing = self.connection.outgoing.clone();
            runtime.spawn(async move { outgoing.send(frame).await });
        }
    }
}

#[cfg(test)]
mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Door;

    struct Shut;

    impl Doors for Shut {
        fn open(&self, _: Door, _: DuplexStream) {}
    }

    #[tokio::test]
    async fn a_helper_that_passes_a_bound_is_ended() {
        let frame = |channel, reply: Reply, bytes| wire::encode(channel, &reply, &vec![0; bytes]).unwrap();
        let opened = |number| frame(HELPER_CHANNELS + number, Reply::Opened(Door::Proxy), 0);
        let cases = [
            (vec![0xff; HEADER], "too large"),
            (frame(1, Reply::Bytes, 2 * CHUNK), "too large"),
            (wire::encode(1, &"nonsense", &[]).unwrap(), "not understood"),
            (frame(2, Reply::Flow(Flow::Data), CHUNK).repeat(8), "without credit"),
            (frame(2, Reply::Flow(Flow::Credit(usize::MAX)), 0), "without data"),
            ((0..2000).flat_map(opened).collect(), "too many connections"),
        ];
        for (bytes, rule) in cases {
            let (connection, _frames) = Connection::new();
            let _waiting = (connection.expect(100), connection.stream(2));
            let broken = connection.receive(&bytes[..], Some(&Shut)).await.unwrap_err();
            assert!(broken.to_string().contains(rule), "{broken}");
        }
    }
}
