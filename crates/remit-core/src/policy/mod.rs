//! The policy language: ordered rules that give each action of a call a verdict.

mod command;
mod condition;
mod cost;
mod file;
mod judge;
mod network;
pub mod path;
mod rule;
mod shell;
mod work;

use std::time::Duration;

use serde_json::{Value, json};

pub(crate) use self::work::Work;
use crate::{
    Result,
    budget::Ceilings,
    task::Metadata,
    tool::{Runner, Tool},
    verdict::{Judgement, Verdict},
};

/// Each built-in policy's name and YAML.
pub const BUILT_IN: &[(&str, &str)] = &[
    ("default", include_str!("built_in/default.yaml")),
    ("sandboxed", include_str!("built_in/sandboxed.yaml")),
    ("read-only", include_str!("built_in/read-only.yaml")),
];

/// A compiled policy. Compiling takes far longer than judging, so keep it.
pub struct Policy {
    pub budget: Ceilings,
    pub approvals: Approvals,
    pub autonomous: Autonomy,
    default: Verdict,
    hosts: Vec<network::Host>,
    other_hosts: Verdict,
    rules: Vec<rule::Rule>,
    index: rule::Index,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Approvals {
    pub expires_after: Duration,
    pub on_expiry: OnExpiry,
}

crate::keywords! {
    pub enum OnExpiry {
        /// The call is denied and the task goes on.
        Deny = "deny",
        Stop = "stop",
    }
}

crate::keywords! {
    /// What `approve` becomes when nobody is watching.
    pub enum Autonomy {
        Deny = "deny",
        Allow = "allow",
        /// No autonomous task may be created.
        Refuse = "refuse",
    }
}

/// What a verdict depends on besides the call.
#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub autonomous: bool,
    pub metadata: Option<&'a Metadata>,
    /// Paths of an earlier judgement that lead through a link, each with its real path. Both are judged.
    pub links: &'a [(String, String)],
}

impl Policy {
    /// Compiles a policy and checks its examples.
    pub fn parse(yaml: &str) -> Result<Self> {
        file::compile(yaml)
    }

    /// The verdict on a connection out of the sandbox.
    pub fn host(&self, host: &str, port: u16) -> Verdict {
        let host = network::canonical(host);
        if self.hosts.iter().any(|allowed| allowed.matches(&host, port)) { Verdict::Allow } else { self.other_hosts }
    }

    /// Whether `network.allow` has this very name, on any port.
    pub fn names_host(&self, host: &str) -> bool {
        self.hosts.iter().any(|allowed| allowed.name() == host)
    }

    /// The policy's own verdict on a call, without the gate's other stages.
    pub fn judge(&self, tool: &str, input: &Value, facts: &Facts) -> Judgement {
        self.assess(tool, false, input, facts, &|_| false, &Work::default())
    }

    /// The same for a tool of a spec, which also says where the tool runs.
    pub fn judge_frozen(&self, tool: &Tool, input: &Value, facts: &Facts) -> Judgement {
        self.assess(&tool.name, tool.runner == Runner::Bundle, input, facts, &|_| false, &Work::default())
    }

    /// Whether a search may show this file: a `Read` of it would neither be denied nor ask.
    pub fn may_read(&self, path: &str, metadata: &Metadata) -> bool {
        let facts = Facts { metadata: Some(metadata), ..Facts::default() };
        self.judge("Read", &json!({ "file_path": path }), &facts).verdict == Verdict::Allow
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("default", &self.default)
            .field("rules", &self.rules.len())
            .finish_non_exhaustive()
    }
}
