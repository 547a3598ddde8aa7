//! Connections. A path takes an id or a name.

use axum::{Json, extract::State, http::StatusCode};
use remit_core::{
    connection::{Authorize, Callback, Connection, NewConnection, NewCredential},
    github::GithubSecrets,
    page::Page,
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{Body, Listing, Named, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(
        replace_github_secrets,
        create_connection,
        list_connections,
        get_connection,
        replace_token,
        revoke_connection,
        refresh_connection,
        authorize_connection,
        finish_authorization
    )
}

/// Create a connection
///
/// An MCP server is asked for its tools at once. If it wants OAuth, the reply has an `authorization_url`.
#[utoipa::path(post, path = "/v1/connections", tag = "connections",
    request_body = NewConnection, responses((status = 201, body = Connection)))]
async fn create_connection(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(new): Body<NewConnection>,
) -> Reply<(StatusCode, Json<Connection>)> {
    Ok((StatusCode::CREATED, Json(remit.create_connection(&who, new).await?)))
}

/// List connections, newest first
#[utoipa::path(get, path = "/v1/connections", tag = "connections", params(PageQuery),
    responses((status = 200, body = Page<Connection>)))]
async fn list_connections(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Connection>>> {
    Ok(Json(remit.connections(&who, paging).await?))
}

/// Read a connection and its snapshot of tools
#[utoipa::path(get, path = "/v1/connections/{connection}", tag = "connections", params(("connection" = String, Path)),
    responses((status = 200, body = Connection)))]
async fn get_connection(State(remit): State<Remit>, Who(who): Who, Named(name): Named) -> Reply<Json<Connection>> {
    Ok(Json(remit.connection(&who, name).await?))
}

/// Replace a connection's token
#[utoipa::path(patch, path = "/v1/connections/{connection}", tag = "connections", params(("connection" = String, Path)),
    request_body = NewCredential, responses((status = 200, body = Connection)))]
async fn replace_token(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(new): Body<NewCredential>,
) -> Reply<Json<Connection>> {
    Ok(Json(remit.replace_token(&who, name, new).await?))
}

/// Replace a GitHub connection's App key or webhook secret
#[utoipa::path(patch, path = "/v1/connections/{connection}/github", tag = "connections", params(("connection" = String, Path)),
    request_body = GithubSecrets, responses((status = 200, body = Connection)))]
async fn replace_github_secrets(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(new): Body<GithubSecrets>,
) -> Reply<Json<Connection>> {
    Ok(Json(remit.replace_github_secrets(&who, name, new).await?))
}

/// Revoke a connection
///
/// Its secrets are destroyed, which stops the next call of every task that is bound to it.
#[utoipa::path(delete, path = "/v1/connections/{connection}", tag = "connections", params(("connection" = String, Path)),
    responses((status = 200, body = Connection)))]
async fn revoke_connection(State(remit): State<Remit>, Who(who): Who, Named(name): Named) -> Reply<Json<Connection>> {
    Ok(Json(remit.revoke_connection(&who, name).await?))
}

/// Take a new snapshot of an MCP server's tools
#[utoipa::path(post, path = "/v1/connections/{connection}/refresh", tag = "connections", params(("connection" = String, Path)),
    responses((status = 200, body = Connection)))]
async fn refresh_connection(State(remit): State<Remit>, Who(who): Who, Named(name): Named) -> Reply<Json<Connection>> {
    Ok(Json(remit.refresh_connection(&who, name).await?))
}

/// Start an OAuth authorization
#[utoipa::path(post, path = "/v1/connections/{connection}/authorize", tag = "connections", params(("connection" = String, Path)),
    request_body = Authorize, responses((status = 200, body = Connection)))]
async fn authorize_connection(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(asked): Body<Authorize>,
) -> Reply<Json<Connection>> {
    Ok(Json(remit.authorize(&who, name, asked).await?))
}

/// Finish an OAuth authorization
#[utoipa::path(post, path = "/v1/connections/{connection}/callback", tag = "connections", params(("connection" = String, Path)),
    request_body = Callback, responses((status = 200, body = Connection)))]
async fn finish_authorization(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(name): Named,
    Body(back): Body<Callback>,
) -> Reply<Json<Connection>> {
    Ok(Json(remit.finish_authorization(&who, name, back).await?))
}
