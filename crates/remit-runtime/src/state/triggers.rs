//! Keeping a trigger's clocks in step with its settings, its agent and its tasks.

use jiff::Timestamp;
use remit_core::{
    Result,
    agent::AgentConfig,
    delivery::Occasion,
    id::{AgentId, TaskId, TriggerId},
    schedule::Clock,
    trigger::TriggerConfig,
};
use remit_store::{ClockRow, Fired, TriggerRow, Tx, mint};

use super::outbox;

pub(crate) fn new_row(tx: &Tx, agent_id: AgentId, config: TriggerConfig, from_agent: bool) -> TriggerRow {
    let (token, ingress_secret, deleted_at) = Default::default();
    TriggerRow { id: mint(), agent_id, config, from_agent, token, ingress_secret, created_at: tx.now, deleted_at }
}

/// Stores a trigger with one clock for each subject. A clock keeps its place unless its times have changed.
pub(crate) fn save(tx: &mut Tx, trigger: &TriggerRow, old: Option<&Clock>) -> Result<()> {
    let (id, config) = (trigger.id, &trigger.config);
    tx.save_trigger(trigger)?;
    let schedule = config.schedule.as_ref().filter(|_| config.enabled && trigger.deleted_at.is_none());
    let subjects = if schedule.is_some() { config.subjects() } else { Vec::new() };
    let clocks = tx.clocks(id, None)?;
    for stopped in clocks.iter().filter(|clock| !subjects.contains(&clock.subject)) {
        tx.drop_clock(id, &stopped.subject)?;
        tx.skip_waiting(id, &stopped.subject, "the schedule was stopped")?;
    }
    let Some(schedule) = schedule else { return Ok(()) };
    let first = schedule.read("schedule.")?.next(tx.now).unwrap_or(Timestamp::MAX);
    for subject in subjects {
        let kept = clocks.iter().find(|clock| clock.subject == subject && old == Some(schedule));
        let (agent, next_at) = (trigger.agent_id, kept.map_or(first, |clock| clock.next_at));
        tx.save_clock(ClockRow { trigger: id, subject: subject.clone(), agent, next_at, due_at: next_at, tries: 0 })?;
        rearm(tx, id, &subject)?;
    }
    Ok(())
}

/// Makes a clock due at once if fires wait, and otherwise at its next fire.
pub(crate) fn rearm(tx: &mut Tx, trigger: TriggerId, subject: &str) -> Result<()> {
    let Some(clock) = tx.clocks(trigger, Some(subject))?.pop() else { return Ok(()) };
    let due_at = if tx.last_waiting(trigger, subject)?.is_some() { tx.now } else { clock.next_at };
    if (due_at, 0) == (clock.due_at, clock.tries) {
        Ok(())
    } else {
        tx.save_clock(ClockRow { due_at, tries: 0, ..clock })
    }
}

/// Reports to the task's pull request, and lets the fires that waited for it go on.
pub(super) fn task_ended(tx: &mut Tx, task: TaskId) -> Result<()> {
    let Some(Fired { trigger, fire, subject, .. }) = tx.task(task)?.fired.as_deref().cloned() else { return Ok(()) };
    tx.close_fire(fire)?;
    outbox::report(tx, task, Some(Occasion::TaskEnded))?;
    rearm(tx, trigger, &subject)
}

pub(crate) fn revoke_token(tx: &mut Tx, trigger: &mut TriggerRow) -> Result<()> {
    let token = trigger.token.take().map(|token| tx.token(token)).transpose()?.flatten();
    token.map_or(Ok(()), |mut token| tx.revoke_token(&mut token))
}

pub(crate) fn retire(tx: &mut Tx, trigger: &mut TriggerRow) -> Result<()> {
    (trigger.deleted_at, trigger.ingress_secret) = (Some(tx.now), None);
    revoke_token(tx, trigger)?;
    save(tx, trigger, None)
}

pub(crate) fn retire_all(tx: &mut Tx, agent: AgentId) -> Result<()> {
    tx.triggers_of(agent)?.iter_mut().try_for_each(|trigger| retire(tx, trigger))
}

/// Makes an agent's triggers match its `schedule`. An entry keeps its trigger, and so its record and whatever it is
/// waiting for, as long as it keeps its times or its text.
pub(crate) fn sync_schedules(tx: &mut Tx, agent: AgentId, config: &AgentConfig) -> Result<()> {
    let mut unclaimed = tx.triggers_of(agent)?;
    unclaimed.retain(|trigger| trigger.from_agent);
    let mut claimed = vec![None; config.schedule.len()];
    for (same_times, same_text) in [(true, true), (true, false), (false, true)] {
        for (entry, claim) in config.schedule.iter().zip(&mut claimed).filter(|(_, claim)| claim.is_none()) {
            let clock = Some(entry.clock());
            let fits = |old: &TriggerRow| {
                (old.config.schedule == clock, old.config.text == entry.text) == (same_times, same_text)
            };
            *claim = unclaimed.iter().position(fits).map(|at| unclaimed.remove(at));
        }
    }
    unclaimed.iter_mut().try_for_each(|trigger| retire(tx, trigger))?;
    for (at, (entry, claim)) in config.schedule.iter().zip(claimed).enumerate() {
        let wanted = TriggerConfig {
            name: format!("{}/schedule[{at}]", config.name),
            agent: config.name.clone(),
            text: entry.text.clone(),
            enabled: entry.enabled,
            window: entry.window,
            schedule: Some(entry.clock()),
            ..TriggerConfig::default()
        };
        let mut trigger = claim.unwrap_or_else(|| new_row(tx, agent, TriggerConfig::default(), true));
        let old = std::mem::replace(&mut trigger.config, wanted);
        if old != trigger.config {
            save(tx, &trigger, old.schedule.as_ref())?;
        }
    }
    Ok(())
}
