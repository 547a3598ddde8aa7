//! Tools that talk to a program which stays running in the sandbox: a bundle's MCP servers, and the browser.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use remit_connect::mcp::{Call, CallError};
use remit_core::{Error, Result, id::TaskId, input, mcp::split_mcp_name, spend::Component};
use remit_sandbox::{
    Sandbox,
    browser::{Action, Browser},
};
use remit_store::Tx;
use serde_json::Map;
use tokio::time::timeout;

use super::tools::{Use, may_have_run, not_run, ran};
use crate::{
    lock,
    retry::persist,
    state::{capabilities, money::Charge, step::CallResult},
    stdio::Running,
};

/// Each starts on first use. Children share their root's servers, and have browsers of their own.
#[derive(Default)]
pub(super) struct Programs {
    servers: Places<String, Arc<Running>>,
    browsers: Places<TaskId, Browser>,
}

type Places<K, P> = Mutex<HashMap<K, Place<P>>>;
/// A program, and the sandbox that it runs in.
type Place<P> = Arc<tokio::sync::Mutex<Option<(P, Weak<Sandbox>)>>>;

fn place<K: Eq + Hash, P>(places: &Places<K, P>, key: K) -> Place<P> {
    lock(places).entry(key).or_default().clone()
}

impl Programs {
    /// Ends the browser of a task that has been put down.
    pub(super) fn leave(&self, task: TaskId) {
        lock(&self.browsers).remove(&task);
    }
}

/// The sandbox, which is started again if it has died since its last call.
async fn living(call: &Use<'_>) -> Result<Arc<Sandbox>, CallResult> {
    let broken = |error: Error| CallResult::Broken(format!("the sandbox did not start: {error}"));
    let sandbox = call.site.sandbox().await.map_err(broken)?;
    if sandbox.has_ended() {
        call.site.lose(&sandbox).await;
        return call.site.sandbox().await.map_err(broken);
    }
    Ok(sandbox)
}

pub(super) async fn bundle(call: &Use<'_>) -> (CallResult, Option<Charge>) {
    let sandbox = match living(call).await {
        Ok(sandbox) => sandbox,
        Err(broken) => return (broken, None),
    };
    let (started, most) = (Instant::now(), call.run.spec.limits.tool_timeout_ms);
    let name = split_mcp_name(&call.tool.name).unwrap_or_default().0;
    let place = place(&call.site.programs.servers, name.to_owned());
    let result = match server(call, &sandbox, name, &place).await {
        Err(error) => not_run(error),
        Ok(server) => {
            let (time, meta) = (Duration::from_millis(most), &Map::new());
            match server.session.call(Call { tool: call.tool, input: &call.input, meta, time }).await {
                Ok(output) => ran(output),
                Err(CallError::Unknown(why)) => {
                    // Only killing the server is sure to stop the call.
                    place.lock().await.take_if(|(kept, _)| Arc::ptr_eq(kept, &server));
                    may_have_run(&why)
                }
                Err(error) => not_run(format!("{error}.")),
            }
        }
    };
    call.site.keeper.touch();
    let millis = (started.elapsed().as_micros().div_ceil(1000) as u64).min(most);
    (result, Some(call.run.charge(Component::Sandbox, millis)))
}

async fn server(
    Use { remit, run, .. }: &Use<'_>,
    sandbox: &Arc<Sandbox>,
    name: &str,
    place: &Place<Arc<Running>>,
) -> Result<Arc<Running>> {
    let (mut kept, home) = (place.lock().await, Arc::downgrade(sandbox));
    if let Some((server, _)) = kept.as_ref().filter(|(server, at)| at.ptr_eq(&home) && !server.session.is_closed()) {
        return Ok(server.clone());
    }
    let missing = || Error::internal(format!("no bundle of the task has a server {name}"));
    let attached = run.spec.capabilities.iter().find(|bundle| bundle.servers.iter().any(|server| server == name));
    let pin = attached.ok_or_else(missing)?.pin.clone();
    let load = move |tx: &mut Tx| capabilities::pinned(tx, &pin);
    let bundle = persist(remit, || remit.store.read(run.org, load.clone())).await?;
    let server = bundle.servers.iter().find(|server| server.name == name).ok_or_else(missing)?;
    let server = Arc::new(Running::start(sandbox, server).await.map_err(Error::conflict)?);
    *kept = Some((server.clone(), home));
    Ok(server)
}

pub(super) async fn browser(call: &Use<'_>) -> (CallResult, Option<Charge>) {
    let action = match input::read::<Action, _>(&call.input).and_then(Action::checked) {
        Ok(action) => action,
        Err(mistake) => return (not_run(mistake), None),
    };
    let sandbox = match living(call).await {
        Ok(sandbox) => sandbox,
        Err(broken) => return (broken, None),
    };
    let time = Duration::from_millis(call.run.spec.limits.tool_timeout_ms);
    let (place, home) = (place(&call.site.programs.browsers, call.run.task), Arc::downgrade(&sandbox));
    let mut kept = place.lock().await;
    // It is put back only after a whole call, so one that is cut off ends with its call.
    let mut browser = match kept.take().filter(|(_, at)| at.ptr_eq(&home)) {
        Some((browser, _)) => browser,
        None if !matches!(action, Action::Open { .. }) => {
            return (
                not_run("no page is open. The browser closes whenever the task waits; open the page again."),
                None,
            );
        }
        None => match Browser::start(&sandbox, call.remit.config.chromium.as_deref(), time).await {
            Ok(browser) => browser,
            Err(error) => return (not_run(error), None),
        },
    };
    let result = match timeout(time, browser.act(action)).await {
        Ok(Ok(output)) => {
            *kept = Some((browser, home));
            ran(output)
        }
        Ok(Err(error)) => may_have_run(&format!("{error}, so the browser was closed")),
        Err(_) => {
            may_have_run(&format!("the page did not answer within {} ms, so the browser was closed", time.as_millis()))
        }
    };
    (result, Some(call.run.charge(Component::Browser, 1)))
}
