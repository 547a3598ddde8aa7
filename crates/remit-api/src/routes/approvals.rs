//! Approvals.

use axum::{Json, extract::State};
use remit_core::{
    approval::{Approval, ApprovalStatus, Decide},
    id::{AgentId, ApprovalId, TaskId},
    page::Page,
};
use remit_runtime::{ApprovalFilter, Remit};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{Body, Id, Listing, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(list_approvals, get_approval, decide_approval)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    status: Option<ApprovalStatus>,
    agent_id: Option<AgentId>,
    /// A root task stands for its children too.
    task_id: Option<TaskId>,
}

/// List approvals, newest first
#[utoipa::path(get, path = "/v1/approvals", tag = "approvals", params(PageQuery, Filter), responses((status = 200, body = Page<Approval>)))]
async fn list_approvals(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Approval>>> {
    let filter =
        ApprovalFilter { status: filter.status, agent: filter.agent_id, task: filter.task_id, oldest_first: false };
    Ok(Json(remit.approvals(&who, filter, paging).await?))
}

/// Read an approval
#[utoipa::path(get, path = "/v1/approvals/{approval}", tag = "approvals", params(("approval" = String, Path)), responses((status = 200, body = Approval)))]
async fn get_approval(State(remit): State<Remit>, Who(who): Who, Id(id): Id<ApprovalId>) -> Reply<Json<Approval>> {
    Ok(Json(remit.approval(&who, id).await?))
}

/// Decide an approval
///
/// The first decision stands. Repeating it changes nothing, and any other is a 409.
#[utoipa::path(post, path = "/v1/approvals/{approval}/decision", tag = "approvals", params(("approval" = String, Path)),
    request_body = Decide, responses((status = 200, body = Approval)))]
async fn decide_approval(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(id): Id<ApprovalId>,
    Body(decide): Body<Decide>,
) -> Reply<Json<Approval>> {
    Ok(Json(remit.decide(&who, id, decide).await?))
}
