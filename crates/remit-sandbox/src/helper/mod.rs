//! The first process in every sandbox. It runs commands and file tools for the server and reaps orphans.
//!
//! One `poll` loop serves commands and streams, so time limits hold even when no new thread or process can start.
//! When the server's stream ends the helper exits, and the kernel kills the rest.

mod commands;
pub mod confine;
mod edit;
mod files;
mod output;
mod paths;
mod processes;
mod search;
mod streams;
mod threads;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use remit_core::{Error, Result, error::Doing};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::{commands::Commands, streams::Streams, threads::Threads};
use crate::wire::{self, Reply, Request, Setup, VERSION};

/// Keeps frames whole when threads reply at once.
static OUTPUT: Mutex<()> = Mutex::new(());

/// What Read and Grep skip at the start of a file.
const BOM: &[u8] = "\u{feff}".as_bytes();
fn send(channel: u64, reply: &Reply, body: &[u8]) {
    struct Stdout;
    impl Write for Stdout {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(rustix::io::write(rustix::stdio::stdout(), bytes)?)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let frame = wire::encode(channel, reply, body);
    let _whole = OUTPUT.lock().unwrap_or_else(PoisonError::into_inner);
    if frame.and_then(|frame| Stdout.write_all(&frame)).is_err() {
        std::process::exit(0);
    }
}

/// Something that the loop waits for.
#[derive(Clone, Copy)]
enum Event {
    Request,
    ChildEnded,
    Output(i32),
    Stream(streams::Event),
}

type Interest<'a> = (Event, BorrowedFd<'a>, PollFlags);

pub fn run() -> Result<()> {
    // It kills by `kill(-1)`, which must never reach beyond a sandbox.
    if !rustix::process::getpid().is_init() {
        return Err(Error::internal("the helper runs only as the first process of a sandbox"));
    }
    let input = File::from(io::stdin().as_fd().try_clone_to_owned().doing("opening the stream")?);
    let (channel, setup, _): (_, Setup, _) = wire::read(&input).doing("reading the set-up")?;
    if setup.version != VERSION {
        return Err(Error::internal(format!("the helper is Remit {VERSION}, but the server is {}", setup.version)));
    }
    let landlock = confine::apply(&setup)?;
    let child_ended = processes::watch_children().doing("watching for ended processes")?;
    let streams = Streams::new(setup.doors).doing("listening at the doors")?;
    let output_bytes = setup.limits.output_bytes as usize;
    let mut helper = Helper {
        commands: Commands::new(setup),
        streams,
        file_work: HashMap::new(),
        threads: Threads::default(),
        output_bytes,
    };
    send(channel, &Reply::Ready { landlock }, &[]);
    loop {
        let mut interests = vec![(Event::ChildEnded, child_ended.as_fd(), PollFlags::IN)];
        interests.extend(helper.commands.interests().chain(helper.streams.interests()));
        interests.push((Event::Request, input.as_fd(), PollFlags::IN));
        for event in wait(&interests, helper.commands.next_deadline()).doing("waiting")? {
            match event {
                Event::Request => match wire::read(&input) {
                    Ok((channel, request, body)) => helper.serve(channel, request, body),
                    Err(_) => return Ok(()),
                },
                Event::ChildEnded => {
                    let _ = rustix::io::read(child_ended, &mut [0; 8]);
                    helper.commands.reap();
                }
                Event::Output(pid) => _ = helper.commands.read_output(pid),
                Event::Stream(event) => helper.streams.ready(event),
            }
        }
        helper.commands.kill_overdue();
    }
}

fn wait(interests: &[Interest], until: Option<Instant>) -> rustix::io::Result<Vec<Event>> {
    let mut fds: Vec<_> = interests.iter().map(|(_, fd, flags)| PollFd::new(fd, *flags)).collect();
    let timeout = until.and_then(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())).ok());
    rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
    Ok(interests.iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|((event, ..), _)| *event).collect())
}

struct Helper {
    commands: Commands,
    streams: Streams,
    file_work: HashMap<u64, Weak<Allowance>>,
    threads: Threads,
    output_bytes: usize,
}

/// What one file tool may spend.
struct Allowance {
    started: Instant,
    time: Duration,
    cancelled: AtomicBool,
    output_bytes: usize,
}

impl Allowance {
    fn spent(&self) -> bool {
        self.cancelled.load(Relaxed) || self.started.elapsed() > self.time
    }
}

impl Helper {
    fn serve(&mut self, channel: u64, request: Request, body: Vec<u8>) {
        match request {
            Request::Bash { command, timeout_ms, background, owner, paths, links } => {
                match paths::unjudged_redirection(&paths, &links) {
                    Some(link) => send(channel, &link, &[]),
                    None => self.commands.bash(channel, &command, timeout_ms, background.then_some(owner)),
                }
            }
            Request::File { tool, timeout_ms, links } => {
                self.on_thread(channel, timeout_ms, move |allowance| files::run(tool, &links, allowance));
            }
            Request::Fetch { path, max, links } => {
                self.on_thread(channel, 0, move |_| files::fetch(&path, max, &links))
            }
            Request::Put { path } => self.on_thread(channel, 0, move |_| files::put(&path, &body)),
            Request::Spawn { argv, env } => {
                let [stdin, stdout, stderr] = self.commands.spawn(channel, &argv, env);
                self.streams.add(channel + 1, None, stdin);
                self.streams.add(channel + 2, stdout, None);
                self.streams.add(channel + 3, stderr, None);
            }
            Request::KillJobs(owner) => {
                self.commands.kill_jobs(owner, "the task stopped waiting for it");
                send(channel, &Reply::Text(String::new()), &[]);
            }
            Request::Halt(reason) => self.commands.halt(&reason),
            Request::Cancel => match self.file_work.remove(&channel).and_then(|work| work.upgrade()) {
                Some(allowance) => allowance.cancelled.store(true, Relaxed),
                None => self.commands.cancel(channel),
            },
            Request::Flow(flow) => self.streams.flow(channel, flow, &body),
        }
    }

    fn on_thread(&mut self, channel: u64, ms: u64, work: impl FnOnce(&Allowance) -> files::Outcome + Send + 'static) {
        let allowance = Arc::new(Allowance {
            started: Instant::now(),
            time: Duration::from_millis(ms),
            cancelled: AtomicBool::new(false),
            output_bytes: self.output_bytes,
        });
        self.file_work.retain(|_, work| work.strong_count() > 0);
        self.file_work.insert(channel, Arc::downgrade(&allowance));
        let started = self.threads.run(move || {
            match work(&allowance) {
                Ok((reply, body)) => send(channel, &reply, &body),
                // It quotes the input, which can be of any length.
                Err(Reply::Failed(why)) => send(channel, &Reply::Failed(output::line(why.as_bytes(), 4000)), &[]),
                Err(link) => send(channel, &link, &[]),
            }
        });
        if let Err(cause) = started {
            send(channel, &Reply::Failed(self.commands.could_not_start("the tool", &cause)), &[]);
        }
    }
}
