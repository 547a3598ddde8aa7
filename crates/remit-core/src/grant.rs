//! The tools that an operator grants to an organisation. An agent's flags only narrow them.

use std::collections::BTreeMap;

use crate::{Code, Error, agent::ToolFlags};

crate::keywords! {
    /// Each has a flag of the same name on an agent.
    pub enum Grantable {
        Sandbox = "sandbox",
        WebSearch = "web_search",
        Browser = "browser",
        Storage = "storage",
        Delegation = "delegation",
        Connections = "connections",
    }
}

pub type GrantedTools = BTreeMap<Grantable, bool>;

impl Grantable {
    /// The refusal of a task that cannot do without this.
    pub fn forbidden(self, field: &str) -> Error {
        let reason = format!("{field} needs the tool {self}, which the organisation is not granted");
        Error::new(Code::Forbidden, &reason).with("reason", reason).with("field", field)
    }
}

impl ToolFlags {
    pub fn switch_off(&mut self, tool: Grantable) {
        match tool {
            Grantable::Sandbox => "none".clone_into(&mut self.sandbox),
            Grantable::WebSearch => self.web_search = false,
            Grantable::Browser => self.browser = false,
            Grantable::Storage => self.storage = false,
            Grantable::Delegation => self.delegation = false,
            Grantable::Connections => self.connections = false,
        }
    }
}
