//! The routes, by noun. One registration gives both the route and its OpenAPI entry.

/// Serves these handlers where their `#[utoipa::path]` says, so that no route is missing from the document.
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {{
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        struct Document;

        let router = axum::Router::new();
        $(let router = super::route(router, pastey::paste!([<__path_ $handler>]), $handler);)+
        Routes { router, document: <Document as utoipa::OpenApi>::openapi }
    }};
}

mod admin;
mod agents;
mod approvals;
mod capabilities;
mod connections;
mod deliverables;
mod deliveries;
mod health;
mod identity;
mod ingress;
mod operator;
mod policies;
mod record;
mod spend;
mod storage;
mod tasks;
mod triggers;
mod workspaces;

use axum::{
    Router,
    handler::Handler,
    routing::{MethodFilter, on},
};
use remit_runtime::Remit;
use utoipa::openapi::{HttpMethod, OpenApi};

/// One noun's routes. Their part of the document is made only when asked for: it would double the cost of a start.
pub(crate) struct Routes {
    pub(crate) router: Router<Remit>,
    pub(crate) document: fn() -> OpenApi,
}

fn route<P: utoipa::Path, T: 'static>(router: Router<Remit>, _: P, handler: impl Handler<T, Remit>) -> Router<Remit> {
    router.route(&P::path(), on(filter(&P::methods()), handler))
}

fn filter(methods: &[HttpMethod]) -> MethodFilter {
    match methods {
        [HttpMethod::Get] => MethodFilter::GET,
        [HttpMethod::Post] => MethodFilter::POST,
        [HttpMethod::Patch] => MethodFilter::PATCH,
        [HttpMethod::Delete] => MethodFilter::DELETE,
        _ => unreachable!("a handler takes one of these methods"),
    }
}

pub(crate) fn all() -> Vec<Routes> {
    vec![
        admin::routes(),
        agents::routes(),
        approvals::routes(),
        connections::routes(),
        capabilities::routes(),
        deliverables::routes(),
        deliveries::routes(),
        health::routes(),
        ingress::routes(),
        identity::routes(),
        operator::routes(),
        policies::routes(),
        record::routes(),
        spend::routes(),
        storage::routes(),
        tasks::routes(),
        workspaces::routes(),
        triggers::routes(),
    ]
}
