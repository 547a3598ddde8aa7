//! Named workspaces.

use remit_core::{
    Error, Result,
    id::WorkspaceId,
    identity::Right,
    page::{Page, Paging},
    task::Trust,
    workspace::{NamedWorkspace, NewWorkspace, Upload},
};
use remit_store::{GRACE, ParcelHolder, Tx, WorkspaceRow, mint};

use crate::{Caller, Remit, blocking};

impl Remit {
    /// Takes the source now. From then on, only tasks change the files.
    pub async fn create_workspace(&self, caller: &Caller, new: NewWorkspace) -> Result<NamedWorkspace> {
        let (org, id) = (caller.may(Right::Manage)?, mint::<WorkspaceId>());
        new.check()?;
        let source = self.take(org, None, Trust::Full, new.source).await?;
        let (workspaces, frozen) = (self.workspaces.clone(), source.clone());
        blocking(move || workspaces.name(org, &id.to_string(), &frozen)).await?;
        self.share_named(org, &self.workspaces.named(id.to_string(), source.clone()), 0).await?;
        let create = move |tx: &mut Tx| {
            if tx.find_workspace(&new.name)?.is_some() {
                return Err(
                    Error::conflict(format!("there is already a workspace {:?}", new.name)).with("field", "name")
                );
            }
            tx.use_quota(remit_store::Quota::Workspaces)?;
            let row =
                WorkspaceRow { id, name: new.name, source, holder: None, version: 0, open: None, created_at: tx.now };
            tx.save_workspace(&row).map(|()| view(row))
        };
        let created = self.change(org, create).await;
        if created.as_ref().is_err_and(|error| error.code != remit_core::Code::Unavailable) {
            self.workspaces.forget(org, &id.to_string())?;
        }
        created
    }

    /// `archive` is read only for a caller who may send tasks.
    pub async fn upload<A: AsRef<[u8]> + Send + 'static>(
        &self,
        caller: &Caller,
        archive: impl Future<Output = Result<A>>,
    ) -> Result<Upload> {
        let (org, remit) = (caller.may(Right::Run)?, self.clone());
        let archive = archive.await?;
        blocking(move || {
            let id = remit.workspaces.admit(org, archive.as_ref())?;
            remit.share_upload(org, id, archive.as_ref()).map(|()| Upload { id })
        })
        .await
    }

    pub async fn workspace(&self, caller: &Caller, workspace: String) -> Result<NamedWorkspace> {
        self.read(caller, move |tx| tx.workspace(&workspace).map(view)).await
    }

    pub async fn named_workspaces(&self, caller: &Caller, paging: Paging) -> Result<Page<NamedWorkspace>> {
        let page = self.read(caller, move |tx| tx.workspaces(&paging)).await?;
        Ok(Page { items: page.items.into_iter().map(view).collect(), next_cursor: page.next_cursor })
    }

    pub async fn delete_workspace(&self, caller: &Caller, workspace: String) -> Result<NamedWorkspace> {
        let delete = move |tx: &mut Tx| match tx.workspace(&workspace)? {
            WorkspaceRow { holder: Some(task), .. } => {
                Err(Error::conflict(format!("{task} holds the workspace; cancel it, or wait for it to end")))
            }
            row => {
                // A backup that is under way may still name it.
                tx.review_holds_at(ParcelHolder::Version(row.id, row.version), Some(tx.now + GRACE))?;
                tx.delete_workspace(row.id).map(|()| view(row))
            }
        };
        let deleted = self.write(caller, Right::Manage, delete).await?;
        self.workspaces.forget(caller.may(Right::Manage)?, &deleted.id.to_string()).map(|()| deleted)
    }
}

fn view(row: WorkspaceRow) -> NamedWorkspace {
    NamedWorkspace { id: row.id, name: row.name, source: row.source, held_by: row.holder, created_at: row.created_at }
}
