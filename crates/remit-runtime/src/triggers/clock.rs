//! Firing schedules. One transaction puts the fires that are due on record as waiting, and a second gives all that
//! wait one task. Whatever comes between the two, a crash or a long outage, only adds to those that wait.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Result,
    error::Doing,
    id::{OrgId, TriggerId},
    task::Source,
    trigger::{Fire, FireOutcome, Overlap},
};
use remit_store::{TriggerRow, Tx, mint};
use tokio::sync::Semaphore;

use super::{adopt, door, order, overtaken, unfinished, was_overtaken};
use crate::{Remit, retry::sleep_for, state::triggers::rearm};

const BATCH: u32 = 128;
/// Tasks being made at once. Each may have a repository to fetch.
const AT_ONCE: usize = 256;
/// Fires that one transaction records.
const CATCH_UP: usize = 1000;
/// A fire is missed if it had a reason to wait, or its task is not made within this.
const GRACE: SignedDuration = SignedDuration::from_mins(1);
/// The wait before a task that did not come to exist is tried again. It doubles, up to about three quarters of an hour.
const RETRY: SignedDuration = SignedDuration::from_secs(10);

/// Waiting fires whose task can be made now.
struct Ready {
    trigger: TriggerRow,
    last: Fire,
    count: u64,
}

impl Remit {
    pub(crate) fn start_clocks(&self) {
        let room = Arc::new(Semaphore::new(AT_ONCE));
        self.repeat("firing schedules", move |remit, _| {
            let room = room.clone();
            async move {
                let wait = remit.fire_due(&room).await?;
                sleep_for(wait, &remit.hub.clocks).await;
                Ok(())
            }
        });
    }

    /// Starts on what is due, and returns how long it is until the next.
    async fn fire_due(&self, room: &Arc<Semaphore>) -> Result<Option<Duration>> {
        let clocks = self.store.survey(|survey| survey.clocks(BATCH)).await?;
        let now = Timestamp::now();
        let wait = clocks.first().map(|(at, ..)| at.duration_since(now).try_into().unwrap_or_default());
        let due = clocks.into_iter().take_while(|(at, ..)| *at <= now).map(async |(_, org, trigger, subject)| {
            let place = room.clone().acquire_owned().await.doing("waiting for room")?;
            if let Some(ready) = self.store.write(org, move |tx| tick(tx, trigger, &subject)).await? {
                let remit = self.clone();
                tokio::spawn(async move {
                    remit.start_fires(org, ready).await;
                    drop(place);
                });
            }
            Ok(())
        });
        join_all(due).await.into_iter().collect::<Result<()>>().map(|()| wait)
    }

    async fn start_fires(&self, org: OrgId, Ready { trigger, last, count }: Ready) {
        let (fire, overlap) = (last.id, overlap(&trigger));
        let missed = count - u64::from(last.reason.is_none() && Timestamp::now() < last.at + GRACE);
        let create = async {
            let mut new = order(&trigger, &last.subject, last.at, Default::default())?;
            if missed > 0 {
                let times = if missed == 1 { "once".to_owned() } else { format!("{missed} times") };
                new.text += &format!(
                    "\n\n(This schedule was due {times} when no task could start. This one task stands for all of that.)"
                );
            }
            let record = move |tx: &mut Tx, task| {
                let open = tx.open_tasks(last.trigger_id, Some(&last.subject))?;
                let held = !open.is_empty() && matches!(overlap, Overlap::Collapse | Overlap::Skip);
                if held || tx.count_waiting(&last)? != count {
                    return Err(overtaken());
                }
                tx.run_waiting(&last, task)?;
                tx.task(task)?.missed_fires = missed;
                rearm(tx, last.trigger_id, &last.subject)?;
                adopt(tx, &last, task, None, if overlap == Overlap::Replace { open } else { Vec::new() })
            };
            self.create_task(door(org, &trigger, Source::Schedule, record).with_shared_memory(), new).await
        };
        if let Some(error) = create.await.err().filter(|error| !was_overtaken(error)) {
            tracing::warn!(%error, trigger = %trigger.id, "a schedule could not start its task, and will try again");
            let _ = self.store.write(org, move |tx| tx.explain_wait(fire, &error.message)).await;
        }
    }
}

fn overlap(trigger: &TriggerRow) -> Overlap {
    trigger.config.overlap.unwrap_or(Overlap::Collapse)
}

/// Records the fires that have come due. If their task is to be made, other processes leave the clock alone a while.
fn tick(tx: &mut Tx, id: TriggerId, subject: &str) -> Result<Option<Ready>> {
    let now = tx.now;
    let Some(mut clock) = tx.clocks(id, Some(subject))?.pop().filter(|clock| clock.due_at <= now) else {
        return Ok(None);
    };
    let trigger = tx.trigger(id)?;
    let timetable = trigger.config.schedule.as_ref().map(|schedule| schedule.read("")).transpose()?;
    let earlier = tx.open_tasks(id, Some(subject))?.pop().map(unfinished);
    let held = earlier.filter(|_| matches!(overlap(&trigger), Overlap::Collapse | Overlap::Skip));
    for _ in 0..CATCH_UP {
        if clock.next_at > now {
            break;
        }
        let (subject, at, outcome, reason) = (subject.to_owned(), clock.next_at, FireOutcome::Waiting, held.clone());
        tx.add_fire(&Fire { id: mint(), trigger_id: id, subject, at, outcome, task_id: None, reason }, None)?;
        clock.next_at = timetable.as_ref().and_then(|timetable| timetable.next(at)).unwrap_or(Timestamp::MAX);
    }
    clock.due_at = clock.next_at;
    let mut ready = None;
    match held {
        Some(reason) if overlap(&trigger) == Overlap::Skip => tx.skip_waiting(id, subject, &reason)?,
        None if clock.next_at > now => {
            if let Some(last) = tx.last_waiting(id, subject)? {
                clock.due_at = clock.next_at.min(now + RETRY * (1 << clock.tries.min(8)));
                clock.tries += 1;
                ready = Some(Ready { count: tx.count_waiting(&last)?, trigger, last });
            }
        }
        _ => {}
    }
    tx.save_clock(clock).map(|()| ready)
}
