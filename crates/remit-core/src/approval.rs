//! A call that waits for a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Micros,
    id::{AgentId, ApprovalId, CallId, TaskId},
    label::{Author, Label},
    verdict::Ask,
};

/// The `tool` of an approval that asks for money past a soft cap.
pub const BUDGET_TOOL: &str = "budget";
/// The `tool` of an approval that asks for a connection out of the sandbox.
pub const NETWORK_TOOL: &str = "network";

crate::keywords! {
    pub enum ApprovalStatus {
        Pending = "pending",
        Approved = "approved",
        Denied = "denied",
        Expired = "expired",
        /// The task ended, or no longer needs it.
        Withdrawn = "withdrawn",
    }
}

crate::keywords! {
    pub enum Decision {
        Once = "once",
        /// Also allow the same command or tool, under the same rule, for the rest of the task.
        Task = "task",
        Deny = "deny",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    pub decision: Decision,
    /// With `deny`, the model reads it.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: ApprovalId,
    pub agent_id: AgentId,
    pub task_id: TaskId,
    pub tool_call_id: CallId,
    pub tool: Label,
    /// The whole input. This and the next two are null or empty once the task's content is erased.
    pub input: Option<Value>,
    /// An `Edit` or `Write` as a unified diff.
    pub diff: Option<String>,
    /// The parts of the call that ask, which is what a `task` decision remembers.
    pub asks: Vec<Asked>,
    pub rule: Option<Label>,
    pub reason: Label,
    /// What the task had spent when it asked.
    pub spent_micro_usd: Micros,
    pub status: ApprovalStatus,
    pub decision: Option<Decision>,
    pub note: Option<String>,
    pub decided_by: Option<Author>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub decided_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Asked {
    pub rule: Label,
    pub subject: String,
    /// Its first and one-past-last byte in `input.command`.
    pub span: Option<[usize; 2]>,
}

impl From<Ask> for Asked {
    fn from(Ask { rule, subject, span }: Ask) -> Self {
        Self { rule, subject, span: span.map(|span| [span.start, span.end]) }
    }
}
