//! The files that an agent keeps across tasks.

use axum::{Json, extract::State, response::Response};
use remit_core::{page::Page, storage::StoredFile};
use remit_runtime::Remit;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Routes, deliverables::attachment};
use crate::{
    extract::{Listing, Named, PageQuery, Query, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(list_stored_files, get_stored_file, delete_stored_file)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Whose files. Without it, those that members' and schedules' tasks share.
    memory_key: Option<String>,
    prefix: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct File {
    key: String,
    memory_key: Option<String>,
}

/// List an agent's stored files, by key
#[utoipa::path(get, path = "/v1/agents/{agent}/storage", tag = "storage", params(("agent" = String, Path), PageQuery, Filter),
    responses((status = 200, body = Page<StoredFile>)))]
async fn list_stored_files(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, Filter { memory_key, prefix }): Listing<Filter>,
) -> Reply<Json<Page<StoredFile>>> {
    Ok(Json(remit.stored_files(&who, agent, memory_key, prefix.unwrap_or_default(), paging).await?))
}

/// Download a stored file
#[utoipa::path(get, path = "/v1/agents/{agent}/storage/file", tag = "storage", params(("agent" = String, Path), File),
    responses((status = 200, body = String, content_type = "application/octet-stream")))]
async fn get_stored_file(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Query(file): Query<File>,
) -> Reply<Response> {
    Ok(attachment(remit.stored_file(&who, agent, file.memory_key, file.key).await?))
}

/// Delete a stored file
#[utoipa::path(delete, path = "/v1/agents/{agent}/storage/file", tag = "storage", params(("agent" = String, Path), File),
    responses((status = 200, body = StoredFile)))]
async fn delete_stored_file(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Query(file): Query<File>,
) -> Reply<Json<StoredFile>> {
    Ok(Json(remit.delete_stored_file(&who, agent, file.memory_key, file.key).await?))
}
