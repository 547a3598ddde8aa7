//! Open routes for load balancers.

use axum::extract::State;
use remit_runtime::Remit;

use super::Routes;
use crate::failure::Reply;

pub(super) fn routes() -> Routes {
    routes!(healthz, readyz)
}

/// Whether the process is up
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok"
}

/// Whether it can take work
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses((status = 200, body = String)))]
async fn readyz(State(remit): State<Remit>) -> Reply<&'static str> {
    Ok(remit.ready().await.map(|()| "ok")?)
}
