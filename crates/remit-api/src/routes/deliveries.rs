//! Deliveries and their attempts.

use axum::{Json, extract::State};
use remit_core::{
    delivery::{Delivery, DeliveryStatus},
    id::{AgentId, DeliveryId, TaskId, TriggerId},
    page::Page,
    trigger::Shown,
};
use remit_runtime::{DeliveryFilter, Remit};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{Id, Listing, Named, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(list_deliveries, get_delivery, resend_delivery, rotate_signing_secret)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    status: Option<DeliveryStatus>,
    agent_id: Option<AgentId>,
    trigger_id: Option<TriggerId>,
    task_id: Option<TaskId>,
}

/// List deliveries with their attempts, newest first
#[utoipa::path(get, path = "/v1/deliveries", tag = "deliveries", params(PageQuery, Filter), responses((status = 200, body = Page<Delivery>)))]
async fn list_deliveries(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, Filter { status, agent_id, trigger_id, task_id }): Listing<Filter>,
) -> Reply<Json<Page<Delivery>>> {
    let filter = DeliveryFilter { status, agent: agent_id, trigger: trigger_id, task: task_id };
    Ok(Json(remit.deliveries(&who, filter, paging).await?))
}

/// Read a delivery
#[utoipa::path(get, path = "/v1/deliveries/{delivery}", tag = "deliveries", params(("delivery" = String, Path)), responses((status = 200, body = Delivery)))]
async fn get_delivery(State(remit): State<Remit>, Who(who): Who, Id(id): Id<DeliveryId>) -> Reply<Json<Delivery>> {
    Ok(Json(remit.delivery(&who, id).await?))
}

/// Send a delivery again
#[utoipa::path(post, path = "/v1/deliveries/{delivery}/resend", tag = "deliveries", params(("delivery" = String, Path)), responses((status = 200, body = Delivery)))]
async fn resend_delivery(State(remit): State<Remit>, Who(who): Who, Id(id): Id<DeliveryId>) -> Reply<Json<Delivery>> {
    Ok(Json(remit.resend(&who, id).await?))
}

/// Replace the secret that signs an agent's deliveries
///
/// The old one signs too for a day.
#[utoipa::path(post, path = "/v1/agents/{agent}/signing_secret", tag = "deliveries", params(("agent" = String, Path)), responses((status = 200, body = Shown)))]
async fn rotate_signing_secret(State(remit): State<Remit>, Who(who): Who, Named(agent): Named) -> Reply<Json<Shown>> {
    Ok(Json(remit.rotate_signing_secret(&who, agent).await?))
}
