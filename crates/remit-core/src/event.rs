//! The ledger's events: the redacted form that is written, and the form that is read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Micros,
    approval::{ApprovalStatus, Decision},
    budget::Ceilings,
    deliverable::DeliverableKind,
    digest::Digest,
    harness::Harness,
    id::{ApprovalId, CallId, ConnectionId, DeliverableId, TaskId},
    label::{Author, Label},
    limits::Limits,
    model::{Dialect, Usage},
    reserve::Cap,
    spend::Component,
    task::{BlockedReason, Mode, Source, Status},
    verdict::{Stage, Verdict},
    window::Strategy,
};

/// All that the ledger can be told. No variant has a field that could hold a task's or a model's words: only ids,
/// numbers, keywords, labels, configuration and keyed digests.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub enum Fact {
    /// The manifest, as the task is created.
    Declared {
        spec_sha256: Digest,
        harness: Box<Harness>,
        harness_build: Label,
        harness_sha256: Digest,
        transport: Dialect,
        model: Label,
        strategy: Strategy,
        limits: Box<Limits>,
        budget: Ceilings,
        grants: Vec<Label>,
        tool_schema_sha256: Digest,
    },
    TaskStarted {
        source: Source,
        mode: Mode,
        text_digest: Digest,
    },
    TaskFinished {
        status: Status,
        turns: u64,
        spent_micro_usd: Micros,
        digest: Option<Digest>,
    },
    StatusChanged {
        status: Status,
        blocked_reason: Option<BlockedReason>,
        cause: Label,
    },
    TurnStarted {
        turn: u64,
        max_output: u32,
    },
    /// Written on a task's first turn. Its tools are frozen, so they hold for every turn.
    ToolsOffered {
        turn: u64,
        tools: Vec<Label>,
    },
    #[serde(rename_all = "camelCase")]
    Budget {
        spent_micro_usd: Micros,
        cap_micro_usd: Micros,
        task_micro_usd: Micros,
        max_task_micro_usd: Micros,
        reserve_micro_usd: Micros,
    },
    TextDelta {
        turn: u64,
        offset: u64,
        digest: Digest,
    },
    Usage {
        turn: u64,
        model: Label,
        #[serde(flatten)]
        usage: Usage,
        cost_micro_usd: Micros,
        estimated: bool,
    },
    /// Spend on something other than a model.
    Charged {
        component: Component,
        units: u64,
        cost_micro_usd: Micros,
        estimated: bool,
    },
    CostDisagreement {
        reserved_micro_usd: Micros,
        reported_micro_usd: Micros,
    },
    BudgetAlert {
        spent_micro_usd: Micros,
        cap_micro_usd: Micros,
    },
    /// A cap that held this task was raised.
    CapLifted {
        cap: Cap,
        limit_micro_usd: Option<Micros>,
        author: Author,
    },
    BatchPlanned {
        turn: u64,
        calls: usize,
    },
    ToolCall {
        turn: u64,
        tool_call_id: CallId,
        tool: Label,
        input_digest: Digest,
    },
    Verdict {
        tool_call_id: CallId,
        tool: Label,
        verdict: Verdict,
        original_verdict: Verdict,
        stage: Stage,
        rule: Option<Label>,
        reason: Label,
    },
    /// A connection out of the sandbox, before it is dialled.
    Network {
        host_digest: Digest,
        port: u16,
        verdict: Verdict,
        original_verdict: Verdict,
        reason: Label,
        /// The registry connection, if it goes through one.
        connection: Option<Label>,
    },
    /// A connection that the task went to use had been revoked.
    ConnectionRevoked {
        connection_id: ConnectionId,
        connection: Label,
        author: Author,
    },
    ParallelDispatch {
        tool_call_ids: Vec<CallId>,
    },
    /// Who answered a client call.
    ResultPosted {
        tool_call_id: CallId,
        author: Author,
    },
    ToolResult {
        tool_call_id: CallId,
        tool: Label,
        outcome: CallOutcome,
        is_error: bool,
        digest: Digest,
    },
    ApprovalRequested {
        approval_id: ApprovalId,
        tool_call_id: CallId,
        tool: Label,
        input_digest: Digest,
        expires_at: Timestamp,
    },
    ApprovalDecided {
        approval_id: ApprovalId,
        tool_call_id: CallId,
        status: ApprovalStatus,
        decision: Option<Decision>,
        author: Author,
    },
    /// Words put before the model: a person's steer or reply, or a notice from Remit.
    Message {
        author: Author,
        digest: Digest,
    },
    /// What an outside harness says of its own work.
    HarnessEvent {
        digest: Digest,
    },
    CancelRequested {
        force: bool,
        author: Author,
    },
    Compacted {
        entries: usize,
        digest: Digest,
    },
    WorkspaceSetUp {
        cached: bool,
    },
    /// The task's files came from the checkpoint of this turn.
    FilesRestored {
        turn: u64,
    },
    /// The task was cut off and has ended with no further checkpoint, so its last writes are only on the machine that
    /// made them.
    FilesUnsaved {
        turn: u64,
    },
    SubagentStarted {
        tool_call_id: CallId,
        child_id: TaskId,
        model: Label,
    },
    SubagentFinished {
        tool_call_id: CallId,
        child_id: TaskId,
        status: Status,
        spent_micro_usd: Micros,
    },
    Delivered {
        deliverable_id: DeliverableId,
        kind: DeliverableKind,
        #[serde(rename = "final")]
        is_final: bool,
        bytes: Option<u64>,
        digest: Digest,
        harness_sha256: Digest,
    },
    Error {
        cause: Label,
        retrying: bool,
        digest: Digest,
    },
    ContentErased {
        author: Author,
    },
}

crate::keywords! {
    /// How a call came by its result.
    pub enum CallOutcome {
        Ran = "ran",
        Denied = "denied",
        /// Nobody decided its approval in time.
        Expired = "expired",
        /// It was cut off.
        MayHaveRun = "may_have_run",
        NotRun = "not_run",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// The position in the agent's log. A live `text_delta` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    pub task_id: TaskId,
    /// The position in the task's log. A live `text_delta` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_seq: Option<u64>,
    /// An open set: keep a default branch.
    pub kind: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    #[schema(value_type = Object)]
    pub data: Map<String, Value>,
}

impl Fact {
    pub fn into_event(self, task_id: TaskId, seq: u64, task_seq: u64, at: Timestamp) -> Event {
        let mut tagged = serde_json::to_value(self).expect("a fact is plain data");
        let (Value::String(kind), Value::Object(data)) = (tagged["kind"].take(), tagged["data"].take()) else {
            unreachable!("every fact is a struct variant")
        };
        Event { seq: Some(seq), task_id, task_seq: Some(task_seq), kind, at, data }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub items: Vec<Event>,
    pub next_cursor: Option<String>,
    /// The first position from which the log is whole.
    pub earliest_seq: u64,
    /// Whether retention has removed events after the position asked for.
    pub truncated: bool,
}
