//! `remit agent`.

use std::path::PathBuf;

use anyhow::Result;
use axum::http::Method;
use remit_core::agent::AgentStatus;
use serde_json::Value;

use super::output::{Limit, Output};
use crate::{
    apply::files::send,
    client::{Client, segment, with_query},
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List agents
    List {
        #[arg(long)]
        status: Option<AgentStatus>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show an agent, by id or name
    Get { agent: String },
    /// Create an agent from a YAML or JSON file
    Create {
        #[arg(short, long)]
        file: PathBuf,
    },
    /// Append a revision with the fields in a YAML or JSON file
    Update {
        agent: String,
        #[arg(short, long)]
        file: PathBuf,
    },
    /// Stop an agent's work, and keep its record
    Delete { agent: String },
    /// List an agent's revisions
    Revisions { agent: String },
    /// List an agent's deliverables
    Deliverables {
        agent: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Empty the memory of one key, or the agent's shared memory
    Forget {
        agent: String,
        #[arg(long)]
        key: Option<String>,
    },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |agent: &str| format!("/v1/agents/{}", segment(agent));
    let answer: Value = match verb {
        Verb::List { status, limit } => {
            let columns = [
                ("name", "/name"),
                ("status", "/status"),
                ("model", "/model"),
                ("spent", "/period_spent_micro_usd"),
                ("cap", "/period_cap_micro_usd"),
                ("id", "/id"),
            ];
            return out
                .list(
                    client,
                    &with_query("/v1/agents", &[("status", status.map(|status| status.to_string()))]),
                    limit.limit,
                    &columns,
                )
                .await;
        }
        Verb::Revisions { agent } => {
            let columns = [
                ("revision", "/revision"),
                ("author", "/author"),
                ("created", "/created_at"),
                ("model", "/model"),
                ("policy", "/policy"),
            ];
            return out.list(client, &format!("{}/revisions", path(&agent)), usize::MAX, &columns).await;
        }
        Verb::Deliverables { agent, limit } => {
            let columns =
                [("id", "/id"), ("kind", "/kind"), ("title", "/title"), ("bytes", "/bytes"), ("final", "/final")];
            return out.list(client, &format!("{}/deliverables", path(&agent)), limit.limit, &columns).await;
        }
        Verb::Get { agent } => client.get(&path(&agent)).await?,
        Verb::Create { file } => send(client, Method::POST, "/v1/agents", &file, "agent").await?,
        Verb::Update { agent, file } => send(client, Method::PATCH, &path(&agent), &file, "agent").await?,
        Verb::Delete { agent } => client.delete(&path(&agent)).await?,
        Verb::Forget { agent, key } => {
            client.delete(&with_query(&format!("{}/memory", path(&agent)), &[("key", key)])).await?
        }
    };
    out.object(&answer);
    Ok(())
}
