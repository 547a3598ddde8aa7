//! With several machines, snapshots and named workspaces travel through blob storage.

use remit_core::{
    Result,
    digest::Digest,
    id::{Id, OrgId, TaskId},
    spec::RunSpec,
    workspace::WorkspaceSpec,
};
use remit_sandbox::workspace::Blobs;
use remit_store::TaskKey;

use super::Sealed;
use crate::{Remit, blocking};

const FOLDER: &str = "base";
const TICKET: &str = "base/ticket";

/// The organisation's storage for what many tasks use, by name.
#[derive(Clone)]
struct Common(Sealed);

impl Common {
    fn at(&self, name: &str) -> Box<dyn Blobs> {
        let bits = Digest::sha256(name).0.into_iter().take(16).fold(0, |bits, byte| bits << 8 | u128::from(byte));
        Box::new(Sealed { task: TaskId::from_bits(bits), ..self.0.clone() })
    }
}

impl Remit {
    pub(crate) fn is_shared(&self) -> bool {
        self.store.blobs.is_shared()
    }

    fn common(&self, org: OrgId) -> Common {
        Common(self.sealed(org, TaskId::from_bits(0), self.store.keys.derive("layers", org.to_string().as_bytes())))
    }

    /// Where any machine finds an upload's archive.
    pub(crate) fn shared_upload(&self, org: OrgId, id: Digest) -> Option<Box<dyn Blobs>> {
        self.is_shared().then(|| self.common(org).at(&format!("upload {id}")))
    }

    /// Lets any machine find what a task's changes lie on.
    pub(crate) async fn share(&self, org: OrgId, spec: &RunSpec, key: &TaskKey) -> Result<()> {
        if !self.is_shared() || !has_base(spec) {
            return Ok(());
        }
        let (tree, common) = (self.workspaces.tree(org, spec.task_id, &spec.workspace), self.common(org));
        let ticket = blocking(move || tree.export(&|layer| common.at(layer))).await?;
        self.store.blobs.put(org, spec.task_id, key, TICKET, &ticket).await
    }

    pub(crate) async fn fetch_base(&self, org: OrgId, spec: &RunSpec) -> Result<()> {
        let (task, blobs) = (spec.task_id, &self.store.blobs);
        // One machine looks too, since it may have been restored from a cluster's backup.
        if !has_base(spec) {
            return Ok(());
        }
        let (tree, common) = (self.workspaces.tree(org, task, &spec.workspace), self.common(org));
        if tree.has_base() || blobs.list(org, task, FOLDER).await?.is_empty() {
            return Ok(());
        }
        let key = self.store.read(org, move |tx| tx.key(task).cloned()).await?;
        let ticket = blobs.get(org, task, &key, TICKET).await?;
        blocking(move || tree.import(&ticket, &|layer| common.at(layer))).await
    }

    /// Lets any machine find this version of the spec's named workspace.
    pub(crate) async fn share_named(&self, org: OrgId, spec: &WorkspaceSpec, version: u64) -> Result<()> {
        let Some(name) = spec.name.clone().filter(|_| self.is_shared()) else { return Ok(()) };
        let (workspaces, spec, common) = (self.workspaces.clone(), spec.clone(), self.common(org));
        blocking(move || {
            common.at(&name).put(&version.to_string(), &workspaces.export(org, &spec, &|layer| common.at(layer))?)
        })
        .await
    }

    /// Has this version of the spec's named workspace on this machine.
    pub(crate) async fn have_named(&self, org: OrgId, spec: &WorkspaceSpec, version: u64) -> Result<()> {
        let Some(name) = spec.name.clone() else { return Ok(()) };
        let Err(missing) = self.workspaces.expect(org, &name, version) else { return Ok(()) };
        let (workspaces, spec, common) = (self.workspaces.clone(), spec.clone(), self.common(org));
        blocking(move || {
            workspaces.import(org, &spec, &common.at(&name).get(&version.to_string())?, &|layer| common.at(layer))
        })
        .await
        .map_err(|error| if self.is_shared() { error } else { missing })
    }
}

fn has_base(spec: &RunSpec) -> bool {
    spec.workspace.snapshot.is_some() || spec.workspace.name.is_some() || spec.continues.is_some()
}
