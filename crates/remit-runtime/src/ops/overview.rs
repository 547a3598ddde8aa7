//! Summaries whose cost does not grow with the number of tasks that have ended.

use std::collections::HashMap;

use remit_core::{
    Result,
    id::{AgentId, TaskId},
    task::Task,
};
use remit_store::Board;

use crate::{Caller, Remit, state::view};

impl Remit {
    /// The counts of each agent's unfinished tasks.
    pub async fn boards(&self, caller: &Caller, agents: Vec<AgentId>) -> Result<HashMap<AgentId, Board>> {
        self.read(caller, |tx| agents.into_iter().map(|id| Ok((id, tx.agent(id)?.board.clone()))).collect()).await
    }

    /// How many tasks wait for a person, counted as far as `most`.
    pub async fn unattended(&self, caller: &Caller, most: u32) -> Result<u32> {
        self.read(caller, move |tx| tx.count_unattended(most)).await
    }

    /// Deleted agents have names too.
    pub async fn agent_names(&self, caller: &Caller, agents: Vec<AgentId>) -> Result<HashMap<AgentId, String>> {
        self.read(caller, |tx| agents.into_iter().map(|id| Ok((id, tx.agent(id)?.name.clone()))).collect()).await
    }

    /// Up to `limit` root tasks that wait for an answer, the oldest first. Other people's personal tasks are left out.
    pub async fn questions(&self, caller: &Caller, limit: u32) -> Result<Vec<Task>> {
        let member = caller.member;
        self.read(caller, move |tx| tx.asking(member, limit)?.into_iter().map(|task| view::task(tx, task)).collect())
            .await
    }

    /// The position of a task's last event.
    pub async fn log_length(&self, caller: &Caller, task: TaskId) -> Result<u64> {
        self.read(caller, move |tx| Ok(tx.task(task)?.log.task_seq)).await
    }
}
