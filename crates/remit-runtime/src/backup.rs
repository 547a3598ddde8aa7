//! A backup of a running installation, and its restore into a new one on either database.

use std::path::PathBuf;

use jiff::Timestamp;
use remit_core::{Result, id::OrgId, operation::Stop, page::Paging, spec::RunSpec, task::Status};
use remit_sandbox::workspace::Workspaces;
use remit_store::{ArchiveReader, ArchiveWriter, Moment, Restoring, TaskFilter, Tx};
use serde::Serialize;

use crate::{Config, Duty, Remit, blocking};

#[derive(Serialize)]
pub struct BackedUp {
    pub rows: u64,
    pub blobs: u64,
    pub bytes: u64,
    pub has_sealing_key: bool,
}

#[derive(Serialize)]
pub struct Restored {
    pub rows: u64,
    pub blobs: u64,
    /// Tasks that were queued, running or braked when the backup was made.
    pub active_tasks: i64,
    pub stopped: bool,
}

pub async fn back_up(data: PathBuf, config: Config, file: PathBuf, with_key: bool) -> Result<BackedUp> {
    blocking(move || {
        let (mut archive, place) = (ArchiveWriter::create(&file)?, config.place(&data));
        let mut moment = Moment::take(&place, with_key)?;
        let workspaces = Workspaces::open(&data)?;
        // With PostgreSQL the blobs hold every snapshot. Otherwise the named workspaces must be those that the rows know.
        let mut records = None;
        while config.database.is_none() && records.is_none() {
            let before = workspaces.versions()?;
            moment = Moment::take(&place, with_key)?;
            let found = workspaces.records()?;
            records = (workspaces.versions()? == before).then_some(found);
        }
        let has_sealing_key = moment.has_key();
        let (rows, blobs) = moment.write(&mut archive)?;
        if let Some(records) = records {
            workspaces.back_up(&records, &mut |piece, size, content| archive.put(piece, size, content))?;
        }
        archive.end_section()?;
        Ok(BackedUp { rows, blobs, bytes: archive.finish()?, has_sealing_key })
    })
    .await
}

/// Tasks and schedules may have gone on after the backup, and would repeat those calls. So they wait, unless `resume`.
pub async fn restore(data: PathBuf, config: Config, file: PathBuf, resume: bool) -> Result<Restored> {
    let place = config.place(&data);
    let write = move || {
        let mut archive = ArchiveReader::open(&file)?;
        let mut restoring = Restoring::begin(&place, &mut archive)?;
        Workspaces::open(&place.data)?.restore(&mut archive, ArchiveReader::piece)?;
        let active = [Status::Queued, Status::Running, Status::Waiting, Status::Braked];
        let active_tasks =
            active.into_iter().map(|status| restoring.survey().count_tasks(status)).sum::<Result<i64>>()?;
        let has_work = active_tasks > 0 || !restoring.survey().clocks(1)?.is_empty();
        let reason = Some("restored from a backup with unfinished tasks or schedules".to_owned());
        let stop = (has_work && !resume).then(|| Stop { reason, since: Timestamp::now() });
        let stopped = stop.is_some() || restoring.survey().stop()?.is_some();
        let done =
            (Restored { rows: restoring.rows, blobs: restoring.blobs, active_tasks, stopped }, restoring.was_shared);
        restoring.commit(stop).map(|()| done)
    };
    let (restored, was_shared) = blocking(write).await?;
    let remit = Remit::open(&data, config, Duty::Client).await?;
    if remit.store.blobs.is_shared() && !was_shared {
        for org in remit.store.survey(|survey| survey.org_ids()).await? {
            remit.share_all(org).await?;
        }
    }
    Ok(restored)
}

impl Remit {
    /// Puts in the blobs what one machine kept in its data folder, for the replicas that will join it.
    async fn share_all(&self, org: OrgId) -> Result<()> {
        let page = |after| Paging { limit: 100, after };
        let mut next = Some(page(None));
        while let Some(paging) = next {
            let named = self.store.read(org, move |tx| tx.workspaces(&paging)).await?;
            for row in named.items {
                let spec = self.workspaces.named(row.id.to_string(), row.source);
                // A machine that was restored from a cluster may have it only in the blobs. If not, sharing says so.
                let _ = self.have_named(org, &spec, row.version).await;
                self.share_named(org, &spec, row.version).await?;
            }
            next = named.next_cursor.map(|after| page(Some(after)));
        }
        let mut next = Some(page(None));
        while let Some(paging) = next {
            let read = move |tx: &mut Tx| {
                let (tasks, mut found) = (tx.tasks(&TaskFilter::default(), &paging)?, Vec::new());
                for row in tasks.items.iter().filter(|row| row.parent.is_none() && row.times.erased_at.is_none()) {
                    // A task in a named workspace has no base until it starts.
                    if row.workspace.is_none() || row.used.wakes > 0 {
                        found.push((tx.spec::<RunSpec>(row.id)?, tx.key(row.id)?.clone()));
                    }
                }
                Ok((found, tasks.next_cursor))
            };
            let (tasks, after) = self.store.read(org, read).await?;
            for (spec, key) in tasks {
                let shared = async {
                    self.fetch_base(org, &spec).await?;
                    self.share(org, &spec, &key).await
                };
                if let Err(error) = shared.await {
                    tracing::warn!(task = %spec.task_id, %error, "only this data folder has the task's snapshot");
                }
            }
            next = after.map(|after| page(Some(after)));
        }
        Ok(())
    }
}
