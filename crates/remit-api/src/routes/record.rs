//! The record: specs, logs, receipts, and erasure.

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use remit_core::{
    event::{Event, EventPage},
    id::TaskId,
    receipt::Receipt,
    spec::RunSpec,
    task::Erasure,
};
use remit_runtime::{LogOf, Remit};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::Routes;
use crate::{
    extract::{Id, Listing, Named, PageQuery, Query, Who},
    failure::Reply,
    stream::{Given, page_or_stream},
};

pub(super) fn routes() -> Routes {
    routes!(get_spec, list_task_events, list_agent_events, get_receipt, get_receipt_key, erase_task, erase_memory)
}

#[derive(Serialize, ToSchema)]
struct ReceiptKey {
    /// Ed25519, in hex.
    public_key: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct MemoryQuery {
    /// A `memory_key`. Without one, the agent's shared memory.
    key: Option<String>,
}

/// Read the frozen spec
#[utoipa::path(get, path = "/v1/tasks/{task}/spec", tag = "record", params(("task" = String, Path)), responses((status = 200, body = RunSpec)))]
async fn get_spec(State(remit): State<Remit>, Who(who): Who, Id(task): Id<TaskId>) -> Reply<Json<Value>> {
    Ok(Json(remit.spec(&who, task).await?))
}

/// Read or watch a task's log, by `task_seq`
#[utoipa::path(get, path = "/v1/tasks/{task}/events", tag = "record",
    params(("task" = String, Path), PageQuery, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((EventPage = "application/json"), (Event = "text/event-stream")))))]
async fn list_task_events(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(task): Id<TaskId>,
    Listing(paging, _): Listing,
    Query(given): Query<Given>,
    headers: HeaderMap,
) -> Reply<Response> {
    page_or_stream(&remit, &who, LogOf::Task(task), &headers, paging, given).await
}

/// Read or watch an agent's log, by `seq`
#[utoipa::path(get, path = "/v1/agents/{agent}/events", tag = "record",
    params(("agent" = String, Path), PageQuery, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, content((EventPage = "application/json"), (Event = "text/event-stream")))))]
async fn list_agent_events(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, _): Listing,
    Query(given): Query<Given>,
    headers: HeaderMap,
) -> Reply<Response> {
    page_or_stream(&remit, &who, LogOf::Agent(remit.agent_id(&who, agent).await?), &headers, paging, given).await
}

/// Export a signed receipt
#[utoipa::path(get, path = "/v1/tasks/{task}/receipt", tag = "record", params(("task" = String, Path)), responses((status = 200, body = Receipt)))]
async fn get_receipt(State(remit): State<Remit>, Who(who): Who, Id(task): Id<TaskId>) -> Reply<Json<Receipt>> {
    Ok(Json(remit.receipt(&who, task).await?))
}

/// Read the key that verifies receipts
#[utoipa::path(get, path = "/v1/receipt-key", tag = "record", responses((status = 200, body = ReceiptKey)))]
async fn get_receipt_key(State(remit): State<Remit>, Who(who): Who) -> Reply<Json<ReceiptKey>> {
    Ok(Json(ReceiptKey { public_key: remit.public_key(&who)? }))
}

/// Erase an ended task's content
#[utoipa::path(delete, path = "/v1/tasks/{task}/content", tag = "record", params(("task" = String, Path)), responses((status = 200, body = Erasure)))]
async fn erase_task(State(remit): State<Remit>, Who(who): Who, Id(task): Id<TaskId>) -> Reply<Json<Erasure>> {
    Ok(Json(remit.erase(&who, task).await?))
}

/// Empty one of an agent's memories
#[utoipa::path(delete, path = "/v1/agents/{agent}/memory", tag = "record", params(("agent" = String, Path), MemoryQuery),
    responses((status = 200, body = Erasure)))]
async fn erase_memory(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Query(query): Query<MemoryQuery>,
) -> Reply<Json<Erasure>> {
    Ok(Json(remit.forget(&who, agent, query.key).await?))
}
