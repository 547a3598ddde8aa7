//! The routes, by noun. One registration gives both the route and its OpenAPI entry.

mod admin;
mod agents;
mod approvals;
mod connections;
mod deliverables;
mod health;
mod identity;
mod policies;
mod record;
mod spend;
mod tasks;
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
        deliverables::routes(),
        health::routes(),
        identity::routes(),
        policies::routes(),
        record::routes(),
        spend::routes(),
        tasks::routes(),
        workspaces::routes(),
    ];
    nouns.into_iter().fold(Routes::with_openapi(Base::openapi()), Routes::merge)
}
