//! The tools that a task is offered.

use remit_core::{
    agent::AgentConfig,
    client_tool::ClientTool,
    deliverable::{self, DeliverableKind},
    limits::Limits,
    spend::Component,
    task::{Mode, Trust},
    tool::{Effect, Runner, Tool},
};
use serde_json::{Value, json};

pub(crate) const DELEGATE: &str = "delegate";
pub(crate) const SCHEDULE_TASK: &str = "schedule_task";
pub(crate) const SEND_TASK: &str = "send_task";

pub(crate) const MAX_DELAY_SECONDS: u64 = 366 * 86_400;

/// `agent` has its effective flags. `outlives` says whether anything will be there to run the tasks that this one leaves behind.
pub(crate) fn surface(agent: &AgentConfig, brokered: Vec<Tool>, mode: Mode, trust: Trust, outlives: bool) -> Vec<Tool> {
    let sandboxed = agent.tools.has_sandbox();
    let stores = agent.tools.storage && trust == Trust::Full;
    let mut tools = if sandboxed { remit_sandbox::tools() } else { Vec::new() };
    tools.extend([message_user(), deliver(sandboxed, stores)]);
    tools.extend(agent.tools.browser.then(remit_sandbox::browser::tool));
    tools.extend(stores.then(|| storage(sandboxed, mode)));
    tools.extend(agent.client_tools.iter().map(ClientTool::freeze));
    tools.extend(agent.tools.delegation.then(|| delegate(&agent.delegate_models)));
    tools.extend(outlives.then(schedule_task));
    tools.extend((outlives && !agent.send_to.is_empty()).then(|| send_task(&agent.send_to)));
    tools.extend(brokered);
    tools.extend(agent.harness.tools());
    tools.retain(|tool| tool.effect != Effect::Write || (mode == Mode::Act && trust == Trust::Full));
    // A stranger steers such a task and reads its result, so it reads nothing with the organisation's credentials.
    tools.retain(|tool| tool.runner != Runner::Connection || trust == Trust::Full);
    tools
}

pub(crate) fn why_no_delegation(agent: &AgentConfig) -> Option<&'static str> {
    let reasons = [
        (!agent.tools.delegation, "it is switched off"),
        (agent.delegate_models.is_empty(), "delegate_models is empty"),
        (agent.limits.max_depth == 0, "limits.maxDepth is 0"),
        (agent.completion_window.strategy().live_subagents == 0, "the completion window allows no sub-agents"),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// The meter of a tool, and the most that one call can put on it.
pub(crate) fn worst_use(tool: &Tool, limits: &Limits) -> Option<(Component, u64)> {
    match tool.runner {
        Runner::Browser => Some((Component::Browser, 1)),
        Runner::Sandbox | Runner::Bundle => Some((Component::Sandbox, limits.tool_timeout_ms)),
        Runner::Deliver | Runner::PullRequest | Runner::Storage => Some((Component::Storage, deliverable::MAX_BYTES)),
        Runner::Search => Some((Component::WebSearch, 1)),
        Runner::User | Runner::Harness | Runner::Client | Runner::Child | Runner::Handoff | Runner::Connection => None,
    }
}

/// Whether a tool's effect is keyed by its call, so that running it again after a crash adds nothing.
pub(crate) fn takes_effect_once(tool: &Tool) -> bool {
    matches!(tool.runner, Runner::Deliver | Runner::Handoff)
}

pub(crate) fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn text(description: &str) -> Value {
    json!({"type": "string", "minLength": 1, "description": description})
}

fn message_user() -> Tool {
    let description = "Ask the user something and wait for the reply, which may take hours. Use it only when you \
        cannot go on without an answer. To report, just end your turn.";
    Tool::new("message_user", Effect::Talk, description, object(&["text"], json!({"text": text("The question")})))
        .run_by(Runner::User)
}

fn deliver(sandboxed: bool, stores: bool) -> Tool {
    let mut properties = json!({
        "kind": {"type": "string", "enum": DeliverableKind::ALL},
        "title": {"type": "string", "minLength": 1, "maxLength": 200},
        "text": text("The artifact itself"),
        "no_artifact_reason": {"type": "string", "minLength": 1, "maxLength": 2000},
        "final": {"type": "boolean", "description": "It is the task's main output"},
    });
    if sandboxed {
        properties["path"] = text("A file to hand over");
    }
    if stores {
        properties["storage_key"] = text("A stored file to hand over");
    }
    let description = "Hand the user an artifact to keep, such as a report or a dataset: up to 20 a task, of 25 MB \
        each. Give one source for it. A final one needs a source or no_artifact_reason.";
    Tool::new("deliver", Effect::Talk, description, object(&["kind", "title"], properties)).run_by(Runner::Deliver)
}

/// In `ask` mode it can only look.
fn storage(sandboxed: bool, mode: Mode) -> Tool {
    let mut properties = json!({
        "action": {"type": "string", "enum": ["get", "list"]},
        "key": text("A file's name, such as notes/clients.md"),
        "prefix": {"type": "string", "description": "list: only keys that start so"},
        "after": {"type": "string", "description": "list: only keys that sort after this one"},
        "offset": {"type": "integer", "minimum": 0, "description": "get: where to go on from"},
    });
    if mode == Mode::Act {
        properties["action"]["enum"] = json!(["put", "get", "list", "delete"]);
        properties["text"] = json!({"type": "string", "description": "put: the whole content"});
        if sandboxed {
            properties["path"] = text("put: a file to store, in place of text. get: a file to write it to");
        }
    }
    let description = "Your own files, of up to 25 MB each, which your later tasks find again. put replaces a file.";
    let effect = if mode == Mode::Act { Effect::Write } else { Effect::Read };
    Tool::new("storage", effect, description, object(&["action"], properties)).run_by(Runner::Storage)
}

fn delegate(models: &[String]) -> Tool {
    let description = "Give part of the work to a sub-agent and get its final reply. It shares your files and budget \
        and sees none of this conversation. Calls next to each other in one reply run side by side, so give them \
        different files.";
    let properties = json!({"model": {"type": "string", "enum": models}, "text": text("The whole task")});
    Tool::new(DELEGATE, Effect::Write, description, object(&["model", "text"], properties)).run_by(Runner::Child)
}

fn schedule_task() -> Tool {
    let description = "Leave yourself a new task for later. It starts with fresh files and none of this conversation.";
    let properties = json!({
        "text": text("The whole task"),
        "delay_seconds": {"type": "integer", "minimum": 0, "maximum": MAX_DELAY_SECONDS},
        "at": text("An RFC 3339 time, in place of delay_seconds"),
    });
    Tool::new(SCHEDULE_TASK, Effect::Write, description, object(&["text"], properties)).run_by(Runner::Handoff)
}

fn send_task(agents: &[String]) -> Tool {
    let description = "Queue a task for another agent. You get its id, and not its result.";
    let properties = json!({"agent": {"type": "string", "enum": agents}, "text": text("The whole task")});
    Tool::new(SEND_TASK, Effect::Write, description, object(&["agent", "text"], properties)).run_by(Runner::Handoff)
}

pub(crate) fn pull_request() -> Tool {
    let description = "Propose all of your changes to the workspace as a pull request. You need not commit or push. \
        Calling it again updates the same pull request.";
    let properties = json!({
        "title": {"type": "string", "minLength": 1, "maxLength": 200},
        "body": {"type": "string", "maxLength": 60_000},
        "branch": {
            "type": "string",
            "pattern": "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$",
            "description": "For recurring work: your open pull request with this name is replaced, whichever task opened it",
        },
        "base": {"type": "string", "maxLength": 255, "description": "The branch to merge into, if not the workspace's"},
        "draft": {"type": "boolean"},
    });
    Tool::new("open_pull_request", Effect::Write, description, object(&["title"], properties))
        .run_by(Runner::PullRequest)
}
