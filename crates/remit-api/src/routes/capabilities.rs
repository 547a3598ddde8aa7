//! Capability bundles.

use axum::{Json, extract::State, http::StatusCode};
use remit_core::{
    capability::{Bundle, Capability},
    page::Page,
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{Body, Listing, Named, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(publish_capability, list_capabilities, get_capability, list_capability_versions)
}

/// Publish a bundle's next version
#[utoipa::path(post, path = "/v1/capabilities", tag = "capabilities", request_body = Bundle,
    responses((status = 201, body = Capability)))]
async fn publish_capability(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(bundle): Body<Bundle>,
) -> Reply<(StatusCode, Json<Capability>)> {
    Ok((StatusCode::CREATED, Json(remit.publish_capability(&who, bundle).await?)))
}

/// List the latest version of each bundle
#[utoipa::path(get, path = "/v1/capabilities", tag = "capabilities", params(PageQuery),
    responses((status = 200, body = Page<Capability>)))]
async fn list_capabilities(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Capability>>> {
    Ok(Json(remit.capabilities(&who, paging).await?))
}

/// Read a bundle, by `name@version` or the latest by name
#[utoipa::path(get, path = "/v1/capabilities/{capability}", tag = "capabilities", params(("capability" = String, Path)),
    responses((status = 200, body = Capability)))]
async fn get_capability(State(remit): State<Remit>, Who(who): Who, Named(name): Named) -> Reply<Json<Capability>> {
    Ok(Json(remit.capability(&who, name).await?))
}

/// List a bundle's versions
#[utoipa::path(get, path = "/v1/capabilities/{capability}/versions", tag = "capabilities",
    params(("capability" = String, Path), PageQuery), responses((status = 200, body = Page<Capability>)))]
async fn list_capability_versions(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Capability>>> {
    Ok(Json(remit.capability_versions(&who, name, paging).await?))
}
