//! The admin plane's levers.

use axum::{Json, extract::State, http::StatusCode, response::Response};
use remit_core::{
    identity::{Org, Token},
    operation::{NewStop, OrgLimitsChange, Rescue, Rotated, Switch},
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{Admin, Body, Named},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(
        set_org_limits,
        rescue_member,
        get_stop,
        stop_everything,
        resume_everything,
        rotate_sealing_key,
        get_metrics
    )
}

/// Change an organisation's rate limit and quotas
#[utoipa::path(patch, path = "/v1/admin/orgs/{org}/limits", tag = "admin", params(("org" = String, Path)),
    request_body = OrgLimitsChange, responses((status = 200, body = Org)))]
async fn set_org_limits(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Named(org): Named,
    Body(change): Body<OrgLimitsChange>,
) -> Reply<Json<Org>> {
    Ok(Json(remit.set_limits(&who, org, change).await?))
}

/// Make a token for a member who has lost theirs
#[utoipa::path(post, path = "/v1/admin/orgs/{org}/tokens", tag = "admin", params(("org" = String, Path)),
    request_body = Rescue, responses((status = 201, body = Token)))]
async fn rescue_member(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Named(org): Named,
    Body(rescue): Body<Rescue>,
) -> Reply<(StatusCode, Json<Token>)> {
    Ok((StatusCode::CREATED, Json(remit.rescue(&who, org, rescue).await?)))
}

/// Whether everything is stopped
#[utoipa::path(get, path = "/v1/admin/stop", tag = "admin", responses((status = 200, body = Switch)))]
async fn get_stop(State(remit): State<Remit>, Admin(who): Admin) -> Reply<Json<Switch>> {
    Ok(Json(remit.switch(&who).await?))
}

/// Cut off every call in flight, and run no task until resumed
#[utoipa::path(post, path = "/v1/admin/stop", tag = "admin", request_body = NewStop, responses((status = 200, body = Switch)))]
async fn stop_everything(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Body(new): Body<NewStop>,
) -> Reply<Json<Switch>> {
    Ok(Json(remit.stop_everything(&who, new).await?))
}

/// Run tasks again
#[utoipa::path(delete, path = "/v1/admin/stop", tag = "admin", responses((status = 200, body = Switch)))]
async fn resume_everything(State(remit): State<Remit>, Admin(who): Admin) -> Reply<Json<Switch>> {
    Ok(Json(remit.resume_everything(&who).await?))
}

/// Seal the keyring under a new sealing key
#[utoipa::path(post, path = "/v1/admin/sealing_key/rotate", tag = "admin", responses((status = 200, body = Rotated)))]
async fn rotate_sealing_key(State(remit): State<Remit>, Admin(who): Admin) -> Reply<Json<Rotated>> {
    Ok(Json(remit.rotate_sealing_key(&who).await?))
}

/// This process's metrics, for Prometheus
#[utoipa::path(get, path = "/v1/admin/metrics", tag = "admin", responses((status = 200, body = String)))]
async fn get_metrics(remit: State<Remit>, _: Admin) -> Response {
    crate::metrics::serve(remit).await
}
