//! The RunSpec: everything that governs a task, frozen when it is created.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    budget::Ceilings,
    capability::Attached,
    connection::Binding,
    digest::Digest,
    harness::Harness,
    id::{AgentId, MemberId, TaskId},
    isolation::Isolation,
    label::{Author, Label},
    limits::Limits,
    mcp::split_mcp_name,
    model::ModelSpec,
    spend::Rates,
    task::{Metadata, Mode, Source, Trust},
    tool::Tool,
    window::{Strategy, Window},
    workspace::WorkspaceSpec,
};

/// It holds the digest of the task's text and never the text, so it outlives erasure.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSpec {
    pub task_id: TaskId,
    pub agent_id: AgentId,
    pub revision: u32,
    pub parent_id: Option<TaskId>,
    /// Levels below the root task.
    pub depth: u64,
    pub continues: Option<TaskId>,
    /// For a fork: the last turn that it takes of the task that it continues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_at: Option<u64>,
    pub source: Source,
    pub invoked_by: Author,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub text_digest: Digest,
    pub harness: Harness,
    pub model: ModelSpec,
    pub delegate_models: Vec<ModelSpec>,
    /// The price tier.
    pub window: Window,
    pub strategy: Strategy,
    pub instructions: String,
    /// The whole system prompt. Vendors bind signed thinking to it, so it must outlast an upgrade.
    pub system: String,
    pub policy: PolicySnapshot,
    pub mode: Mode,
    pub trust: Trust,
    pub autonomous: bool,
    pub budget: Ceilings,
    pub rates: Rates,
    pub limits: Limits,
    /// None if the task has no sandbox.
    pub isolation: Option<Isolation>,
    pub workspace: WorkspaceSpec,
    pub tools: Vec<Tool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Attached>,
    pub connections: Vec<Binding>,
    /// The member whose personal connections it has, or whose task with such connections it continues.
    pub personal_to: Option<MemberId>,
    pub send_to: Vec<String>,
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    #[schema(value_type = Option<Object>)]
    pub output_schema: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicySnapshot {
    pub name: String,
    /// 0 for a built-in policy.
    pub version: u32,
    pub yaml: String,
}

impl RunSpec {
    /// The lower of the two wall clocks.
    pub fn wall_ms(&self) -> u64 {
        self.limits.task_wall_ms.min(self.budget.max_wall_ms.unwrap_or(u64::MAX))
    }

    /// The tool that policies and the ledger know by this name.
    pub fn tool_labelled(&self, label: &Label) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == label.as_str())
    }

    /// The connection that a brokered tool is called through.
    pub fn binding_of(&self, tool: &str) -> Option<&Binding> {
        let (server, _) = split_mcp_name(tool)?;
        self.connections.iter().find(|binding| binding.name == server)
    }

    /// The tool that the model calls by this name.
    pub fn tool(&self, offered_name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.offered_name() == offered_name)
    }
}
