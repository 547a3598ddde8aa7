//! Where a root task and its children work: their files, and the one sandbox that they share while any is awake.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use remit_core::{Result, id::TaskId};
use remit_sandbox::Sandbox;
use remit_store::{Content, Slot};

use super::{
    broker::Sessions,
    egress::{self, Egress},
    harness::Entrance,
    keeper::Keeper,
    persist,
    programs::Programs,
};
use crate::{
    Remit, blocking, lock,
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
    background: Mutex<Background>,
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

    async fn start(&self) -> Result<Sandbox> {
        let (remit, run) = (&self.remit, &self.run);
        let overlay = remit.sandboxes.probe().await?.overlays;
        let tree = remit.workspaces.tree(run.org, run.root, &run.spec.workspace);
        let mut mounts = blocking(move || tree.mounts(overlay)).await?;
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
            lock(&self.background).running = false;
        }
    }

    pub(super) async fn rest(&self) -> Result<()> {
        if let Some(sandbox) = self.running().await {
            self.lose(&sandbox).await;
        }
        self.keeper.save().await
    }

    /// If the store stays away, the checkpoint is still due when the task is put down.
    pub(super) async fn checkpoint(&self) {
        if lock(&self.background).running {
            self.keeper.touch();
        }
        let _ = self.keeper.save().await;
    }

    pub(super) async fn is_at_rest(&self) -> bool {
        self.started.lock().await.is_none() && self.keeper.is_saved()
    }

    pub(super) fn note_background(&self) {
        lock(&self.background).running = true;
    }

    /// Waits up to `wait` for a background command to end.
    pub(super) async fn poll(&self, wait: Duration) {
        let Some(sandbox) = self.running().await else { return };
        match sandbox.jobs(wait).await {
            Ok(jobs) => {
                let mut background = lock(&self.background);
                background.running = jobs.running > 0;
                self.keeper.touch();
                background.reports.extend(jobs.finished);
            }
            Err(_) => self.lose(&sandbox).await,
        }
    }

    pub(super) async fn kill_background(&self) {
        let Some(sandbox) = self.running().await else { return };
        match sandbox.kill_jobs().await {
            Ok(reports) => {
                let mut background = lock(&self.background);
                background.running = false;
                let why = "Remit stopped waiting, at maxPollAttempts or near the end of the wall clock.";
                background.reports.push(format!("{why}\n{}", reports.join("\n")));
            }
            Err(_) => self.lose(&sandbox).await,
        }
    }

    /// What has ended since the last report, and whether anything still runs. None if there is no sandbox.
    pub(super) async fn background(&self) -> Option<(Vec<String>, bool)> {
        if lock(&self.background).running {
            self.poll(Duration::ZERO).await;
        }
        self.running().await?;
        let mut background = lock(&self.background);
        Some((std::mem::take(&mut background.reports), background.running))
    }
}
