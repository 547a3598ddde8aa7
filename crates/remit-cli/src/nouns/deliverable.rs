//! `remit deliverable`.

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use remit_core::{
    Error,
    deliverable::Delivered,
    id::{DeliverableId, TaskId},
};

use super::output::{Limit, Output};
use crate::{
    client::{Client, segment, with_query},
    terminal::print_bytes,
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List an agent's deliverables, newest first
    List {
        agent: String,
        #[arg(long)]
        task: Option<TaskId>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show one's manifest
    Get { deliverable: DeliverableId },
    /// Print its artifact, or save it
    Download {
        deliverable: DeliverableId,
        /// A new file to write
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    match verb {
        Verb::List { agent, task, limit } => {
            let path = format!("/v1/agents/{}/deliverables", segment(&agent));
            let path = with_query(&path, &[("task_id", task.map(|task| task.to_string()))]);
            let columns =
                [("id", "/id"), ("kind", "/kind"), ("title", "/title"), ("file", "/file_name"), ("bytes", "/bytes")];
            out.list(client, &path, limit.limit, &columns).await
        }
        Verb::Get { deliverable } => {
            let whole: serde_json::Value = client.get(&format!("/v1/deliverables/{deliverable}")).await?;
            out.object(if out.json { &whole } else { &whole["deliverable"] });
            Ok(())
        }
        Verb::Download { deliverable: id, output } => {
            let Delivered { deliverable, download_url, .. } = client.get(&format!("/v1/deliverables/{id}")).await?;
            // The link may name a public address, which is no place to send this client's token.
            let Some((_, signed)) = download_url.as_deref().and_then(|url| url.rsplit_once('?')) else {
                let reason = deliverable.no_artifact_reason.unwrap_or_default();
                return Err(Error::conflict(format!("{id} has no artifact. {reason}")).into());
            };
            let bytes = client.bytes(&format!("/v1/downloads/{id}?{signed}")).await?;
            let Some(path) = output else { return print_bytes(&bytes) };
            let written = fs::File::create_new(&path).and_then(|mut file| file.write_all(&bytes));
            written.with_context(|| format!("cannot write {}; give --output a new file's name", path.display()))
        }
    }
}
