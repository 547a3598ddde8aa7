//! The board and the loop: the only writer of a task's status.
//!
//! The modules lie in layers, and none uses a layer above its own. This file holds what they share, and starts them.
//!
//! 1. `ops` is what callers can ask for, and `caller` says who may. `bootstrap` and `backup` serve the installation.
//! 2. The loops work unasked: `board`, `triggers`, `outbox`, `collect`, `history` and `telemetry`.
//! 3. A `driver` takes one task through one wake. It calls models and runs tools, and decides nothing.
//! 4. `door` is the one way that a root task comes to exist.
//! 5. What a task is given: `files`, `bindings`, `github`, `credentials`, `grants` and `programs`.
//! 6. `state` decides. Each of its functions is part of one transaction, and none does anything else.
//!
//! The other modules know nothing of these layers.

pub mod backup;
mod bindings;
mod board;
mod bootstrap;
mod caller;
mod collect;
mod config;
mod credentials;
mod door;
mod driver;
mod files;
mod github;
mod grants;
mod history;
mod hub;
mod lockfiles;
mod ops;
mod outbox;
mod programs;
mod prompt;
mod rate;
mod relay;
mod retry;
mod search;
mod state;
mod stdio;
mod surface;
mod telemetry;
mod triggers;

use std::{
    collections::HashMap,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::future::BoxFuture;
use remit_connect::{Addresses, Http};
use remit_core::{Result, digest::Digest, error::Doing, policy::Policy};
use remit_models::Models;
pub use remit_models::{Catalogue, ModelInfo};
use remit_sandbox::{Sandboxes, workspace::Workspaces};
use remit_store::Store;
pub use remit_store::{ApprovalFilter, Board, DeliveryFilter, LogOf, TaskFilter};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    caller::{Caller, Operator},
    config::Config,
    ops::*,
};
use self::{hub::Hub, search::Search};

/// Which tasks a process runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    /// Any that no living process owns.
    Serve,
    /// Only those that it creates, and it keeps them while they are parked.
    Own,
    /// None. What it creates waits for a server.
    Client,
}

#[derive(Clone)]
pub struct Remit(Arc<Parts>);

pub struct Parts {
    config: Config,
    data: PathBuf,
    duty: Duty,
    store: Store,
    models: Models,
    /// Or why there is none.
    search: Result<Search, String>,
    /// For every URL that a user supplies.
    http: Http,
    github_tokens: remit_connect::github::Tokens,
    sandboxes: Sandboxes,
    workspaces: Workspaces,
    hub: Arc<Hub>,
    metrics: Arc<telemetry::Metrics>,
    sign_on: Option<remit_connect::oidc::Provider>,
    allowances: rate::Allowances,
    policies: Mutex<HashMap<Digest, Arc<Policy>>>,
    drivers: TaskTracker,
    draining: CancellationToken,
}

impl Deref for Remit {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Remit {
    /// Opens the data folder, takes over from processes that have died, and starts on its duty.
    // Boxed, because a bare `async fn` is compiled again in every crate that awaits it.
    pub fn open(data: &Path, config: Config, duty: Duty) -> BoxFuture<'_, Result<Self>> {
        Box::pin(Self::start(data, config, duty))
    }

    async fn start(data: &Path, config: Config, duty: Duty) -> Result<Self> {
        config.check()?;
        let hub = Arc::new(Hub::default());
        let (listener, metrics) = (hub.clone(), Arc::<telemetry::Metrics>::default());
        let (observer, backlog) = telemetry::observer(metrics.clone());
        let store = Store::open(config.place(data), move |signal| listener.hear(signal), observer).await?;
        let data = data.canonicalize().doing("resolving the data folder")?;
        let remit = Self(Arc::new(Parts {
            models: Models::new(&config.providers, &config.models)?.priced_by(Catalogue::open(&data)?),
            sandboxes: Sandboxes::new(config.sandbox.clone(), &data)?,
            workspaces: config.workspaces(&data)?,
            http: Http::new(Addresses::new(&config.allow_private_hosts)?),
            search: Search::new(config.search.as_ref())?,
            metrics,
            sign_on: config.sign_on(duty == Duty::Serve)?,
            allowances: Default::default(),
            github_tokens: Default::default(),
            policies: Mutex::default(),
            drivers: TaskTracker::new(),
            draining: CancellationToken::new(),
            config,
            data,
            duty,
            store,
            hub,
        }));
        remit.bootstrap().await?;
        if let Some(peers) = remit.store.peers() {
            tokio::spawn(remit.draining.clone().run_until_cancelled_owned(remit.hub.clone().relay_through(peers)));
        }
        remit.start_telemetry(backlog)?;
        remit.recover().await?;
        if duty == Duty::Serve {
            remit.start_clocks();
            remit.start_outbox();
            remit.start_pruning();
        }
        if duty != Duty::Client {
            remit.start_collecting();
            remit.start_board();
        }
        Ok(remit)
    }

    /// Takes no more work, and hands each running task back to the queue as soon as its current call has finished.
    /// Says whether all were handed back in time. The others are recovered as after a crash.
    pub async fn drain(&self) -> bool {
        self.draining.cancel();
        self.drivers.close();
        tokio::time::timeout(Duration::from_secs(self.config.drain_seconds), self.drivers.wait()).await.is_ok()
    }

    /// Fails while the database is away or the process is draining.
    pub async fn ready(&self) -> Result<()> {
        if self.draining.is_cancelled() {
            return Err(remit_core::Error::unavailable("this server is shutting down"));
        }
        self.store.survey(|survey| survey.ping()).await
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The compiled form of a policy that is in use.
    fn compiled(&self, yaml: &str) -> Result<Arc<Policy>> {
        const KEPT: usize = 64;
        let digest = Digest::sha256(yaml);
        if let Some(policy) = lock(&self.policies).get(&digest) {
            return Ok(policy.clone());
        }
        let policy = Arc::new(Policy::parse(yaml)?);
        let mut policies = lock(&self.policies);
        if let Some(&any) = policies.keys().next().filter(|_| policies.len() >= KEPT) {
            policies.remove(&any);
        }
        policies.insert(digest, policy.clone());
        Ok(policy)
    }
}

/// Nothing that these locks guard is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("a blocking job")?
}
