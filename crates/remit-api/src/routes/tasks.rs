//! Sending tasks, reading them, and talking to them.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use remit_core::{
    Error,
    client_tool::ToolResults,
    event::Event,
    id::{AgentId, TaskId},
    input,
    page::Page,
    task::{Cancel, CheckCommand, CheckResult, Message, NewTask, Status, Task},
};
use remit_runtime::{LogOf, Remit, TaskFilter, TranscriptEntry};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{self, Body, Id, Listing, MAX_BODY_WITH_FILES, Named, PageQuery, Query, Who},
    failure::Reply,
    idempotency, stream,
};

pub(super) fn routes() -> Routes {
    routes!(
        send_task,
        list_agent_tasks,
        list_tasks,
        get_task,
        get_transcript,
        get_diff,
        check_task,
        reply_task,
        post_tool_results,
        steer_task,
        cancel_task
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    status: Option<Status>,
    parent_id: Option<TaskId>,
    #[serde(flatten)]
    #[param(ignore)]
    rest: BTreeMap<String, String>,
}

impl Filter {
    fn of(self, agent: Option<AgentId>) -> Reply<TaskFilter> {
        input::at_most("metadata", self.rest.len(), 4, "filters")?;
        let metadata = self.rest.into_iter().map(|(key, value)| match key.strip_prefix("metadata.") {
            Some(name) => Ok((name.to_owned(), value)),
            None => Err(Error::invalid(&key, "is not a filter; use status, parent_id or metadata.KEY")),
        });
        Ok(TaskFilter {
            agent,
            parent: self.parent_id,
            status: self.status,
            policy: None,
            metadata: metadata.collect::<Result<_, _>>()?,
        })
    }
}

/// Send a task
///
/// 202 means that it is durably queued. With `Accept: text/event-stream`, the answer is the task's stream.
#[utoipa::path(post, path = "/v1/agents/{agent}/tasks", tag = "tasks", request_body = NewTask,
    params(("agent" = String, Path), ("Idempotency-Key" = Option<String>, Header)),
    responses((status = 202, body = Task), (status = 200, body = Event, content_type = "text/event-stream")))]
async fn send_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    headers: HeaderMap,
    Body(new): Body<NewTask, MAX_BODY_WITH_FILES>,
) -> Reply<Response> {
    // Read first, so that a bad header creates no task.
    let after = stream::wanted(&headers).then(|| stream::start(&headers, 0)).transpose()?;
    let task = remit.send_task(&who, &agent, new, extract::text(&headers, idempotency::HEADER)?).await?;
    let names = [("location", format!("/v1/tasks/{}", task.id)), ("remit-task-id", task.id.to_string())];
    if let Some(after) = after {
        return Ok((names, stream::stream(&remit, &who, LogOf::Task(task.id), after).await?).into_response());
    }
    Ok((StatusCode::ACCEPTED, names, Json(task)).into_response())
}

/// List an agent's tasks, newest first
///
/// `metadata.KEY=VALUE` filters by metadata.
#[utoipa::path(get, path = "/v1/agents/{agent}/tasks", tag = "tasks", params(("agent" = String, Path), PageQuery, Filter),
    responses((status = 200, body = Page<Task>)))]
async fn list_agent_tasks(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Task>>> {
    let filter = filter.of(Some(remit.agent_id(&who, agent).await?))?;
    Ok(Json(remit.tasks(&who, filter, paging).await?))
}

/// List every agent's tasks, newest first
#[utoipa::path(get, path = "/v1/tasks", tag = "tasks", params(PageQuery, Filter), responses((status = 200, body = Page<Task>)))]
async fn list_tasks(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Task>>> {
    Ok(Json(remit.tasks(&who, filter.of(None)?, paging).await?))
}

/// Read a task
#[utoipa::path(get, path = "/v1/tasks/{task}", tag = "tasks", params(("task" = String, Path)), responses((status = 200, body = Task)))]
async fn get_task(State(remit): State<Remit>, Who(who): Who, Id(task): Id<TaskId>) -> Reply<Json<Task>> {
    Ok(Json(remit.task(&who, task).await?))
}

/// Read what was said
#[utoipa::path(get, path = "/v1/tasks/{task}/transcript", tag = "tasks", params(("task" = String, Path), PageQuery),
    responses((status = 200, body = Page<TranscriptEntry>)))]
async fn get_transcript(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<TranscriptEntry>>> {
    Ok(Json(remit.transcript(&who, task, paging).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DiffQuery {
    /// Start from the files that this earlier task left, in place of the snapshot that both have.
    since: Option<TaskId>,
}

/// Read the changes, as a patch that `git apply` takes
#[utoipa::path(get, path = "/v1/tasks/{task}/diff", tag = "tasks", params(("task" = String, Path), DiffQuery),
    responses((status = 200, body = String, content_type = "text/x-diff")))]
async fn get_diff(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Query(query): Query<DiffQuery>,
) -> Reply<Response> {
    let headers = [(header::CONTENT_TYPE, "text/x-diff; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let patch = match query.since {
        Some(earlier) => remit.diff_since(&who, task, earlier).await?,
        None => remit.diff(&who, task).await?,
    };
    Ok((headers, patch).into_response())
}

/// Run a command on a copy of an ended task's files
#[utoipa::path(post, path = "/v1/tasks/{task}/check", tag = "tasks", params(("task" = String, Path)),
    request_body = CheckCommand, responses((status = 200, body = CheckResult)))]
async fn check_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Body(command): Body<CheckCommand>,
) -> Reply<Json<CheckResult>> {
    Ok(Json(remit.check(&who, task, command).await?))
}

/// Answer a task's question
#[utoipa::path(post, path = "/v1/tasks/{task}/reply", tag = "tasks", params(("task" = String, Path)),
    request_body = Message, responses((status = 200, body = Task)))]
async fn reply_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Body(message): Body<Message, MAX_BODY_WITH_FILES>,
) -> Reply<Json<Task>> {
    Ok(Json(remit.reply(&who, task, message).await?))
}

/// Give the results of client calls
#[utoipa::path(post, path = "/v1/tasks/{task}/tool_results", tag = "tasks", params(("task" = String, Path)),
    request_body = ToolResults, responses((status = 200, body = Task)))]
async fn post_tool_results(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Body(results): Body<ToolResults, MAX_BODY_WITH_FILES>,
) -> Reply<Json<Task>> {
    Ok(Json(remit.post_tool_results(&who, task, results).await?))
}

/// Tell a task something at its next turn
#[utoipa::path(post, path = "/v1/tasks/{task}/steer", tag = "tasks", params(("task" = String, Path)),
    request_body = Message, responses((status = 200, body = Task)))]
async fn steer_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Body(message): Body<Message, MAX_BODY_WITH_FILES>,
) -> Reply<Json<Task>> {
    Ok(Json(remit.steer(&who, task, message).await?))
}

/// Cancel a task and its children
#[utoipa::path(post, path = "/v1/tasks/{task}/cancel", tag = "tasks", params(("task" = String, Path)),
    request_body = Cancel, responses((status = 200, body = Task)))]
async fn cancel_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Body(cancel): Body<Cancel>,
) -> Reply<Json<Task>> {
    Ok(Json(remit.cancel(&who, task, cancel).await?))
}
