//! Capability bundles: MCP servers that run inside the sandbox, with no credential. Versions are only ever appended.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    str::FromStr,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    digest::Digest,
    input,
    label::Author,
    mcp::{McpTool, check_server_name},
    task::{File, decode_files},
    tool::{Runner, Tool},
};

const MAX_SERVERS: usize = 16;
const MAX_TOOLS: usize = 128;
const SECRET_WORDS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "KEY", "APIKEY", "PAT", "CREDENTIALS"];

/// One version of a bundle, written `name@version`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pin {
    pub name: String,
    pub version: u32,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |(name, version): (&str, &str)| Some(Self { name: name.to_owned(), version: version.parse().ok()? });
        text.split_once('@').and_then(read).ok_or_else(|| format!("{text:?} must be name@version, such as tools@1"))
    }
}

impl TryFrom<String> for Pin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pin> for String {
    fn from(pin: Pin) -> Self {
        pin.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    pub name: String,
    #[serde(default)]
    pub summary: String,
    pub servers: Vec<StdioServer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StdioServer {
    /// Its tools are named `mcp__NAME__TOOL`.
    pub name: String,
    /// A program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The agent can read these, so they hold no secret.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Written to `/tmp/mcp/NAME/` each time that it starts.
    #[serde(default)]
    pub files: Vec<File>,
    /// Take its word for which tools change nothing.
    #[serde(default)]
    pub trust_hints: bool,
    /// A container image in which to ask it for its tools.
    pub image: Option<String>,
    /// If they are left out, publishing starts the server, with no network, and asks it.
    pub tools: Option<Vec<McpTool>>,
}

/// A published version, in which every server has its tools.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Capability {
    #[schema(value_type = String)]
    pub pin: Pin,
    pub name: String,
    pub version: u32,
    pub summary: String,
    pub servers: Vec<StdioServer>,
    /// Of `servers`.
    pub sha256: Digest,
    pub author: Author,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// A bundle as a spec freezes it. Its tools stand among the spec's own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attached {
    #[schema(value_type = String)]
    pub pin: Pin,
    pub sha256: Digest,
    pub servers: Vec<String>,
}

impl Bundle {
    pub fn check(&self) -> Result<()> {
        input::name("name", &self.name)?;
        input::at_most("summary", self.summary.len(), 2000, "bytes")?;
        input::in_range("servers", self.servers.len(), 1..=MAX_SERVERS)?;
        let mut names = HashSet::new();
        for (index, server) in self.servers.iter().enumerate() {
            let field = |part: &str| format!("servers[{index}].{part}");
            server.check(field)?;
            if !names.insert(&server.name) {
                return Err(Error::invalid(&field("name"), "is used twice"));
            }
        }
        Ok(())
    }
}

impl StdioServer {
    fn check(&self, field: impl Fn(&str) -> String) -> Result<()> {
        check_server_name(&field("name"), &self.name)?;
        input::line(&field("command"), self.command.first().map_or("", String::as_str), 4096)?;
        let words = || self.command.iter().chain(self.env.keys()).chain(self.env.values());
        input::at_most(&field("command"), words().map(|word| word.len() + 1).sum(), 64 << 10, "bytes, with env")?;
        if words().any(|word| word.contains('\0')) {
            return Err(Error::invalid(&field("command"), "neither it nor env may hold a NUL character"));
        }
        for name in self.env.keys() {
            let refuse = |problem| Err(Error::invalid(&field(&format!("env.{name}")), problem));
            if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
                return refuse("must be letters, digits and underscores");
            }
            if SECRET_WORDS.contains(&name.to_uppercase().rsplit('_').next().unwrap_or_default()) {
                return refuse("names a secret, which the agent could read. Reach such a server by a connection");
            }
        }
        decode_files(&self.files).map_err(|error| Error::invalid(&field("files"), error))?;
        let (tools, mut offered) = (self.tools.as_deref().unwrap_or_default(), HashSet::new());
        input::at_most(&field("tools"), tools.len(), MAX_TOOLS, "tools")?;
        for tool in tools {
            input::line(&field("tools"), &tool.name, 128)?;
            let refuse = |problem: String| Error::invalid(&field("tools"), format!("{:?} {problem}", tool.name));
            if tool.schema["type"] != "object" {
                return Err(refuse("needs a schema whose type is \"object\"".to_owned()));
            }
            crate::schema::check(&tool.schema).map_err(|cause| refuse(format!("has a bad schema: {cause}")))?;
            if !offered.insert(tool.freeze(&self.name, false).offered_name().to_owned()) {
                return Err(refuse("would be offered under the same name as another tool".to_owned()));
            }
        }
        Ok(())
    }

    pub fn frozen_tools(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().flatten().map(|tool| tool.freeze(&self.name, self.trust_hints).run_by(Runner::Bundle))
    }
}
