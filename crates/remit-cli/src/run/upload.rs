//! Getting the user's folder to wherever the task runs.

use std::path::Path;

use anyhow::Result;
use remit_core::workspace::{Upload, Workspace, WorkspaceKind, WorkspaceSpec};

use crate::{client::Client, progress, settings::Settings};

/// For an upload, also what was taken, since the server never hears of the rest.
pub async fn workspace(
    settings: &Settings,
    client: &Client,
    folder: &Path,
    include: &[String],
) -> Result<(Workspace, Option<WorkspaceSpec>)> {
    let (root, include) = (super::folder(folder)?, include.to_vec());
    let copy = Workspace { include: include.clone(), ..Workspace::local_copy(root.to_string_lossy()) };
    if client.remit().is_some() {
        return Ok((copy, None));
    }
    copy.check()?;
    let data = settings.data()?;
    let data = data.canonicalize().unwrap_or(data);
    let pack = tokio::task::spawn_blocking(move || remit_sandbox::workspace::pack(&root, &include, &data));
    let (archive, taken) = progress::during("Packing the workspace", pack).await??;
    let label = format!("Uploading {:.1} MB", archive.len() as f64 / 1e6);
    let upload: Upload = progress::during(&label, client.upload(archive)).await?;
    let workspace = Workspace { kind: WorkspaceKind::Upload, upload: Some(upload.id), ..Workspace::default() };
    Ok((workspace, Some(WorkspaceSpec { source: copy, ..taken })))
}
