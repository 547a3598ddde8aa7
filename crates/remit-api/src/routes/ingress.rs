//! The ingress plane, on which a signature is the only credential.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use remit_core::trigger::Received;
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{MAX_BODY, Named, read_body},
    failure::Reply,
};

/// The most that GitHub sends.
const MAX_EVENT: usize = 25 << 20;

pub(super) fn routes() -> Routes {
    routes!(receive_webhook, receive_github)
}

/// Fire a trigger with a Standard Webhooks message
///
/// The body is the context, and `webhook-id` is the idempotency key. After a 5xx, send it again.
#[utoipa::path(post, path = "/v1/ingress/triggers/{trigger}", tag = "ingress", security(()), request_body = Object,
    params(("trigger" = String, Path), ("webhook-id" = String, Header), ("webhook-timestamp" = String, Header), ("webhook-signature" = String, Header)),
    responses((status = 202, body = Received)))]
async fn receive_webhook(
    State(remit): State<Remit>,
    Named(trigger): Named,
    headers: HeaderMap,
    body: Body,
) -> Reply<(StatusCode, Json<Received>)> {
    let body = read_body(body, MAX_BODY).await?;
    Ok((StatusCode::ACCEPTED, Json(remit.receive(&trigger, &headers, &body).await?)))
}

/// Take a GitHub event, and fire each trigger that asks for it
#[utoipa::path(post, path = "/v1/ingress/github/{connection}", tag = "ingress", security(()), request_body = Object,
    params(("connection" = String, Path), ("X-GitHub-Event" = String, Header), ("X-Hub-Signature-256" = String, Header)),
    responses((status = 202, body = Received)))]
async fn receive_github(
    State(remit): State<Remit>,
    Named(connection): Named,
    headers: HeaderMap,
    body: Body,
) -> Reply<(StatusCode, Json<Received>)> {
    let body = read_body(body, MAX_EVENT).await?;
    Ok((StatusCode::ACCEPTED, Json(remit.receive_github(&connection, &headers, &body).await?)))
}
