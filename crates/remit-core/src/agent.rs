//! An agent: what a caller sets, and what it reads back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Micros, Result,
    budget::Budget,
    capability::Pin,
    client_tool::{self, ClientTool},
    connection::{Requirement, check_requirements},
    delivery::Receivers,
    digest::Digest,
    harness::Harness,
    id::AgentId,
    input,
    label::Author,
    limits::Limits,
    schedule::Schedule,
    task::BlockedReason,
    window::Window,
    workspace::Workspace,
};

/// Everything that one revision holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentConfig {
    pub name: String,
    /// `provider/model`.
    pub model: String,
    pub budget: Budget,
    /// Who the agent is. What to do comes with each task.
    #[serde(default)]
    pub instructions: String,
    /// A policy's name. Each task freezes its latest version.
    #[serde(default = "default_policy")]
    pub policy: String,
    #[serde(default)]
    pub harness: Harness,
    #[serde(default)]
    pub completion_window: Window,
    #[serde(default)]
    pub tools: ToolFlags,
    #[serde(default)]
    pub limits: Limits,
    /// The models that `delegate` may use. With none, the tool is absent.
    #[serde(default)]
    pub delegate_models: Vec<String>,
    /// Work that it starts by the clock.
    #[serde(default)]
    pub schedule: Vec<Schedule>,
    /// Who hears when its tasks end or need a person.
    #[serde(default)]
    pub deliver_to: Receivers,
    #[serde(default)]
    pub workspace: Workspace,
    #[serde(default)]
    pub memory: Memory,
    /// Tasks that may run at once.
    #[serde(default = "default_concurrency")]
    pub concurrency: u32,
    /// Bundles of MCP servers that run in the sandbox, each as `name@version`.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub capabilities: Vec<Pin>,
    /// Functions that the application runs itself.
    #[serde(default)]
    pub client_tools: Vec<ClientTool>,
    /// The agents that `send_task` may address, by name.
    #[serde(default)]
    pub send_to: Vec<String>,
    /// The MCP servers and registries that its tasks need.
    #[serde(default)]
    pub connections: Vec<Requirement>,
}

fn default_policy() -> String {
    "default".to_owned()
}

fn default_concurrency() -> u32 {
    8
}

crate::keywords! {
    #[derive(Default)]
    pub enum Memory {
        /// A task starts with a bounded account of earlier requests and results.
        #[default]
        Shared = "shared",
        Fresh = "fresh",
    }
}

/// The tools that an agent asks for. Every flag only narrows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolFlags {
    /// `auto`, `none`, or the id or name of a named workspace.
    pub sandbox: String,
    pub web_search: bool,
    pub browser: bool,
    pub storage: bool,
    pub delegation: bool,
    pub connections: bool,
}

impl Default for ToolFlags {
    fn default() -> Self {
        Self {
            sandbox: "auto".to_owned(),
            web_search: false,
            browser: false,
            storage: false,
            delegation: true,
            connections: true,
        }
    }
}

impl ToolFlags {
    pub fn has_sandbox(&self) -> bool {
        !self.sandbox.eq_ignore_ascii_case("none")
    }

    pub fn named_workspace(&self) -> Option<&str> {
        Some(&*self.sandbox).filter(|name| self.has_sandbox() && !name.eq_ignore_ascii_case("auto"))
    }
}

impl AgentConfig {
    pub fn check(&self) -> Result<()> {
        input::name("name", &self.name)?;
        if self.name.parse::<AgentId>().is_ok() {
            return Err(Error::invalid("name", "must not look like an id"));
        }
        input::name("policy", &self.policy)?;
        input::at_most("instructions", self.instructions.len(), 256 << 10, "bytes")?;
        input::in_range("concurrency", self.concurrency, 1..=10_000)?;
        input::at_most("delegate_models", self.delegate_models.len(), 16, "models")?;
        input::at_most("send_to", self.send_to.len(), 64, "agents")?;
        self.send_to.iter().try_for_each(|name| input::name("send_to", name))?;
        input::name("tools.sandbox", &self.tools.sandbox)?;
        check_requirements(&self.connections)?;
        Schedule::check_all(&self.schedule)?;
        self.deliver_to.check()?;
        input::at_most("capabilities", self.capabilities.len(), 16, "bundles")?;
        if !self.capabilities.is_empty() && !self.tools.has_sandbox() {
            return Err(Error::invalid("capabilities", "need a sandbox, and the agent's tools.sandbox is none"));
        }
        client_tool::check(&self.client_tools)?;
        self.harness.check(self.tools.has_sandbox(), &self.limits, &self.client_tools)?;
        self.budget.check()?;
        self.limits.check()
    }

    /// `limits` and `tools` merge field by field, the rest replaces, and null restores a default.
    pub fn patched(&self, patch: Map<String, Value>) -> Result<Self> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else { unreachable!("a struct is an object") };
        for (key, value) in patch {
            match (fields.get_mut(&key), value) {
                (Some(Value::Object(old)), Value::Object(new)) if key == "limits" || key == "tools" => {
                    for (key, value) in new {
                        // An unknown key stays, to be refused.
                        if !value.is_null() || old.remove(&key).is_none() {
                            old.insert(key, value);
                        }
                    }
                }
                (Some(_), Value::Null) => drop(fields.remove(&key)),
                (_, value) => drop(fields.insert(key, value)),
            }
        }
        input::read(Value::Object(fields))
    }
}

crate::keywords! {
    /// An agent has the first of these that applies.
    pub enum AgentStatus {
        Stopped = "stopped",
        Running = "running",
        Blocked = "blocked",
        Braked = "braked",
        Idle = "idle",
    }
}

/// An agent's latest revision and its live state.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub id: AgentId,
    pub revision: u32,
    /// The latest revision's fields, with `tools` as `{requested, effective}` pairs.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub config: Map<String, Value>,
    pub status: AgentStatus,
    pub blocked_reason: Option<BlockedReason>,
    /// Whether a task needs a person, whatever the others are doing.
    pub attention: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_wake_at: Option<Timestamp>,
    pub wakes: u64,
    /// The harness that stamped the last deliverable.
    pub harness_sha256: Option<Digest>,
    pub period_spent_micro_usd: Micros,
    /// The cap, with any extra amount that a person has approved for this period.
    pub period_cap_micro_usd: Micros,
    /// Signs its deliveries. Only the reply that gives it its first receiver shows this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signing_secret: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// A tool flag as asked for and as it holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Flag {
    pub requested: Value,
    pub effective: Value,
    /// Why the two differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Revision {
    pub revision: u32,
    pub author: Author,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub config: AgentConfig,
}
