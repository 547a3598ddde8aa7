//! The driver of one task for one wake. It commits a step, does what the step says, and reports in the next.
//!
//! It holds nothing that a crash would lose, but for the outcome of the call in flight.

mod broker;
mod context;
mod deliver;
mod egress;
mod handoff;
mod harness;
mod keeper;
mod model;
mod programs;
mod pull_request;
mod site;
mod storage;
mod tools;

use std::{
    collections::HashSet,
    future::pending,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use remit_core::{
    Code, Error, Result,
    error::Doing,
    gate::Gate,
    id::{Id, OrgId, TaskId},
    reserve::Cap,
    spec::RunSpec,
    spend::Component,
    task::Status,
};
use remit_store::Tx;
use tokio::{
    sync::{OwnedMutexGuard, watch},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use self::{context::Context, site::Site};
use crate::{
    Remit,
    hub::Driving,
    retry::persist,
    state::{
        Run, status,
        step::{self, Next, Outcome, Step, Stepped},
    },
};

pub(crate) async fn drive_root(remit: Remit, org: OrgId, task: TaskId, lease: u64, driving: Driving) {
    drive(remit.clone(), Claim { org, task, lease }, driving.nudge.clone(), None).await;
    if let Some(keep) = remit.config.keep_events {
        let prune = move |tx: &mut Tx| {
            let agent = tx.task(task)?.agent_id;
            tx.prune(agent, keep)
        };
        if let Err(error) = remit.store.write(org, prune).await {
            tracing::warn!(%error, "could not remove old events");
        }
    }
}

#[derive(Clone, Copy)]
struct Claim {
    org: OrgId,
    task: TaskId,
    lease: u64,
}

/// Drives a claimed task until it is put down. If that goes wrong, the task is not left `running`.
fn drive(remit: Remit, claim: Claim, nudge: watch::Sender<()>, site: Option<Arc<Site>>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let work = async { Driver::load(remit.clone(), claim, nudge, site).await?.work().await };
        let Err(error) =
            AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::internal("the driver panicked")))
        else {
            return;
        };
        let Claim { org, task, lease } = claim;
        tracing::warn!(%task, %error, "a driver gave up its task");
        let abandon = move |tx: &mut Tx| {
            if !status::is_leased(tx, task, lease)? {
                return Ok(());
            }
            // After a commit in doubt, or a shutdown, the task goes on in another wake. Anything else would recur.
            if !matches!(error.code, Code::Conflict | Code::Unavailable) {
                status::fail(tx, task, Status::Failed, "internal", error.message)?;
            }
            status::release(tx, task)
        };
        if let Err(error) = persist(&remit, || remit.store.write(org, abandon.clone())).await {
            tracing::error!(%task, %error, "could not hand a task back; it resumes at the next start");
        }
    })
}

struct Driver {
    remit: Remit,
    run: Arc<Run>,
    site: Arc<Site>,
    context: Context,
    /// Its outside harness, if it has one.
    host: Option<harness::Host>,
    nudge: watch::Sender<()>,
    nudged: watch::Receiver<()>,
    freed: watch::Receiver<()>,
    children: JoinSet<TaskId>,
    driven: HashSet<TaskId>,
    /// Its place at the head of the line for a cap.
    first_in_line: Option<(Cap, OwnedMutexGuard<()>)>,
    number: u64,
    /// When its wall clock runs out.
    deadline: Option<Instant>,
}

impl Driver {
    async fn load(
        remit: Remit,
        Claim { org, task, lease }: Claim,
        nudge: watch::Sender<()>,
        site: Option<Arc<Site>>,
    ) -> Result<Self> {
        let nudged = nudge.subscribe();
        let read = move |tx: &mut Tx| {
            let row = tx.task(task)?;
            Ok((
                row.root_id,
                row.lease.step,
                tx.spec::<RunSpec>(task)?,
                tx.key(task)?.clone(),
                context::read(tx, task)?,
            ))
        };
        let (root, number, spec, key, stored) = persist(&remit, || remit.store.read(org, read)).await?;
        let spec = Arc::new(spec);
        let gate = Gate::new(spec.clone(), remit.compiled(&spec.policy.yaml)?);
        let run = Arc::new(Run { org, task, root, lease, spec, gate, key });
        Ok(Self {
            site: site.unwrap_or_else(|| Arc::new(Site::new(remit.clone(), run.clone()))),
            context: Context::new(&run.spec, stored),
            host: run.spec.harness.is_outside().then(harness::Host::new),
            freed: remit.hub.freed.subscribe(),
            children: JoinSet::new(),
            driven: HashSet::new(),
            first_in_line: None,
            deadline: None,
            remit,
            run,
            nudge,
            nudged,
            number,
        })
    }

    async fn work(mut self) -> Result<()> {
        let (mut outcome, mut clock, mut starting) = (Outcome::Nothing, Instant::now(), None);
        let (site, is_root) = (self.site.clone(), self.run.task == self.run.root);
        if is_root {
            site.keeper.open().await?;
        }
        loop {
            let ends_turn = is_root && matches!(outcome, Outcome::Ran(_)) && self.context.has_every_result();
            let starts = matches!(&outcome, Outcome::Replied(it) if site.will_start(&self.run, it));
            starting.take_if(|_| matches!(outcome, Outcome::Interrupted));
            let mut step = self.report(outcome, &mut clock).await;
            // The sandbox starts beside the commit of the first call's verdict. Nothing runs in it before that.
            if starts {
                (step.at_rest, starting) = (false, Some(site.start_early()));
            }
            let step = Arc::new(step);
            // A turn's checkpoint starts beside the commit of its last result.
            let mut saving = (ends_turn && !site.keeper.is_saved()).then(|| {
                let site = site.clone();
                AbortOnDropHandle::new(tokio::spawn(async move { site.checkpoint().await }))
            });
            let commit = || {
                let (run, step) = (self.run.clone(), step.clone());
                self.remit.store.write(run.org, move |tx| step::advance(tx, &run, &step))
            };
            let Stepped { next, wall_left, files, turns } = persist(&self.remit, commit).await?;
            self.number += 1;
            if let Some(saving) = saving.take_if(|_| !matches!(next, Next::Model { .. }) || self.host.is_some()) {
                saving.await.doing("saving a checkpoint")?;
            }
            // One that is cut short could still be mounting the files when another starts.
            if let Some(starting) = starting.take_if(|_| !matches!(next, Next::Tools(_))) {
                starting.await.doing("starting a sandbox")?;
            }
            if is_root {
                site.keeper.at_turn(turns);
            }
            self.deadline = wall_left.map(|left| clock + left);
            self.site.want_files(self.run.task, files);
            if !matches!(next, Next::Wait(_)) {
                self.first_in_line = None;
            }
            outcome = match next {
                Next::Stop => {
                    self.site.programs.leave(self.run.task);
                    return Ok(());
                }
                Next::Harness(cue) => self.follow(cue).await?,
                Next::Model { max_output, turn, task_seq } if self.host.is_some() => {
                    self.relay(max_output, turn, task_seq).await
                }
                Next::Model { max_output, turn, task_seq } => {
                    let call = model::call(&self.remit, &self.run, &mut self.context, max_output, turn, task_seq);
                    // The reply is committed only with the last turn's checkpoint, so no tool can change its files.
                    let saved = async {
                        match saving {
                            Some(saving) => drop(saving.await),
                            None => site.checkpoint().await,
                        }
                    };
                    let call = async { tokio::join!(call, saved).0 };
                    unless_cut_off(&self.remit, &self.run, &mut self.nudged, self.deadline, call).await
                }
                Next::Tools(jobs) => {
                    self.recall_calls().await?;
                    let wave = tools::run(&self.remit, &self.run, &self.site, &mut self.context, jobs);
                    unless_cut_off(&self.remit, &self.run, &mut self.nudged, self.deadline, wave).await
                }
                Next::SetUp(timeout) => {
                    let setup = site.keeper.set_up(&site, timeout);
                    unless_cut_off(&self.remit, &self.run, &mut self.nudged, self.deadline, setup).await
                }
                Next::Poll(wait) => self.poll(wait).await,
                other => self.attend(other).await.map(|()| Outcome::Nothing)?,
            };
        }
    }

    async fn report(&mut self, outcome: Outcome, clock: &mut Instant) -> Step {
        let is_root = self.run.task == self.run.root;
        // Whole milliseconds are reported, and the rest is carried over.
        let elapsed_ms = clock.elapsed().as_millis() as u64;
        *clock += Duration::from_millis(elapsed_ms);
        self.freed.mark_unchanged();
        let hub = &self.remit.hub;
        let behind = [Cap::Credit, Cap::Period, Cap::Task].into_iter().find(|cap| hub.has_line(self.holder(*cap)));
        Step {
            number: self.number,
            elapsed_ms,
            outcome,
            news: if is_root { self.site.keeper.take_news() } else { Vec::new() },
            needs_setup: self.site.keeper.needs_setup(),
            hosting: self.host.as_ref().map(|host| host.report(&self.remit)),
            offer: self.context.offer(),
            draining: self.remit.draining.is_cancelled(),
            crowded: hub.is_crowded(),
            behind: behind.filter(|_| self.first_in_line.is_none()),
            background: self.site.background(self.run.task).await,
            at_rest: self.site.is_at_rest(self.run.task).await,
        }
    }

    /// The id bits of whatever has this cap.
    fn holder(&self, cap: Cap) -> u128 {
        match cap {
            Cap::Credit => self.run.org.bits(),
            Cap::Period => self.run.spec.agent_id.bits(),
            Cap::Task | Cap::Tokens => self.run.root.bits(),
        }
    }

    /// Does one of the things that have no outcome to report.
    async fn attend(&mut self, next: Next) -> Result<()> {
        match next {
            Next::CatchUp => self.context.catch_up(&self.remit, &self.run).await?,
            Next::Rest => {
                self.dismiss().await;
                self.site.rest(self.run.task).await?;
            }
            Next::KillBackground => self.site.kill_background(self.run.task).await,
            Next::Sleep(delay) => self.back_off(delay).await,
            Next::Wait(cap) if self.first_in_line.as_ref().is_some_and(|(held, _)| *held == cap) => {
                let mut freed = self.freed.clone();
                self.idle(freed.changed()).await;
            }
            Next::Wait(cap) => {
                self.first_in_line = None;
                self.first_in_line =
                    self.idle(self.remit.hub.join_line(self.holder(cap))).await.map(|place| (cap, place));
            }
            Next::Children(queued) => self.tend_children(queued).await?,
            Next::Model { .. } | Next::Tools(_) | Next::Harness(_) | Next::Poll(_) | Next::SetUp(_) | Next::Stop => {}
        }
        Ok(())
    }

    /// Waits for `event`, unless a nudge, the wall clock or a shutdown calls for another step first.
    async fn idle<T>(&mut self, event: impl Future<Output = T>) -> Option<T> {
        // Once a shutdown is known there is only the event left to wait for.
        let draining = self.remit.draining.clone();
        let shutdown = async { if draining.is_cancelled() { pending().await } else { draining.cancelled().await } };
        tokio::select! {
            value = event => Some(value),
            _ = self.nudged.changed() => None,
            () = until(self.deadline) => None,
            () = shutdown => None,
        }
    }

    /// A steer or a sibling's news must not shorten the wait that a vendor asked for.
    async fn back_off(&mut self, delay: Duration) {
        let (task, end) = (self.run.task, Instant::now() + delay);
        while !self.remit.draining.is_cancelled() && self.idle(until(Some(end))).await.is_none() {
            let ending =
                self.remit.store.read(self.run.org, move |tx| Ok(tx.task(task)?.progress.ending.is_some())).await;
            if ending.unwrap_or(false) || self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return;
            }
        }
    }

    async fn poll(&mut self, wait: Duration) -> Outcome {
        let (site, started) = (self.site.clone(), Instant::now());
        self.idle(site.poll(self.run.task, wait)).await;
        Outcome::Polled(self.run.charge(Component::Sandbox, started.elapsed().min(wait).as_millis() as u64))
    }

    /// Starts the queued children, and waits until one of all that it drives is put down.
    async fn tend_children(&mut self, queued: Vec<TaskId>) -> Result<()> {
        let (org, me) = (self.run.org, self.remit.store.process);
        for task in queued.into_iter().filter(|child| !self.driven.contains(child)).collect::<Vec<_>>() {
            let (parent, lease) = (self.run.task, self.run.lease);
            let claim = move |tx: &mut Tx| {
                if status::is_leased(tx, parent, lease)? { status::claim(tx, task, me) } else { Ok(None) }
            };
            // If this commit is in doubt the driver gives up, which releases the child either way.
            if let Some(lease) = self.remit.store.write(org, claim).await? {
                let child =
                    drive(self.remit.clone(), Claim { org, task, lease }, self.nudge.clone(), Some(self.site.clone()));
                self.children.spawn(child.map(move |()| task));
                self.driven.insert(task);
            }
        }
        let mut children = std::mem::take(&mut self.children);
        if let Some(Some(Ok(child))) = self.idle(children.join_next()).await {
            self.driven.remove(&child);
        }
        self.children = children;
        Ok(())
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => pending().await,
    }
}

/// Lets a call finish, unless the wall clock runs out, someone forces a cancel, or the task is taken from this driver.
async fn unless_cut_off(
    remit: &Remit,
    run: &Run,
    nudged: &mut watch::Receiver<()>,
    deadline: Option<Instant>,
    call: impl Future<Output = Outcome>,
) -> Outcome {
    let (task, lease) = (run.task, run.lease);
    let cut_off = move |tx: &mut Tx| Ok(tx.task(task)?.progress.force || !status::is_leased(tx, task, lease)?);
    let forced = async {
        while nudged.changed().await.is_ok() {
            if persist(remit, || remit.store.read(run.org, cut_off)).await.unwrap_or(false) {
                return;
            }
        }
        pending().await
    };
    tokio::select! {
        biased;
        outcome = call => outcome,
        () = forced => Outcome::Interrupted,
        () = until(deadline) => Outcome::Interrupted,
    }
}
