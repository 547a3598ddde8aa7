//! Spend reports, as JSON or CSV.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use jiff::civil::Date;
use remit_core::{page::Paging, spend::Spend};
use remit_runtime::{Caller, Remit, SpendQuery};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Routes;
use crate::{
    extract::{self, Listing, Named, PageQuery, Query, Who},
    failure::Reply,
    stream::Given,
};

pub(super) fn routes() -> Routes {
    routes!(get_spend, get_agent_spend)
}

remit_core::keywords! {
    enum Format {
        Json = "json",
        Csv = "csv",
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// `component` (the default), `task`, `agent`, `model`, `day` or `metadata.KEY`.
    by: Option<String>,
    /// The first day to count, in UTC.
    #[param(value_type = Option<String>, format = Date)]
    from: Option<Date>,
    /// The last day to count.
    #[param(value_type = Option<String>, format = Date)]
    to: Option<Date>,
    /// CSV, which `Accept: text/csv` also asks for, has every group and no pages.
    #[param(inline)]
    format: Option<Format>,
}

/// Report the organisation's spend
#[utoipa::path(get, path = "/v1/spend", tag = "spend", params(PageQuery, Filter),
    responses((status = 200, content((Spend = "application/json"), (String = "text/csv")))))]
async fn get_spend(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, filter): Listing<Filter>,
    Query(given): Query<Given>,
    headers: HeaderMap,
) -> Reply<Response> {
    report(&remit, &who, None, filter, (paging, given), &headers).await
}

/// Report an agent's spend
#[utoipa::path(get, path = "/v1/agents/{agent}/spend", tag = "spend", params(("agent" = String, Path), PageQuery, Filter),
    responses((status = 200, content((Spend = "application/json"), (String = "text/csv")))))]
async fn get_agent_spend(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(agent): Named,
    Listing(paging, filter): Listing<Filter>,
    Query(given): Query<Given>,
    headers: HeaderMap,
) -> Reply<Response> {
    report(&remit, &who, Some(agent), filter, (paging, given), &headers).await
}

async fn report(
    remit: &Remit,
    who: &Caller,
    agent: Option<String>,
    filter: Filter,
    (paging, given): (Paging, Given),
    headers: &HeaderMap,
) -> Reply<Response> {
    let query =
        SpendQuery { agent, by: filter.by.unwrap_or_else(|| "component".to_owned()), from: filter.from, to: filter.to };
    if filter.format.map_or_else(|| extract::accepts(headers, "text/csv"), |format| format == Format::Csv) {
        given.refuse(&["limit", "after"], "CSV, which has every group")?;
        return Ok(
            ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], remit.spend_csv(who, query).await?).into_response()
        );
    }
    Ok(Json(remit.spend(who, query, paging).await?).into_response())
}
