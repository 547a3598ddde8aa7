//! `remit approval`.

use anyhow::Result;
use remit_core::{
    approval::{ApprovalStatus, Decide, Decision},
    id::ApprovalId,
};
use serde_json::Value;

use super::output::{Limit, Output};
use crate::client::Client;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List approvals
    List {
        #[arg(long, default_value = "pending")]
        status: ApprovalStatus,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show the whole of what one asks
    Get { approval: ApprovalId },
    /// Decide one
    Decide {
        approval: ApprovalId,
        /// once, task or deny
        decision: Decision,
        /// With deny, the model reads it
        #[arg(long)]
        note: Option<String>,
    },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let answer: Value = match verb {
        Verb::List { status, limit } => {
            let columns = [("id", "/id"), ("tool", "/tool"), ("input", "/input"), ("expires", "/expires_at")];
            return out.list(client, &format!("/v1/approvals?status={status}"), limit.limit, &columns).await;
        }
        Verb::Get { approval } => client.get(&format!("/v1/approvals/{approval}")).await?,
        Verb::Decide { approval, decision, note } => {
            client.post(&format!("/v1/approvals/{approval}/decision"), &Decide { decision, note }).await?
        }
    };
    out.object(&answer);
    Ok(())
}
