//! Client tools: functions that an application declares, and runs itself.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Result,
    id::{CallId, TaskId},
    input,
    tool::{Effect, Runner, Tool, reserved},
    transcript::Output,
};

const MAX_TOOLS: usize = 64;
const MAX_RESULTS: usize = 256;
const MAX_OUTPUT: usize = 256 << 10;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientTool {
    pub name: String,
    pub description: String,
    /// JSON Schema of the input, which is an object.
    #[schema(value_type = Object)]
    pub schema: Value,
    /// It changes nothing, so `ask` mode and read-only trust offer it too.
    #[serde(default)]
    pub read_only: bool,
    /// How long a call waits for its result. A day, by default.
    #[serde(default = "default_timeout")]
    pub timeout_ms: u64,
}

fn default_timeout() -> u64 {
    DAY_MS
}

impl ClientTool {
    pub fn freeze(&self) -> Tool {
        let effect = if self.read_only { Effect::Read } else { Effect::Write };
        let tool = Tool::new(&self.name, effect, &self.description, self.schema.clone()).run_by(Runner::Client);
        Tool { timeout_ms: Some(self.timeout_ms), ..tool }
    }
}

pub fn check(tools: &[ClientTool]) -> Result<()> {
    input::at_most("client_tools", tools.len(), MAX_TOOLS, "tools")?;
    let mut names = HashSet::new();
    for (index, ClientTool { name, description, schema, timeout_ms, .. }) in tools.iter().enumerate() {
        let (field, folded) = (|part| format!("client_tools[{index}].{part}"), name.to_ascii_lowercase());
        let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        if !plain || !(1..=64).contains(&name.len()) {
            return Err(Error::invalid(&field("name"), "must be 1 to 64 letters, digits, dashes or underscores"));
        }
        if folded.starts_with("mcp__") || reserved(name).is_some() {
            return Err(Error::invalid(&field("name"), format!("Remit itself uses the name {name:?}")));
        }
        if !names.insert(folded) {
            return Err(Error::invalid(&field("name"), "is used twice"));
        }
        input::in_range(&field("timeout_ms"), *timeout_ms, 100..=365 * DAY_MS)?;
        input::text(&field("description"), description, 16 << 10)?;
        input::at_most(&field("schema"), schema.to_string().len(), 64 << 10, "bytes")?;
        if schema["type"] != "object" {
            return Err(Error::invalid(&field("schema"), "must be a JSON Schema whose type is \"object\""));
        }
        crate::schema::check(schema).map_err(|cause| Error::invalid(&field("schema"), cause))?;
    }
    Ok(())
}

/// A call that the gate has allowed, and that waits for the application.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PendingCall {
    /// It never changes, so it can key the call's effect.
    pub tool_call_id: CallId,
    /// The task itself, or one of its children.
    pub task_id: TaskId,
    pub tool: String,
    #[schema(value_type = Object)]
    pub input: Value,
    /// When it stops waiting, and is recorded as `may_have_run`.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolResults {
    pub results: Vec<PostedResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PostedResult {
    pub tool_call_id: CallId,
    /// Text, or any other JSON.
    pub output: Value,
    #[serde(default)]
    pub is_error: bool,
}

impl ToolResults {
    /// Each result as the model will see it.
    pub fn outputs(self) -> Result<Vec<(CallId, Output)>> {
        input::in_range("results", self.results.len(), 1..=MAX_RESULTS)?;
        let convert = |(index, result): (usize, PostedResult)| {
            let text = match result.output {
                // Model APIs refuse an empty text.
                Value::String(text) if text.trim().is_empty() => "(no output)".to_owned(),
                Value::String(text) => text,
                other => other.to_string(),
            };
            input::at_most(&format!("results[{index}].output"), text.len(), MAX_OUTPUT, "bytes")?;
            Ok((result.tool_call_id, Output { is_error: result.is_error, ..Output::ok(text) }))
        };
        self.results.into_iter().enumerate().map(convert).collect()
    }
}
