//! Where a root task and its children work: their files, and the one sandbox that they share while any is awake.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use remit_core::{
    Result, gate::Request, id::TaskId, isolation::Backend, tool::Runner, transcript::ToolCall, verdict::Verdict,
};
use remit_models::{Completion, Stop};
use remit_sandbox::Sandbox;
use remit_store::{Content, Slot};
use tokio_util::task::AbortOnDropHandle;

use super::{
    broker::Sessions,
    egress::{self, Egress},
    harness::Entrance,
    keeper::Keeper,
    programs::Programs,
};
use crate::{
    Remit, blocking, lock,
    retry::persist,
    state::{Run, files},
};

pub(super) struct Site {
    remit: Remit,
    /// The root's.
    run: Arc<Run>,
    pub(super) keeper: Keeper,
    started: tokio::sync::Mutex<Option<Started>>,
    /// Files that people have sent to any of the tasks.
    files: Mutex<BTreeSet<(TaskId, Slot)>>,
    /// For each task that has started a background command in this sandbox.
    background: Mutex<HashMap<TaskId, Background>>,
    pub(super) sessions: Sessions,
    pub(super) programs: Programs,
    pub(super) entrance: Entrance,
}

struct Started {
    sandbox: Arc<Sandbox>,
    files: BTreeSet<(TaskId, Slot)>,
}

#[derive(Default)]
struct Background {
    running: bool,
    reports: Vec<String>,
}

impl Site {
    pub(super) fn new(remit: Remit, run: Arc<Run>) -> Self {
        Self {
            keeper: Keeper::new(remit.clone(), run.clone()),
            remit,
            run,
            started: Default::default(),
            files: Mutex::default(),
            background: Mutex::default(),
            sessions: Sessions::default(),
            programs: Programs::default(),
            entrance: Entrance::default(),
        }
    }

    pub(super) fn want_files(&self, task: TaskId, slots: Vec<Slot>) {
        lock(&self.files).extend(slots.into_iter().map(|slot| (task, slot)));
    }

    /// The sandbox, which starts on first use.
    pub(super) async fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let mut guard = self.started.lock().await;
        let started = match guard.take() {
            Some(started) => guard.insert(started),
            None => guard.insert(Started { sandbox: Arc::new(self.start().await?), files: BTreeSet::new() }),
        };
        let missing: Vec<_> = lock(&self.files).difference(&started.files).copied().collect();
        for (task, slot) in missing {
            let content =
                persist(&self.remit, || self.remit.store.read(self.run.org, move |tx| tx.content(task, slot))).await?;
            for file in if let Some(Content::Files(files)) = content { files } else { Vec::new() } {
                started.sandbox.put_file(&format!("{}/{}", files::FOLDER, file.name), &files::bytes(&file)).await?;
            }
            started.files.insert((task, slot));
        }
        Ok(started.sandbox.clone())
    }

    /// Whether a root's first call is likely to start the sandbox, where one is so cheap that a wrong guess is harmless.
    pub(super) fn will_start(&self, run: &Run, completion: &Completion) -> bool {
        let spec = &run.spec;
        let is_allowed = |call: &ToolCall| {
            let (name, Ok(input)) = (&call.name, &call.input()) else { return false };
            let call =
                Request { name, input: Ok(input), calls_used: 0, index_in_turn: 0, links: &[], granted: &|_| false };
            spec.tool(name).is_some_and(|tool| tool.runner == Runner::Sandbox)
                && run.gate.judge(&call).verdict == Verdict::Allow
        };
        run.task == run.root
            && spec.isolation.as_ref().is_some_and(|it| it.backend == Backend::Namespaces && it.overlays)
            && self.started.try_lock().is_ok_and(|started| started.is_none())
            && completion.stop == Stop::ToolUse
            && completion.reply.calls.first().is_some_and(is_allowed)
    }

    /// If it fails, the call that needs it tries again and reports why.
    pub(super) fn start_early(self: &Arc<Self>) -> AbortOnDropHandle<()> {
        let site = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { drop(site.sandbox().await) }))
    }

    async fn start(&self) -> Result<Sandbox> {
        let (remit, run) = (&self.remit, &self.run);
        let overlay = remit.sandboxes.probe().await?.overlays;
        let tree = remit.workspaces.tree(run.org, run.root, &run.spec.workspace);
        let prepare = || {
            let tree = tree.clone();
            blocking(move || tree.mounts(overlay))
        };
        // A full disk is waited out, as an absent database is.
        let mut mounts = persist(remit, prepare).await?;
        mounts.env.extend(egress::environment(run)?);
        remit.sandboxes.start(mounts, Some(Arc::new(Egress::new(remit, run, self.entrance.clone())))).await
    }

    async fn running(&self) -> Option<Arc<Sandbox>> {
        self.started.lock().await.as_ref().map(|started| started.sandbox.clone())
    }

    /// Forgets a sandbox that has died, so that the next call starts another.
    pub(super) async fn lose(&self, dead: &Arc<Sandbox>) {
        let lost = self.started.lock().await.take_if(|started| Arc::ptr_eq(&started.sandbox, dead));
        if let Some(lost) = lost {
            lost.sandbox.stop().await;
            self.keeper.touch();
            lock(&self.background).clear();
        }
    }

    /// Stops what a task has running: for the root the sandbox, and for a child its own background commands.
    pub(super) async fn rest(&self, task: TaskId) -> Result<()> {
        if task != self.run.root {
            self.kill_background(task).await;
            lock(&self.background).remove(&task);
            return Ok(());
        }
        if let Some(sandbox) = self.running().await {
            self.lose(&sandbox).await;
        }
        self.keeper.save().await
    }

    /// If the store stays away, the checkpoint is still due when the task is put down.
    pub(super) async fn checkpoint(&self) {
        if lock(&self.background).values().any(|background| background.running) {
            self.keeper.touch();
        }
        let _ = self.keeper.save().await;
    }

    pub(super) async fn is_at_rest(&self, task: TaskId) -> bool {
        if task != self.run.root {
            return !self.has_background(task);
        }
        self.started.lock().await.is_none() && self.keeper.is_saved()
    }

    /// What the sandbox knows a task's background commands by.
    pub(super) fn owner(&self, task: TaskId) -> Option<TaskId> {
        (task != self.run.root).then_some(task)
    }

    fn has_background(&self, task: TaskId) -> bool {
        lock(&self.background).get(&task).is_some_and(|background| background.running)
    }

    pub(super) fn note_background(&self, task: TaskId) {
        lock(&self.background).entry(task).or_default().running = true;
    }

    fn note_ends(&self, task: TaskId, reports: Vec<String>, running: bool) {
        self.keeper.touch();
        if let Some(background) = lock(&self.background).get_mut(&task) {
            background.running = running;
            background.reports.extend(reports);
        }
    }

    /// Waits up to `wait` for one of a task's background commands to end.
    pub(super) async fn poll(&self, task: TaskId, wait: Duration) {
        let Some(sandbox) = self.running().await else { return drop(lock(&self.background).remove(&task)) };
        match sandbox.jobs(self.owner(task), wait).await {
            Ok(jobs) => self.note_ends(task, jobs.finished, jobs.running > 0),
            Err(_) => self.lose(&sandbox).await,
        }
    }

    pub(super) async fn kill_background(&self, task: TaskId) {
        let Some(sandbox) = self.running().await else { return };
        let why = "Remit stopped waiting, at maxPollAttempts or near the end of the wall clock.";
        match sandbox.kill_jobs(self.owner(task)).await {
            Ok(reports) => self.note_ends(task, vec![format!("{why}\n{}", reports.join("\n"))], false),
            Err(_) => self.lose(&sandbox).await,
        }
    }

    /// Which of a task's commands have ended since its last report, and whether any still runs. None if the present
    /// sandbox has had none of them.
    pub(super) async fn background(&self, task: TaskId) -> Option<(Vec<String>, bool)> {
        if self.has_background(task) {
            self.poll(task, Duration::ZERO).await;
        }
        lock(&self.background).get_mut(&task).map(|it| (std::mem::take(&mut it.reports), it.running))
    }
}
