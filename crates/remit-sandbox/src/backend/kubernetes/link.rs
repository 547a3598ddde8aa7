//! The stream between the pilot and the porter: the helper's frames, and notes on one channel that is theirs alone.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::fd::OwnedFd,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use crate::wire::{self, HEADER, Header, MAX_FILE};

const NOTES: u64 = u64::MAX;
const BEAT: Duration = Duration::from_secs(5);
/// Whoever is silent for this long has gone.
const SILENCE: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// What a path in a piece of cargo now is.
    Entry(usize, OsString, Entry),
    /// The next bytes of the latest file. None means that it is whole.
    Data,
    /// Every piece has been sent.
    Loaded,
    /// From the pilot, this asks to end the sandbox. From the porter, it follows the last change.
    End,
    Beat,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Folder { mode: u32 },
    File { mode: u32, modified: Duration },
    Link(OsString),
    Gone,
}

pub struct Frame {
    bytes: Vec<u8>,
    message: usize,
    pub channel: u64,
}

impl Frame {
    pub fn read(mut from: impl Read) -> io::Result<Self> {
        let mut header = [0; HEADER];
        from.read_exact(&mut header)?;
        let Header { channel, message, body } = Header::parse(header);
        if (message + body) as u64 > 2 * MAX_FILE {
            return Err(io::Error::other("a frame is too large"));
        }
        let mut bytes = vec![0; HEADER + message + body];
        bytes[..HEADER].copy_from_slice(&header);
        from.read_exact(&mut bytes[HEADER..])?;
        Ok(Self { bytes, message, channel })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn message<T: serde::de::DeserializeOwned>(&self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.bytes[HEADER..][..self.message])?)
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes[HEADER + self.message..]
    }

    pub fn note(&self) -> io::Result<Option<Note>> {
        (self.channel == NOTES).then(|| self.message()).transpose()
    }
}

/// The sending half, which beats for as long as the process lives.
#[derive(Clone)]
pub struct Link(Arc<Mutex<File>>);

impl Link {
    pub fn new(to: impl Into<OwnedFd>) -> Self {
        let link = Self(Arc::new(Mutex::new(File::from(to.into()))));
        let beating = link.clone();
        std::thread::spawn(move || {
            while beating.note(&Note::Beat, &[]).is_ok() {
                std::thread::sleep(BEAT);
            }
        });
        link
    }

    pub fn note(&self, note: &Note, body: &[u8]) -> io::Result<()> {
        self.write(&wire::encode(NOTES, note, body)?)
    }

    pub fn pass(&self, frame: &Frame) -> io::Result<()> {
        if frame.channel == NOTES { Err(io::Error::other("a frame poses as a note")) } else { self.write(&frame.bytes) }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)
    }
}

/// A reader that gives up after a long silence.
pub struct Listener(pub OwnedFd);

impl Read for Listener {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&SILENCE))? {
            0 => Err(io::Error::new(io::ErrorKind::TimedOut, format!("nothing came for {} s", SILENCE.tv_sec))),
            _ => Ok(rustix::io::read(&self.0, bytes)?),
        }
    }
}
