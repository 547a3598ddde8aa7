//! Remit's HTTP planes, and the OpenAPI document that is generated from their handlers.
//!
//! A handler reads a request, calls the runtime, and writes the answer. It decides nothing.

mod extract;
mod failure;
mod idempotency;
mod listen;
mod metrics;
mod openapi;
mod routes;
mod stream;

use std::sync::LazyLock;

use axum::{
    Router,
    http::{Method, StatusCode, Uri, header},
    middleware,
    response::IntoResponse,
    routing::get,
};
use remit_core::{Code, Error};
use remit_runtime::Remit;

use self::failure::Failure;
pub use self::{listen::serve, metrics::metrics_router, openapi::document};

pub fn router(remit: Remit) -> Router {
    static DOCUMENT: LazyLock<String> = LazyLock::new(document);
    routes::all()
        .into_iter()
        .fold(Router::new(), |all, noun| all.merge(noun.router))
        .route("/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())))
        .fallback(async |uri: Uri| Failure(Error::not_found("route", uri.path())))
        .method_not_allowed_fallback(async |method: Method| {
            let error = Error::new(Code::InvalidInput, format!("this route does not take {method}"));
            (StatusCode::METHOD_NOT_ALLOWED, Failure(error)).into_response()
        })
        .layer(middleware::from_fn_with_state(remit.clone(), idempotency::replay))
        .layer(middleware::from_fn_with_state(remit.clone(), metrics::count))
        .with_state(remit)
}
