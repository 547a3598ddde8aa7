//! A tool as a spec freezes it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::label::Label;

/// Remit's own tools.
pub(crate) const OWN: &str = "Bash Read Write Edit Glob Grep message_user deliver delegate schedule_task send_task \
    web_search browser storage open_pull_request";
/// Codex's patch. Each file in it is judged as a `Write` or an `Edit`.
pub const PATCH: &str = "Patch";
/// Codex waiting for, or interrupting, a command that has its verdict. It starts nothing, so no policy is asked.
pub const POLL: &str = "Poll";

/// Remit's spelling of a name to which policies, approvals and the ledger give a meaning of their own.
pub(crate) fn reserved(name: &str) -> Option<&'static str> {
    let others = ["budget", "network", "unknown", PATCH, POLL, "remit_denied"];
    OWN.split(' ').chain(others).find(|own| own.eq_ignore_ascii_case(name))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tool {
    /// The name that policies and the ledger use.
    pub name: String,
    /// The name that the model sees, where model APIs would refuse the real one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    pub description: String,
    /// JSON Schema of the input.
    #[schema(value_type = Object)]
    pub schema: Value,
    pub effect: Effect,
    pub runner: Runner,
    /// For a client tool: how long a call waits for its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

crate::keywords! {
    /// Who carries out a call. Dispatch, metering and grants go by this, and never by a tool's name.
    pub enum Runner {
        /// The helper in the sandbox.
        Sandbox = "sandbox",
        /// An MCP server of a capability bundle, in the sandbox.
        Bundle = "bundle",
        /// Chromium, in the sandbox.
        Browser = "browser",
        /// The person who sent the task, by replying.
        User = "user",
        /// An outside harness, whose own tool it is.
        Harness = "harness",
        /// A child task.
        Child = "child",
        /// The application, by posting a result.
        Client = "client",
        Storage = "storage",
        Deliver = "deliver",
        /// The door, which makes a task that outlives this one.
        Handoff = "handoff",
        /// An MCP server that the control plane calls, with a credential.
        Connection = "connection",
        Search = "search",
        /// The control plane, which sends the task's diff to GitHub.
        PullRequest = "pull_request",
    }
}

crate::keywords! {
    /// What a call can change. It decides what `ask` mode offers, what may overlap and what may run again.
    pub enum Effect {
        /// Nothing.
        Read = "read",
        /// Only what the user is told or handed.
        Talk = "talk",
        Write = "write",
    }
}

impl Runner {
    /// Whether a call is a request that the control plane makes, which counts against `maxSubrequestsPerSlice`.
    pub fn is_brokered(self) -> bool {
        matches!(self, Self::Connection | Self::PullRequest | Self::Search)
    }
}

impl Tool {
    /// A tool of the sandbox, unless [`Self::run_by`] says otherwise.
    pub fn new(name: &str, effect: Effect, description: &str, schema: Value) -> Self {
        Self {
            name: name.to_owned(),
            alias: None,
            description: description.to_owned(),
            schema,
            effect,
            runner: Runner::Sandbox,
            timeout_ms: None,
        }
    }

    pub fn run_by(self, runner: Runner) -> Self {
        Self { runner, ..self }
    }

    pub fn offered_name(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }

    pub fn label(&self) -> Label {
        Label::configured(&self.name)
    }
}
