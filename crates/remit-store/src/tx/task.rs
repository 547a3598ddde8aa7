//! All that a task must remember to go on after a crash. None of it is content: that is named by slot.

use jiff::Timestamp;
use remit_core::{
    Micros,
    digest::Digest,
    id::{AgentId, ApprovalId, CallId, ConnectionId, MemberId, ProcessId, TaskId, WorkspaceId},
    label::Label,
    reserve::Reserve,
    spec::RunSpec,
    spend::Component,
    task::{BlockedReason, Metadata, Mode, Source, Status},
    window::Window,
};
use serde::{Deserialize, Serialize};

use crate::{Fired, Slot};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRow {
    pub id: TaskId,
    pub agent_id: AgentId,
    pub root_id: TaskId,
    pub parent: Option<TaskId>,
    /// The task that an outside caller made, from which this one descends by `schedule_task` or `send_task`.
    pub origin_id: TaskId,
    pub revision: u32,
    pub source: Source,
    pub mode: Mode,
    pub window: Window,
    pub policy: String,
    pub metadata: Metadata,
    pub created_at: Timestamp,
    pub status: Status,
    pub link: Digest,
    /// The rest starts empty, and is left out of the stored row while it stays so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked_reason: Option<BlockedReason>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub times: Times,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Lease,
    #[serde(default, skip_serializing_if = "is_default")]
    pub used: Used,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: Log,
    #[serde(default, skip_serializing_if = "is_default")]
    pub transcript: Transcript,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Progress,
    /// The memory that it reads and, once done, joins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_scope: Option<String>,
    /// Whose stored files a root task and its children reach.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage_scope: Option<String>,
    /// As in its spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub personal_to: Option<MemberId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub missed_fires: u64,
    /// The named workspace that a root task holds while it runs or is parked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<WorkspaceId>,
    /// Another task holds that workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_line: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fired: Option<Box<Fired>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A group of fields that each start at their default and are stored only once they differ from it.
macro_rules! sparse {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $kind:ty,)+ })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name { $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $kind,)+ }
    )+};
}

sparse! {
    pub struct Times {
        /// When it last joined the queue.
        pub queued_at: Option<Timestamp>,
        /// When a task scheduled for later starts, or a braked one tries again.
        pub resume_at: Option<Timestamp>,
        pub cancel_requested_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
        pub erased_at: Option<Timestamp>,
    }

    /// Who may write the task's next step.
    pub struct Lease {
        pub owner: Option<ProcessId>,
        /// The owner keeps it while it is parked too, since only that process has what it needs.
        pub pinned: bool,
        /// The fencing token. Each claim raises it.
        pub number: u64,
        /// Raised by each step, so that a step whose commit was in doubt is never applied twice.
        pub step: u64,
    }

    /// Money, tokens and tool calls include those of its children.
    pub struct Used {
        pub spent: Micros,
        pub reserved: Micros,
        pub tokens: u64,
        pub tokens_reserved: u64,
        pub tool_calls: u64,
        pub turns: u64,
        pub wakes: u64,
        pub wall_ms: u64,
        pub deliverables: u32,
        /// Tasks that name this one as their origin.
        pub descendants: u32,
        pub slice: Slice,
    }

    /// What the current wake has used.
    pub struct Slice {
        pub charged: bool,
        pub turns: u64,
        pub requests: u64,
        pub wall_ms: u64,
    }

    pub struct Log {
        /// Its last position in its own log and in the agent's.
        pub task_seq: u64,
        pub seq: u64,
        /// Retention has removed its events.
        pub pruned: bool,
    }

    pub struct Transcript {
        pub next: Slot,
        pub asides: Slot,
        /// The task's own text.
        pub text: Slot,
        /// What the repository tells agents, which children are told too.
        pub guidance: Option<Slot>,
        /// The latest summary, and the first slot that it leaves standing.
        pub summary: Option<(Slot, Slot)>,
        /// The latest reply that came with usage, and the tokens of the prompt before it.
        pub reported: Option<(Slot, u64)>,
        /// Asides that join the transcript at the next turn.
        pub inbox: Vec<Slot>,
        /// Files that each new sandbox is given.
        pub files: Vec<Slot>,
        /// An outside harness has all before this slot in its own history.
        pub heard: Slot,
        /// Messages that the facade adds to an outside harness's requests, each after the result of a call.
        pub inserted: Vec<(String, Slot)>,
        pub question: Option<Slot>,
        pub result: Option<Slot>,
        pub result_json: Option<Slot>,
        pub error: Option<Slot>,
    }

    /// The calls of an outside harness.
    pub struct Hosted {
        /// Earlier turns with calls whose results it has yet to report.
        pub shelved: Vec<Turn>,
        /// The calls of the request that is being served, and the slots of their results.
        pub awaited: Vec<(CallId, Slot)>,
        /// Remit is to run the call that it serves, and not to hand it over.
        pub runs: bool,
        /// Verdicts given at the wire that no call on the internal plane has used, by digest of tool and input.
        pub unclaimed: Vec<(CallId, Digest)>,
        /// How far it had heard one request earlier. It may not have saved the rest when a crash comes.
        pub saved: Slot,
        /// The same digests, of calls that were approved while it was stopped.
        pub carried: Vec<Digest>,
    }

    pub struct Progress {
        /// The reserve of the call in flight.
        pub open: Option<Open>,
        /// The calls of the latest reply, until each has its result.
        pub turn: Option<Turn>,
        /// How it will end, as soon as its tools and children have stopped.
        pub ending: Option<Status>,
        pub force: bool,
        /// It was taken from a driver whose last writes may be in no checkpoint, and no driver has had its files since.
        pub unsaved: bool,
        /// Digests of what `task` decisions have allowed.
        pub grants: Vec<Digest>,
        pub budget_approval: Option<Pending>,
        /// Hosts that a person has been asked about, each by the digest that a `task` decision would remember.
        pub host_approvals: Vec<(Digest, Pending)>,
        pub host_answers: Vec<HostAnswer>,
        /// Connections whose revocation is on its record.
        pub revoked: Vec<ConnectionId>,
        /// It has background commands of its own.
        pub background: bool,
        pub polls: u64,
        /// Failed model calls, replies cut short, and results that missed the schema, each in a row.
        pub failures: u32,
        pub cuts: u32,
        pub misses: u32,
        pub hosted: Hosted,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub reserve: Reserve,
    pub component: Component,
    /// For inference.
    pub model: Option<Label>,
    /// Whether the organisation had credit to hold it against.
    pub on_credit: bool,
}

/// The result of the call at index `n` belongs in slot `slot + 1 + n`, so results can arrive in any order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub slot: Slot,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub provider_id: String,
    pub tool: Label,
    pub state: CallState,
    /// What the gate found, once the call has asked or met a link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: Option<Slot>,
    /// When it stops waiting for the application.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Asked(Pending),
    Allowed,
    /// `repeatable` says that running it twice does no harm.
    Started {
        repeatable: bool,
    },
    /// It waits for a person's reply.
    Question,
    /// It waits for the application's result.
    Client,
    Child(TaskId),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub approval: ApprovalId,
    pub expires_at: Timestamp,
}

/// A person's answer on a host, for as long as it holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostAnswer {
    pub grant: Digest,
    pub allowed: bool,
    pub through_turn: u64,
}

impl Call {
    /// None unless it is in the application's hands.
    pub fn waits_until(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| self.state == CallState::Client)
    }
}

impl TaskRow {
    /// A queued root task with nothing in its log or transcript.
    pub fn new(spec: &RunSpec, spec_sha256: Digest) -> Self {
        Self {
            id: spec.task_id,
            agent_id: spec.agent_id,
            root_id: spec.task_id,
            parent: spec.parent_id,
            origin_id: spec.task_id,
            revision: spec.revision,
            source: spec.source,
            mode: spec.mode,
            window: spec.window,
            policy: spec.policy.name.clone(),
            metadata: spec.metadata.clone(),
            created_at: spec.created_at,
            status: Status::Queued,
            link: spec_sha256,
            blocked_reason: None,
            times: Times { queued_at: Some(spec.created_at), ..Times::default() },
            lease: Lease::default(),
            used: Used::default(),
            log: Log::default(),
            transcript: Transcript::default(),
            progress: Progress::default(),
            memory_scope: None,
            storage_scope: None,
            personal_to: spec.personal_to,
            missed_fires: 0,
            workspace: spec.workspace.name.as_ref().filter(|_| spec.parent_id.is_none()).and_then(|id| id.parse().ok()),
            in_line: false,
            fired: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.status == Status::Running
    }

    pub fn calls(&self) -> &[Call] {
        self.progress.turn.as_ref().map_or(&[], |turn| &turn.calls)
    }

    pub fn calls_mut(&mut self) -> &mut [Call] {
        self.progress.turn.as_mut().map_or(&mut [], |turn| &mut turn.calls)
    }

    /// Its unfinished children.
    pub fn children(&self) -> Vec<TaskId> {
        self.calls()
            .iter()
            .filter_map(|call| if let CallState::Child(id) = call.state { Some(id) } else { None })
            .collect()
    }

    pub fn pending(&self) -> Vec<Pending> {
        let asked = self
            .calls()
            .iter()
            .filter_map(|call| if let CallState::Asked(asked) = call.state { Some(asked) } else { None });
        asked
            .chain(self.progress.budget_approval)
            .chain(self.progress.host_approvals.iter().map(|(_, pending)| *pending))
            .collect()
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        let handed = self.calls().iter().filter_map(Call::waits_until);
        self.pending().iter().map(|pending| pending.expires_at).chain(handed).chain(self.times.resume_at).min()
    }

    pub(crate) fn claimable_since(&self) -> Option<Timestamp> {
        self.times.queued_at.filter(|_| {
            self.status == Status::Queued && !self.in_line && self.parent.is_none() && self.times.resume_at.is_none()
        })
    }
}
