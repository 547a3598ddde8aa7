//! Agents, their revisions, and the models that they can use.

use axum::{Json, extract::State, http::StatusCode};
use remit_core::{
    agent::{Agent, AgentConfig, AgentStatus, Revision},
    page::Page,
};
use remit_runtime::{ModelInfo, Remit};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::{
    IntoParams, PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::Routes;
use crate::{
    extract::{Body, Listing, Named, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(create_agent, list_agents, get_agent, update_agent, delete_agent, list_revisions, list_models)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Deleted agents are listed only with `stopped`.
    status: Option<AgentStatus>,
}

/// Any of an agent's fields.
#[derive(Deserialize)]
struct AgentPatch(Map<String, Value>);

impl PartialSchema for AgentPatch {
    fn schema() -> RefOr<Schema> {
        let mut schema = AgentConfig::schema();
        if let RefOr::T(Schema::Object(fields)) = &mut schema {
            fields.required.clear();
            fields.description = Some("`limits` and `tools` merge field by field. The rest replaces.".to_owned());
        }
        schema
    }
}

impl ToSchema for AgentPatch {}

/// Create an agent
#[utoipa::path(post, path = "/v1/agents", tag = "agents", request_body = AgentConfig, responses((status = 201, body = Agent)))]
async fn create_agent(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(config): Body<AgentConfig>,
) -> Reply<(StatusCode, Json<Agent>)> {
    Ok((StatusCode::CREATED, Json(remit.create_agent(&who, config).await?)))
}

/// List agents, newest first
#[utoipa::path(get, path = "/v1/agents", tag = "agents", params(PageQuery, Filter), responses((status = 200, body = Page<Agent>)))]
async fn list_agents(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Agent>>> {
    Ok(Json(remit.agents(&who, filter.status, paging).await?))
}

/// Read an agent, by id or name
#[utoipa::path(get, path = "/v1/agents/{agent}", tag = "agents", params(("agent" = String, Path)), responses((status = 200, body = Agent)))]
async fn get_agent(State(remit): State<Remit>, Who(who): Who, Named(agent): Named) -> Reply<Json<Agent>> {
    Ok(Json(remit.agent(&who, agent).await?))
}

/// Append a revision
#[utoipa::path(patch, path = "/v1/agents/{agent}", tag = "agents", params(("agent" = String, Path)),
    request_body = AgentPatch, responses((status = 200, body = Agent)))]
async fn update_agent(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Body(patch): Body<AgentPatch>,
) -> Reply<Json<Agent>> {
    Ok(Json(remit.update_agent(&who, agent, patch.0).await?))
}

/// Stop an agent's work, and keep its record
#[utoipa::path(delete, path = "/v1/agents/{agent}", tag = "agents", params(("agent" = String, Path)), responses((status = 200, body = Agent)))]
async fn delete_agent(State(remit): State<Remit>, Who(who): Who, Named(agent): Named) -> Reply<Json<Agent>> {
    Ok(Json(remit.delete_agent(&who, agent).await?))
}

/// List an agent's revisions, oldest first
#[utoipa::path(get, path = "/v1/agents/{agent}/revisions", tag = "agents", params(("agent" = String, Path), PageQuery),
    responses((status = 200, body = Page<Revision>)))]
async fn list_revisions(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Revision>>> {
    Ok(Json(remit.revisions(&who, agent, paging).await?))
}

/// List the priced models
#[utoipa::path(get, path = "/v1/models", tag = "agents", params(PageQuery), responses((status = 200, body = Page<ModelInfo>)))]
async fn list_models(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<ModelInfo>>> {
    Ok(Json(remit.models(&who, paging)?))
}
