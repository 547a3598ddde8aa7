//! Following a task to its end, and being the person whom it asks.

use std::time::Duration;

use anyhow::Result;
use remit_core::{
    Code,
    approval::{Approval, Decide, Decision, NETWORK_TOOL},
    event::Event,
    id::TaskId,
    task::{Cancel, Status, Task},
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::narrate::{Narrator, show_approval};
use crate::{
    client::{Client, Events, has_code},
    progress,
    terminal::{Colour, ask, clean, note, paint, print_line, say, stdout_is_json},
};

const RECONNECT: Duration = Duration::from_millis(250);
const CANCELLING: &str = "Cancelling once the running call ends. Press Ctrl-C again to stop at once.";
const NOBODY: &str = "Nobody is there to answer. Go on with your best judgement, or end by saying what you need.";

#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    /// Standard input gives them. Once it has ended, every approval is denied.
    Typed,
    ApproveAll,
    Nobody,
}

impl Answers {
    pub fn for_run(autonomous: bool) -> Self {
        if autonomous { Self::Nobody } else { Self::Typed }
    }
}

/// Returns the task once it has ended, or is braked with nothing to ask.
pub async fn attend(client: &Client, task: TaskId, answers: Answers) -> Result<Task> {
    let path = format!("/v1/tasks/{task}");
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let log = format!("{path}/events");
    let mut events = client.events(&log, 0).await?;
    let mut narrator = Narrator::default();
    let (mut after, mut cancelled) = (0, false);
    // It is dropped if the task moves on, as when someone decides through the API first.
    let mut prompt = None;
    let mut hosted = false;
    let mut reconnected_at = None;
    loop {
        let is_quiet = prompt.is_some() || stdout_is_json();
        let waiting = if is_quiet { "" } else { narrator.waiting_for().unwrap_or("Starting") };
        let asking = async {
            match &mut prompt {
                Some(prompt) => prompt.await,
                None => std::future::pending().await,
            }
        };
        let stop = async {
            tokio::select! {
                _ = interrupt.recv() => cancelled,
                _ = terminate.recv() => true,
            }
        };
        tokio::select! {
            biased;
            force = stop => {
                note!("\n{}", if force { "Stopping now." } else { CANCELLING });
                (prompt, cancelled) = (None, true);
                client.post::<Task>(&format!("{path}/cancel"), &Cancel { force }).await?;
            }
            event = progress::during(waiting, events.next()) => {
                let Some(event) = event else {
                    events = reconnect(client, &log, after).await?;
                    // Retention may have removed the events that were still to come.
                    if reconnected_at.replace(after) == Some(after) {
                        let task: Task = client.get(&path).await?;
                        if task.status.has_ended() {
                            return Ok(task);
                        }
                    }
                    continue;
                };
                after = event.task_seq.unwrap_or(after);
                if stdout_is_json() {
                    print_line(&serde_json::to_string(&event)?);
                } else {
                    narrator.tell(&event);
                }
                if event.kind == "task_finished" {
                    return client.get(&path).await;
                }
                if let Some(parked) = parks(&event) {
                    prompt = (parked && !cancelled).then(|| Box::pin(answer(client, task, answers, hosted)));
                }
                // A connection asks while its command runs on, and so does any call of an outside harness.
                hosted |= event.kind == "declared" && event.data["harness"] != "builtin";
                if event.kind == "approval_requested" && (hosted || event.data["tool"] == NETWORK_TOOL) && !cancelled {
                    prompt.get_or_insert_with(|| Box::pin(answer(client, task, answers, hosted)));
                }
            }
            stuck = asking => {
                prompt = None;
                if let Some(braked) = stuck? {
                    return Ok(braked);
                }
            }
        }
    }
}

/// For a change of status, whether it is to a parked one.
fn parks(event: &Event) -> Option<bool> {
    let status: Status = event.data.get("status").filter(|_| event.kind == "status_changed")?.as_str()?.parse().ok()?;
    Some(status.is_parked())
}

pub async fn reconnect(client: &Client, log: &str, after: u64) -> Result<Events> {
    for _ in 0..240 {
        tokio::time::sleep(RECONNECT).await;
        match client.events(log, after).await {
            Err(error) if has_code(&error, Code::Unavailable) => {}
            result => return result,
        }
    }
    client.events(log, after).await
}

/// Answers what a parked task waits for. Returns the task if nothing here can move it.
async fn answer(client: &Client, id: TaskId, answers: Answers, hosted: bool) -> Result<Option<Task>> {
    loop {
        let task: Task = client.get(&format!("/v1/tasks/{id}")).await?;
        let mut pending: Vec<Approval> =
            client.list(&format!("/v1/approvals?status=pending&task_id={id}"), 1000).await?;
        pending.retain(|approval| task.status.is_parked() || hosted || approval.tool.as_str() == NETWORK_TOOL);
        let sent = match (task.question.as_ref().filter(|_| task.status.is_parked()), pending.last()) {
            (Some(question), _) => {
                client
                    .post::<Value>(&format!("/v1/tasks/{id}/reply"), &json!({"text": reply(question, answers).await}))
                    .await
            }
            (None, Some(approval)) => {
                client.post(&format!("/v1/approvals/{}/decision", approval.id), &decide(approval, answers).await).await
            }
            (None, None) if !task.pending_tool_calls.is_empty() => {
                for call in &task.pending_tool_calls {
                    note!(
                        "{} waits for its result: remit task tool-result {id} {} OUTPUT",
                        call.tool,
                        call.tool_call_id
                    );
                }
                return Ok(None);
            }
            (None, None) => return Ok((task.status == Status::Braked).then_some(task)),
        };
        // Someone else may have answered first.
        if let Err(error) = sent
            && !has_code(&error, Code::Conflict)
            && !has_code(&error, Code::TaskNotReplyable)
        {
            return Err(error);
        }
    }
}

async fn reply(question: &str, answers: Answers) -> String {
    say!("\n{} {}", paint(Colour::Yellow, "The agent asks:"), clean(question));
    while answers == Answers::Typed
        && let Some(reply) = ask("Your reply: ").await
    {
        if !reply.is_empty() {
            return reply;
        }
    }
    NOBODY.to_owned()
}

async fn decide(approval: &Approval, answers: Answers) -> Decide {
    const PROMPT: &str = "Allow it? [y]es once, for this [t]ask, or [n]o with an optional note: ";
    show_approval(approval);
    if answers == Answers::ApproveAll {
        say!("{PROMPT}y (by --yes)");
        return Decide { decision: Decision::Once, note: None };
    }
    while answers == Answers::Typed
        && let Some(answer) = ask(PROMPT).await
    {
        let (word, rest) = answer.split_once([' ', ',', ':']).unwrap_or((&answer, ""));
        let decision = match word.to_lowercase().as_str() {
            "y" | "yes" | "o" | "once" if rest.is_empty() => Decision::Once,
            "t" | "task" if rest.is_empty() => Decision::Task,
            "n" | "no" | "d" | "deny" => Decision::Deny,
            _ => continue,
        };
        return Decide { decision, note: Some(rest.trim().to_owned()).filter(|note| !note.is_empty()) };
    }
    note!(
        "Denied, since there is no input to answer with. For unattended runs, use --autonomous and a policy that allows the work."
    );
    Decide { decision: Decision::Deny, note: Some(NOBODY.to_owned()) }
}
