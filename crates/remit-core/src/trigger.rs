//! A trigger: a standing order by which something other than a person starts tasks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    budget::Ceilings,
    delivery::Receivers,
    github::{self, PullRequests},
    id::{AgentId, FireId, TaskId, TriggerId},
    input,
    schedule::{Clock, MAX_TEXT, yes},
    secret::Secret,
    task::{Metadata, Mode, NewTask, Task},
    template,
    window::Window,
    workspace::{Workspace, WorkspaceKind},
};

const MAX_REPOSITORIES: usize = 100;
/// The slots that every fire fills.
pub const OWN_SLOTS: [&str; 2] = ["fired_at", "repository"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TriggerConfig {
    pub name: String,
    /// An agent's name or id.
    pub agent: String,
    /// The task's text, with `{{slots}}`.
    pub text: String,
    #[serde(default = "yes")]
    pub enabled: bool,
    /// By default, the agent's latest at each fire.
    pub revision: Option<u32>,
    #[serde(default)]
    pub mode: Mode,
    pub window: Option<Window>,
    /// It can only tighten the policy's and the agent's ceilings.
    #[serde(default)]
    pub budget: Ceilings,
    #[serde(default)]
    pub autonomous: bool,
    /// By default, the agent's. Beside `repositories` or `github`, a `scratch` one lends them its settings.
    pub workspace: Option<Workspace>,
    /// Each fire starts one task for each.
    #[serde(default)]
    pub repositories: Vec<Repository>,
    /// By default, `collapse` for the clock's fires, `replace` for a pull request's and `allow` for the rest.
    pub overlap: Option<Overlap>,
    /// It may have `{{slots}}`, after some fixed text.
    pub memory_key: Option<String>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub metadata: Metadata,
    pub schedule: Option<Clock>,
    pub github: Option<PullRequests>,
    #[serde(default)]
    pub deliver_to: Receivers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub connection: Option<String>,
}

crate::keywords! {
    /// What a fire does while an earlier task for the same repository or pull request is unfinished.
    pub enum Overlap {
        Allow = "allow",
        Skip = "skip",
        /// Cancels the earlier task.
        Replace = "replace",
        /// Waits for it, and joins any other fires that do. Only a clock's fires can.
        Collapse = "collapse",
    }
}

impl Repository {
    fn subject(&self) -> String {
        self.reference.as_ref().map_or_else(|| self.url.clone(), |reference| format!("{}#{reference}", self.url))
    }
}

impl TriggerConfig {
    pub fn check(&self) -> Result<()> {
        input::name("name", &self.name)?;
        if self.name.parse::<TriggerId>().is_ok() {
            return Err(Error::invalid("name", "must not look like an id"));
        }
        input::text("text", &self.text, MAX_TEXT)?;
        self.task("", self.text.clone(), self.memory_key.clone()).check()?;
        if self.memory_key.as_deref().is_some_and(template::starts_with_slot) {
            let problem = "must start with fixed text, as customer-{{id}} does, or a caller could pick any memory";
            return Err(Error::invalid("memory_key", problem));
        }
        self.workspace.iter().try_for_each(Workspace::check)?;
        input::at_most("repositories", self.repositories.len(), MAX_REPOSITORIES, "repositories")?;
        for (at, repository) in self.repositories.iter().enumerate() {
            let field = format!("repositories[{at}]");
            input::at_most(&field, repository.subject().len(), 1024, "bytes")?;
            self.checkout(repository).check().map_err(|error| Error::invalid(&field, error))?;
            if self.repositories[..at].iter().any(|earlier| earlier.subject() == repository.subject()) {
                return Err(Error::invalid(&field, "is listed twice"));
            }
        }
        let brings_files = self.workspace.as_ref().is_some_and(|workspace| workspace.kind != WorkspaceKind::Scratch);
        if brings_files && (self.github.is_some() || !self.repositories.is_empty()) {
            return Err(Error::invalid("workspace.kind", "must be scratch, since the files come from a repository"));
        }
        if let Some(wanted) = &self.github {
            if self.schedule.is_some() || !self.repositories.is_empty() {
                return Err(Error::invalid("github", "cannot be given with `schedule` or `repositories`"));
            }
            wanted.check().and_then(|()| self.check_slots(&github::SLOTS))?;
        }
        match &self.schedule {
            Some(clock) => clock.read("schedule.").and_then(|_| self.check_slots(&[]))?,
            None if self.overlap == Some(Overlap::Collapse) => {
                return Err(Error::invalid("overlap", "can be collapse only with a `schedule`"));
            }
            None => {}
        }
        self.deliver_to.check()
    }

    /// Refuses a slot that the source of the fires would never fill.
    fn check_slots(&self, filled: &[&str]) -> Result<()> {
        let known = [&OWN_SLOTS, filled].concat();
        for (field, text) in [("text", self.text.as_str()), ("memory_key", self.memory_key.as_deref().unwrap_or(""))] {
            if let Some(slot) =
                template::slots(text).find(|slot| !known.contains(&slot.split('.').next().unwrap_or(slot)))
            {
                return Err(Error::invalid(
                    field,
                    format!("nothing fills the slot {slot}; there are {}", known.join(", ")),
                ));
            }
        }
        Ok(())
    }

    /// Each field that is given replaces, and null restores its default.
    pub fn patched(&self, patch: Map<String, Value>) -> Result<Self> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else { unreachable!("a struct is an object") };
        for (key, value) in patch {
            if !value.is_null() || fields.remove(&key).is_none() {
                fields.insert(key, value);
            }
        }
        input::read(Value::Object(fields))
    }

    /// What a fire starts one task for: each repository, or the empty subject.
    pub fn subjects(&self) -> Vec<String> {
        if self.repositories.is_empty() {
            return vec![String::new()];
        }
        self.repositories.iter().map(Repository::subject).collect()
    }

    pub fn repository(&self, subject: &str) -> Option<&Repository> {
        self.repositories.iter().find(|repository| repository.subject() == subject)
    }

    pub fn checkout(&self, repository: &Repository) -> Workspace {
        Workspace {
            kind: WorkspaceKind::GitRepository,
            url: Some(repository.url.clone()),
            reference: repository.reference.clone(),
            connection: repository.connection.clone(),
            ..self.workspace.clone().unwrap_or_default()
        }
    }

    pub fn task(&self, subject: &str, text: String, memory_key: Option<String>) -> NewTask {
        NewTask {
            text,
            mode: self.mode,
            window: self.window,
            workspace: self.repository(subject).map(|found| self.checkout(found)).or_else(|| self.workspace.clone()),
            budget: self.budget,
            autonomous: self.autonomous,
            memory_key,
            metadata: self.metadata.clone(),
            ..NewTask::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Trigger {
    pub id: TriggerId,
    pub agent_id: AgentId,
    #[serde(flatten)]
    pub config: TriggerConfig,
    /// It stands for an entry of its agent's `schedule`, and changes only with that.
    pub from_agent: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_fire_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deleted_at: Option<Timestamp>,
    #[serde(flatten)]
    pub secrets: Shown,
}

/// Secrets, in the one reply that shows them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Shown {
    /// Invokes the trigger and reads the tasks that it made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Signs deliveries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_secret: Option<String>,
    /// Verifies what comes in through `/v1/ingress`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress_secret: Option<String>,
}

crate::keywords! {
    #[derive(Default)]
    pub enum Credential {
        #[default]
        Token = "token",
        SigningSecret = "signing_secret",
        IngressSecret = "ingress_secret",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rotate {
    pub credential: Credential,
    /// For `ingress_secret`, where the sender chooses it.
    pub value: Option<Secret>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Invoke {
    /// The values of the slots.
    #[schema(value_type = Object)]
    pub context: Map<String, Value>,
    /// Permanent, for each trigger: sending it again starts nothing more.
    pub idempotency_key: Option<String>,
}

/// The first task that an invocation made, and what it did for each repository.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Invoked {
    #[serde(flatten)]
    pub task: Task,
    pub fires: Vec<Fire>,
}

/// What became of a signed event. There are no fires if no trigger wants it.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Received {
    pub fires: Vec<Fire>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fire {
    pub id: FireId,
    pub trigger_id: TriggerId,
    /// The repository or pull request that it is for, or empty.
    pub subject: String,
    /// When it was due, or came in.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub outcome: FireOutcome,
    /// The task that it started or was collapsed into.
    pub task_id: Option<TaskId>,
    pub reason: Option<String>,
}

crate::keywords! {
    pub enum FireOutcome {
        Run = "run",
        Collapsed = "collapsed",
        Skipped = "skipped",
        /// A clock's fire that has no task yet.
        Waiting = "waiting",
        /// No task could be made, and the sender was told.
        Failed = "failed",
    }
}
