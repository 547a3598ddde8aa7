//! Taking a workspace from its source, before the task exists.

use remit_core::{
    Error, Result,
    id::{MemberId, OrgId},
    spec::RunSpec,
    task::Trust,
    workspace::{Workspace, WorkspaceKind, WorkspaceSpec},
};
use remit_sandbox::workspace::{Reach, repository_url};
use tokio::runtime::Handle;

use crate::{Remit, blocking};

impl Remit {
    /// `member` is whoever asks, and may name a personal connection.
    pub(crate) async fn take(
        &self,
        org: OrgId,
        member: Option<MemberId>,
        trust: Trust,
        workspace: Workspace,
    ) -> Result<WorkspaceSpec> {
        if workspace.image.is_some() && !self.config.sandbox.in_containers() {
            return Err(Error::invalid("workspace.image", "needs the docker, podman or kubernetes back end"));
        }
        let (remit, runtime) = (self.clone(), Handle::current());
        match workspace.kind {
            WorkspaceKind::Scratch => return self.workspaces.freeze(org, &workspace, &[]),
            WorkspaceKind::LocalCopy | WorkspaceKind::Upload => {
                return blocking(move || {
                    let freeze = || remit.workspaces.freeze(org, &workspace, &remit.config.workspace_roots);
                    // Another replica may have taken the upload.
                    freeze().or_else(|missing| {
                        let archive = workspace.upload.map(|id| remit.shared_upload(org, id)).transpose()?;
                        remit.workspaces.receive(org, &archive.flatten().ok_or(missing)?).and_then(|_| freeze())
                    })
                })
                .await;
            }
            WorkspaceKind::GitRepository => {}
        }
        // A submodule outside the connection's URL is fetched with no credential, but the repository itself is refused.
        let own = match workspace.connection.as_ref().zip(workspace.url.as_ref()) {
            Some((name, url)) => Some((self.git_authorization(org, member, name, url).await?, repository_url(url)?)),
            None => None,
        };
        blocking(move || {
            let resolve = |host: &str, port| {
                let found = runtime.block_on(remit.http.addresses().resolve(host, port));
                let found = found.map_err(|failure| Error::invalid("workspace.url", failure))?;
                Ok(found.iter().map(|address| address.ip()).collect())
            };
            let authorize = |url: &url::Url| {
                if let Some((credential, _)) = own.as_ref().filter(|(_, own)| own == url) {
                    return Some(credential.clone());
                }
                // A stranger chooses the submodules of their own commit, and must not read others' through them.
                if trust == Trust::ReadOnly {
                    return None;
                }
                runtime
                    .block_on(remit.git_authorization(org, member, workspace.connection.as_ref()?, url.as_str()))
                    .ok()
            };
            let reach = Reach { roots: &remit.config.workspace_roots, resolve: &resolve, authorize: &authorize };
            remit.workspaces.fetch(org, &workspace, &reach)
        })
        .await
    }

    /// Has a task's snapshot on this machine. One that was lost is taken again, and must come out the same.
    pub(crate) async fn have_snapshot(&self, org: OrgId, spec: &RunSpec) -> Result<()> {
        self.fetch_base(org, spec).await?;
        let frozen = spec.workspace.clone();
        if self.workspaces.has(org, &frozen) {
            return Ok(());
        }
        let mut source = frozen.source.clone();
        source.reference = source.url.as_ref().and(frozen.commit.clone());
        let (again, workspaces) =
            (self.take(org, spec.personal_to, spec.trust, source).await?, self.workspaces.clone());
        blocking(move || workspaces.substitute(org, &frozen, &again)).await
    }
}
