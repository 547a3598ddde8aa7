//! `remit.toml`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use remit_connect::{Addresses, Http, oidc::Provider, web_url};
use remit_core::{
    Error, Result,
    id::TaskId,
    input,
    secret::Secret,
    spend::{Component, Rates},
};
use remit_models::{ModelConfig, ProviderConfig};
use remit_sandbox::{
    SandboxConfig,
    workspace::{Toolchains, Workspaces},
};
use remit_store::{BlobConfig, Place};
use serde::Deserialize;

use crate::search::{EngineName, SearchConfig};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A `postgres://` URL. Without one, SQLite in the data folder.
    pub database: Option<String>,
    pub blobs: BlobConfig,
    /// Without it or `REMIT_SEALING_KEY`, `sealing.key` in the data folder.
    pub sealing_key_file: Option<PathBuf>,
    /// This and the next two come only from the environment, in place of files in the data folder.
    #[serde(skip)]
    pub sealing_key: Option<Secret>,
    #[serde(skip)]
    pub owner_token: Option<Secret>,
    #[serde(skip)]
    pub admin_token: Option<Secret>,
    /// The address at which people reach this server, for the links that it mints.
    pub public_url: Option<String>,
    /// Where a server listens. Links in deliveries fall back on it.
    #[serde(skip)]
    pub listening_url: Option<String>,
    /// Where the API may take a `local_copy` from.
    pub workspace_roots: Vec<PathBuf>,
    /// Private addresses, networks and names that users' URLs and sandboxes may reach.
    pub allow_private_hosts: Vec<String>,
    /// Root tasks that this process runs at once. The rest queue.
    pub max_running_tasks: usize,
    /// How long a shutdown waits for calls in flight.
    pub drain_seconds: u64,
    /// How long an outside harness is kept running while a call waits for a person.
    pub harness_hold_seconds: u64,
    /// Events kept for each agent, beside those of unfinished tasks. Without it, all are kept.
    pub keep_events: Option<u64>,
    /// How long settled fires and deliveries are kept.
    pub keep_history_days: u32,
    /// Chromium's name or path in the sandbox, where it has none of the usual ones.
    pub chromium: Option<String>,
    /// What one agent may keep with the `storage` tool.
    pub storage_quota_mb: u64,
    pub rates: RateConfig,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelConfig>,
    pub sandbox: SandboxConfig,
    pub oidc: Option<OidcConfig>,
    pub traces: Option<TraceConfig>,
    pub search: Option<SearchConfig>,
    /// Folders of this machine that every sandbox is shown.
    pub toolchains: Toolchains,
    /// A user's own run also shows the toolchains that its project uses.
    #[serde(skip)]
    pub finds_toolchains: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            database: None,
            blobs: BlobConfig::default(),
            sealing_key_file: None,
            sealing_key: None,
            owner_token: None,
            admin_token: None,
            public_url: None,
            listening_url: None,
            workspace_roots: Vec::new(),
            allow_private_hosts: Vec::new(),
            max_running_tasks: 1024,
            drain_seconds: 25,
            harness_hold_seconds: 60,
            keep_events: None,
            keep_history_days: 90,
            chromium: None,
            storage_quota_mb: 1024,
            rates: RateConfig::default(),
            providers: BTreeMap::new(),
            models: BTreeMap::new(),
            sandbox: SandboxConfig::default(),
            oidc: None,
            traces: None,
            search: None,
            toolchains: Toolchains::default(),
            finds_toolchains: false,
        }
    }
}

/// Dollars, as text so that they are exact.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateConfig {
    sandbox_usd_per_hour: Option<String>,
    web_search_usd_per_1000: Option<String>,
    browser_usd_per_1000: Option<String>,
    storage_usd_per_gb: Option<String>,
    wakes_usd_per_1000: Option<String>,
}

/// `[oidc]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcConfig {
    issuer: String,
    client_id: String,
    client_secret_env: Option<String>,
    /// For a provider that checks every address and does not say so.
    #[serde(default)]
    pub(crate) assume_verified_email: bool,
}

/// `[traces]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceConfig {
    /// Such as `http://collector:4318`.
    pub(crate) endpoint: String,
    /// A variable that holds `name=value` pairs, with commas between them.
    pub(crate) headers_env: Option<String>,
}

impl Config {
    pub fn place(&self, data: &Path) -> Place {
        let Self { database, blobs, sealing_key, sealing_key_file, .. } = self.clone();
        Place { data: data.to_owned(), database, blobs, sealing_key, sealing_key_file }
    }

    pub(crate) fn check(&self) -> Result<()> {
        input::in_range("max_running_tasks", self.max_running_tasks, 1..=100_000)?;
        input::in_range("storage_quota_mb", self.storage_quota_mb, 1..=1 << 24)?;
        input::in_range("harness_hold_seconds", self.harness_hold_seconds, 0..=240)?;
        input::in_range("keep_history_days", self.keep_history_days, 1..=36_500)?;
        input::in_range("drain_seconds", self.drain_seconds, 0..=3600)?;
        if self.public_url.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(Error::invalid("public_url", "must start with http:// or https://"));
        }
        self.rates().map(drop)
    }

    pub(crate) fn workspaces(&self, data: &Path) -> Result<Workspaces> {
        let workspaces = Workspaces::open(data)?.showing(&self.toolchains)?;
        // A container has its image's toolchains.
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(if self.finds_toolchains && !self.sandbox.in_containers() {
            workspaces.detecting(variables)
        } else {
            workspaces
        })
    }

    pub(crate) fn sign_on(&self, serves: bool) -> Result<Option<Provider>> {
        let Some(oidc) = self.oidc.as_ref().filter(|_| serves) else { return Ok(None) };
        if self.public_url.is_none() {
            return Err(Error::invalid(
                "public_url",
                "is required with [oidc], since the provider sends people back to it",
            ));
        }
        let issuer = web_url("oidc.issuer", &oidc.issuer)?;
        let read = |variable: &String| {
            let secret = std::env::var(variable).ok().filter(|secret| !secret.trim().is_empty());
            secret
                .as_deref()
                .map(Secret::new)
                .ok_or_else(|| Error::invalid("oidc.client_secret_env", format!("{variable} is not set")))
        };
        let secret = oidc.client_secret_env.as_ref().map(read).transpose()?;
        let hosts = [&self.allow_private_hosts[..], &[issuer.host_str().unwrap_or_default().to_owned()]].concat();
        Ok(Some(Provider::new(Http::new(Addresses::new(&hosts)?), issuer, oidc.client_id.clone(), secret)))
    }

    pub(crate) fn console_link(&self, task: TaskId) -> Option<String> {
        let origin = self.public_url.as_ref().or(self.listening_url.as_ref())?;
        Some(format!("{}/tasks/{task}", origin.trim_end_matches('/')))
    }

    pub(crate) fn rates(&self) -> Result<Rates> {
        let rates = &self.rates;
        // Brave's list price, so that caps cover it before anyone sets a rate.
        let brave = self.search.as_ref().filter(|search| search.engine == EngineName::Brave).map(|_| "5".to_owned());
        let web_search = rates.web_search_usd_per_1000.clone().or(brave);
        let all = [
            (Component::Sandbox, "rates.sandbox_usd_per_hour", &rates.sandbox_usd_per_hour),
            (Component::WebSearch, "rates.web_search_usd_per_1000", &web_search),
            (Component::Browser, "rates.browser_usd_per_1000", &rates.browser_usd_per_1000),
            (Component::Storage, "rates.storage_usd_per_gb", &rates.storage_usd_per_gb),
            (Component::Wakes, "rates.wakes_usd_per_1000", &rates.wakes_usd_per_1000),
        ];
        let parsed = all.into_iter().filter_map(|(component, field, rate)| {
            Some(rate.as_ref()?.parse().map(|rate| (component, rate)).map_err(|problem| Error::invalid(field, problem)))
        });
        parsed.collect::<Result<_>>().map(Rates)
    }
}
