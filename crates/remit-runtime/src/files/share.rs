//! With several machines, snapshots, uploads and named workspaces travel through blob storage, as parcels.

use remit_core::{Error, Result, digest::Digest, error::Doing, id::OrgId, spec::RunSpec, workspace::WorkspaceSpec};
use remit_sandbox::workspace::Blobs;
use remit_store::{Parcel, ParcelHolder, TaskKey};
use tokio::runtime::Handle;

use crate::{Remit, blocking};

const FOLDER: &str = "base";
const TICKET: &str = "base/ticket";
/// The one blob of a parcel that is not a layer.
const WHOLE: &str = "whole";

/// An organisation's parcels, for code that blocks.
struct Parcels(Remit, OrgId);

impl Parcels {
    fn blobs(&self, Parcel { id, key }: Parcel) -> Box<dyn Blobs> {
        Box::new(self.0.sealed(self.1, id, key))
    }

    fn hold(&self, holder: ParcelHolder, name: &str) -> Result<Box<dyn Blobs>> {
        let name = name.to_owned();
        let held = Handle::current().block_on(self.0.store.write(self.1, move |tx| tx.hold(holder, &name)));
        held.map(|parcel| self.blobs(parcel))
    }

    fn open(&self, name: &str) -> Result<Box<dyn Blobs>> {
        let (missing, name) = (Error::conflict(format!("blob storage no longer has {name}")), name.to_owned());
        let found = Handle::current().block_on(self.0.store.read(self.1, move |tx| tx.parcel(&name)))?;
        found.map(|parcel| self.blobs(parcel)).ok_or(missing)
    }
}

fn upload_name(id: Digest) -> String {
    format!("upload {id}")
}

fn version_name(workspace: &str, version: u64) -> String {
    format!("version {version} of {workspace}")
}

impl Remit {
    pub(crate) fn is_shared(&self) -> bool {
        self.store.blobs.is_shared()
    }

    fn parcels(&self, org: OrgId) -> Parcels {
        Parcels(self.clone(), org)
    }

    /// Lets any machine find an upload's archive. It blocks.
    pub(crate) fn share_upload(&self, org: OrgId, id: Digest, archive: &[u8]) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        self.parcels(org).hold(ParcelHolder::Upload(id), &upload_name(id))?.put(WHOLE, archive)
    }

    /// The archive that another machine took, if one did. It blocks.
    pub(crate) fn shared_upload(&self, org: OrgId, id: Digest) -> Result<Option<Vec<u8>>> {
        match self.parcels(org).open(&upload_name(id)).and_then(|blobs| blobs.get(WHOLE)) {
            Err(error) if error.code == remit_core::Code::Unavailable => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Lets any machine find what a task's changes lie on.
    pub(crate) async fn share(&self, org: OrgId, spec: &RunSpec, key: &TaskKey) -> Result<()> {
        if !self.is_shared() || !has_base(spec) {
            return Ok(());
        }
        let (tree, parcels) = (self.workspaces.tree(org, spec.task_id, &spec.workspace), self.parcels(org));
        let (holder, upload) = (ParcelHolder::Task(spec.task_id), spec.workspace.source.upload);
        let export = move || {
            // An upload lasts as long as a task that has it, on every machine alike.
            upload.into_iter().try_for_each(|id| parcels.hold(holder, &upload_name(id)).map(drop))?;
            tree.export(&|layer| parcels.hold(holder, layer))
        };
        self.store.blobs.put(org, spec.task_id, key, TICKET, &blocking(export).await?).await
    }

    pub(crate) async fn fetch_base(&self, org: OrgId, spec: &RunSpec) -> Result<()> {
        let (task, blobs) = (spec.task_id, &self.store.blobs);
        // One machine looks too, since it may have been restored from a cluster's backup.
        if !has_base(spec) {
            return Ok(());
        }
        let (tree, parcels) = (self.workspaces.tree(org, task, &spec.workspace), self.parcels(org));
        if tree.has_base() || blobs.list(org, task, FOLDER).await?.is_empty() {
            return Ok(());
        }
        let key = self.store.read(org, move |tx| tx.key(task).cloned()).await?;
        let ticket = blobs.get(org, task, &key, TICKET).await?;
        blocking(move || tree.import(&ticket, &|layer| parcels.open(layer))).await
    }

    /// Lets any machine find this version of the spec's named workspace.
    pub(crate) async fn share_named(&self, org: OrgId, spec: &WorkspaceSpec, version: u64) -> Result<()> {
        let Some(name) = spec.name.clone().filter(|_| self.is_shared()) else { return Ok(()) };
        let holder = ParcelHolder::Version(name.parse().doing("reading a workspace's id")?, version);
        let (workspaces, spec, parcels) = (self.workspaces.clone(), spec.clone(), self.parcels(org));
        blocking(move || {
            let ticket = workspaces.export(org, &spec, &|layer| parcels.hold(holder, layer))?;
            parcels.hold(holder, &version_name(&name, version))?.put(WHOLE, &ticket)
        })
        .await
    }

    /// Has this version of the spec's named workspace on this machine.
    pub(crate) async fn have_named(&self, org: OrgId, spec: &WorkspaceSpec, version: u64) -> Result<()> {
        let Some(name) = spec.name.clone() else { return Ok(()) };
        let Err(missing) = self.workspaces.expect(org, &name, version) else { return Ok(()) };
        let (workspaces, spec, parcels) = (self.workspaces.clone(), spec.clone(), self.parcels(org));
        blocking(move || {
            let ticket = parcels.open(&version_name(&name, version))?.get(WHOLE)?;
            workspaces.import(org, &spec, &ticket, &|layer| parcels.open(layer))
        })
        .await
        .map_err(|error| if self.is_shared() { error } else { missing })
    }

    /// Removes the blobs of the parcels that were dropped.
    pub(crate) async fn remove_parcels(&self) -> Result<()> {
        for (org, id) in self.store.survey(|survey| survey.dropped_parcels()).await? {
            self.store.blobs.erase(org, id).await?;
            self.store.write(org, move |tx| tx.delete_parcel(id)).await?;
        }
        Ok(())
    }
}

fn has_base(spec: &RunSpec) -> bool {
    spec.workspace.snapshot.is_some() || spec.workspace.name.is_some() || spec.continues.is_some()
}
