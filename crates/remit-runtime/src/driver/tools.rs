//! Running one wave of calls, whose verdicts and starts are already committed.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use remit_core::{
    Error, Result,
    event::CallOutcome,
    policy::Facts,
    spend::Component,
    tool::{Effect, Runner, Tool},
    transcript::{Entry, Output, ToolCall, ToolResult},
};
use remit_sandbox::{Answer, Checked};
use serde_json::Value;

use super::{broker, context::Context, deliver, handoff, programs, site::Site, storage};
use crate::{
    Remit,
    state::{
        Run, calls,
        money::Charge,
        step::{CallResult, Job, Outcome, Ran},
    },
};

/// One allowed call, and all that its tool may use.
pub(super) struct Use<'a> {
    pub(super) remit: &'a Remit,
    pub(super) run: &'a Run,
    pub(super) site: &'a Site,
    pub(super) tool: &'a Tool,
    pub(super) call: &'a ToolCall,
    pub(super) input: Value,
    links: &'a [(String, String)],
}

pub(super) async fn run(remit: &Remit, run: &Run, site: &Site, context: &mut Context, jobs: Vec<Job>) -> Outcome {
    let calls = &context.calls;
    let wave = jobs.iter().map(async |Job { index, links }| {
        let (result, charge) =
            match calls.get(*index).and_then(|call| Some((call, run.spec.tool(&call.name)?, call.input().ok()?))) {
                Some((call, tool, input)) => Use { remit, run, site, tool, call, input, links }.dispatch().await,
                None => (CallResult::Broken("the transcript does not hold the call".to_owned()), None),
            };
        Ran { index: *index, result, charge }
    });
    let wave = join_all(wave).await;
    // With these in the conversation already, the commit that stores them can reserve the next model call too.
    for Ran { index, result, .. } in &wave {
        if let (CallResult::Answered(output, _) | CallResult::Delivered(_, output), true) =
            (result, context.awaits(*index))
            && let ToolCall { id: Some(tool_call_id), provider_id, .. } = context.calls[*index].clone()
        {
            context.push(Some(&Entry::Tool(ToolResult { tool_call_id, provider_id, output: output.clone() })));
        }
    }
    Outcome::Ran(wave)
}

impl Use<'_> {
    async fn dispatch(self) -> (CallResult, Option<Charge>) {
        match self.tool.runner {
            Runner::Sandbox => self.in_sandbox().await,
            Runner::Bundle => programs::bundle(&self).await,
            Runner::Browser => programs::browser(&self).await,
            Runner::Connection => (broker::mcp(&self).await, None),
            Runner::Search => broker::web_search(&self).await,
            Runner::Storage => storage::run(&self).await,
            Runner::Deliver => deliver::run(&self).await,
            Runner::PullRequest => super::pull_request::run(&self).await,
            Runner::Handoff => (handoff::run(&self).await, None),
            Runner::User | Runner::Harness | Runner::Client | Runner::Child => {
                (CallResult::Broken("a driver does not run this tool".to_owned()), None)
            }
        }
    }

    /// The paths that the gate judged, which the sandbox holds the call to.
    pub(super) fn paths(&self) -> Vec<String> {
        let facts =
            Facts { autonomous: self.run.spec.autonomous, metadata: Some(&self.run.spec.metadata), links: self.links };
        self.run.gate.policy().judge(&self.tool.name, &self.input, &facts).paths
    }

    pub(super) fn checked<'a>(&'a self, paths: &'a [String]) -> Checked<'a> {
        Checked { paths, links: self.links }
    }

    /// A file of the sandbox, or else the link that the gate must judge first.
    pub(super) async fn read_file(&self, path: &str, max: u64) -> Result<Result<Vec<u8>, CallResult>> {
        let (sandbox, paths) = (self.site.sandbox().await?, self.paths());
        match sandbox.read_file(path, self.checked(&paths), max).await {
            Ok(Answer::Bytes(bytes)) => Ok(Ok(bytes)),
            Ok(Answer::Link { path, target }) => Ok(Err(CallResult::Link(path, target))),
            Ok(Answer::Done(output)) => Err(Error::conflict(output.text())),
            Ok(Answer::Found(_)) | Err(_) => {
                self.site.lose(&sandbox).await;
                Err(Error::conflict("the sandbox died. Try again"))
            }
        }
    }

    async fn in_sandbox(&self) -> (CallResult, Option<Charge>) {
        let sandbox = match self.site.sandbox().await {
            Ok(sandbox) => sandbox,
            Err(error) => return (CallResult::Broken(format!("the sandbox did not start: {error}")), None),
        };
        let (spec, paths, started) = (&self.run.spec, self.paths(), Instant::now());
        let call = remit_sandbox::Call {
            tool: &self.tool.name,
            input: &self.input,
            timeout: Duration::from_millis(spec.limits.tool_timeout_ms),
            background_max: Duration::from_millis(spec.limits.deferred_max_ms),
            checked: self.checked(&paths),
        };
        let result = match sandbox.call_as(self.site.owner(self.run.task), call).await {
            Ok(Answer::Done(output)) => {
                if self.input["background"] == true {
                    self.site.note_background(self.run.task);
                }
                ran(output)
            }
            Ok(Answer::Found(found)) => ran(found.render(|path| self.run.gate.policy().may_read(path, &spec.metadata))),
            Ok(Answer::Link { path, target }) => CallResult::Link(path, target),
            Ok(Answer::Bytes(_)) | Err(_) => {
                self.site.lose(&sandbox).await;
                match self.tool.effect {
                    Effect::Read => {
                        CallResult::Answered(Output::error("The sandbox died. Try again."), CallOutcome::NotRun)
                    }
                    _ => may_have_run("the sandbox died"),
                }
            }
        };
        if self.tool.effect != Effect::Read {
            self.site.keeper.touch();
        }
        let millis = (started.elapsed().as_micros().div_ceil(1000) as u64).min(spec.limits.tool_timeout_ms);
        (result, Some(self.run.charge(Component::Sandbox, millis)))
    }
}

pub(super) fn ran(output: Output) -> CallResult {
    CallResult::Answered(output, CallOutcome::Ran)
}

pub(super) fn not_run(why: impl std::fmt::Display) -> CallResult {
    CallResult::Answered(Output::error(format!("Not run: {why}")), CallOutcome::NotRun)
}

pub(super) fn may_have_run(why: &str) -> CallResult {
    CallResult::Answered(calls::may_have_run(why), CallOutcome::MayHaveRun)
}
