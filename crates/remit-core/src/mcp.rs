//! MCP tools, and the names that they go by.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Result,
    digest::Digest,
    input,
    tool::{Effect, Tool},
};

/// A tool as its MCP server describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct McpTool {
    pub name: String,
    pub description: String,
    #[schema(value_type = Object)]
    pub schema: Value,
    /// The server's own claim that the tool changes nothing.
    pub read_only_hint: bool,
}

impl McpTool {
    /// The tool as a spec freezes it. The hint counts only where someone has chosen to trust the server's hints.
    pub fn freeze(&self, server: &str, trust_hints: bool) -> Tool {
        let name = format!("mcp__{server}__{}", self.name);
        let effect = if trust_hints && self.read_only_hint { Effect::Read } else { Effect::Write };
        Tool { alias: alias(&name), ..Tool::new(&name, effect, &self.description, self.schema.clone()) }
    }

    /// Whether `frozen` still tells the truth about this tool.
    pub fn matches(&self, frozen: &Tool) -> bool {
        self.description == frozen.description
            && self.schema == frozen.schema
            && (self.read_only_hint || frozen.effect != Effect::Read)
    }
}

/// The server and the server's own name for a frozen MCP tool. No server's name holds `__` or ends in `_`.
pub fn split_mcp_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

/// A name that can stand between the two `__` of a tool's name.
pub fn check_server_name(field: &str, name: &str) -> Result<()> {
    input::name(field, name)?;
    if name.contains("__") || name.ends_with('_') {
        return Err(Error::invalid(field, "must not hold two underscores in a row, or end in one"));
    }
    Ok(())
}

/// A name that model APIs accept, where they would refuse `name`. It depends on nothing else, so it never moves.
fn alias(name: &str) -> Option<String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.len() <= 64 && name.chars().all(plain) {
        return None;
    }
    let stem: String = name.chars().map(|c| if plain(c) { c } else { '_' }).take(53).collect();
    Some(format!("{stem}_{}", hex::encode(&Digest::sha256(name).0[..5])))
}
