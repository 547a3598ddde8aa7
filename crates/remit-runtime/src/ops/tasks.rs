//! Sending tasks and reading them back.

use remit_core::{
    Result,
    id::TaskId,
    identity::Right,
    page::{Page, Paging},
    task::{NewTask, Source, Task},
    transcript::Entry,
};
use remit_store::{Content, TaskFilter, Tx};
use serde::Serialize;
use serde_json::Value;

use super::{fill, fill_page};
use crate::{
    Caller, Remit,
    caller::Reader,
    door::Door,
    state::{transcript, view},
};

#[derive(Serialize, utoipa::ToSchema)]
pub struct TranscriptEntry {
    /// From 1.
    pub position: u64,
    #[serde(flatten)]
    pub entry: Entry,
}

impl Remit {
    /// Returns once the task is durably queued. `header_key` is the `Idempotency-Key` header.
    pub async fn send_task(
        &self,
        caller: &Caller,
        agent: &str,
        new: NewTask,
        header_key: Option<&str>,
    ) -> Result<Task> {
        if new.workspace.as_ref().is_some_and(|workspace| workspace.runs_code()) {
            caller.may(Right::Manage).map_err(|refusal| refusal.with("field", "workspace"))?;
        }
        let mut door = Door::new(caller.may(Right::Run)?, agent, Source::Api, caller.author.clone());
        door.member = caller.member;
        door.header_key = header_key.map(|key| self.header_key(caller, key)).transpose()?;
        let task =
            self.create_task(if caller.member.is_some() { door.with_shared_memory() } else { door }, new).await?;
        // An idempotency key can bring back a task that someone else sent.
        Ok(shown(task, caller.reader()))
    }

    pub async fn task(&self, caller: &Caller, task: TaskId) -> Result<Task> {
        let caller = &self.watcher_of(caller, task).await?;
        Ok(shown(self.read(caller, move |tx| view::task(tx, task)).await?, caller.reader()))
    }

    /// The newest first.
    pub async fn tasks(&self, caller: &Caller, filter: TaskFilter, paging: Paging) -> Result<Page<Task>> {
        let reader = caller.reader();
        let list = move |tx: &mut Tx| {
            let page = tx.tasks(&filter, &paging)?;
            fill_page(
                page,
                |task: &Task| task.id.to_string(),
                |row| {
                    let task = shown(view::task_row(tx, row)?, reader);
                    let size = [&task.text, &task.result].into_iter().flatten().map(String::len).sum();
                    Ok((task, size))
                },
            )
        };
        self.read(caller, list).await
    }

    /// The spec exactly as it was frozen and hashed.
    pub async fn spec(&self, caller: &Caller, task: TaskId) -> Result<Value> {
        self.read(caller, move |tx| tx.spec(task)).await
    }

    /// Everything that was said, with what summaries have since replaced.
    pub async fn transcript(&self, caller: &Caller, task: TaskId, paging: Paging) -> Result<Page<TranscriptEntry>> {
        let reader = caller.reader();
        let list = move |tx: &mut Tx| {
            tx.task(task)?;
            reader.check(tx, task)?;
            let contents = tx.contents(task, paging.position()? as i64, i64::MAX, paging.limit + 1)?;
            let page = Page::new(contents, paging.limit, |(slot, _)| (slot + 1).to_string());
            let (entries, cut) = fill(page.items, |(slot, content)| {
                let entry = match content {
                    Content::Summary(summary) => Some(Entry::user(summary)),
                    content => transcript::entry(tx, task, content)?.0.map(transcript::unsigned),
                };
                let size = serde_json::to_vec(&entry).map_or(0, |json| json.len());
                Ok(((slot as u64 + 1, entry), size))
            })?;
            let next_cursor =
                if cut { entries.last().map(|(position, _)| position.to_string()) } else { page.next_cursor };
            let items = entries
                .into_iter()
                .filter_map(|(position, entry)| Some(TranscriptEntry { position, entry: entry? }))
                .collect();
            Ok(Page { items, next_cursor })
        };
        self.read(caller, list).await
    }
}

/// The task without its content, unless the reader may have that.
pub(super) fn shown(task: Task, reader: Reader) -> Task {
    if reader.may_read(task.personal_to) {
        return task;
    }
    let (text, question, pending_tool_calls, result, result_json, error) = Default::default();
    Task { text, question, pending_tool_calls, result, result_json, error, ..task }
}
