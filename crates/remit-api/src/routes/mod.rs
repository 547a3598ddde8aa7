//! The routes, by noun. One registration gives both the route and its OpenAPI entry.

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

use remit_runtime::Remit;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::openapi::Base;

type Routes = OpenApiRouter<Remit>;

pub(crate) fn all() -> Routes {
    let nouns = [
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
    ];
    nouns.into_iter().fold(Routes::with_openapi(Base::openapi()), Routes::merge)
}
