//! Deliverables and their download links.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use remit_core::{
    deliverable::{Deliverable, Delivered},
    id::{DeliverableId, TaskId},
    page::Page,
};
use remit_runtime::{Download, Remit};
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{self, Id, Listing, Named, PageQuery, Query, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(list_deliverables, get_deliverable, download)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    task_id: Option<TaskId>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
struct Link {
    expires: i64,
    signature: String,
}

/// List an agent's deliverables, newest first
#[utoipa::path(get, path = "/v1/agents/{agent}/deliverables", tag = "deliverables", params(("agent" = String, Path), PageQuery, Filter),
    responses((status = 200, body = Page<Deliverable>)))]
async fn list_deliverables(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Deliverable>>> {
    Ok(Json(remit.deliverables(&who, agent, filter.task_id, paging).await?))
}

/// Read a deliverable, with a fresh download link
#[utoipa::path(get, path = "/v1/deliverables/{deliverable}", tag = "deliverables", params(("deliverable" = String, Path)),
    responses((status = 200, body = Delivered)))]
async fn get_deliverable(
    State(remit): State<Remit>,
    Who(who): Who,
    Id(id): Id<DeliverableId>,
    headers: HeaderMap,
) -> Reply<Json<Delivered>> {
    let origin = extract::text(&headers, "Host")?.map(|host| format!("http://{host}")).unwrap_or_default();
    Ok(Json(remit.deliverable(&who, id, &origin).await?))
}

/// Download an artifact, by a link that a read has minted
#[utoipa::path(get, path = "/v1/downloads/{deliverable}", tag = "deliverables", security(()), params(("deliverable" = String, Path), Link),
    responses((status = 200, body = String, content_type = "application/octet-stream")))]
async fn download(State(remit): State<Remit>, Id(id): Id<DeliverableId>, Query(link): Query<Link>) -> Reply<Response> {
    Ok(attachment(remit.download(id, link.expires, &link.signature).await?))
}

pub(super) fn attachment(file: Download) -> Response {
    let name = byte_serialize(file.file_name.as_bytes()).collect::<String>().replace('+', "%20").replace('*', "%2A");
    // A model wrote these bytes, so no browser may take them for a page of ours.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, &format!("attachment; filename*=UTF-8''{name}")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, file.bytes).into_response()
}
