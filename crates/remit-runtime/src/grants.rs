//! Requested and effective: what is left of an agent's tool flags, given its organisation and this server.

use std::collections::{BTreeMap, BTreeSet};

use remit_core::{
    Result,
    agent::{AgentConfig, Flag, ToolFlags},
    grant::Grantable,
    task::NewTask,
    workspace::Workspace,
};
use serde_json::json;

use crate::{Remit, surface};

/// What an organisation is not granted.
pub(crate) type Withheld = BTreeSet<Grantable>;

impl Remit {
    /// Why this agent could not have the tool, even if it asked for it.
    fn why_not(&self, tool: Grantable, agent: &AgentConfig, withheld: &Withheld) -> Option<&str> {
        let sandboxed = agent.tools.has_sandbox() && !withheld.contains(&Grantable::Sandbox);
        match tool {
            _ if withheld.contains(&tool) => Some("the organisation is not granted this tool"),
            Grantable::Delegation => surface::why_no_delegation(agent),
            Grantable::Browser => (!sandboxed).then_some("it runs in the sandbox, and the agent has none"),
            Grantable::WebSearch => self.search.as_ref().err().map(String::as_str),
            Grantable::Sandbox | Grantable::Storage | Grantable::Connections => None,
        }
    }

    fn effective(&self, agent: &AgentConfig, withheld: &Withheld) -> ToolFlags {
        let mut flags = agent.tools.clone();
        let lost = Grantable::ALL.iter().filter(|tool| self.why_not(**tool, agent, withheld).is_some());
        lost.for_each(|tool| flags.switch_off(*tool));
        flags
    }

    /// Each flag as a read of the agent shows it.
    pub(crate) fn flags(&self, agent: &AgentConfig, withheld: &Withheld) -> BTreeMap<Grantable, Flag> {
        let both = [json!(agent.tools), json!(self.effective(agent, withheld))];
        let flag = |&tool: &Grantable| {
            let [requested, effective] = both.each_ref().map(|flags| flags[tool.as_str()].clone());
            let reason = self.why_not(tool, agent, withheld).filter(|_| requested != effective).map(str::to_owned);
            (tool, Flag { requested, effective, reason })
        };
        Grantable::ALL.iter().map(flag).collect()
    }

    /// Leaves `agent` with its effective flags. A task that cannot do without a withheld tool is forbidden.
    pub(crate) fn narrow(&self, agent: &mut AgentConfig, new: &NewTask, withheld: &Withheld) -> Result<()> {
        let has_files = *new.workspace.as_ref().unwrap_or(&agent.workspace) != Workspace::default();
        let needs = [
            (Grantable::Sandbox, "workspace", has_files),
            (Grantable::Sandbox, "tools.sandbox", agent.tools.named_workspace().is_some()),
            (Grantable::Sandbox, "capabilities", !agent.capabilities.is_empty()),
        ];
        if let Some((tool, field, _)) = needs.iter().find(|(tool, _, needed)| *needed && withheld.contains(tool)) {
            return Err(tool.forbidden(field));
        }
        agent.tools = self.effective(agent, withheld);
        Ok(())
    }
}
