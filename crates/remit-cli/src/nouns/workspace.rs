//! `remit workspace`.

use std::path::PathBuf;

use anyhow::Result;
use remit_core::workspace::{NewWorkspace, Workspace, WorkspaceKind};
use serde_json::Value;

use super::output::Output;
use crate::client::{Client, segment};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Create one, empty or from a folder or repository
    Create {
        name: String,
        /// A folder under `workspace_roots`
        #[arg(long, value_name = "DIR", conflicts_with = "url")]
        path: Option<PathBuf>,
        /// A git repository
        #[arg(long)]
        url: Option<String>,
        #[arg(long = "ref", value_name = "REF", requires = "url")]
        reference: Option<String>,
        #[arg(long, value_name = "NAME", requires = "url")]
        connection: Option<String>,
        /// A command that runs before a task's first model call
        #[arg(long, value_name = "CMD")]
        setup: Option<String>,
    },
    /// List them
    List,
    /// Show one
    Get { workspace: String },
    /// Delete one and its files
    Delete { workspace: String },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let one = |workspace: &str| format!("/v1/workspaces/{}", segment(workspace));
    let answer: Value = match verb {
        Verb::List => {
            let columns = [("id", "/id"), ("name", "/name"), ("held by", "/held_by"), ("created", "/created_at")];
            return out.list(client, "/v1/workspaces", usize::MAX, &columns).await;
        }
        Verb::Create { name, path, url, reference, connection, setup } => {
            let kind = match (&path, &url) {
                (Some(_), _) => WorkspaceKind::LocalCopy,
                (_, Some(_)) => WorkspaceKind::GitRepository,
                _ => WorkspaceKind::Scratch,
            };
            let path = path.map(std::path::absolute).transpose()?.map(|path| path.to_string_lossy().into_owned());
            let source = Workspace { kind, path, url, reference, connection, setup, ..Workspace::default() };
            client.post("/v1/workspaces", &NewWorkspace { name, source }).await?
        }
        Verb::Get { workspace } => client.get(&one(&workspace)).await?,
        Verb::Delete { workspace } => client.delete(&one(&workspace)).await?,
    };
    out.object(&answer);
    Ok(())
}
