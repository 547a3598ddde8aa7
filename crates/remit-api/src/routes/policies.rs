//! Policies.

use axum::{Json, extract::State, http::StatusCode};
use remit_core::{
    page::Page,
    publication::{Check, Checked, NewPolicy, PolicyVersion, Replay, Replayed, Revert},
};
use remit_runtime::Remit;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{Body, Listing, Named, PageQuery, Query, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(publish_policy, list_policies, get_policy, list_policy_versions, revert_policy, check_policy, replay_policy)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct VersionQuery {
    /// By default, the latest.
    version: Option<u32>,
}

/// Publish a version
#[utoipa::path(post, path = "/v1/policies", tag = "policies", request_body = NewPolicy, responses((status = 201, body = PolicyVersion)))]
async fn publish_policy(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(new): Body<NewPolicy>,
) -> Reply<(StatusCode, Json<PolicyVersion>)> {
    Ok((StatusCode::CREATED, Json(remit.publish_policy(&who, new).await?)))
}

/// List the latest version of each policy
#[utoipa::path(get, path = "/v1/policies", tag = "policies", params(PageQuery), responses((status = 200, body = Page<PolicyVersion>)))]
async fn list_policies(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<PolicyVersion>>> {
    Ok(Json(remit.policies(&who, paging).await?))
}

/// Read a policy
#[utoipa::path(get, path = "/v1/policies/{name}", tag = "policies", params(("name" = String, Path), VersionQuery),
    responses((status = 200, body = PolicyVersion)))]
async fn get_policy(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Query(query): Query<VersionQuery>,
) -> Reply<Json<PolicyVersion>> {
    Ok(Json(remit.policy(&who, name, query.version).await?))
}

/// List a policy's versions, oldest first
#[utoipa::path(get, path = "/v1/policies/{name}/versions", tag = "policies", params(("name" = String, Path), PageQuery),
    responses((status = 200, body = Page<PolicyVersion>)))]
async fn list_policy_versions(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<PolicyVersion>>> {
    Ok(Json(remit.policy_versions(&who, name, paging).await?))
}

/// Publish an old version again
#[utoipa::path(post, path = "/v1/policies/{name}/revert", tag = "policies", params(("name" = String, Path)),
    request_body = Revert, responses((status = 201, body = PolicyVersion)))]
async fn revert_policy(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(revert): Body<Revert>,
) -> Reply<(StatusCode, Json<PolicyVersion>)> {
    Ok((StatusCode::CREATED, Json(remit.revert_policy(&who, name, revert).await?)))
}

/// Explain the verdict on one call
#[utoipa::path(post, path = "/v1/policies/{name}/check", tag = "policies", params(("name" = String, Path)),
    request_body = Check, responses((status = 200, body = Checked)))]
async fn check_policy(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(check): Body<Check>,
) -> Reply<Json<Checked>> {
    Ok(Json(remit.check_policy(&who, name, check).await?))
}

/// List the past calls whose verdict a draft would change
#[utoipa::path(post, path = "/v1/policies/{name}/replay", tag = "policies", params(("name" = String, Path)),
    request_body = Replay, responses((status = 200, body = Replayed)))]
async fn replay_policy(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(replay): Body<Replay>,
) -> Reply<Json<Replayed>> {
    Ok(Json(remit.replay_policy(&who, name, replay).await?))
}
