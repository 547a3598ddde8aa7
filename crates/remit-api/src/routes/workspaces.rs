//! Named workspaces, uploads and forks.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use remit_core::{
    id::TaskId,
    page::Page,
    task::{Fork, Task},
    workspace::{MAX_UPLOAD, NamedWorkspace, NewWorkspace, Upload},
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{self, Body, Id, Listing, Named, PageQuery, Who},
    failure::Reply,
    idempotency,
};

pub(super) fn routes() -> Routes {
    routes!(create_workspace, list_workspaces, get_workspace, delete_workspace, create_upload, fork_task)
}

/// Create a named workspace
///
/// Its files persist between the tasks of agents whose `tools.sandbox` names it.
#[utoipa::path(post, path = "/v1/workspaces", tag = "workspaces", request_body = NewWorkspace,
    responses((status = 201, body = NamedWorkspace)))]
async fn create_workspace(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(new): Body<NewWorkspace>,
) -> Reply<(StatusCode, Json<NamedWorkspace>)> {
    Ok((StatusCode::CREATED, Json(remit.create_workspace(&who, new).await?)))
}

/// List named workspaces, newest first
#[utoipa::path(get, path = "/v1/workspaces", tag = "workspaces", params(PageQuery),
    responses((status = 200, body = Page<NamedWorkspace>)))]
async fn list_workspaces(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<NamedWorkspace>>> {
    Ok(Json(remit.named_workspaces(&who, paging).await?))
}

/// Read a named workspace
#[utoipa::path(get, path = "/v1/workspaces/{workspace}", tag = "workspaces", params(("workspace" = String, Path)),
    responses((status = 200, body = NamedWorkspace)))]
async fn get_workspace(State(remit): State<Remit>, Who(who): Who, Named(name): Named) -> Reply<Json<NamedWorkspace>> {
    Ok(Json(remit.workspace(&who, name).await?))
}

/// Delete a named workspace that no task holds
#[utoipa::path(delete, path = "/v1/workspaces/{workspace}", tag = "workspaces", params(("workspace" = String, Path)),
    responses((status = 200, body = NamedWorkspace)))]
async fn delete_workspace(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
) -> Reply<Json<NamedWorkspace>> {
    Ok(Json(remit.delete_workspace(&who, name).await?))
}

/// Upload a folder as a gzipped tar archive
///
/// For a day, a task can have it as `{"kind": "upload", "upload": ID}`. The same archive again has the same id.
#[utoipa::path(post, path = "/v1/uploads", tag = "workspaces",
    request_body(content = String, content_type = "application/gzip"), responses((status = 201, body = Upload)))]
async fn create_upload(
    State(remit): State<Remit>,
    Who(who): Who,
    body: axum::body::Body,
) -> Reply<(StatusCode, Json<Upload>)> {
    let archive = async { extract::read_body(body, MAX_UPLOAD).await.map_err(|failure| failure.0) };
    Ok((StatusCode::CREATED, Json(remit.upload(&who, archive).await?)))
}

/// Start a new task with the transcript and files of one turn
#[utoipa::path(post, path = "/v1/tasks/{task}/fork", tag = "tasks", request_body = Fork,
    params(("task" = String, Path), ("Idempotency-Key" = Option<String>, Header)),
    responses((status = 202, body = Task)))]
async fn fork_task(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    headers: HeaderMap,
    Body(fork): Body<Fork>,
) -> Reply<(StatusCode, Json<Task>)> {
    Ok((StatusCode::ACCEPTED, Json(remit.fork(&who, task, fork, extract::text(&headers, idempotency::HEADER)?).await?)))
}
