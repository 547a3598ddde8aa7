//! What the server and the helper say to each other.
//!
//! A frame is a channel number, two lengths, a JSON message and raw bytes. A request and its reply share a channel.
//! A stream is a channel on which each side may send only as much as the other has given it credit for, so one slow
//! reader holds up nobody else.

use std::{io, path::PathBuf};

use remit_core::id::TaskId;
use serde::{Deserialize, Serialize};

use crate::{Door, Found, SandboxLimits, tools::FileTool};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const HEADER: usize = 16;
/// The most bytes in one frame of a stream.
pub const CHUNK: usize = 64 << 10;
/// The credit that each direction of a stream starts with. Under two chunks, what is [`Owed`] would stall it.
pub const WINDOW: usize = 4 * CHUNK;
/// Channels that the helper opens count up from here. The server's count up from 1.
pub const HELPER_CHANNELS: u64 = 1 << 63;
/// Connections through the doors at one time. More wait their turn.
pub const MAX_CONNECTIONS: usize = 256;
pub const MAX_JOBS: usize = 32;
/// The largest file that is edited, or carried in or out, whole.
pub const MAX_FILE: u64 = 64 << 20;

/// The child task whose background jobs they are. None is the root.
pub type Owner = Option<TaskId>;

/// The first message to the helper.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub version: String,
    pub env: Vec<(String, String)>,
    /// Whether the helper's own environment, which is then a container image's, lies under `env`.
    pub inherit_env: bool,
    pub doors: bool,
    /// Where Landlock, if it is to be used, lets commands write.
    pub writable: Option<Vec<PathBuf>>,
    pub limits: SandboxLimits,
    pub memory_rlimit: bool,
    pub process_rlimit: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Bash {
        command: String,
        timeout_ms: u64,
        background: bool,
        owner: Owner,
        paths: Vec<String>,
        links: Links,
    },
    File {
        tool: FileTool,
        timeout_ms: u64,
        links: Links,
    },
    Fetch {
        path: String,
        max: u64,
        links: Links,
    },
    /// The content follows as raw bytes.
    Put {
        path: String,
    },
    /// The next three channels carry standard input, output and error.
    Spawn {
        argv: Vec<String>,
        env: Vec<(String, String)>,
    },
    KillJobs(Owner),
    /// Kills every process, and gives running commands this as the reason.
    Halt(String),
    /// Nobody waits for this channel's reply any more.
    Cancel,
    Flow(Flow),
}

/// Paths, each with the real path that the gate has judged for it.
pub type Links = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready { landlock: bool },
    Text(String),
    Failed(String),
    Bytes,
    Media(MediaType),
    Link { path: String, target: String },
    Found(Found),
    Exited(i32),
    Jobs { running: Vec<Owner>, finished: Option<(Owner, String)> },
    Opened(Door),
    Flow(Flow),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Flow {
    Data,
    /// This many bytes were passed on, so as many more may come.
    Credit(usize),
    /// The sender has no more data.
    End,
    /// The sender takes no more data.
    Refuse,
}

/// Counts bytes that were passed on. Their credit goes back a chunk at a time, since each frame wakes the other side.
#[derive(Default)]
pub struct Owed(usize);

impl Owed {
    pub fn add(&mut self, bytes: usize) -> Option<Flow> {
        self.0 += bytes;
        (self.0 >= CHUNK).then(|| Flow::Credit(std::mem::take(&mut self.0)))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum MediaType {
    Png,
    Jpeg,
    Gif,
    Webp,
    Pdf,
}

impl MediaType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }

    /// Within what every vendor takes, once the file has grown by a third as base64.
    pub const fn max_bytes(self) -> u64 {
        if matches!(self, Self::Pdf) { 10_000_000 } else { 3_750_000 }
    }
}

pub struct Header {
    pub channel: u64,
    pub message: usize,
    pub body: usize,
}

impl Header {
    pub fn parse(bytes: [u8; HEADER]) -> Self {
        let all = u128::from_le_bytes(bytes);
        Self { channel: all as u64, message: (all >> 64) as u32 as usize, body: (all >> 96) as usize }
    }
}

pub fn encode(channel: u64, message: &impl Serialize, body: &[u8]) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(HEADER + 128 + body.len());
    frame.resize(HEADER, 0);
    serde_json::to_writer(&mut frame, message)?;
    let length = |length: usize| u32::try_from(length).map(u128::from).map_err(io::Error::other);
    let header = u128::from(channel) | length(frame.len() - HEADER)? << 64 | length(body.len())? << 96;
    frame[..HEADER].copy_from_slice(&header.to_le_bytes());
    frame.extend_from_slice(body);
    Ok(frame)
}

/// Reads one frame from the server, and not a byte more.
#[cfg(target_os = "linux")]
pub fn read<T: serde::de::DeserializeOwned>(mut from: impl io::Read) -> io::Result<(u64, T, Vec<u8>)> {
    let mut header = [0; HEADER];
    from.read_exact(&mut header)?;
    let header = Header::parse(header);
    let mut bytes = vec![0; header.message + header.body];
    from.read_exact(&mut bytes)?;
    let message = serde_json::from_slice(&bytes[..header.message])?;
    bytes.drain(..header.message);
    Ok((header.channel, message, bytes))
}
