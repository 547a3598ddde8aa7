//! Which program runs a task's loop, and what its tool calls mean in Remit's own terms.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    client_tool::ClientTool,
    digest::Digest,
    input,
    limits::Limits,
    model::Dialect,
    policy::path::{WORKSPACE, normalise},
    tool::{Effect, PATCH, POLL, Runner, Tool, reserved},
    transcript::ToolCall,
};

/// How harnesses name the tools of Remit's MCP server to a model.
const SERVED: &str = "mcp__remit__";
const LONGEST_SERVED: usize = 64 - SERVED.len();

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Harness {
    Named(KnownHarness),
    Own(OwnHarness),
}

crate::keywords! {
    pub enum KnownHarness {
        Builtin = "builtin",
        ClaudeCode = "claude-code",
        Codex = "codex",
    }
}

/// A user's own program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnHarness {
    pub command: Vec<String>,
    /// Tools of its own, which policies judge by these names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
}

impl Default for Harness {
    fn default() -> Self {
        Self::Named(KnownHarness::Builtin)
    }
}

impl<'de> Deserialize<'de> for Harness {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(name) => name.parse().map(Self::Named).map_err(de::Error::custom),
            Value::Array(_) => Err(de::Error::custom("must be a name, or an object with a `command`")),
            own => OwnHarness::deserialize(own).map(Self::Own).map_err(de::Error::custom),
        }
    }
}

impl Harness {
    pub fn is_outside(&self) -> bool {
        !self.is(KnownHarness::Builtin)
    }

    pub fn is(&self, known: KnownHarness) -> bool {
        *self == Self::Named(known)
    }

    /// Refuses whatever this harness would not keep to.
    pub(crate) fn check(&self, has_sandbox: bool, limits: &Limits, client_tools: &[ClientTool]) -> Result<()> {
        if !self.is_outside() {
            return Ok(());
        }
        if !has_sandbox {
            return Err(Error::invalid("tools.sandbox", "an outside harness runs in the sandbox, so it needs one"));
        }
        let usual = Limits::default();
        let shortens_tools = limits.tool_timeout_ms < usual.tool_timeout_ms.min(limits.slice_wall_ms / 2);
        let unkept = [
            ("limits.toolTimeoutMs", shortens_tools && !self.is(KnownHarness::ClaudeCode)),
            ("limits.deferredMaxMs", limits.deferred_max_ms != usual.deferred_max_ms),
            ("limits.maxPollAttempts", limits.max_poll_attempts != usual.max_poll_attempts),
        ];
        if let Some((field, _)) = unkept.iter().find(|(_, set)| *set) {
            return Err(Error::invalid(field, "cannot be enforced, since this harness runs its commands itself"));
        }
        let Self::Own(OwnHarness { command, tools }) = self else { return Ok(()) };
        input::in_range("harness.command", command.len(), 1..=256)?;
        input::line("harness.command", &command[0], 4096)?;
        input::at_most("harness.command", command.iter().map(String::len).sum(), 64 << 10, "bytes")?;
        if command.iter().any(|word| word.contains('\0')) {
            return Err(Error::invalid("harness.command", "must not hold a NUL byte"));
        }
        input::at_most("harness.tools", tools.len(), 128, "tools")?;
        for (index, name) in tools.iter().enumerate() {
            let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
            let taken = reserved(name).is_some() || name.starts_with("mcp__");
            if !plain
                || !(1..=64).contains(&name.len())
                || taken
                || tools[..index].contains(name)
                || client_tools.iter().any(|tool| tool.name == *name)
            {
                let problem = "must be up to 64 letters, digits, _ and -, given once, and not a name of Remit's";
                return Err(Error::invalid("harness.tools", format!("{name:?} {problem}")));
            }
        }
        Ok(())
    }

    /// The facade passes requests on, and does not translate them.
    pub fn check_dialect(&self, model: Dialect) -> Result<()> {
        let (name, spoken) = match self {
            Self::Named(name @ KnownHarness::ClaudeCode) => (name, Dialect::Anthropic),
            Self::Named(name @ KnownHarness::Codex) => (name, Dialect::OpenaiResponses),
            _ => return Ok(()),
        };
        let problem = || format!("{name} speaks the {spoken} dialect, and this model's provider speaks {model}");
        if spoken == model { Ok(()) } else { Err(Error::invalid("model", problem())) }
    }

    /// What it adds to a task's tools.
    pub fn tools(&self) -> Vec<Tool> {
        let own = |name: &str, effect| {
            Tool::new(name, effect, "The harness runs it.", json!({"type": "object"})).run_by(Runner::Harness)
        };
        match self {
            Self::Named(KnownHarness::Codex) => vec![own(PATCH, Effect::Write), own(POLL, Effect::Read)],
            Self::Named(_) => Vec::new(),
            Self::Own(program) => program.tools.iter().map(|name| own(name, Effect::Write)).collect(),
        }
    }

    /// The name under which Remit's MCP server offers a tool, unless the harness has the tool itself.
    pub fn served_name(&self, tool: &Tool) -> Option<String> {
        let native: &[&str] = match self {
            Self::Named(KnownHarness::ClaudeCode) => &["Bash", "Read", "Write", "Edit"],
            Self::Named(KnownHarness::Codex) => &["Bash", "Write", "Edit"],
            _ => &[],
        };
        if tool.runner == Runner::Harness || native.contains(&tool.name.as_str()) {
            return None;
        }
        let name = tool.offered_name().strip_prefix("mcp__").unwrap_or(tool.offered_name());
        if name.len() <= LONGEST_SERVED {
            return Some(name.to_owned());
        }
        let digest = Digest::sha256(name).to_string();
        Some(format!("{}_{}", &name[..name.floor_char_boundary(LONGEST_SERVED - 9)], &digest[digest.len() - 8..]))
    }

    /// Rewrites a call with the name and input that the gate knows. An error says why it cannot be judged.
    pub fn translate(&self, tools: &[Tool], call: &mut ToolCall) -> std::result::Result<(), &'static str> {
        let short = call.name.strip_prefix(SERVED).or(matches!(self, Self::Own(_)).then_some(&call.name));
        let known = tools.iter().any(|tool| tool.offered_name() == call.name);
        let served = |tool: &&Tool| !known && short.is_some() && self.served_name(tool).as_deref() == short;
        if let Some(tool) = tools.iter().find(served) {
            call.name = tool.offered_name().to_owned();
            return Ok(());
        }
        let translated = match (self, call.input()) {
            (Self::Named(KnownHarness::Codex), input) if call.name == "apply_patch" => {
                let wrapped = input.ok().and_then(|input| input["input"].as_str().map(str::to_owned));
                Some((PATCH, json!({"patch": wrapped.as_ref().unwrap_or(&call.arguments)})))
            }
            (Self::Named(KnownHarness::Codex), Ok(input)) => {
                codex(&call.name, &input).inspect_err(|_| call.name = "Bash".to_owned())?
            }
            (Self::Named(KnownHarness::ClaudeCode), Ok(input)) => claude_code(&call.name, input),
            _ => None,
        };
        if let Some((name, input)) = translated {
            (call.name, call.arguments) = (name.to_owned(), input.to_string());
        }
        Ok(())
    }
}

fn claude_code(name: &str, mut input: Value) -> Option<(&'static str, Value)> {
    if name == "Bash" {
        return Some(("Bash", json!({"command": input["command"]})));
    }
    let name = ["Read", "Write", "Edit"].into_iter().find(|known| *known == name)?;
    // It trims a path before it opens it.
    input["file_path"] =
        input["file_path"].as_str()?.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').into();
    Some((name, input))
}

fn codex(name: &str, input: &Value) -> std::result::Result<Option<(&'static str, Value)>, &'static str> {
    let text = |field: &str| input[field].as_str().filter(|text| !text.is_empty());
    let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    Ok(Some(match (name, text("chars")) {
        ("exec_command", _) => {
            let mut command = text("cmd").ok_or("`cmd` is missing")?.to_owned();
            if let Some(shell) = text("shell").filter(|shell| !["bash", "/bin/bash", "/usr/bin/bash"].contains(shell)) {
                command = format!("{} -c {}", quoted(shell), quoted(&command));
            }
            if let Some(folder) =
                text("workdir").filter(|dir| dir.contains("..") || normalise(WORKSPACE, dir) != WORKSPACE)
            {
                command = format!("cd {} && {{ {command}\n}}", quoted(folder));
            }
            ("Bash", json!({"command": command}))
        }
        ("write_stdin", None | Some("\u{3}")) => (POLL, input.clone()),
        ("write_stdin", Some(lines)) => {
            // A terminal joins and edits what is typed, so only whole lines mean what they say.
            let edits = lines.contains(|c: char| c.is_control() && c != '\n') || lines.contains('!');
            if edits || !lines.ends_with('\n') || lines.ends_with("\\\n") {
                return Err("only whole lines, without control characters or `!`, may be typed into a running command");
            }
            // Nobody knows which folder that shell is in.
            ("Bash", json!({"command": format!("cd \"$PWD\"\n{lines}")}))
        }
        ("view_image", _) => ("Read", json!({"file_path": input["path"]})),
        _ => return Ok(None),
    }))
}
