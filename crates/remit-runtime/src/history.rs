//! Removing fires and deliveries that are older than `keep_history_days`, at each start and then daily.

use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use remit_core::Result;
use remit_store::History;

use crate::Remit;

const BATCH: u32 = 256;
const DAY: Duration = Duration::from_secs(86_400);

impl Remit {
    pub(crate) fn start_pruning(&self) {
        self.repeat("removing old fires and deliveries", |remit, _| async move {
            let before = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(remit.config.keep_history_days));
            remit.prune(History::Fires, before).await?;
            remit.prune(History::Deliveries, before).await?;
            tokio::time::sleep(DAY).await;
            Ok(())
        });
    }

    async fn prune(&self, of: History, before: Timestamp) -> Result<()> {
        let mut after = String::new();
        loop {
            let old = self.store.survey(move |survey| survey.history(of, before, &after, BATCH)).await?;
            let Some((_, last)) = old.last() else { return Ok(()) };
            after = last.clone();
            let remove = |(org, id): (_, String)| self.store.write(org, move |tx| tx.remove_history(of, &id));
            try_join_all(old.into_iter().map(remove)).await?;
        }
    }
}
