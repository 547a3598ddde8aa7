//! `schedule_task` and `send_task`: a task asks for another, through the same door as everyone.

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error, Result,
    label::Author,
    task::{NewTask, Source},
    transcript::Output,
};
use serde::Deserialize;

use super::tools::{Use, may_have_run, ran};
use crate::{door::Door, retry::persist, state::step::CallResult, surface::MAX_DELAY_SECONDS};

#[derive(Deserialize)]
struct Input {
    text: String,
    agent: Option<String>,
    delay_seconds: Option<i64>,
    at: Option<Timestamp>,
}

pub(super) async fn run(call: &Use<'_>) -> CallResult {
    match hand_off(call).await {
        Ok(text) => ran(Output::ok(text)),
        Err(error) if error.code == Code::Unavailable => may_have_run(&error.message),
        Err(error) => ran(Output::error(format!("No task was made: {error}"))),
    }
}

async fn hand_off(Use { remit, run, call, input, .. }: &Use<'_>) -> Result<String> {
    let Input { text, agent, delay_seconds, at } = remit_core::input::read(input)?;
    let (now, spec, task) = (remit_store::now(), &run.spec, run.task);
    let start_at = match (delay_seconds, at) {
        (Some(_), Some(_)) => return Err(Error::invalid("at", "give it or delay_seconds, and not both")),
        (_, Some(at)) if at > now + SignedDuration::from_secs(MAX_DELAY_SECONDS as i64) => {
            return Err(Error::invalid("at", "must be within a year"));
        }
        (delay, at) => at.or(delay.map(|seconds| now + SignedDuration::from_secs(seconds))).filter(|at| *at > now),
    };
    let source = if agent.is_some() { Source::Agent } else { Source::Itself };
    // It remembers what its sender may, so no caller gains a memory by way of an agent.
    let scope =
        move |tx: &mut remit_store::Tx| tx.task(task).map(|row| row.memory_scope.clone().or(row.storage_scope.clone()));
    let memory = persist(remit, || remit.store.read(run.org, scope)).await?;
    let door = Door {
        trust: spec.trust,
        sender: Some(task),
        member: spec.personal_to.filter(|_| source == Source::Itself),
        memory,
        start_at,
        ..Door::new(run.org, &agent.unwrap_or_else(|| spec.agent_id.to_string()), source, Author(task.to_string()))
    };
    let new = NewTask {
        text,
        // A call that runs again after a crash finds the task that it made.
        idempotency_key: call.id.map(|id| id.to_string()),
        autonomous: spec.autonomous,
        metadata: spec.metadata.clone(),
        budget: if source == Source::Itself { spec.budget } else { Default::default() },
        ..NewTask::default()
    };
    let created = remit.create_task(door, new).await?;
    Ok(format!(
        "Queued as {}{}.",
        created.id,
        created.wake_at.map(|at| format!(", to start at {at}")).unwrap_or_default()
    ))
}
