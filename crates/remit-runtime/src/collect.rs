//! Removing the files that nothing needs, from this machine and from blob storage.

use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use remit_core::{
    Code, Result,
    id::{OrgId, TaskId},
    spec::RunSpec,
};
use remit_sandbox::workspace::Present;
use remit_store::{GRACE, ParcelHolder, Tx};

use crate::{Remit, blocking};

const BATCH: u32 = 256;

impl Remit {
    /// Collects about once an hour, in whichever process is there.
    pub(crate) fn start_collecting(&self) {
        self.repeat("collecting workspaces", |remit, _| async move {
            if remit.workspaces.is_collection_due(SystemTime::now()) {
                let here = remit.collect_here().await;
                remit.review_holds().await.and(remit.remove_parcels().await).and(here)?;
            }
            tokio::time::sleep(Duration::from_secs(3601)).await;
            Ok(())
        });
    }

    async fn collect_here(&self) -> Result<()> {
        let (workspaces, now) = (self.workspaces.clone(), SystemTime::now());
        // The data folder may also hold the files of another database, which are not ours to judge.
        for org in self.store.survey(|survey| survey.org_ids()).await? {
            let found = workspaces.clone();
            let (tasks, names) =
                blocking(move || Ok((found.present(org, now)?, found.settled_names(org, now)?))).await?;
            for present in tasks {
                if let Err(error) = self.collect_task(org, present).await {
                    tracing::warn!(task = %present.task, %error, "could not release a task's files");
                }
            }
            // Another machine may have deleted a named workspace.
            for id in names {
                if self.store.read(org, move |tx| tx.find_workspace(&id.to_string())).await?.is_none() {
                    workspaces.forget(org, &id.to_string())?;
                }
            }
        }
        blocking(move || workspaces.collect(now)).await
    }

    async fn collect_task(&self, org: OrgId, Present { task, idle, has_files }: Present) -> Result<()> {
        // Another machine may have erased a task of any age.
        if !idle && !self.is_shared() {
            return Ok(());
        }
        let ended = move |tx: &mut Tx| tx.task(task).map(|row| (row.status.has_ended(), row.times.erased_at.is_some()));
        let tree = self.workspaces.tree(org, task, &Default::default());
        match self.store.read(org, ended).await {
            Ok((_, true)) => blocking(move || tree.uncache_setup().and(tree.erase())).await,
            Ok((true, _)) if idle && has_files => self.release(org, task).await,
            // A crash came between making its files and making the task.
            Err(error) if error.code == Code::NotFound && idle => blocking(move || tree.erase()).await,
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Drops an ended task's working files. A crash may have kept its last changes out of its checkpoints.
    async fn release(&self, org: OrgId, task: TaskId) -> Result<()> {
        self.settle_after(org, task).await?;
        let read = move |tx: &mut Tx| Ok((tx.spec::<RunSpec>(task)?, tx.key(task)?.clone(), tx.task(task)?.used.turns));
        let (spec, key, turns) = self.store.read(org, read).await?;
        let (tree, sealed) = (self.files_of(org, &spec).await?, self.sealed(org, task, key));
        blocking(move || sealed.resume()?.save(&tree, turns).and_then(|()| tree.release())).await
    }

    async fn review_holds(&self) -> Result<()> {
        loop {
            let due = self.store.survey(|survey| survey.holders_due(BATCH)).await?;
            if due.is_empty() {
                return Ok(());
            }
            let reviews = due.into_iter().map(async |(org, holder)| {
                match (self.store.write(org, move |tx| review(tx, holder)).await?, holder) {
                    // It may have left a ticket and a first checkpoint.
                    (true, ParcelHolder::Task(task)) => self.store.blobs.erase(org, task).await,
                    _ => Ok(()),
                }
            });
            try_join_all(reviews).await?;
        }
    }
}

/// Asks a holder whether it still needs its parcels. Says whether it let go.
fn review(tx: &mut Tx, holder: ParcelHolder) -> Result<bool> {
    if !tx.is_due(holder)? {
        return Ok(false);
    }
    match holder {
        // Only erasure ends a task's need. One that has no key was erased, or a crash kept it from being made.
        ParcelHolder::Task(task) if tx.find_key(task)?.is_some() => tx.review_holds_at(holder, None).map(|()| false),
        ParcelHolder::Version(id, version)
            if tx.find_workspace(&id.to_string())?.is_some_and(|row| row.version <= version) =>
        {
            tx.review_holds_at(holder, Some(tx.now + GRACE)).map(|()| false)
        }
        _ => tx.let_go(holder).map(|()| true),
    }
}
