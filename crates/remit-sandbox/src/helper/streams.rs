//! The helper's end of streams: connections through the doors, and the pipes of spawned programs.

use std::{
    collections::{HashMap, VecDeque},
    io,
    net::{Ipv4Addr, TcpListener},
    os::fd::{AsFd, OwnedFd},
};

use rustix::{event::PollFlags, io::Errno};

use super::{Interest, send};
use crate::{
    Door,
    wire::{CHUNK, Flow, HELPER_CHANNELS, MAX_CONNECTIONS, Owed, Reply, WINDOW},
};

#[derive(Clone, Copy)]
pub enum Event {
    Knock(usize),
    Readable(u64),
    Writable(u64),
}

pub struct Streams {
    doors: Vec<(Door, TcpListener)>,
    open: HashMap<u64, Stream>,
    next_channel: u64,
}

struct Stream {
    /// Where bytes for the server come from.
    source: Option<OwnedFd>,
    credit: usize,
    /// Where the server's bytes go.
    sink: Option<OwnedFd>,
    backlog: VecDeque<u8>,
    owed: Owed,
    /// The server will add nothing to the backlog.
    ended: bool,
}

fn tell(channel: u64, flow: Flow) {
    send(channel, &Reply::Flow(flow), &[]);
}

impl Streams {
    pub fn new(doors: bool) -> io::Result<Self> {
        let listen = |door: Door| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, door.port()))?;
            listener.set_nonblocking(true)?;
            Ok((door, listener))
        };
        let doors = [Door::Proxy, Door::Internal].into_iter().filter(|_| doors).map(listen);
        Ok(Self { doors: doors.collect::<io::Result<_>>()?, open: HashMap::new(), next_channel: HELPER_CHANNELS })
    }

    pub fn add(&mut self, channel: u64, source: Option<OwnedFd>, sink: Option<OwnedFd>) {
        for (end, missing) in [(&source, Flow::End), (&sink, Flow::Refuse)] {
            match end {
                Some(end) => _ = rustix::io::ioctl_fionbio(end, true),
                None => tell(channel, missing),
            }
        }
        self.open.insert(
            channel,
            Stream { source, credit: WINDOW, sink, backlog: VecDeque::new(), owed: Owed::default(), ended: false },
        );
        self.tidy(channel);
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let room = self.open.len() < MAX_CONNECTIONS;
        let doors = self.doors.iter().enumerate().filter(move |_| room);
        let doors = doors.map(|(index, (_, listener))| (Event::Knock(index), listener.as_fd(), PollFlags::IN));
        let streams = self.open.iter().flat_map(|(channel, stream)| {
            let source = stream.source.as_ref().filter(|_| stream.credit > 0);
            let sink = stream.sink.as_ref().filter(|_| !stream.backlog.is_empty());
            let source = source.map(|fd| (Event::Readable(*channel), fd.as_fd(), PollFlags::IN));
            source.into_iter().chain(sink.map(|fd| (Event::Writable(*channel), fd.as_fd(), PollFlags::OUT)))
        });
        doors.chain(streams).map(|(event, fd, flags)| (super::Event::Stream(event), fd, flags))
    }

    pub fn ready(&mut self, event: Event) {
        match event {
            Event::Knock(index) => _ = self.accept(index),
            Event::Readable(channel) => self.with(channel, |stream| stream.read(channel)),
            Event::Writable(channel) => self.with(channel, |stream| stream.write(channel)),
        }
    }

    pub fn flow(&mut self, channel: u64, flow: Flow, bytes: &[u8]) {
        self.with(channel, |stream| match flow {
            Flow::Data => {
                stream.backlog.extend(bytes);
                stream.write(channel);
            }
            Flow::Credit(bytes) => stream.credit += bytes,
            Flow::End => stream.ended = true,
            Flow::Refuse => stream.source = None,
        });
    }

    fn accept(&mut self, index: usize) -> io::Result<()> {
        let (door, listener) = &self.doors[index];
        let (socket, _) = listener.accept()?;
        socket.set_nodelay(true)?;
        let sink = socket.try_clone()?;
        self.next_channel += 1;
        send(self.next_channel, &Reply::Opened(*door), &[]);
        self.add(self.next_channel, Some(socket.into()), Some(sink.into()));
        Ok(())
    }

    fn with(&mut self, channel: u64, change: impl FnOnce(&mut Stream)) {
        self.open.get_mut(&channel).map(change);
        self.tidy(channel);
    }

    fn tidy(&mut self, channel: u64) {
        let Some(stream) = self.open.get_mut(&channel) else { return };
        if let Some(sink) = stream.sink.take_if(|_| stream.ended && stream.backlog.is_empty()) {
            // A socket's other half is still open, so closing this one would tell its peer nothing.
            let _ = rustix::net::shutdown(sink, rustix::net::Shutdown::Write);
        }
        if stream.source.is_none() && stream.sink.is_none() {
            self.open.remove(&channel);
        }
    }
}

impl Stream {
    fn read(&mut self, channel: u64) {
        let Some(source) = &self.source else { return };
        let mut chunk = [0; CHUNK];
        match rustix::io::read(source, &mut chunk[..CHUNK.min(self.credit)]) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => {
                self.source = None;
                tell(channel, Flow::End);
            }
            Ok(read) => {
                self.credit -= read;
                send(channel, &Reply::Flow(Flow::Data), &chunk[..read]);
            }
        }
    }

    fn write(&mut self, channel: u64) {
        let Some(sink) = &self.sink else { return };
        match rustix::io::write(sink, self.backlog.as_slices().0) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => {
                self.sink = None;
                tell(channel, Flow::Refuse);
            }
            Ok(written) => {
                self.backlog.drain(..written);
                self.owed.add(written).into_iter().for_each(|credit| tell(channel, credit));
            }
        }
    }
}
