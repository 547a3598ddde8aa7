//! A task's files between its wakes: having them on this machine, passing them on, and letting them go.

mod share;
mod source;
mod stored;

use remit_core::{
    Error, Result,
    id::{OrgId, TaskId},
    spec::RunSpec,
    task::Trust,
    workspace::LeftOut,
};
use remit_sandbox::workspace::{Blobs, Checkpoints, Tree};
use remit_store::{GRACE, ParcelHolder, TaskKey, Tx};
use tokio::runtime::Handle;

use crate::{Remit, blocking, retry::persist};

const FOLDER: &str = "checkpoints";

/// A root task's checkpoints, sealed under its key, so that erasing the task destroys them.
#[derive(Clone)]
pub(crate) struct Sealed {
    remit: Remit,
    runtime: Handle,
    org: OrgId,
    task: TaskId,
    key: TaskKey,
    /// The fencing token of the driver that writes, if one does.
    lease: Option<u64>,
}

impl Blobs for Sealed {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.check_lease()?;
        self.runtime.block_on(self.remit.store.blobs.put(
            self.org,
            self.task,
            &self.key,
            &format!("{FOLDER}/{name}"),
            bytes,
        ))
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.runtime.block_on(self.remit.store.blobs.get(self.org, self.task, &self.key, &format!("{FOLDER}/{name}")))
    }

    fn list(&self) -> Result<Vec<String>> {
        self.runtime.block_on(self.remit.store.blobs.list(self.org, self.task, FOLDER))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.check_lease()?;
        self.runtime.block_on(self.remit.store.blobs.delete(self.org, self.task, &format!("{FOLDER}/{name}")))
    }
}

impl Sealed {
    pub(crate) fn fenced(self, lease: u64) -> Self {
        Self { lease: self.remit.is_shared().then_some(lease), ..self }
    }

    /// A driver that was frozen must not write over its successor's checkpoints.
    fn check_lease(&self) -> Result<()> {
        let (task, Some(lease)) = (self.task, self.lease) else { return Ok(()) };
        let read = || self.remit.store.read(self.org, move |tx| Ok(tx.task(task)?.lease.number));
        let number = self.runtime.block_on(persist(&self.remit, read))?;
        if number == lease { Ok(()) } else { Err(Error::conflict("the task has another driver")) }
    }

    /// For the one process that writes the task's checkpoints.
    pub(crate) fn resume(&self) -> Result<Checkpoints> {
        self.remit.store.blobs.sweep(self.org, self.task, FOLDER);
        let tree = self.remit.workspaces.tree(self.org, self.task, &Default::default());
        Checkpoints::resume_beside(Box::new(self.clone()), &tree)
    }
}

/// Tasks share what a `setup` command made only within one agent, and a stranger's task shares with none.
/// What a member's personal connections brought in stays with that member's tasks.
pub(crate) fn setup_scope(spec: &RunSpec) -> String {
    match (spec.trust, spec.personal_to) {
        (Trust::ReadOnly, _) => spec.task_id.to_string(),
        (Trust::Full, Some(member)) => format!("{} {member}", spec.agent_id),
        (Trust::Full, None) => spec.agent_id.to_string(),
    }
}

impl Remit {
    pub(crate) fn sealed(&self, org: OrgId, task: TaskId, key: TaskKey) -> Sealed {
        Sealed { remit: self.clone(), runtime: Handle::current(), org, task, key, lease: None }
    }

    /// With one machine, files that are there are the latest, unless it has started again since.
    pub(crate) fn has_latest(&self, tree: &Tree) -> bool {
        !self.is_shared() && tree.exists() && !tree.predates_boot()
    }

    async fn checkpoints(&self, org: OrgId, spec: &RunSpec, turn: u64) -> Result<Checkpoints> {
        let task = spec.task_id;
        let sealed = self.sealed(org, task, self.store.read(org, move |tx| tx.key(task).cloned()).await?);
        blocking(move || Checkpoints::until(Box::new(sealed), turn)).await
    }

    /// A root task's files, from its checkpoints if this machine has released them or never had them.
    pub(crate) async fn files_of(&self, org: OrgId, spec: &RunSpec) -> Result<Tree> {
        let tree = self.workspaces.tree(org, spec.task_id, &spec.workspace);
        if self.has_latest(&tree) {
            return Ok(tree);
        }
        let checkpoints = self.checkpoints(org, spec, u64::MAX).await?;
        if checkpoints.turn().is_some() {
            self.have_snapshot(org, spec).await?;
        } else {
            self.fetch_base(org, spec).await?;
        }
        // The files of a running task are its driver's to recover.
        let task = spec.task_id;
        let in_doubt = tree.predates_boot() && !self.store.read(org, move |tx| Ok(tx.task(task)?.is_running())).await?;
        blocking(move || {
            if !checkpoints.catch_up(&tree)? && in_doubt {
                checkpoints.recover(&tree, false)?;
            }
            Ok(tree)
        })
        .await
    }

    /// Gives a new task the files of the one that it continues or forks, and a first checkpoint of its own.
    /// Returns what the model should know of them.
    pub(crate) async fn inherit(
        &self,
        org: OrgId,
        earlier: &RunSpec,
        spec: &RunSpec,
        key: &TaskKey,
    ) -> Result<Option<String>> {
        if spec.workspace.name.is_some() || spec.isolation.is_none() {
            return Ok(None);
        }
        self.have_snapshot(org, earlier).await?;
        let tree = self.workspaces.tree(org, spec.task_id, &spec.workspace);
        let (from, checkpoints) = match spec.forked_at {
            Some(turn) => (
                self.workspaces.tree(org, earlier.task_id, &earlier.workspace),
                Some(self.checkpoints(org, earlier, turn).await?),
            ),
            None => (self.files_of(org, earlier).await?, None),
        };
        let sealed = self.sealed(org, spec.task_id, key.clone());
        blocking(move || {
            let left_out = match &checkpoints {
                Some(checkpoints) => checkpoints.restore(&from, &tree).map(|()| checkpoints.skipped().to_vec())?,
                None => tree.copy_from(&from)?,
            };
            sealed.resume()?.save(&tree, 0)?;
            Ok(lacking(&left_out))
        })
        .await
    }

    /// Makes the files of the task that last worked in a named workspace its own, once that task has ended.
    pub(crate) async fn settle(&self, org: OrgId, name: &str) -> Result<()> {
        let (name, again) = (name.to_owned(), name.to_owned());
        let last = move |tx: &mut Tx| match tx.find_workspace(&name)?.and_then(|row| Some((row.open?, row.version))) {
            Some((task, version)) if tx.task(task)?.status.has_ended() => {
                Ok(Some((tx.spec::<RunSpec>(task)?, version + 1)))
            }
            _ => Ok(None),
        };
        let Some((spec, version)) = self.store.read(org, last).await? else { return Ok(()) };
        if self.workspaces.expect(org, &again, version).is_err() {
            let tree = self.files_of(org, &spec).await?;
            blocking(move || tree.commit(version)).await?;
        }
        self.share_named(org, &spec.workspace, version).await?;
        let advance = move |tx: &mut Tx| {
            let Some(mut row) = tx.find_workspace(&again)?.filter(|row| row.open == Some(spec.task_id)) else {
                return Ok(());
            };
            // A backup that is under way may still name the old version.
            tx.review_holds_at(ParcelHolder::Version(row.id, row.version), Some(tx.now + GRACE))?;
            (row.open, row.version) = (None, version);
            tx.save_workspace(&row)
        };
        self.store.write(org, advance).await
    }

    /// Before a task's files go, its named workspace takes what it needs of them.
    pub(crate) async fn settle_after(&self, org: OrgId, task: TaskId) -> Result<()> {
        match self.store.read(org, move |tx| Ok(tx.task(task)?.workspace)).await? {
            Some(id) => self.settle(org, &id.to_string()).await,
            None => Ok(()),
        }
    }
}

/// Tells the model which of the earlier files it does not have.
pub(crate) fn lacking(left_out: &[LeftOut]) -> Option<String> {
    let paths: Vec<_> = left_out.iter().map(|left| format!("{:?} ({})", left.path, left.reason)).collect();
    (!paths.is_empty())
        .then(|| format!("These were not restored, so make them again if you need them: {}.", paths.join(", ")))
}
