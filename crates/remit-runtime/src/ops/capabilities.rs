//! Publishing and reading capability bundles.

use remit_core::{
    Error, Result,
    capability::{Bundle, Capability, Pin, StdioServer},
    digest::Digest,
    grant::Grantable,
    id::OrgId,
    identity::Right,
    mcp::McpTool,
    page::{Page, Paging},
    workspace::Workspace,
};
use remit_store::{Tx, mint};

use crate::{Caller, Remit, blocking, state::capabilities::pinned, stdio::Running};

/// A bundle can hold megabytes.
const MAX_PAGE: u32 = 20;

impl Remit {
    /// Appends a version, unless the latest one has the same servers and tools, and there is no new summary.
    pub async fn publish_capability(&self, caller: &Caller, mut bundle: Bundle) -> Result<Capability> {
        let (org, author) = (caller.may(Right::Manage)?, caller.author.clone());
        bundle.check()?;
        if let Some(index) = bundle.servers.iter().position(|server| server.image.is_some() && server.tools.is_some()) {
            let problem = "means nothing beside `tools`, since a task starts the server in its own `workspace.image`";
            return Err(Error::invalid(&format!("servers[{index}].image"), problem));
        }
        if self.store.read(org, |tx| Ok(tx.org()?.withheld.contains(&Grantable::Sandbox))).await? {
            return Err(Grantable::Sandbox.forbidden("servers"));
        }
        for (index, server) in bundle.servers.iter_mut().enumerate().filter(|(_, server)| server.tools.is_none()) {
            // On its own, so that the sandbox's files are removed even if the caller hangs up.
            let listed =
                tokio::spawn(self.clone().ask_for_tools(org, server.clone())).await.map_err(Error::internal)??;
            server.tools = Some(listed.map_err(|why| Error::invalid(&format!("servers[{index}].command"), why))?);
        }
        bundle.check()?;
        let publish = move |tx: &mut Tx| {
            let Bundle { name, summary, servers } = bundle;
            let (sha256, latest) = (Digest::of_json(&servers), tx.capability(&name, u32::MAX)?);
            let version = match latest {
                Some(latest) if latest.sha256 == sha256 && ["", &latest.summary].contains(&summary.as_str()) => {
                    return Ok(latest);
                }
                latest => latest.map_or(1, |latest| latest.version + 1),
            };
            let pin = Pin { name: name.clone(), version };
            let published = Capability { pin, name, version, summary, servers, sha256, author, created_at: tx.now };
            tx.use_quota(remit_store::Quota::BundleVersions)?;
            tx.add_capability(&published).map(|()| published)
        };
        self.write(caller, Right::Manage, publish).await
    }

    /// Asks a server in an empty sandbox with no network. The inner error is the server's own failure.
    async fn ask_for_tools(self, org: OrgId, server: StdioServer) -> Result<Result<Vec<McpTool>, String>> {
        let overlays = self.sandboxes.probe().await?.overlays;
        let tree = self.workspaces.tree(org, mint(), &self.workspaces.freeze(org, &Workspace::default(), &[])?);
        let (ask, files) = (
            async |mut mounts: remit_sandbox::Mounts| {
                mounts.image.clone_from(&server.image);
                let sandbox = self.sandboxes.start(mounts, None).await?;
                let listed = async { Running::start(&sandbox, &server).await?.tools().await }.await;
                sandbox.stop().await;
                Ok(listed)
            },
            tree.clone(),
        );
        let listed = ask(blocking(move || files.mounts(overlays)).await?).await;
        blocking(move || tree.erase()).await.and(listed)
    }

    /// The latest version of each.
    pub async fn capabilities(&self, caller: &Caller, paging: Paging) -> Result<Page<Capability>> {
        self.read(caller, move |tx| tx.capabilities(&short(paging))).await
    }

    /// By `name@version`, or the latest by its name.
    pub async fn capability(&self, caller: &Caller, name: String) -> Result<Capability> {
        self.read(caller, move |tx| {
            name.parse().map_or_else(|_| latest(tx, &name), Ok).and_then(|pin| pinned(tx, &pin))
        })
        .await
    }

    pub async fn capability_versions(&self, caller: &Caller, name: String, paging: Paging) -> Result<Page<Capability>> {
        self.read(caller, move |tx| latest(tx, &name).and_then(|_| tx.capability_versions(&name, &short(paging)))).await
    }
}

fn short(paging: Paging) -> Paging {
    Paging { limit: paging.limit.min(MAX_PAGE), ..paging }
}

fn latest(tx: &mut Tx, name: &str) -> Result<Pin> {
    Ok(tx.capability(name, u32::MAX)?.ok_or_else(|| Error::not_found("capability bundle", name))?.pin)
}
