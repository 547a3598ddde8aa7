//! Metrics, logs and traces of tasks. All three are made from the ledger, so none can hold content.

mod metrics;
mod traces;

use remit_core::{
    Result,
    event::Event,
    id::{OrgId, TaskId},
};
use tokio::sync::mpsc;

pub(crate) use self::metrics::Metrics;
use crate::{Duty, Remit};

/// Ended tasks that wait to be logged and traced. Past this many, they are only counted.
const BACKLOG: usize = 65_536;
const BATCH: usize = 64;

type Ended = (OrgId, Event);
pub(crate) struct Backlog(mpsc::Receiver<Ended>);

/// What the store calls with each committed event.
pub(crate) fn observer(metrics: std::sync::Arc<Metrics>) -> (impl Fn(OrgId, Event) + Send, Backlog) {
    let (ended, backlog) = mpsc::channel(BACKLOG);
    let observe = move |org, event: Event| {
        metrics.observe(&event);
        if event.kind == "task_finished"
            && matches!(ended.try_send((org, event)), Err(mpsc::error::TrySendError::Full(_)))
        {
            metrics.lose_traces(1);
        }
    };
    (observe, Backlog(backlog))
}

impl Remit {
    pub(crate) fn start_telemetry(&self, Backlog(mut backlog): Backlog) -> Result<()> {
        if self.duty != Duty::Serve {
            return Ok(());
        }
        let exporter = self.config.traces.as_ref().map(traces::Exporter::new).transpose()?;
        let remit = self.clone();
        tokio::spawn(async move {
            let mut ended = Vec::new();
            while backlog.recv_many(&mut ended, BATCH).await > 0 {
                for (org, Event { task_id, data, .. }) in &ended {
                    let (turns, spent_micro_usd) = (data["turns"].as_u64(), data["spent_micro_usd"].as_i64());
                    tracing::info!(%org, task = %task_id, status = data["status"].as_str(), turns, spent_micro_usd, "a task ended");
                }
                let tasks: Vec<(OrgId, TaskId)> = ended.drain(..).map(|(org, event)| (org, event.task_id)).collect();
                let Some(exporter) = &exporter else { continue };
                if let Err(error) = exporter.export(&remit, &tasks).await {
                    tracing::warn!(%error, tasks = tasks.len(), "could not export traces");
                    remit.metrics.lose_traces(tasks.len());
                }
            }
        });
        Ok(())
    }
}
