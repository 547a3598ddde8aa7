//! One running sandbox.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use remit_core::{
    Error, Result, input,
    policy::path::normalise,
    transcript::{Output, Part},
};
use tokio::{io::DuplexStream, time::timeout};

use crate::{
    Call, Checked, Doors, Found,
    backend::Launch,
    connection::{Connection, JobBoard, Pending, Replied},
    mounts::WORKSPACE,
    supervisor::Supervisor,
    wire::{MAX_FILE, MediaType, Owner, Reply, Request},
};

/// How much longer than a request's own time limit the helper may take, before it counts as stuck.
const GRACE: Duration = Duration::from_secs(60);
/// Room for the largest reply to a tool: a PDF, or text in which JSON has to escape every byte.
const MAX_TOOL_REPLY: usize = 2 * MediaType::Pdf.max_bytes() as usize;

/// Calls may overlap. Dropping it kills everything inside.
pub struct Sandbox {
    connection: Arc<Connection>,
    output_bytes: usize,
    pub(crate) landlock: bool,
}

#[derive(Debug)]
pub enum Answer {
    Done(Output),
    Bytes(Vec<u8>),
    /// Nothing was done, because `path` really is `target`. Judge that, and call again with the pair in `links`.
    Link {
        path: String,
        target: String,
    },
    Found(Found),
}

#[derive(Debug)]
pub struct Jobs {
    /// A report on each background command that has ended since the last were taken.
    pub finished: Vec<String>,
    pub running: usize,
}

/// A program in the sandbox with its pipes. Dropping `stdin` closes it.
pub struct Process {
    pub stdin: DuplexStream,
    pub stdout: DuplexStream,
    pub stderr: DuplexStream,
    pub exit: Exit,
}

/// Dropping it kills the process and its descendants.
pub struct Exit(Pending);

impl Exit {
    /// The exit status, or 128 plus the signal. An error says that the program could not start or the sandbox died.
    pub async fn wait(self) -> Result<i32> {
        match self.0.reply().await?.0 {
            Reply::Exited(status) => Ok(status),
            other => Err(refusal("command", other)),
        }
    }
}

impl Sandbox {
    pub(crate) async fn start(launch: Launch, written: Vec<PathBuf>, doors: Option<Arc<dyn Doors>>) -> Result<Self> {
        let Launch { origin, plan, setup, patience, remove } = launch;
        let (connection, frames) = Connection::new();
        let disk_mb = setup.limits.disk_mb;
        let cgroups = plan.iter().flat_map(|plan| &plan.cgroups).map(|group| group.folder.clone()).collect();
        let launching = Arc::new(AtomicBool::new(plan.is_some()));
        let supervisor = Supervisor {
            connection: connection.clone(),
            frames,
            doors,
            written,
            disk_mb,
            remove,
            cgroups,
            launching: launching.clone(),
        };
        supervisor.start(origin, patience)?;
        let mut sandbox = Self { connection, output_bytes: setup.limits.output_bytes as usize, landlock: false };
        if let Some(plan) = plan {
            sandbox.connection.send(0, &plan, &[]).await?;
        }
        match sandbox.ask(&setup, &[], 0, patience).await?.0 {
            Reply::Ready { landlock } => sandbox.landlock = landlock,
            other => return Err(refusal("sandbox", other)),
        }
        launching.store(false, Ordering::Relaxed);
        Ok(sandbox)
    }

    /// An error means that the sandbox has died. Dropping the future kills the command.
    pub async fn call(&self, call: Call<'_>) -> Result<Answer> {
        self.call_as(None, call).await
    }

    /// The same, for the task that any job which it starts will belong to.
    pub async fn call_as(&self, owner: Owner, call: Call<'_>) -> Result<Answer> {
        let request = match call.request(owner) {
            Ok(request) => request,
            Err(mistake) => return Ok(Answer::Done(Output::error(mistake.message))),
        };
        Ok(match (self.ask(&request, &[], MAX_TOOL_REPLY, call.timeout.saturating_add(GRACE)).await?, &request) {
            ((Reply::Media(kind), bytes), Request::File { tool, .. }) => {
                let (name, media_type) = (tool.path(), kind.as_str().to_owned());
                let media = Part::Media { name, media_type, data: BASE64_STANDARD.encode(bytes) };
                Answer::Done(Output { parts: vec![media], is_error: false })
            }
            ((Reply::Found(found), _), _) => Answer::Found(Found { max_bytes: self.output_bytes, ..found }),
            ((reply, _), _) => self.answer(reply)?,
        })
    }

    /// Answers with `Bytes`, `Link`, or an error for the model, such as that the file has more than `max` bytes.
    pub async fn read_file(&self, path: &str, checked: Checked<'_>, max: u64) -> Result<Answer> {
        let max = max.min(MAX_FILE);
        let request = Request::Fetch { path: normalise(WORKSPACE, path), max, links: checked.links.to_vec() };
        match self.ask(&request, &[], max as usize + 1024, GRACE).await? {
            (Reply::Bytes, bytes) => Ok(Answer::Bytes(bytes)),
            (reply, _) => self.answer(reply),
        }
    }

    /// Creates or replaces a file, and the folders above it. It follows no link.
    pub async fn put_file(&self, path: &str, bytes: &[u8]) -> Result<()> {
        input::at_most(path, bytes.len(), MAX_FILE as usize, "bytes")?;
        match self.ask(&Request::Put { path: normalise(WORKSPACE, path) }, bytes, 0, GRACE).await?.0 {
            Reply::Text(_) => Ok(()),
            other => Err(refusal("path", other)),
        }
    }

    /// Starts a program in `/workspace`, with `env` on top of the sandbox's variables.
    pub async fn spawn(&self, argv: &[String], env: &[(String, String)]) -> Result<Process> {
        let exit = self.connection.expect(0);
        let [stdin, stdout, stderr] = [1, 2, 3].map(|pipe| self.connection.stream(exit.channel + pipe));
        self.connection.send(exit.channel, &Request::Spawn { argv: argv.to_vec(), env: env.to_vec() }, &[]).await?;
        Ok(Process { stdin, stdout, stderr, exit: Exit(exit) })
    }

    /// Waits up to `wait` for one of a task's background commands to end, unless one has or none runs.
    pub async fn jobs(&self, owner: Owner, wait: Duration) -> Result<Jobs> {
        let mut board = self.connection.jobs.subscribe();
        let has_news =
            |board: &JobBoard| !board.running.contains(&owner) || board.finished.iter().any(|(of, _)| *of == owner);
        let news = async { drop(board.wait_for(has_news).await) };
        tokio::select! {
            biased;
            reason = self.connection.end() => return Err(reason),
            () = news => {}
            () = tokio::time::sleep(wait) => {}
        }
        let mut jobs = Jobs { finished: Vec::new(), running: 0 };
        self.connection.jobs.send_if_modified(|board| {
            jobs.finished = board.finished.extract_if(.., |(of, _)| *of == owner).map(|(_, report)| report).collect();
            jobs.running = board.running.iter().filter(|of| **of == owner).count();
            false
        });
        Ok(jobs)
    }

    /// Kills a task's background commands, and for the root whatever else was left running. Returns each of the
    /// task's reports that is not yet taken.
    pub async fn kill_jobs(&self, owner: Owner) -> Result<Vec<String>> {
        self.ask(&Request::KillJobs(owner), &[], 0, GRACE).await?;
        Ok(self.jobs(owner, Duration::ZERO).await?.finished)
    }

    pub fn has_ended(&self) -> bool {
        self.connection.has_ended()
    }

    /// Kills everything inside, and returns when nothing can write to the files any more.
    pub async fn stop(&self) {
        self.connection.kill.notify_one();
        self.connection.end().await;
    }

    async fn ask(
        &self,
        request: &impl serde::Serialize,
        body: &[u8],
        max: usize,
        patience: Duration,
    ) -> Result<Replied> {
        let pending = self.connection.expect(max);
        let exchange = async {
            self.connection.send(pending.channel, request, body).await?;
            pending.reply().await
        };
        match timeout(patience, exchange).await {
            Ok(reply) => reply,
            Err(_) => {
                self.stop().await;
                Err(Error::unavailable(format!("the sandbox did not answer in {} s", patience.as_secs())))
            }
        }
    }

    fn answer(&self, reply: Reply) -> Result<Answer> {
        let bounded = |mut text: String| {
            text.truncate(text.floor_char_boundary(self.output_bytes + 1000));
            text
        };
        match reply {
            Reply::Text(text) => Ok(Answer::Done(Output::ok(bounded(text)))),
            Reply::Failed(text) => Ok(Answer::Done(Output::error(bounded(text)))),
            Reply::Link { path, target } => Ok(Answer::Link { path, target }),
            other => Err(refusal("sandbox", other)),
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.connection.kill.notify_one();
    }
}

fn refusal(field: &str, reply: Reply) -> Error {
    match reply {
        Reply::Failed(problem) => Error::invalid(field, problem),
        _ => Error::unavailable("the sandbox gave an answer of the wrong kind"),
    }
}
