//! Keeping a root task's files through one wake: opening them, setting them up, and taking checkpoints.

use std::{
    fs::{self, File},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use remit_core::{Code, Error, Result, event::Event, id::TaskId, spend::Component, tool::Runner};
use remit_sandbox::{
    Answer, Call, Checked,
    workspace::{Checkpoints, Tree},
};
use remit_store::{LogOf, Tx};
use serde_json::json;

use super::site::Site;
use crate::{
    Remit, blocking,
    files::{lacking, setup_scope},
    lock,
    retry::persist,
    state::{Run, step::Outcome, transcript, workspace::News},
};

/// How much of a failed setup's output its error quotes.
const QUOTED: usize = 4 << 10;

pub(super) struct Keeper {
    remit: Remit,
    run: Arc<Run>,
    tree: Tree,
    checkpoints: Arc<Mutex<Option<Checkpoints>>>,
    /// The root's turns so far. What its children write belongs to the turn that started them.
    turn: AtomicU64,
    unsaved: AtomicBool,
    needs_setup: AtomicBool,
    /// Whether it has left the file that [`Self::reminder`] names.
    owes_news: AtomicBool,
    news: Mutex<Vec<News>>,
}

impl Keeper {
    pub(super) fn new(remit: Remit, run: Arc<Run>) -> Self {
        let tree = remit.workspaces.tree(run.org, run.root, &run.spec.workspace);
        let (checkpoints, turn, unsaved, needs_setup, owes_news, news) = Default::default();
        Self { remit, run, tree, checkpoints, turn, unsaved, needs_setup, owes_news, news }
    }

    pub(super) fn take_news(&self) -> Vec<News> {
        std::mem::take(&mut lock(&self.news))
    }

    pub(super) fn needs_setup(&self) -> bool {
        self.needs_setup.load(Relaxed)
    }

    /// Follows each commit, which has stored the news so far.
    pub(super) fn at_turn(&self, turn: u64) {
        self.turn.store(turn, Relaxed);
        self.forget_reminder();
    }

    /// A file that stands from before a restore until its news is stored. Without it, a crash between the two would
    /// leave files that look current, and a model that is never told.
    fn reminder(&self) -> PathBuf {
        self.remit.data.join(format!("restoring-{}", self.run.root))
    }

    /// Says whether an earlier try had left one.
    fn leave_reminder(&self) -> Result<bool> {
        let was_there = self.reminder().exists();
        File::create(self.reminder()).map_err(|cause| Error::unavailable(format!("noting a restore: {cause}")))?;
        self.owes_news.store(true, Relaxed);
        Ok(was_there)
    }

    fn forget_reminder(&self) {
        if self.owes_news.swap(false, Relaxed) {
            let _ = fs::remove_file(self.reminder());
        }
    }

    /// Says that the files may have changed.
    pub(super) fn touch(&self) {
        self.unsaved.store(true, Relaxed);
    }

    pub(super) fn is_saved(&self) -> bool {
        !self.unsaved.load(Relaxed)
    }

    /// Waits out an absent store. Any other failure ends the task at its next step.
    async fn or_fail<F: Future<Output = Result<()>>>(
        &self,
        cause: &'static str,
        work: impl FnMut() -> F,
    ) -> Result<()> {
        match persist(&self.remit, work).await {
            Err(error) if error.code != Code::Unavailable => lock(&self.news).push(News::Broken(cause, error.message)),
            result => return result,
        }
        Ok(())
    }

    /// Has the files ready on this machine, unless a `setup` command must run first.
    pub(super) async fn open(&self) -> Result<()> {
        let (remit, run) = (&self.remit, &*self.run);
        let open = async || {
            remit.sandboxes.check_room()?;
            if let Some(name) = &run.spec.workspace.name {
                self.enter(name).await?;
            }
            remit.have_snapshot(run.org, &run.spec).await?;
            if run.spec.workspace.source.setup.is_some() {
                let (tree, scope) = (self.tree.clone(), setup_scope(&run.spec));
                if blocking(move || tree.pending_setup(&scope)).await?.is_some() {
                    self.needs_setup.store(true, Relaxed);
                    return Ok(());
                }
                lock(&self.news).extend((run.lease == 1).then_some(News::SetUp { cached: true }));
            }
            self.catch_up().await
        };
        if run.spec.isolation.is_some() { self.or_fail("workspace", open).await } else { Ok(()) }
    }

    /// Starts from what the last task left in the named workspace that this one now holds.
    async fn enter(&self, name: &str) -> Result<()> {
        let (remit, org, task) = (&self.remit, self.run.org, self.run.root);
        remit.settle(org, name).await?;
        let id = name.to_owned();
        let mut row = remit.store.read(org, move |tx| tx.workspace(&id)).await?;
        remit.have_named(org, &self.run.spec.workspace, row.version).await?;
        if row.open == Some(task) {
            return Ok(());
        }
        remit.share(org, &self.run.spec, &self.run.key).await?;
        row.open = Some(task);
        let notice = lacking(&remit.workspaces.lacking(org, name, row.version)?);
        let open = move |tx: &mut Tx| match tx.workspace(&row.id.to_string())? {
            now if (now.holder, now.version) == (Some(task), row.version) => {
                notice.iter().try_for_each(|notice| transcript::notice(tx, task, notice))?;
                tx.save_workspace(&row)
            }
            _ => Err(Error::conflict("another task has the workspace")),
        };
        remit.store.write(org, open).await
    }

    async fn catch_up(&self) -> Result<()> {
        if self.run.lease == 1 && self.run.spec.continues.is_none() {
            return Ok(());
        }
        let (had_files, run) = (self.tree.exists(), self.run.clone());
        let may_have_moved = self.remit.is_shared() && self.run.lease > 1;
        let rebooted = self.tree.predates_boot();
        let was_cut_short = (may_have_moved || rebooted || self.reminder().exists()) && self.leave_reminder()?;
        let mut restored = match self.remit.has_latest(&self.tree) {
            true => None,
            false => {
                self.with_checkpoints(|checkpoints, tree| {
                    Ok(checkpoints.catch_up(tree)?.then(|| restored_news(checkpoints)))
                })
                .await?
            }
        };
        let moved = may_have_moved && (restored.is_some() || !had_files);
        let lost = match moved || rebooted {
            true => self.remit.store.read(run.org, move |tx| sandbox_calls_if_lost(tx, &run)).await?,
            false => None,
        };
        if moved && lost.is_some() {
            let news = self
                .with_checkpoints(|checkpoints, tree| checkpoints.renew(tree).map(|()| restored_news(checkpoints)))
                .await?;
            // Even with no checkpoint to restore, a call that finished may have lost what it wrote.
            restored = restored.or((lost == Some(true)).then_some(news));
        }
        if rebooted {
            let (is_restored, was_working) = (restored.is_some(), lost.is_some());
            let recover = move |checkpoints: &mut Checkpoints, tree: &Tree| {
                let rolled_back = is_restored || checkpoints.recover(tree, was_working)?;
                tree.trust().map(|()| rolled_back.then(|| restored_news(checkpoints)))
            };
            restored = self.with_checkpoints(recover).await?;
        }
        // A crash may have come between a tool and its checkpoint.
        self.unsaved.store(restored.is_none() && self.tree.exists(), Relaxed);
        if restored.is_none() && was_cut_short && had_files {
            restored = Some(self.with_checkpoints(|checkpoints, _| Ok(restored_news(checkpoints))).await?);
        }
        if restored.is_none() {
            self.forget_reminder();
        }
        lock(&self.news).extend(restored.filter(|_| self.run.lease > 1 || rebooted));
        Ok(())
    }

    async fn with_checkpoints<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Checkpoints, &Tree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sealed = self.remit.sealed(self.run.org, self.run.root, self.run.key.clone()).fenced(self.run.lease);
        let (kept, tree) = (self.checkpoints.clone(), self.tree.clone());
        blocking(move || {
            let mut kept = lock(&kept);
            // After a failure they are read again, since a write may have gone through unacknowledged.
            let mut checkpoints = kept.take().map_or_else(|| sealed.resume(), Ok)?;
            let result = work(&mut checkpoints, &tree)?;
            *kept = Some(checkpoints);
            Ok(result)
        })
        .await
    }

    /// Takes a checkpoint, if the files may have changed since the last.
    pub(super) async fn save(&self) -> Result<()> {
        if !self.unsaved.swap(false, Relaxed) || self.needs_setup() {
            return Ok(());
        }
        let turn = self.turn.load(Relaxed);
        let save = || self.with_checkpoints(move |checkpoints, tree| checkpoints.save(tree, turn));
        self.or_fail("checkpoint", save).await.inspect_err(|_| self.touch())
    }

    /// Runs the `setup` command, and reports the sandbox time that it took.
    pub(super) async fn set_up(&self, site: &Site, timeout: Duration) -> Outcome {
        let started = Instant::now();
        match self.run_setup(site, timeout).await {
            Ok(()) => lock(&self.news).push(News::SetUp { cached: false }),
            Err(error) => lock(&self.news).push(News::Broken("setup", error.message)),
        }
        Outcome::Polled(self.run.charge(Component::Sandbox, started.elapsed().min(timeout).as_millis() as u64))
    }

    async fn run_setup(&self, site: &Site, timeout: Duration) -> Result<()> {
        let (sandbox, input) = (site.sandbox().await?, json!({"command": self.run.spec.workspace.source.setup}));
        let call = Call { tool: "Bash", input: &input, timeout, background_max: timeout, checked: Checked::default() };
        let answer = sandbox.call(call).await;
        site.lose(&sandbox).await;
        let Answer::Done(output) = answer? else {
            return Err(Error::internal("the workspace's setup command did not run"));
        };
        if output.is_error {
            let text = output.text();
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED))..];
            return Err(Error::conflict(format!("the workspace's setup command failed:\n{end}")));
        }
        let (tree, scope) = (self.tree.clone(), setup_scope(&self.run.spec));
        blocking(move || tree.keep_setup(&scope)).await?;
        self.catch_up().await.map(|()| self.needs_setup.store(false, Relaxed))
    }
}

/// The task's latest event that passes `test`. The log is read from its end, and no further.
fn latest(tx: &mut Tx, task: TaskId, mut test: impl FnMut(&Event) -> bool) -> Result<Option<Event>> {
    const PAGE: u32 = 32;
    for after in (0..tx.task(task)?.log.task_seq as usize).step_by(PAGE as usize).rev() {
        let mut page = tx.events(LogOf::Task(task), after as u64, PAGE)?.into_iter().map(|row| row.event);
        if let Some(found) = page.rfind(&mut test) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn word<'a>(event: &'a Event, key: &str) -> &'a str {
    event.data.get(key).and_then(|value| value.as_str()).unwrap_or_default()
}

/// If the task's last driver was lost and its family had made calls in a sandbox, whether any is known to have finished.
fn sandbox_calls_if_lost(tx: &mut Tx, run: &Run) -> Result<Option<bool>> {
    let queued = latest(tx, run.root, |event| event.kind == "status_changed" && word(event, "status") == "queued")?;
    if !queued.is_some_and(|event| matches!(word(&event, "cause"), "recovered" | "stopped_by_operator")) {
        return Ok(None);
    }
    let mut may_have_run = false;
    for task in tx.family(run.root)? {
        let ran = |event: &Event| {
            let tool = run.spec.tool(word(event, "tool")).filter(|_| event.kind == "tool_result");
            let outcome = tool.filter(|tool| tool.runner == Runner::Sandbox).map(|_| word(event, "outcome"));
            may_have_run |= outcome == Some("may_have_run");
            outcome == Some("ran")
        };
        if latest(tx, task, ran)?.is_some() {
            return Ok(Some(true));
        }
    }
    Ok(may_have_run.then_some(false))
}

fn restored_news(checkpoints: &Checkpoints) -> News {
    let turn = checkpoints.turn().unwrap_or_default();
    let notice = format!(
        "This task has moved to a machine without its files, or its machine went down. /workspace was restored from \
         its latest checkpoint, so what your last calls wrote may be missing, as is anything outside /workspace. {}",
        lacking(checkpoints.skipped()).unwrap_or_default()
    );
    News::Restored { turn, notice }
}
