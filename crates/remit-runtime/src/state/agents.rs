//! Whether an agent can take a task, and the workspace that it may have.

use remit_core::{Error, Result, agent::AgentConfig, id::AgentId, workspace::Workspace};
use remit_store::{AgentRow, Tx, WorkspaceRow};

/// A deleted agent can be read, and nothing else.
pub(crate) fn living<'a>(tx: &'a mut Tx, id: AgentId) -> Result<&'a mut AgentRow> {
    let row = tx.agent(id)?;
    if row.deleted_at.is_some() {
        Err(Error::conflict(format!("the agent {:?} has been deleted", row.name)))
    } else {
        Ok(row)
    }
}

pub(crate) fn check_workspace(workspace: &Workspace, agent: &AgentConfig) -> Result<()> {
    if !agent.tools.has_sandbox() && *workspace != Workspace::default() {
        return Err(Error::invalid("workspace", "needs a sandbox, and the agent's tools.sandbox is none"));
    }
    if agent.tools.named_workspace().is_some() && *workspace != Workspace::default() {
        return Err(Error::invalid("workspace", "cannot be given with a named workspace in tools.sandbox"));
    }
    workspace.check()
}

/// The workspace that an agent's `tools.sandbox` names.
pub(crate) fn named_workspace(tx: &mut Tx, named: Option<&str>) -> Result<Option<WorkspaceRow>> {
    let missing = |name| {
        Error::invalid(
            "tools.sandbox",
            format!("must be auto, none or a workspace, and there is no workspace {name:?}"),
        )
    };
    named.map(|name| tx.find_workspace(name)?.ok_or_else(|| missing(name))).transpose()
}
