//! The capability bundles that an agent pins.

use std::collections::HashSet;

use remit_core::{
    Error, Result,
    agent::AgentConfig,
    capability::{Attached, Capability, Pin, StdioServer},
    connection::MAX_BOUND_TOOLS,
    input,
    tool::Tool,
};
use remit_store::Tx;

pub(crate) fn pinned(tx: &mut Tx, pin: &Pin) -> Result<Capability> {
    let found = tx.capability(&pin.name, pin.version)?.filter(|found| found.pin == *pin);
    found.ok_or_else(|| Error::not_found("capability bundle", pin))
}

/// Adds the tools of an agent's bundles to those of its connections.
pub(crate) fn attach(tx: &mut Tx, agent: &AgentConfig, tools: &mut Vec<Tool>) -> Result<Vec<Attached>> {
    let unfit = |problem: String| Error::invalid("capabilities", problem);
    let mut taken: HashSet<_> = agent.connections.iter().map(|connection| connection.name.clone()).collect();
    let mut attached = Vec::new();
    for pin in &agent.capabilities {
        let found = tx.capability(&pin.name, pin.version)?.filter(|found| found.pin == *pin);
        let Capability { pin, sha256, servers, .. } =
            found.ok_or_else(|| unfit(format!("there is no bundle {pin}; publish it first")))?;
        tools.extend(servers.iter().flat_map(StdioServer::frozen_tools));
        input::at_most("capabilities", tools.len(), MAX_BOUND_TOOLS, "tools, with those of connections")?;
        let servers: Vec<_> = servers.into_iter().map(|server| server.name).collect();
        if let Some(name) = servers.iter().find(|name| !taken.insert((*name).clone())) {
            return Err(unfit(format!("{pin} has a server {name:?}, and so has a connection or another bundle")));
        }
        attached.push(Attached { pin, sha256, servers });
    }
    Ok(attached)
}
