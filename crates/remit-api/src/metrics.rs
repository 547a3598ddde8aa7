//! Counting requests, and serving the counts.

use std::time::Instant;

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
    routing::get,
};
use remit_runtime::Remit;

pub(crate) async fn count(State(remit): State<Remit>, request: Request, next: Next) -> Response {
    let (started, method, route) =
        (Instant::now(), request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let response = next.run(request).await;
    // A caller's own method or path would make a series without end, and a path may hold a secret.
    let route = route.filter(|_| response.status() != StatusCode::METHOD_NOT_ALLOWED);
    let (method, route) = route.as_ref().map_or(("other", "other"), |route| (method.as_str(), route.as_str()));
    remit.count_request(method, route, response.status().as_str(), started.elapsed());
    tracing::debug!(
        method,
        route,
        status = response.status().as_u16(),
        micros = started.elapsed().as_micros() as u64,
        "a request"
    );
    response
}

pub(crate) async fn serve(State(remit): State<Remit>) -> Response {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], remit.metrics().await).into_response()
}

/// For a listener of its own, which asks for no token.
pub fn metrics_router(remit: Remit) -> Router {
    Router::new().route("/metrics", get(serve)).with_state(remit)
}
