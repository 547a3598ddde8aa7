//! Hosting an outside harness: its process, its requests on the `/internal` plane, and the model calls among them.

mod brief;
mod client;
mod launch;
mod mcp;
mod plane;

use std::{
    future::pending,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use remit_core::{
    Result,
    id::CallId,
    model::Dialect,
    policy::Facts,
    spend::Component,
    tool::Runner,
    transcript::{Entry, Output, ToolCall},
};
use remit_models::{
    Billed,
    facade::{Counted, Forward, Held, Note},
};
use remit_sandbox::{Answer, Checked};
use remit_store::{Content, Tx, mint};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

pub(super) use self::plane::Entrance;
use self::{client::Client, plane::Request};
use super::{Driver, model, site::Site, unless_cut_off};
use crate::{
    Remit,
    retry::persist,
    state::{
        Run,
        calls::{MAX_LINKS, Sight},
        harness::{Cue, Heard, Hosting, Serving},
        step::Outcome,
    },
};

/// How long a harness that has been told to stop has to save its history.
const GRACE: Duration = Duration::from_secs(5);
const SOON: Duration = Duration::from_millis(5);

type Answers = Vec<(CallId, Option<Output>)>;

pub(super) struct Host {
    process: Option<Process>,
    waiting: Waiting,
    /// When the harness was last heard or answered.
    since: Instant,
    notes: Vec<Note>,
    counted: Counted,
}

/// Dropping it kills the harness and ends its token.
struct Process {
    requests: mpsc::Receiver<Request>,
    exit: BoxFuture<'static, Result<String, String>>,
    plane: plane::Opened,
}

/// The one request that is being served.
enum Waiting {
    Nothing,
    Model(Box<ModelCall>),
    Reply(Held, Client),
    Call(oneshot::Sender<Answers>),
}

struct ModelCall {
    dialect: Dialect,
    body: axum::body::Bytes,
    betas: String,
    forward: Forward,
    /// The call whose result ends its prompt.
    after: Option<String>,
    /// None once it has been told that the task is stopping.
    client: Option<Client>,
}

impl Host {
    pub(super) fn new() -> Self {
        Self {
            process: None,
            waiting: Waiting::Nothing,
            since: Instant::now(),
            notes: Vec::new(),
            counted: Counted::default(),
        }
    }

    pub(super) fn report(&self, remit: &Remit) -> Hosting {
        let serving = match &self.waiting {
            Waiting::Nothing => Serving::Nothing,
            Waiting::Model(call) => Serving::Model(call.forward.quote, call.after.clone()),
            Waiting::Reply(..) | Waiting::Call(_) => Serving::Calls,
        };
        let (patient, quiet_ms) = (!self.patience(remit).is_zero(), self.since.elapsed().as_millis() as u64);
        Hosting { alive: self.process.is_some(), serving, patient, quiet_ms }
    }

    fn patience(&self, remit: &Remit) -> Duration {
        Duration::from_secs(remit.config.harness_hold_seconds).saturating_sub(self.since.elapsed())
    }

    /// Refuses every request from now on, which ends a harness, and unless the task is `ending` waits for that.
    async fn dismiss(&mut self, ending: bool) {
        let Some(Process { requests, exit, plane }) = self.process.take() else { return };
        drop(requests);
        match &mut self.waiting {
            // What the call would cost is still the reason for stopping.
            Waiting::Model(call) => call.client = None,
            waiting => *waiting = Waiting::Nothing,
        }
        let _ = timeout(if ending { Duration::ZERO } else { GRACE }, exit).await;
        drop(plane);
    }

    fn answer(&mut self, answers: Answers) {
        match std::mem::replace(&mut self.waiting, Waiting::Nothing) {
            Waiting::Nothing => return,
            Waiting::Model(_) => {}
            Waiting::Reply(held, client) => {
                client.finish(held, answers.into_iter().map(|(_, denial)| denial.map(|output| output.text())));
            }
            Waiting::Call(reply) => drop(reply.send(answers)),
        }
        self.since = Instant::now();
    }

    /// Waits for something that the store must hear of.
    async fn hear(&mut self, run: &Run, takes_requests: bool) -> Heard {
        loop {
            let Some(Process { requests, exit, .. }) = &mut self.process else { return pending().await };
            let request = tokio::select! {
                biased;
                result = exit => {
                    (self.process, self.waiting) = (None, Waiting::Nothing);
                    return Heard::Exited(result);
                }
                Some(request) = requests.recv(), if takes_requests => request,
            };
            self.since = Instant::now();
            match request {
                Request::Other(heard, reply) => {
                    self.waiting = Waiting::Call(reply);
                    return *heard;
                }
                // Whoever gave up while it was queued is not charged for.
                Request::Model { client, .. } if client.has_left() => {}
                Request::Model { dialect, body, betas, client } => {
                    match Forward::read(&run.spec.model, dialect, (&body, &betas), &self.notes, &self.counted) {
                        Err(error) => client.refuse(&error.message),
                        Ok(mut forward) => {
                            let results = std::mem::take(&mut forward.results);
                            let (after, client) = (results.last().map(|last| last.provider_id.clone()), Some(client));
                            self.waiting =
                                Waiting::Model(Box::new(ModelCall { dialect, body, betas, forward, after, client }));
                            return Heard::Request(results);
                        }
                    }
                }
            }
        }
    }

    /// Makes the model call that waits. Its text goes on at once, and its calls wait for their verdicts.
    async fn relay(&mut self, remit: &Remit, run: &Run, site: &Site, max_output: u32, live: (u64, u64)) -> Heard {
        let Waiting::Model(call) = std::mem::replace(&mut self.waiting, Waiting::Nothing) else {
            unreachable!("a call is granted only to a request that waits")
        };
        let ModelCall { forward, client: Some(mut client), .. } = *call else { unreachable!("its harness is alive") };
        let (limit, on_text) = (run.spec.limits.turn_wall_ms, model::live_text(remit, run, live.0, live.1));
        let attempt = remit.models.forward(&run.spec.model, &forward, max_output, |bytes| client.pass(bytes), on_text);
        let attempt = timeout(Duration::from_millis(limit), attempt).await;
        self.since = Instant::now();
        let (mut completion, held) = match attempt {
            Ok(Ok(replied)) => replied,
            failed => {
                let rebuff = failed.ok().and_then(Result::err).unwrap_or_else(|| model::too_slow(limit).into());
                client.fail(&rebuff);
                return Heard::Failed(*rebuff.failure);
            }
        };
        let lowered = forward.asked.is_none_or(|asked| asked > max_output);
        if let Billed::Reported { usage, .. } = &completion.billed
            && usage.prompt() > 0
        {
            self.counted = forward.counted(usage.prompt());
        }
        let mut sights = Vec::new();
        for call in &mut completion.reply.calls {
            sights.push(look_at(run, site, call).await);
        }
        if sights.is_empty() {
            // Its reserve is on record, so a crash before the next commit loses no money.
            client.finish(held, []);
        } else {
            self.waiting = Waiting::Reply(held, client);
        }
        Heard::Replied { completion, sights, lowered }
    }
}

/// Does what must come between hearing a thing and recording it.
async fn examine(run: &Run, site: &Site, mut heard: Option<Heard>) -> Option<Heard> {
    match &mut heard {
        Some(Heard::Call { call, sight, .. }) => *sight = look_at(run, site, call).await,
        Some(Heard::Request(results)) if !results.is_empty() => site.keeper.touch(),
        _ => {}
    }
    heard
}

/// Names a call, puts it in the gate's terms, and finds where its paths lead, which the harness will not ask.
async fn look_at(run: &Run, site: &Site, call: &mut ToolCall) -> Sight {
    let spec = &run.spec;
    call.id = Some(mint());
    let mut sight = Sight { flaw: spec.harness.translate(&spec.tools, call).err(), links: Vec::new() };
    let tool = spec.tool(&call.name).filter(|tool| matches!(tool.runner, Runner::Sandbox | Runner::Harness));
    let (Some(tool), Ok(input), None) = (tool, call.input(), sight.flaw) else { return sight };
    while sight.links.len() <= MAX_LINKS {
        let facts = Facts { autonomous: spec.autonomous, metadata: Some(&spec.metadata), links: &sight.links };
        let paths = run.gate.policy().judge(&tool.name, &input, &facts).paths;
        if paths.is_empty() {
            return sight;
        }
        let (checked, time) = (Checked { paths: &paths, links: &sight.links }, Duration::from_secs(30));
        let nothing = json!({"command": ":"});
        let check = remit_sandbox::Call { tool: "Bash", input: &nothing, timeout: time, background_max: time, checked };
        match async { site.sandbox().await?.call(check).await }.await {
            Ok(Answer::Link { path, target }) => sight.links.push((path, target)),
            Ok(_) => return sight,
            Err(_) => return Sight { flaw: Some("the sandbox could not say where its paths lead"), ..sight },
        }
    }
    Sight { flaw: Some("its paths lead through too many links"), ..sight }
}

impl Driver {
    pub(super) async fn follow(&mut self, cue: Cue) -> Result<Outcome> {
        let Some(mut host) = self.host.take() else { return Ok(Outcome::Nothing) };
        let outcome = self.follow_with(&mut host, cue).await;
        self.host = Some(host);
        outcome
    }

    async fn follow_with(&mut self, host: &mut Host, cue: Cue) -> Result<Outcome> {
        let (run, started) = (self.run.clone(), Instant::now());
        let (wait, listens) = match cue {
            Cue::Amend(notes) => {
                host.notes = notes;
                // The message may have brought files. A sandbox that cannot take them has died, and the harness with it.
                let _ = self.site.sandbox().await;
                if let Waiting::Model(call) = &mut host.waiting {
                    let sent = (&*call.body, &*call.betas);
                    call.forward = Forward::read(&run.spec.model, call.dialect, sent, &host.notes, &host.counted)?;
                }
                return Ok(Outcome::Nothing);
            }
            Cue::Hold => (host.patience(&self.remit), false),
            Cue::Listen { answers, wait } => {
                host.answer(answers);
                (wait, true)
            }
        };
        let mut heard = None;
        if host.process.is_none() {
            let launch = launch::start(&self.remit, &run, &self.site);
            match launch.await? {
                Ok((process, notes)) => *host = Host { process: Some(process), notes, ..Host::new() },
                Err(error) => heard = Some(Heard::Exited(Err(format!("the harness did not start: {error}")))),
            }
        }
        if heard.is_none() {
            let hearing = async {
                tokio::select! {
                    heard = host.hear(&run, listens) => Some(heard),
                    () = sleep(wait) => None,
                }
            };
            heard = self.idle(hearing).await.flatten();
        }
        let heard = examine(&run, &self.site, heard).await;
        let charge = listens.then(|| run.charge(Component::Sandbox, started.elapsed().min(wait).as_millis() as u64));
        Ok(Outcome::Hosted(Vec::from_iter(heard), charge))
    }

    pub(super) async fn dismiss(&mut self) {
        if let Some(host) = &mut self.host {
            host.dismiss(self.deadline.is_none()).await;
        }
    }

    pub(super) async fn relay(&mut self, max_output: u32, turn: u64, task_seq: u64) -> Outcome {
        let Self { remit, run, site, nudged, deadline, host: Some(host), .. } = self else { return Outcome::Nothing };
        let call = async {
            let relayed = tokio::join!(host.relay(remit, run, site, max_output, (turn, task_seq)), site.checkpoint()).0;
            // A request that follows a finished reply at once shares its commit.
            let is_finished = matches!((&relayed, &host.waiting), (Heard::Replied { .. }, Waiting::Nothing));
            let next = if is_finished { timeout(SOON, host.hear(run, true)).await.ok() } else { None };
            Outcome::Hosted([relayed].into_iter().chain(examine(run, site, next).await).collect(), None)
        };
        unless_cut_off(remit, run, nudged, *deadline, call).await
    }

    /// The calls of the open turn, for Remit's own tools to run one of.
    pub(super) async fn recall_calls(&mut self) -> Result<()> {
        if self.host.is_none() {
            return Ok(());
        }
        let task = self.run.task;
        let read = move |tx: &mut Tx| {
            let slot = tx.task(task)?.progress.turn.as_ref().map_or(0, |turn| turn.slot);
            tx.content(task, slot)
        };
        let content = persist(&self.remit, || self.remit.store.read(self.run.org, read)).await?;
        if let Some(Content::Entry(Entry::Assistant(reply))) = content {
            self.context.calls = reply.calls;
        }
        Ok(())
    }
}
