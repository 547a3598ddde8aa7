//! Calls that the control plane makes for a task: brokered MCP tools and web search.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use remit_connect::{
    Failure,
    mcp::{Call, CallError, Remote},
    web_url,
};
use remit_core::{
    Error, Result,
    connection::{Auth, Binding},
    id::ConnectionId,
    spend::Component,
    transcript::Output,
};
use serde_json::{Map, json};

use super::tools::{Use, may_have_run, not_run, ran};
use crate::{
    Remit,
    credentials::{Credential, needs_authorization},
    lock,
    retry::persist,
    state::{Run, money::Charge, network, step::CallResult},
};

const DEFAULT_RESULTS: usize = 8;

/// The MCP sessions of one wake. Servers keep state in a session, so no other task shares one.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<ConnectionId, Arc<Remote>>>);

/// The credential for one use of a binding. A revocation that stops the use goes on the task's record.
pub(super) async fn credential(remit: &Remit, run: &Run, binding: &Binding) -> Result<Credential> {
    let credential = remit.connection_credential(run.org, binding.connection_id, None).await?;
    if let Some(author) = &credential.connection.revoked_by {
        let (task, binding, author) = (run.task, binding.clone(), author.clone());
        let note = move |tx: &mut remit_store::Tx| network::note_revoked(tx, task, &binding, author);
        persist(remit, || remit.store.write(run.org, note.clone())).await?;
    }
    credential.usable()
}

pub(super) async fn mcp(call: &Use<'_>) -> CallResult {
    match send(call).await {
        Ok(Ok(output)) => ran(output),
        Ok(Err(CallError::Unknown(why))) => may_have_run(&why),
        Ok(Err(error)) => not_run(format!("{error}.")),
        Err(error) => not_run(format!("{}.", error.message)),
    }
}

/// The outer error, too, means that the tool did not run.
async fn send(Use { remit, run, site, tool, call, input, .. }: &Use<'_>) -> Result<Result<Output, CallError>> {
    let binding = run.spec.binding_of(&tool.name).ok_or_else(|| Error::internal("the tool has no connection"))?;
    let (id, url) = (binding.connection_id, web_url("url", &binding.url)?);
    let remote =
        lock(&site.sessions.0).entry(id).or_insert_with(|| Arc::new(Remote::new(remit.http.clone(), url))).clone();
    let meta = [("metadata", json!(run.spec.metadata)), ("task_id", json!(run.task)), ("tool_call_id", json!(call.id))];
    let meta: Map<_, _> = meta.into_iter().map(|(key, value)| (format!("remit/{key}"), value)).collect();
    let call = Call { tool, input, meta: &meta, time: Duration::from_millis(run.spec.limits.tool_timeout_ms) };

    let Credential { connection, token } = credential(remit, run, binding).await?;
    let mut outcome = remote.call(token.as_ref(), call).await;
    if connection.auth != Auth::Oauth {
        return Ok(outcome);
    }
    // A server that refuses the token has done nothing, so the call can go again under a new one.
    if matches!(outcome, Err(CallError::Unauthorized { .. })) {
        let renewed = remit.connection_credential(run.org, id, token.as_ref()).await?.usable()?;
        outcome = remote.call(renewed.token.as_ref(), call).await;
    }
    remit.note_wanted_scopes(run.org, id, &outcome).await?;
    if matches!(outcome, Err(CallError::Forbidden { .. })) {
        Err(needs_authorization(&binding.name))
    } else {
        Ok(outcome)
    }
}

pub(super) async fn web_search(Use { remit, run, input, .. }: &Use<'_>) -> (CallResult, Option<Charge>) {
    let count = input["count"].as_f64().map_or(DEFAULT_RESULTS, |count| count as usize);
    let found = match &remit.search {
        Ok(search) => {
            let searching = search.engine.search(&search.http, input["query"].as_str().unwrap_or_default(), count);
            let found = tokio::time::timeout(Duration::from_millis(run.spec.limits.tool_timeout_ms), searching).await;
            found.unwrap_or_else(|_| Err(Failure::Unknown("the search engine did not answer in time".to_owned())))
        }
        Err(reason) => Err(Failure::NotSent(reason.clone())),
    };
    let charge = Some(run.charge(Component::WebSearch, 1));
    match found {
        Ok(results) => (ran(Output::ok(results)), charge),
        // The engine may bill it all the same.
        Err(Failure::Unknown(why)) => (ran(Output::error(format!("The search failed: {why}."))), charge),
        Err(why) => (not_run(format!("{why}.")), None),
    }
}
