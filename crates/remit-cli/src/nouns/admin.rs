//! `remit admin`.

use anyhow::Result;
use axum::http::Method;
use remit_core::{
    Micros,
    identity::{Grant, NewOrg},
    operation::{NewStop, OrgLimitsChange, Rescue},
};
use serde_json::{Value, json};

use super::output::{Limit, Output};
use crate::client::{Client, segment};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List organisations
    Orgs(Limit),
    /// Create an organisation, and show its first owner's token
    CreateOrg { name: String },
    /// Add to an organisation's credit. From the first grant on, it spends only what it was granted
    Credit { org: String, usd: Micros },
    /// Change an organisation's rate limit and quotas
    Limits {
        org: String,
        #[arg(long, value_name = "N")]
        requests_per_minute: Option<u64>,
        #[arg(long, value_name = "N")]
        max_agents: Option<u64>,
        #[arg(long, value_name = "N")]
        max_open_tasks: Option<u64>,
        #[arg(long, value_name = "N")]
        max_members: Option<u64>,
    },
    /// Make a token for a member who has lost theirs
    Token { org: String, member: String },
    /// Cut off every call in flight, and run no task until resumed
    Stop {
        #[arg(long)]
        reason: Option<String>,
    },
    /// Run tasks again
    Resume,
    /// Show whether everything is stopped
    Status,
    /// Seal the keyring under a new sealing key
    RotateKey,
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |org: &str, part: &str| format!("/v1/admin/orgs/{}/{part}", segment(org));
    let answer: Value = match verb {
        Verb::Orgs(limit) => {
            let columns = [("name", "/name"), ("credit", "/credit_micro_usd"), ("id", "/id")];
            return out.list(client, "/v1/admin/orgs", limit.limit, &columns).await;
        }
        Verb::CreateOrg { name } => client.post("/v1/admin/orgs", &NewOrg { name }).await?,
        Verb::Credit { org, usd } => client.post(&path(&org, "credit"), &Grant { amount_micro_usd: usd }).await?,
        Verb::Limits { org, requests_per_minute, max_agents, max_open_tasks, max_members } => {
            let change = OrgLimitsChange { requests_per_minute, max_agents, max_open_tasks, max_members };
            client.call(Method::PATCH, &path(&org, "limits"), &change).await?
        }
        Verb::Token { org, member } => client.post(&path(&org, "tokens"), &Rescue { member }).await?,
        Verb::Stop { reason } => client.post("/v1/admin/stop", &NewStop { reason }).await?,
        Verb::Resume => client.delete("/v1/admin/stop").await?,
        Verb::Status => client.get("/v1/admin/stop").await?,
        Verb::RotateKey => client.post("/v1/admin/sealing_key/rotate", &json!({})).await?,
    };
    out.object(&answer);
    Ok(())
}
