//! `remit task watch`: following a task without touching it.

use anyhow::Result;
use remit_core::{id::TaskId, spec::RunSpec, task::Task};

use super::{attend::reconnect, conclude, narrate::Narrator};
use crate::{
    client::Client,
    exit::Exit,
    progress,
    terminal::{clean, note, print_line, say},
};

/// With `json`, each event is one line.
pub async fn watch(client: &Client, id: TaskId, json: bool) -> Result<Exit> {
    let path = format!("/v1/tasks/{id}");
    let log = format!("{path}/events");
    let (mut events, mut narrator, mut after) = (client.events(&log, 0).await?, Narrator::default(), 0);
    let mut task: Task = client.get(&path).await?;
    loop {
        let waiting = narrator.waiting_for().unwrap_or("Queued, until `remit serve` has room for it");
        let Some(event) = progress::during(waiting, events.next()).await else {
            // An ended task's events may have been dropped, and then none says that it has finished.
            if task.status.has_ended() {
                break;
            }
            events = reconnect(client, &log, after).await?;
            task = client.get(&path).await?;
            continue;
        };
        after = event.task_seq.unwrap_or(after);
        if json {
            print_line(&serde_json::to_string(&event)?);
        } else {
            narrator.tell(&event);
        }
        match event.kind.as_str() {
            "task_finished" => break,
            "status_changed" if !json => advise(&client.get(&path).await?, event.data.get("status")),
            _ => {}
        }
    }
    let task: Task = client.get(&path).await?;
    if !json {
        conclude(&task, &client.get::<RunSpec>(&format!("{path}/spec")).await?);
    }
    Ok(task.status.into())
}

/// Says how to move a task that is still parked as the event has it.
fn advise(task: &Task, status: Option<&serde_json::Value>) {
    use remit_core::task::BlockedReason::{Approval, Budget, NeedsInput, ToolResult};
    let (Some(reason), id) = (task.blocked_reason, task.id) else { return };
    if status.is_none_or(|status| status != task.status.as_str()) {
        return;
    }
    if let Some(question) = &task.question {
        say!("\nThe agent asks: {}", clean(question));
    }
    match reason {
        Approval => note!("It waits for a person. See `remit approval list`, then `remit approval decide ID once`."),
        NeedsInput => note!("To answer: remit task reply {id} TEXT"),
        ToolResult => note!("It waits for a client tool's result. To see the call: remit task get {id}"),
        Budget => note!("It waits at a spending cap. Raise the agent's budget, or: remit task cancel {id}"),
    }
}
