//! Starting a new task from any turn of another.

use remit_core::{
    Error, Result,
    id::TaskId,
    identity::Right,
    input,
    spec::RunSpec,
    task::{Fork, NewTask, Source, Task},
    transcript::Entry,
};
use remit_store::{Content, Slot, Tx};

use crate::{
    Caller, Remit,
    door::{Door, ForkPoint},
};

/// How many contents are read at a time.
const STRETCH: u32 = 64;

impl Remit {
    /// The fork has the agent's current revision, and no more trust or room than its origin had.
    pub async fn fork(&self, caller: &Caller, task: TaskId, fork: Fork, header_key: Option<&str>) -> Result<Task> {
        let org = caller.may(Right::Run)?;
        let (spec, point) =
            self.read(caller, move |tx| Ok((tx.spec::<RunSpec>(task)?, locate(tx, task, fork.turn)?))).await?;
        let door = Door {
            fork: Some(point),
            trust: spec.trust,
            member: caller.member,
            header_key: header_key.map(|key| self.header_key(caller, key)).transpose()?,
            ..Door::new(org, &spec.agent_id.to_string(), Source::Api, caller.author.clone())
        };
        let new = NewTask {
            text: fork.text,
            mode: spec.mode,
            window: Some(spec.window),
            budget: spec.budget,
            autonomous: spec.autonomous,
            continues: Some(task),
            metadata: spec.metadata,
            output_schema: spec.output_schema,
            ..NewTask::default()
        };
        self.create_task(if caller.member.is_some() { door.with_shared_memory() } else { door }, new).await
    }
}

fn locate(tx: &mut Tx, task: TaskId, asked: Option<u64>) -> Result<ForkPoint> {
    tx.key(task)?;
    let row = tx.task(task)?.clone();
    if row.parent.is_some() {
        return Err(Error::conflict(format!("a child works in the files of its root; fork {}", row.root_id)));
    }
    // A turn's checkpoint is taken during the next model call, and before the task is put down.
    let midway = row.is_running() || row.progress.turn.is_some();
    let whole = row.used.turns.saturating_sub(midway.into());
    let turn = asked.unwrap_or(whole);
    if turn == row.used.turns && turn > whole {
        return Err(Error::conflict(format!("turn {turn} is not over; the task can be forked up to turn {whole}")));
    }
    input::in_range("turn", turn, 0..=whole)?;
    // The last slot of each turn so far. What follows the turn that is asked for is not read.
    let (mut ends, mut next) = (vec![row.transcript.text], Some(row.transcript.text));
    while let Some(first) = next.filter(|_| ends.len() as u64 <= turn) {
        let contents = tx.contents(task, first, Slot::MAX, STRETCH)?;
        next = contents.last().map(|(slot, _)| slot + 1);
        ends.extend(contents.into_iter().filter_map(|(slot, content)| match content {
            Content::Entry(Entry::Assistant(reply)) => Some(slot + reply.calls.len() as Slot),
            Content::Summary(_) => Some(slot),
            _ => None,
        }));
    }
    Ok(ForkPoint { asked, turn, slot: ends[(turn as usize).min(ends.len() - 1)] })
}
