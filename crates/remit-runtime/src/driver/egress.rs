//! The way out of a task's sandbox. Each connection is judged and recorded before it is dialled.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use remit_connect::{
    Failure,
    proxy::{Keeper, Proxy, Target},
    registry::{self, Registry},
    web_url,
};
use remit_core::{
    Error, Result,
    connection::{Binding, ConnectionKind},
    id::Id,
    label::Label,
    task::Trust,
    verdict::Verdict,
};
use remit_sandbox::{Door, Doors};
use remit_store::Tx;
use tokio::io::DuplexStream;

use super::{broker, harness::Entrance};
use crate::{
    Remit,
    bindings::check_granted,
    state::{
        Run,
        network::{self, Ruling},
    },
};

/// Each one is an event, so a loop in the sandbox must not make them without end.
const MAX_CONNECTIONS: u32 = 20_000;
/// How long a connection waits for a person, at most. After that the task parks on the question.
const HOLD: Duration = Duration::from_secs(60);

/// It lives as long as its sandbox, and cuts every connection when it goes.
pub(super) struct Egress(Proxy<Warden>, Entrance);

struct Warden {
    remit: Remit,
    /// The root's, whose log has the connections of its children too.
    run: Arc<Run>,
    connections: AtomicU32,
}

impl Egress {
    pub(super) fn new(remit: &Remit, run: &Arc<Run>, entrance: Entrance) -> Self {
        let warden = Warden { remit: remit.clone(), run: run.clone(), connections: AtomicU32::new(0) };
        Self(Proxy::new(Arc::new(warden), remit.http.clone()), entrance)
    }
}

impl Doors for Egress {
    fn open(&self, door: Door, stream: DuplexStream) {
        match door {
            Door::Proxy => self.0.open(stream),
            Door::Internal => self.1.open(stream),
        }
    }
}

/// What programs in the sandbox must know of the network.
pub(super) fn environment(run: &Run) -> Result<Vec<(String, String)>> {
    let mut env = registry::environment(&registries(run).map(describe).collect::<Result<Vec<_>>>()?);
    // A loopback name means the sandbox's own, unless the policy allows that very name.
    let own: Vec<_> =
        ["localhost", "127.0.0.1", "::1"].into_iter().filter(|host| !run.gate.policy().names_host(host)).collect();
    env.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), own.join(","))));
    // What the workspace sets by name outranks these.
    let given = &run.spec.workspace.source.env;
    Ok(env.into_iter().map(|(name, value)| (name.clone(), given.get(&name).cloned().unwrap_or(value))).collect())
}

fn registries(run: &Run) -> impl Iterator<Item = &Binding> {
    run.spec.connections.iter().filter(|binding| binding.kind == ConnectionKind::Registry)
}

fn describe(binding: &Binding) -> Result<Registry> {
    let url = web_url("url", &binding.url)?;
    Ok(Registry { name: binding.name.clone(), url, format: binding.format, username: None, token: None })
}

impl Keeper for Warden {
    async fn admit(&self, target: &Target) -> Result<Vec<SocketAddr>, Failure> {
        self.count()?;
        let resolve = || self.remit.http.addresses().resolve(&target.host, target.port);
        let mut ruling = network::rule(&self.run, target);
        let is_address = target.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        // Nobody is asked about an address that no answer could open. A name is not looked up until it is allowed.
        let hopeless = ruling.verdict == Verdict::Approve && is_address && resolve().await.is_err();
        if ruling.verdict == Verdict::Approve && !hopeless {
            ruling = self.ask(target).await.map_err(unrecorded)?;
        }
        if ruling.verdict != Verdict::Allow && !hopeless {
            let closed = format!("{}:{} is closed: {}", target.host, target.port, ruling.reason);
            return self.record(target.clone(), ruling, None).await.and(Err(Failure::Refused(closed)));
        }
        let addresses = resolve().await;
        if matches!(addresses, Err(Failure::Refused(_))) {
            ruling = Ruling { verdict: Verdict::Deny, reason: Label::new("the address is private"), ..ruling };
        }
        self.record(target.clone(), ruling, None).await?;
        addresses
    }

    async fn registry(&self, name: &str, first: bool) -> Result<Registry, Failure> {
        let binding = registries(&self.run).find(|binding| binding.name.eq_ignore_ascii_case(name));
        let binding = binding.ok_or_else(|| Failure::Refused(format!("the task has no registry connection {name}")))?;
        if self.run.spec.trust == Trust::ReadOnly {
            return Err(Failure::Refused("the task has read-only trust".to_owned()));
        }
        if first {
            self.count()?;
        }
        let refused = |error: Error| Failure::Refused(error.message);
        self.remit.store.read(self.run.org, check_granted).await.map_err(refused)?;
        let credential = broker::credential(&self.remit, &self.run, binding).await.map_err(refused)?;
        let registry = describe(binding).map_err(unrecorded)?;
        if first {
            let host = registry.url.host_str().unwrap_or_default().to_owned();
            let target = Target { host, port: registry.url.port_or_known_default().unwrap_or_default() };
            let ruling = Ruling::plain(Verdict::Allow, "the task is bound to this registry");
            self.record(target, ruling, Some(binding.label())).await?;
        }
        Ok(Registry { username: credential.connection.username, token: credential.token, ..registry })
    }
}

impl Warden {
    fn count(&self) -> Result<(), Failure> {
        let counted = self
            .connections
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n < MAX_CONNECTIONS).then_some(n + 1));
        counted.map(drop).map_err(|_| Failure::Refused(format!("a sandbox may make {MAX_CONNECTIONS} connections")))
    }

    /// Holds the connection while a person decides, so that a quick answer lets the command simply go on.
    async fn ask(&self, target: &Target) -> Result<Ruling> {
        let (store, org) = (&self.remit.store, self.run.org);
        let mut log = self.remit.hub.watch(self.run.root.bits());
        let (run, wanted) = (self.run.clone(), target.clone());
        let mut ruling = store.write(org, move |tx| network::ask(tx, &run, &wanted)).await?;
        let until =
            tokio::time::Instant::now() + HOLD.min(Duration::from_millis(self.run.spec.limits.tool_timeout_ms / 2));
        while ruling.verdict == Verdict::Approve && tokio::time::timeout_at(until, log.next()).await.is_ok() {
            let (run, wanted) = (self.run.clone(), target.clone());
            ruling = store.read(org, move |tx| network::answer(tx, &run, &wanted)).await?.unwrap_or(ruling);
        }
        Ok(ruling)
    }

    async fn record(&self, target: Target, ruling: Ruling, connection: Option<Label>) -> Result<(), Failure> {
        let run = self.run.clone();
        let record = move |tx: &mut Tx| network::record(tx, &run, &target, ruling, connection);
        self.remit.store.write(self.run.org, record).await.map_err(unrecorded)
    }
}

fn unrecorded(error: Error) -> Failure {
    tracing::warn!(%error, "a connection was refused, since it could not be recorded");
    Failure::NotSent("the connection could not be recorded, so it was not made".to_owned())
}
