//! The admin plane.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use remit_core::{
    grant::{Grantable, GrantedTools},
    identity::{Grant, NewOrg, Org},
    page::Page,
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{self, Admin, Body, Listing, Named, PageQuery},
    failure::Reply,
    idempotency,
};

pub(super) fn routes() -> Routes {
    routes!(create_org, list_orgs, get_org, grant_tools, grant_credit)
}

/// Create an organisation
#[utoipa::path(post, path = "/v1/admin/orgs", tag = "admin", request_body = NewOrg, responses((status = 201, body = Org)))]
async fn create_org(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Body(new): Body<NewOrg>,
) -> Reply<(StatusCode, Json<Org>)> {
    Ok((StatusCode::CREATED, Json(remit.create_org(&who, new).await?)))
}

/// List organisations
#[utoipa::path(get, path = "/v1/admin/orgs", tag = "admin", params(PageQuery), responses((status = 200, body = Page<Org>)))]
async fn list_orgs(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Org>>> {
    Ok(Json(remit.orgs(&who, paging).await?))
}

/// Read an organisation
#[utoipa::path(get, path = "/v1/admin/orgs/{org}", tag = "admin", params(("org" = String, Path)), responses((status = 200, body = Org)))]
async fn get_org(State(remit): State<Remit>, Admin(who): Admin, Named(org): Named) -> Reply<Json<Org>> {
    Ok(Json(remit.org(&who, org).await?))
}

/// Grant or withhold tools
#[utoipa::path(patch, path = "/v1/admin/orgs/{org}/tools", tag = "admin", params(("org" = String, Path)),
    request_body = BTreeMap<Grantable, bool>, responses((status = 200, body = Org)))]
async fn grant_tools(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Named(org): Named,
    Body(change): Body<GrantedTools>,
) -> Reply<Json<Org>> {
    Ok(Json(remit.grant_tools(&who, org, change).await?))
}

/// Grant credit
#[utoipa::path(post, path = "/v1/admin/orgs/{org}/credit", tag = "admin",
    params(("org" = String, Path), ("Idempotency-Key" = Option<String>, Header)),
    request_body = Grant, responses((status = 200, body = Org)))]
async fn grant_credit(
    State(remit): State<Remit>,
    Admin(who): Admin,
    Named(org): Named,
    headers: HeaderMap,
    Body(grant): Body<Grant>,
) -> Reply<Json<Org>> {
    Ok(Json(remit.grant_credit(&who, org, grant, extract::text(&headers, idempotency::HEADER)?).await?))
}
