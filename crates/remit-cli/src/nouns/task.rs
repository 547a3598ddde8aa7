//! `remit task`.

use std::path::PathBuf;

use anyhow::Result;
use remit_core::{
    Error,
    id::{CallId, TaskId},
    spec::RunSpec,
    task::{Cancel, Status, Task},
};
use serde_json::{Value, json};

use super::output::{Limit, Output};
use crate::{
    client::{Client, segment, with_query},
    run::changes,
    terminal::{print_bytes, print_json, say},
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List tasks, newest first
    List {
        #[arg(long)]
        agent: Option<String>,
        #[arg(long)]
        status: Option<Status>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Queue a task for a server to run
    Send(Box<super::send::Args>),
    /// Follow it to its end, and exit as `remit run` would. Ctrl-C leaves it running
    Watch { task: TaskId },
    /// Show a task
    Get { task: TaskId },
    /// Print its frozen spec
    Spec { task: TaskId },
    /// List its events
    Events { task: TaskId },
    /// List what was said
    Transcript { task: TaskId },
    /// Print its changes as a patch
    Diff {
        task: TaskId,
        /// Only what differs from the files of this earlier task
        #[arg(long, value_name = "TASK")]
        since: Option<TaskId>,
    },
    /// Apply its changes, all or nothing
    Apply {
        task: TaskId,
        /// The folder to change [default: the one that the task copied]
        #[arg(long, alias = "to", value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
    /// Start a new task with the transcript and files of one of its turns
    Fork {
        task: TaskId,
        text: String,
        /// The last turn to keep [default: the latest]
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
        /// Leave it for a server to run, as with --json or REMIT_URL
        #[arg(long)]
        queue: bool,
    },
    /// Answer its question
    Reply { task: TaskId, text: String },
    /// Give the result of one of its pending_tool_calls
    ToolResult {
        task: TaskId,
        call: CallId,
        output: String,
        /// The call failed
        #[arg(long)]
        error: bool,
    },
    /// Tell it something at its next turn
    Steer { task: TaskId, text: String },
    /// Cancel it once its running call ends
    Cancel {
        task: TaskId,
        /// Do not wait for the running call
        #[arg(long)]
        force: bool,
    },
    /// Print its signed receipt
    Receipt { task: TaskId },
    /// Print the public key that verifies receipts
    ReceiptKey,
    /// Destroy an ended task's content, and keep its record
    Erase { task: TaskId },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |task: TaskId, part: &str| format!("/v1/tasks/{task}/{part}");
    let answer: Value = match verb {
        Verb::List { agent, status, limit } => {
            let list =
                agent.map_or_else(|| "/v1/tasks".to_owned(), |agent| format!("/v1/agents/{}/tasks", segment(&agent)));
            let columns = [
                ("id", "/id"),
                ("status", "/status"),
                ("spent", "/spent_micro_usd"),
                ("created", "/created_at"),
                ("text", "/text"),
            ];
            return out
                .list(
                    client,
                    &with_query(&list, &[("status", status.map(|status| status.to_string()))]),
                    limit.limit,
                    &columns,
                )
                .await;
        }
        Verb::Events { task } => {
            return out
                .list(
                    client,
                    &path(task, "events"),
                    usize::MAX,
                    &[("seq", "/task_seq"), ("at", "/at"), ("kind", "/kind"), ("data", "/data")],
                )
                .await;
        }
        Verb::Transcript { task } => {
            let columns = [
                ("position", "/position"),
                ("role", "/role"),
                ("said", "/parts/0/text"),
                ("replied", "/text"),
                ("called", "/calls/0/name"),
            ];
            return out.list(client, &path(task, "transcript"), usize::MAX, &columns).await;
        }
        Verb::Spec { task } => return client.get(&path(task, "spec")).await.map(|spec| print_json(&spec)),
        Verb::Receipt { task } => return client.get(&path(task, "receipt")).await.map(|receipt| print_json(&receipt)),
        Verb::Diff { task, since } => return print_bytes(&changes::diff(client, task, since).await?),
        Verb::Apply { task, workspace } => return apply(client, task, workspace).await,
        Verb::ReceiptKey if !out.json => {
            return client
                .get("/v1/receipt-key")
                .await
                .map(|key: Value| say!("{}", key["public_key"].as_str().unwrap_or_default()));
        }
        Verb::ReceiptKey => client.get("/v1/receipt-key").await?,
        Verb::Send(_) | Verb::Watch { .. } => unreachable!("these end with the task's exit code"),
        Verb::Get { task } => client.get(&format!("/v1/tasks/{task}")).await?,
        Verb::Fork { task, text, turn, .. } => {
            client.post(&path(task, "fork"), &json!({"turn": turn, "text": text})).await?
        }
        Verb::Reply { task, text } => client.post(&path(task, "reply"), &json!({"text": text})).await?,
        Verb::ToolResult { task, call, output, error } => {
            let results = json!({"results": [{"tool_call_id": call, "output": output, "is_error": error}]});
            client.post(&path(task, "tool_results"), &results).await?
        }
        Verb::Steer { task, text } => client.post(&path(task, "steer"), &json!({"text": text})).await?,
        Verb::Cancel { task, force } => client.post(&path(task, "cancel"), &Cancel { force }).await?,
        Verb::Erase { task } => client.delete(&path(task, "content")).await?,
    };
    out.object(&answer);
    Ok(())
}

async fn apply(client: &Client, id: TaskId, folder: Option<PathBuf>) -> Result<()> {
    let task: Task = client.get(&format!("/v1/tasks/{id}")).await?;
    if !task.status.has_ended() {
        return Err(Error::conflict(format!("the task is {}; wait for it to end, or cancel it", task.status)).into());
    }
    let spec: RunSpec = client.get(&format!("/v1/tasks/{id}/spec")).await?;
    // A server's path means nothing on this machine.
    let copied = spec.workspace.source.path.filter(|_| client.remit().is_some()).map(PathBuf::from);
    let folder =
        folder.or(copied).ok_or_else(|| Error::invalid("--workspace", "name the folder to apply the changes to"))?;
    changes::apply(id, &changes::pending(client, id, Some(&folder)).await?, &folder)
}
