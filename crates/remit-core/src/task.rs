//! A task: what a caller sends, and what it reads back.

use std::collections::BTreeMap;

use base64::prelude::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Micros, Result,
    budget::Ceilings,
    client_tool::PendingCall,
    id::{AgentId, MemberId, TaskId, TriggerId},
    input,
    schema::{TOO_COSTLY, is_affordable},
    window::Window,
    workspace::Workspace,
};

pub const MAX_TEXT: usize = 1 << 20;
const MAX_FILES: usize = 20;
const MAX_FILE_BYTES: usize = 20 << 20;

pub type Metadata = BTreeMap<String, Value>;

crate::keywords! {
    pub enum Status {
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        Braked = "braked",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
        BudgetExceeded = "budget_exceeded",
    }
}

impl Status {
    pub fn has_ended(self) -> bool {
        self >= Self::Done
    }

    pub fn is_parked(self) -> bool {
        matches!(self, Self::Waiting | Self::Braked)
    }
}

crate::keywords! {
    pub enum BlockedReason {
        NeedsInput = "needs_input",
        Approval = "approval",
        ToolResult = "tool_result",
        Budget = "budget",
    }
}

impl BlockedReason {
    pub fn status(self) -> Status {
        if self == Self::Budget { Status::Braked } else { Status::Waiting }
    }
}

crate::keywords! {
    /// The door that a task came through. Only the platform sets it.
    pub enum Source {
        Api = "api",
        Schedule = "schedule",
        Webhook = "webhook",
        Agent = "agent",
        Itself = "self",
    }
}

crate::keywords! {
    #[derive(Default)]
    pub enum Mode {
        #[default]
        Act = "act",
        /// Read-only tools only.
        Ask = "ask",
    }
}

crate::keywords! {
    #[derive(Default)]
    pub enum Trust {
        #[default]
        Full = "full",
        /// The work comes from a stranger. No approval lets it write.
        ReadOnly = "read_only",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    pub text: String,
    #[serde(default)]
    pub mode: Mode,
    /// The price tier. By default, the agent's `completion_window`.
    pub window: Option<Window>,
    /// Permanent, for each agent: sending it again returns the same task.
    pub idempotency_key: Option<String>,
    pub workspace: Option<Workspace>,
    /// It can only tighten the policy's and the agent's ceilings.
    #[serde(default)]
    pub budget: Ceilings,
    /// Nobody is watching: the policy's `autonomous` setting answers in place of a person.
    #[serde(default)]
    pub autonomous: bool,
    /// An ended task of this agent, whose transcript and files this one starts from.
    pub continues: Option<TaskId>,
    /// Share memory only with tasks that have the same key.
    pub memory_key: Option<String>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    #[serde(default)]
    pub files: Vec<File>,
    /// A JSON Schema that the result must meet. The result is then also in `result_json`.
    #[schema(value_type = Option<Object>)]
    pub output_schema: Option<Value>,
}

impl NewTask {
    pub fn check(&self) -> Result<()> {
        input::text("text", &self.text, MAX_TEXT)?;
        self.idempotency_key.iter().try_for_each(|key| input::line("idempotency_key", key, 255))?;
        self.memory_key.iter().try_for_each(|key| input::line("memory_key", key, 255))?;
        input::at_most("metadata", self.metadata.len(), 32, "keys")?;
        for (key, value) in &self.metadata {
            input::line("metadata", key, 64)?;
            input::at_most(&format!("metadata.{key}"), value.to_string().len(), 1024, "bytes")?;
            if metadata_text(value).contains('\0') {
                return Err(Error::invalid(&format!("metadata.{key}"), "must not hold a NUL character"));
            }
        }
        if let Some(schema) = &self.output_schema {
            input::at_most("output_schema", schema.to_string().len(), 64 << 10, "bytes")?;
            crate::schema::check(schema).map_err(|cause| Error::invalid("output_schema", cause))?;
        }
        self.budget.check()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The last turn to keep. 0 keeps only the request. By default, the latest that is over.
    pub turn: Option<u64>,
    pub text: String,
}

/// A metadata value as filters and spend reports spell it.
pub fn metadata_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Reads a final answer as JSON that meets `schema`, or says what is wrong with it.
pub fn structured_result(schema: &Value, answer: &str) -> Result<Value, String> {
    let answer = answer.trim();
    let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let value = serde_json::from_str(fenced.map_or(answer, |(_, body)| body))
        .map_err(|cause| format!("it is not JSON: {cause}"))?;
    if !is_affordable(schema, &value) {
        return Err(TOO_COSTLY.to_owned());
    }
    let validator = jsonschema::validator_for(schema).map_err(|cause| cause.to_string())?;
    let problems: Vec<_> =
        validator.iter_errors(&value).take(5).map(|e| format!("{e} (at \"{}\")", e.instance_path())).collect();
    if problems.is_empty() { Ok(value) } else { Err(problems.join("; ")) }
}

/// A file sent with a task or a reply. Give `text` or `data`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub name: String,
    pub text: Option<String>,
    /// Base64. Images and PDFs are known by their content, and shown to the model.
    pub data: Option<String>,
}

/// The name and bytes of each file.
pub fn decode_files(files: &[File]) -> Result<Vec<(String, Vec<u8>)>> {
    input::at_most("files", files.len(), MAX_FILES, "files")?;
    let mut decoded: Vec<(String, Vec<u8>)> = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let field = |name| format!("files[{index}].{name}");
        input::line(&field("name"), &file.name, 255)?;
        if file.name.contains(['/', '\\']) || file.name == "." || file.name == ".." {
            return Err(Error::invalid(&field("name"), "must be a file name, not a path"));
        }
        if decoded.iter().any(|(name, _)| *name == file.name) {
            return Err(Error::invalid(&field("name"), "is used twice"));
        }
        let bytes = match (&file.text, &file.data) {
            (Some(text), None) => text.clone().into_bytes(),
            (None, Some(data)) => BASE64_STANDARD
                .decode(data.replace(['\r', '\n'], ""))
                .map_err(|cause| Error::invalid(&field("data"), format!("is not base64: {cause}")))?,
            _ => return Err(Error::invalid(&field("data"), "give exactly one of text and data")),
        };
        decoded.push((file.name.clone(), bytes));
    }
    input::at_most("files", decoded.iter().map(|(_, bytes)| bytes.len()).sum(), MAX_FILE_BYTES, "bytes")?;
    Ok(decoded)
}

/// A reply to a question, or a steer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub text: String,
    #[serde(default)]
    pub files: Vec<File>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cancel {
    /// Kill the sandbox now, and do not wait for the running tool.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub id: TaskId,
    pub agent_id: AgentId,
    pub revision: u32,
    pub parent_id: Option<TaskId>,
    pub source: Source,
    /// The trigger or schedule that started it.
    pub trigger_id: Option<TriggerId>,
    pub mode: Mode,
    pub window: Window,
    /// Null once the content is erased.
    pub text: Option<String>,
    pub status: Status,
    pub blocked_reason: Option<BlockedReason>,
    /// What the task, or a child of it, asks while it waits with `needs_input`.
    pub question: Option<String>,
    /// The client calls, of the task or its children, that wait for `tool_results`.
    pub pending_tool_calls: Vec<PendingCall>,
    pub result: Option<String>,
    pub result_json: Option<Value>,
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    pub error: Option<String>,
    pub turns: u64,
    pub wakes: u64,
    pub missed_fires: u64,
    /// With its children.
    pub spent_micro_usd: Micros,
    /// When the task goes on by itself: its start, an approval's expiry or the turn of the period.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub wake_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub cancel_requested_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub erased_at: Option<Timestamp>,
    /// The member whose personal connections it has. Only they and admins are given its content.
    pub personal_to: Option<MemberId>,
}

/// What erasing destroyed, and where its words may live on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    /// The tasks whose content is gone, children included.
    pub erased: Vec<TaskId>,
    /// Tasks that continued, remembered or were sent by an erased one. Erase them too if they may quote it.
    pub built_on: Vec<TaskId>,
}

/// A person's own command, to run on a copy of an ended task's files.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckCommand {
    pub command: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    pub passed: bool,
    pub output: String,
}
