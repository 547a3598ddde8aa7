//! Publishing a policy, and trying one out.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    approval::Asked,
    id::{CallId, TaskId},
    label::{Author, Label},
    task::Metadata,
    verdict::{Judgement, Verdict},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPolicy {
    pub name: String,
    pub yaml: String,
    #[serde(default)]
    pub summary: String,
    /// The version that this one was edited from, or 0 for none. If another has been published since, 409.
    pub base_version: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Revert {
    /// The version whose text is published again.
    pub version: u32,
    pub summary: Option<String>,
    pub base_version: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyVersion {
    pub name: String,
    /// 0 for a built-in policy.
    pub version: u32,
    pub yaml: String,
    pub summary: String,
    pub author: Author,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    #[serde(deserialize_with = "tool")]
    pub tool: String,
    #[schema(value_type = Object)]
    pub input: Value,
    #[serde(default)]
    pub autonomous: bool,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    /// A draft to judge by, in place of the latest version.
    pub yaml: Option<String>,
}

impl Check {
    /// Remit's own tools are known in any letter case, as in a policy's rules and examples.
    pub fn spelled(tool: &str) -> String {
        crate::tool::reserved(tool).unwrap_or(tool).to_owned()
    }
}

fn tool<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    String::deserialize(from).map(|tool| Check::spelled(&tool))
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub verdict: Verdict,
    /// The verdict before autonomy rewrote it.
    pub original_verdict: Verdict,
    pub rule: Option<Label>,
    pub reason: Label,
    pub explanation: String,
    pub asks: Vec<Asked>,
}

impl From<Judgement> for Checked {
    fn from(judgement: Judgement) -> Self {
        let Judgement { verdict, original, rule, reason, explanation, asks, .. } = judgement;
        Self {
            verdict,
            original_verdict: original,
            rule,
            reason,
            explanation,
            asks: asks.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub yaml: String,
    /// How many of the policy's latest tasks to go through: 100 by default, and up to 1,000.
    pub limit: Option<u32>,
    /// A `next_cursor`, to go on with older tasks.
    pub after: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    /// The calls whose verdict would change.
    pub items: Vec<ChangedCall>,
    pub next_cursor: Option<String>,
    pub calls_judged: u64,
    /// Tasks that could not be replayed, since their content or events are gone.
    pub tasks_skipped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangedCall {
    pub task_id: TaskId,
    pub tool_call_id: CallId,
    pub tool: String,
    #[schema(value_type = Object)]
    pub input: Value,
    /// Both are the policy's own verdicts, before autonomy or an approval.
    pub before: Verdict,
    pub after: Verdict,
    pub rule: Option<Label>,
}
