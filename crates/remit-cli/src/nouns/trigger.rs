//! `remit trigger` and `remit delivery`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::http::Method;
use remit_core::{
    delivery::DeliveryStatus,
    id::{DeliveryId, TaskId},
    input,
    schedule::{FireTimes, Preview},
    trigger::{Credential, Invoke, Rotate},
};
use serde_json::{Map, Value, json};

use super::output::{Limit, Output};
use crate::{
    apply::files::send,
    client::{Client, segment, with_query},
    terminal::{print_json, say},
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List triggers, and agents' schedules
    List {
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a trigger, by id or name
    Get { trigger: String },
    /// Create a trigger from a YAML or JSON file, and show its token and secrets once
    Create {
        #[arg(short, long)]
        file: PathBuf,
    },
    /// Replace the fields that a YAML or JSON file gives
    Update {
        trigger: String,
        #[arg(short, long)]
        file: PathBuf,
    },
    /// Let a trigger fire
    Enable { trigger: String },
    /// Keep a trigger from firing
    Disable { trigger: String },
    /// End a trigger, and keep its record
    Delete { trigger: String },
    /// Fire a trigger now
    Invoke {
        trigger: String,
        /// The values of its slots
        #[arg(long, value_name = "JSON", default_value = "{}")]
        context: String,
        /// An idempotency key
        #[arg(long)]
        key: Option<String>,
    },
    /// Replace a credential
    Rotate {
        trigger: String,
        /// token, signing_secret or ingress_secret
        #[arg(default_value = "token")]
        credential: Credential,
    },
    /// List what became of each fire
    Fires {
        trigger: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show when a cron expression fires next
    Preview {
        cron: String,
        #[arg(long, default_value = "UTC")]
        tz: String,
        #[arg(long)]
        count: Option<usize>,
    },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |trigger: &str| format!("/v1/triggers/{}", segment(trigger));
    let patch = async |trigger: &str, fields: Value| client.call(Method::PATCH, &path(trigger), &fields).await;
    let answer: Value = match verb {
        Verb::List { agent, limit } => {
            let columns = [
                ("name", "/name"),
                ("agent", "/agent"),
                ("enabled", "/enabled"),
                ("cron", "/schedule/cron"),
                ("next", "/next_fire_at"),
                ("id", "/id"),
            ];
            return out.list(client, &with_query("/v1/triggers", &[("agent", agent)]), limit.limit, &columns).await;
        }
        Verb::Fires { trigger, limit } => {
            let columns =
                [("at", "/at"), ("outcome", "/outcome"), ("task", "/task_id"), ("for", "/subject"), ("why", "/reason")];
            return out.list(client, &format!("{}/fires", path(&trigger)), limit.limit, &columns).await;
        }
        Verb::Preview { cron, tz, count } => {
            let preview = Preview { cron, tz: tz.trim().to_owned(), after: None, count };
            let times: FireTimes = client.post("/v1/schedules/preview", &preview).await?;
            if out.json {
                print_json(&json!(times));
                return Ok(());
            }
            for time in times.items {
                say!("{}", time.in_tz(&preview.tz)?.strftime("%a %Y-%m-%d %H:%M %Z"));
            }
            return Ok(());
        }
        Verb::Get { trigger } => client.get(&path(&trigger)).await?,
        Verb::Create { file } => send(client, Method::POST, "/v1/triggers", &file, "trigger").await?,
        Verb::Update { trigger, file } => send(client, Method::PATCH, &path(&trigger), &file, "trigger").await?,
        Verb::Enable { trigger } => patch(&trigger, json!({"enabled": true})).await?,
        Verb::Disable { trigger } => patch(&trigger, json!({"enabled": false})).await?,
        Verb::Delete { trigger } => client.delete(&path(&trigger)).await?,
        Verb::Invoke { trigger, context, key } => {
            let context: Map<String, Value> = input::from_json(context.as_bytes()).context("--context")?;
            client.post(&format!("{}/invoke", path(&trigger)), &Invoke { context, idempotency_key: key }).await?
        }
        Verb::Rotate { trigger, credential } => {
            client.post(&format!("{}/rotate", path(&trigger)), &Rotate { credential, value: None }).await?
        }
    };
    out.object(&answer);
    Ok(())
}

#[derive(clap::Subcommand)]
pub enum DeliveryVerb {
    /// List deliveries
    List {
        #[arg(long)]
        status: Option<DeliveryStatus>,
        #[arg(long)]
        task: Option<TaskId>,
        #[command(flatten)]
        limit: Limit,
    },
    /// List a delivery's attempts
    Attempts { delivery: DeliveryId },
    /// Send a delivery again
    Resend { delivery: DeliveryId },
    /// Replace the secret that signs an agent's deliveries
    Rotate { agent: String },
}

pub async fn deliveries(client: &Client, out: Output, verb: DeliveryVerb) -> Result<()> {
    let answer: Value = match verb {
        DeliveryVerb::List { status, task, limit } => {
            let filters = [("status", status.map(|s| s.to_string())), ("task_id", task.map(|task| task.to_string()))];
            let columns = [
                ("id", "/id"),
                ("event", "/event"),
                ("receiver", "/receiver"),
                ("status", "/status"),
                ("next", "/next_attempt_at"),
            ];
            return out.list(client, &with_query("/v1/deliveries", &filters), limit.limit, &columns).await;
        }
        DeliveryVerb::Attempts { delivery } => {
            let mut delivery: Value = client.get(&format!("/v1/deliveries/{delivery}")).await?;
            let columns = [("at", "/at"), ("ms", "/duration_ms"), ("status", "/status"), ("error", "/error")];
            out.table(serde_json::from_value(delivery["attempts"].take())?, &columns);
            return Ok(());
        }
        DeliveryVerb::Resend { delivery } => {
            client.post(&format!("/v1/deliveries/{delivery}/resend"), &json!({})).await?
        }
        DeliveryVerb::Rotate { agent } => {
            client.post(&format!("/v1/agents/{}/signing_secret", segment(&agent)), &json!({})).await?
        }
    };
    out.object(&answer);
    Ok(())
}
