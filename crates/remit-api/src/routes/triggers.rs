//! Triggers, their fires, and the preview of a schedule.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use remit_core::{
    page::Page,
    schedule::{FireTimes, Preview},
    trigger::{Fire, Invoke, Invoked, Rotate, Shown, Trigger, TriggerConfig},
};
use remit_runtime::Remit;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{self, Body, Listing, Named, PageQuery, Who},
    failure::Reply,
    idempotency,
};

pub(super) fn routes() -> Routes {
    routes!(
        create_trigger,
        list_triggers,
        get_trigger,
        update_trigger,
        delete_trigger,
        invoke_trigger,
        rotate_trigger,
        list_fires,
        preview_schedule
    )
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// An agent's name or id.
    agent: Option<String>,
}

/// Create a trigger
///
/// Only this reply shows its token and secrets.
#[utoipa::path(post, path = "/v1/triggers", tag = "triggers", request_body = TriggerConfig, responses((status = 201, body = Trigger)))]
async fn create_trigger(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(config): Body<TriggerConfig>,
) -> Reply<(StatusCode, Json<Trigger>)> {
    Ok((StatusCode::CREATED, Json(remit.create_trigger(&who, config).await?)))
}

/// List triggers, with those that stand for agents' schedules
#[utoipa::path(get, path = "/v1/triggers", tag = "triggers", params(PageQuery, Filter), responses((status = 200, body = Page<Trigger>)))]
async fn list_triggers(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, filter): Listing<Filter>,
) -> Reply<Json<Page<Trigger>>> {
    Ok(Json(remit.triggers(&who, filter.agent, paging).await?))
}

/// Read a trigger, by id or name
#[utoipa::path(get, path = "/v1/triggers/{trigger}", tag = "triggers", params(("trigger" = String, Path)), responses((status = 200, body = Trigger)))]
async fn get_trigger(State(remit): State<Remit>, Who(who): Who, Named(trigger): Named) -> Reply<Json<Trigger>> {
    Ok(Json(remit.trigger(&who, trigger).await?))
}

/// Change a trigger
///
/// Each field that is given replaces, and null restores its default.
#[utoipa::path(patch, path = "/v1/triggers/{trigger}", tag = "triggers", params(("trigger" = String, Path)),
    request_body = Object, responses((status = 200, body = Trigger)))]
async fn update_trigger(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(trigger): Named,
    Body(patch): Body<Map<String, Value>>,
) -> Reply<Json<Trigger>> {
    Ok(Json(remit.update_trigger(&who, trigger, patch).await?))
}

/// Delete a trigger, and keep its record
#[utoipa::path(delete, path = "/v1/triggers/{trigger}", tag = "triggers", params(("trigger" = String, Path)), responses((status = 200, body = Trigger)))]
async fn delete_trigger(State(remit): State<Remit>, Who(who): Who, Named(trigger): Named) -> Reply<Json<Trigger>> {
    Ok(Json(remit.delete_trigger(&who, trigger).await?))
}

/// Invoke a trigger
///
/// It takes the trigger's own token. A fire that the overlap rule skips is a 409.
#[utoipa::path(post, path = "/v1/triggers/{trigger}/invoke", tag = "triggers", request_body = Invoke,
    params(("trigger" = String, Path), ("Idempotency-Key" = Option<String>, Header)), responses((status = 202, body = Invoked)))]
async fn invoke_trigger(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(trigger): Named,
    headers: HeaderMap,
    Body(invoke): Body<Invoke>,
) -> Reply<(StatusCode, Json<Invoked>)> {
    let key = extract::text(&headers, idempotency::HEADER)?;
    Ok((StatusCode::ACCEPTED, Json(remit.invoke(&who, trigger, invoke, key).await?)))
}

/// Replace a trigger's token, or one of its secrets
#[utoipa::path(post, path = "/v1/triggers/{trigger}/rotate", tag = "triggers", params(("trigger" = String, Path)),
    request_body = Rotate, responses((status = 200, body = Shown)))]
async fn rotate_trigger(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(trigger): Named,
    Body(rotate): Body<Rotate>,
) -> Reply<Json<Shown>> {
    Ok(Json(remit.rotate_trigger(&who, trigger, rotate).await?))
}

/// List a trigger's fires, newest first
#[utoipa::path(get, path = "/v1/triggers/{trigger}/fires", tag = "triggers", params(("trigger" = String, Path), PageQuery),
    responses((status = 200, body = Page<Fire>)))]
async fn list_fires(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(trigger): Named,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Fire>>> {
    Ok(Json(remit.fires(&who, trigger, paging).await?))
}

/// Show when a schedule would fire
#[utoipa::path(post, path = "/v1/schedules/preview", tag = "triggers", request_body = Preview, responses((status = 200, body = FireTimes)))]
async fn preview_schedule(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(preview): Body<Preview>,
) -> Reply<Json<FireTimes>> {
    Ok(Json(remit.preview(&who, preview)?))
}
