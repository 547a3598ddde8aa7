//! Work that starts by itself. `clock` fires schedules, `firing` carries out calls and webhooks, and `pulls` turns
//! GitHub's events into those.
//!
//! A fire is recorded in the transaction that creates its task, which is what makes it happen exactly once.

mod clock;
pub(crate) mod firing;
mod pulls;

use std::sync::Arc;

use jiff::Timestamp;
use remit_core::{
    Error, Result,
    github::Pull,
    id::{OrgId, TaskId},
    label::Author,
    task::{NewTask, Source},
    template,
    trigger::{Fire, OWN_SLOTS},
};
use remit_store::{Fired, TriggerRow, Tx};
use serde_json::{Map, Value};

use crate::{door::Door, state::status};

/// The task that a trigger asks for. `context` fills its slots.
fn order(trigger: &TriggerRow, subject: &str, at: Timestamp, mut context: Map<String, Value>) -> Result<NewTask> {
    let config = &trigger.config;
    if trigger.from_agent {
        return Ok(config.task(subject, config.text.clone(), None));
    }
    let [fired_at, repository] = OWN_SLOTS;
    context.insert(fired_at.to_owned(), at.to_string().into());
    context.extend(config.repository(subject).map(|found| (repository.to_owned(), found.url.clone().into())));
    let memory_key = config.memory_key.as_deref().map(|key| template::fill(key, &context)).transpose()?;
    Ok(config.task(subject, template::fill(&config.text, &context)?, memory_key))
}

/// The door of one fire. `record` runs in the transaction that stores the task, and undoes it by failing.
fn door(
    org: OrgId,
    trigger: &TriggerRow,
    source: Source,
    record: impl Fn(&mut Tx, TaskId) -> Result<()> + Send + Sync + 'static,
) -> Door {
    let door = Door::new(org, &trigger.agent_id.to_string(), source, Author(trigger.id.to_string()));
    Door { revision: trigger.config.revision, alongside: Some(Arc::new(record)), ..door }
}

/// Ties a new task to its fire, and cancels the tasks that it replaces.
fn adopt(tx: &mut Tx, fire: &Fire, task: TaskId, pull: Option<Pull>, replaced: Vec<TaskId>) -> Result<()> {
    tx.task(task)?.fired =
        Some(Box::new(Fired { trigger: fire.trigger_id, fire: fire.id, subject: fire.subject.clone(), pull }));
    let author = Author(fire.trigger_id.to_string());
    replaced.into_iter().try_for_each(|earlier| status::cancel(tx, earlier, false, &author))
}

fn unfinished(task: TaskId) -> String {
    format!("{task} was still unfinished")
}

/// Things moved on between looking at a fire and storing its task.
fn overtaken() -> Error {
    Error::conflict("another fire came first").with("overtaken", true)
}

fn was_overtaken(error: &Error) -> bool {
    error.details.contains_key("overtaken")
}
