//! Summaries whose cost does not grow with the number of tasks that have ended.

use std::collections::HashMap;

use remit_core::{
    Result,
    agent::AgentStatus,
    event::Event,
    id::{AgentId, TaskId},
    page::Paging,
    task::{BlockedReason, Task},
};
use remit_store::{Board, TaskFilter, Tx};

use super::tasks;
use crate::{Caller, Remit};

impl Remit {
    /// The counts of unfinished tasks, for each agent that has any.
    pub async fn boards(&self, caller: &Caller) -> Result<Vec<(AgentId, Board)>> {
        self.read(caller, boards).await
    }

    /// Deleted agents have names too.
    pub async fn agent_names(&self, caller: &Caller, agents: Vec<AgentId>) -> Result<HashMap<AgentId, String>> {
        self.read(caller, |tx| agents.into_iter().map(|id| Ok((id, tx.agent(id)?.name.clone()))).collect()).await
    }

    /// Up to `limit` root tasks that wait for an answer, the oldest first.
    pub async fn questions(&self, caller: &Caller, limit: usize) -> Result<Vec<Task>> {
        let reason = BlockedReason::NeedsInput;
        let find = move |tx: &mut Tx| {
            let mut found = Vec::new();
            for (agent, _) in boards(tx)?.into_iter().filter(|(_, board)| board.needs_input > 0) {
                let filter = TaskFilter { agent: Some(agent), status: Some(reason.status()), ..TaskFilter::default() };
                let mut paging = Paging { limit: 100, after: None };
                while found.len() < limit {
                    let page = tx.tasks(&filter, &paging)?;
                    let roots = page.items.iter().filter(|row| row.parent.is_none());
                    found.extend(roots.filter(|row| row.blocked_reason == Some(reason)).map(|row| row.id));
                    let Some(after) = page.next_cursor else { break };
                    paging.after = Some(after);
                }
            }
            found.sort();
            found.into_iter().take(limit).map(|task| tasks::view(tx, task)).collect()
        };
        self.read(caller, find).await
    }

    /// The position of a task's last event.
    pub async fn log_length(&self, caller: &Caller, task: TaskId) -> Result<u64> {
        self.read(caller, move |tx| Ok(tx.task(task)?.log.task_seq)).await
    }

    /// Every event of one kind in a task's ledger, without content.
    pub async fn facts(&self, caller: &Caller, task: TaskId, kind: &'static str) -> Result<Vec<Event>> {
        self.read(caller, move |tx| Ok(tx.events_of_kind(task, kind)?.into_iter().map(|row| row.event).collect())).await
    }
}

fn boards(tx: &mut Tx) -> Result<Vec<(AgentId, Board)>> {
    let mut boards = Vec::new();
    for status in [AgentStatus::Blocked, AgentStatus::Braked, AgentStatus::Running] {
        let rows = tx.agents(Some(status), &Paging { limit: u32::MAX - 1, after: None })?.items;
        boards.extend(rows.into_iter().map(|row| (row.id, row.board)));
    }
    Ok(boards)
}
