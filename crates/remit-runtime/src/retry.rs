//! Work that outlasts a failure: the loops of a process, and calls to a database that is away.

use std::time::Duration;

use remit_core::{Code, Result};
use tokio::{sync::Notify, time::sleep};

use crate::Remit;

const RETRY: Duration = Duration::from_millis(500);
/// The longest sleep before a known time, in case the clock is set meanwhile.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

impl Remit {
    /// Runs `round` over and over until the process drains, telling it whether the last one failed.
    pub(crate) fn repeat<F>(&self, what: &'static str, round: impl Fn(Self, bool) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send,
    {
        let remit = self.clone();
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(async move {
            let mut failed = false;
            loop {
                let result = round(remit.clone(), failed).await;
                if let Some(error) = result.as_ref().err().filter(|_| !failed) {
                    tracing::warn!(%error, "{what} failed; trying again");
                }
                failed = result.is_err();
                if failed {
                    sleep(RETRY).await;
                }
            }
        }));
    }
}

/// Sleeps until a signal, or for `wait` if there is a known time to wait for.
pub(crate) async fn sleep_for(wait: Option<Duration>, signal: &Notify) {
    match wait {
        Some(wait) => drop(tokio::time::timeout(wait.min(CLOCK_CHECK), signal.notified()).await),
        None => signal.notified().await,
    }
}

/// Tries again for as long as the database is away, since nothing may be acted on before it is committed.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
    remit: &Remit,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut pause = Duration::from_millis(20);
    loop {
        match attempt().await {
            Err(error) if error.code == Code::Unavailable && !remit.draining.is_cancelled() => sleep(pause).await,
            result => return result,
        }
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
