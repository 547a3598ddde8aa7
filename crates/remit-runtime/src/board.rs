//! The board's three loops: claiming queued tasks, waking those whose time has come, and recovering the dead's.
//!
//! Each sleeps until a signal or a known time, so a server with nothing due does no work.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use remit_core::{
    Result,
    id::{AgentId, OrgId, ProcessId, TaskId},
};
use remit_store::Tx;

use crate::{
    Duty, Remit, driver, lock,
    retry::sleep_for,
    state::{approvals, client, status},
};

const BATCH: u32 = 256;

impl Remit {
    pub(crate) fn start_board(&self) {
        self.repeat("claiming tasks", |remit, after_failure| async move {
            if after_failure {
                remit.release_undriven().await?;
            }
            remit.claim_expected().await?;
            while remit.claim().await? {}
            remit.hub.board.notified().await;
            Ok(())
        });
        self.repeat("waking tasks", |remit, _| async move {
            sleep_for(remit.wake_due().await?, &remit.hub.timers).await;
            Ok(())
        });
        self.repeat("recovering tasks", |remit, after_failure| async move {
            if !after_failure {
                remit.hub.departures.notified().await;
            }
            remit.recover().await
        });
    }

    /// How many more tasks this process may take at once.
    fn room(&self) -> u32 {
        self.config.max_running_tasks.saturating_sub(self.hub.running()).min(BATCH as usize) as u32
    }

    /// No survey can see a task that is still being stored. Its agent is served first only if none waits for room.
    async fn claim_expected(&self) -> Result<bool> {
        let expected = lock(&self.hub.expected).take().filter(|_| !self.hub.is_crowded() && self.room() > 0);
        self.serve(Vec::from_iter(expected), 1).await
    }

    /// Shares the free room among the agents that have waited longest.
    async fn claim(&self) -> Result<bool> {
        let (me, serves, room) = (self.store.process, self.duty == Duty::Serve, self.room());
        let agents = self.store.survey(move |survey| survey.ready_agents(me, serves, room.max(1))).await?;
        self.hub.crowded.store(room == 0 && !agents.is_empty(), Ordering::Relaxed);
        if room == 0 || agents.is_empty() {
            return Ok(false);
        }
        let share = room / agents.len() as u32;
        self.serve(agents, share).await
    }

    /// Claims and drives up to `share` tasks of each agent. Says whether there were any.
    async fn serve(&self, agents: Vec<(OrgId, AgentId)>, share: u32) -> Result<bool> {
        let (me, serves) = (self.store.process, self.duty == Duty::Serve);
        let claims = agents.into_iter().map(async |(org, agent)| {
            let claimed = self.store.write(org, move |tx| claim_from(tx, agent, me, serves, share)).await?;
            for &(task, lease) in &claimed {
                self.drivers.spawn(driver::drive_root(self.clone(), org, task, lease, self.hub.drive(task)));
            }
            Ok(!claimed.is_empty())
        });
        join_all(claims).await.into_iter().try_fold(false, |any, claimed: Result<bool>| Ok(any | claimed?))
    }

    /// A claim whose commit was in doubt may have left a task in our name with no driver.
    async fn release_undriven(&self) -> Result<()> {
        let me = self.store.process;
        let owned = self.store.survey(move |survey| survey.owned_by(me)).await?;
        for (org, task) in owned.into_iter().filter(|(_, task)| !self.hub.is_driving(*task)) {
            let release = move |tx: &mut Tx| {
                let row = tx.task(task)?;
                if row.parent.is_none() && row.lease.owner == Some(me) { status::release(tx, task) } else { Ok(()) }
            };
            self.store.write(org, release).await?;
        }
        Ok(())
    }

    /// Wakes what is due, and returns how long it is until the next.
    async fn wake_due(&self) -> Result<Option<Duration>> {
        let waking = self.store.survey(|survey| survey.waking(BATCH)).await?;
        let now = Timestamp::now();
        let due = waking.iter().take_while(|(at, ..)| *at <= now);
        try_join_all(due.map(|&(_, org, task)| self.store.write(org, move |tx| wake(tx, task)))).await?;
        Ok(waking.first().map(|(at, ..)| at.duration_since(now).try_into().unwrap_or_default()))
    }

    /// Takes over the tasks of processes that have died.
    pub(crate) async fn recover(&self) -> Result<()> {
        for dead in self.store.departed().await? {
            let owned: Vec<(OrgId, TaskId)> = self.store.survey(move |survey| survey.owned_by(dead)).await?;
            try_join_all(owned.into_iter().map(|(org, task)| self.store.write(org, move |tx| disown(tx, task, dead))))
                .await?;
        }
        Ok(())
    }
}

fn claim_from(tx: &mut Tx, agent: AgentId, me: ProcessId, serves: bool, share: u32) -> Result<Vec<(TaskId, u64)>> {
    let row = tx.agent(agent)?;
    let free = row.concurrency.saturating_sub(row.board.running);
    let (queued, mut claimed) = (tx.queued(agent, me, serves, free.min(share))?, Vec::new());
    // Once it is served, it goes to the back of the line of agents.
    tx.agent(agent)?.ready_at.take_if(|_| !queued.is_empty());
    for task in queued {
        claimed.extend(status::claim(tx, task, me)?.map(|lease| (task, lease)));
    }
    Ok(claimed)
}

fn wake(tx: &mut Tx, task: TaskId) -> Result<()> {
    approvals::expire_due(tx, task)?;
    client::expire_due(tx, task)?;
    let now = tx.now;
    let times = &mut tx.task(task)?.times;
    if times.resume_at.take_if(|at| *at <= now).is_some() {
        times.queued_at = Some(now);
        status::wake(tx, task, "period_turned")?;
    }
    Ok(())
}

fn disown(tx: &mut Tx, task: TaskId, dead: ProcessId) -> Result<()> {
    let lease = &mut tx.task(task)?.lease;
    if lease.owner != Some(dead) {
        return Ok(());
    }
    (lease.owner, lease.pinned) = (None, false);
    status::release(tx, task)
}
