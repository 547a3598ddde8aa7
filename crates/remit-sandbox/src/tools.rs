//! The six tools as the model sees them, and their inputs.

use remit_core::{
    policy::path::normalise,
    tool::{Effect, Tool},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::mounts::WORKSPACE;

pub fn tools() -> Vec<Tool> {
    let typed = |kind: &str, description: &str| json!({ "type": kind, "description": description });
    let tool = |name, effect, description, required: &[&str], properties: Value| {
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        Tool::new(name, effect, description, schema)
    };
    let file_path = typed("string", "Absolute, or relative to /workspace");
    let include_ignored = typed("boolean", "Also search what .gitignore leaves out");
    vec![
        tool(
            "Bash",
            Effect::Write,
            "Runs a shell command. Each call starts afresh in /workspace, with no input or terminal. Long output loses \
             its middle. With background, it returns at once and you are told on a later turn when the job ends. The \
             task waits for running jobs, so kill servers before you finish.",
            &["command"],
            json!({
                "command": { "type": "string" },
                "timeout_ms": typed("integer", "Kill the command after this long. It cannot raise the task's limit"),
                "background": typed("boolean", "For servers, and commands that take minutes"),
            }),
        ),
        tool(
            "Read",
            Effect::Read,
            "Reads a text file, with line numbers, or shows an image or PDF.",
            &["file_path"],
            json!({
                "file_path": file_path,
                "offset": typed("integer", "First line, counting from 1"),
                "limit": typed("integer", "Number of lines; default 2000"),
            }),
        ),
        tool(
            "Write",
            Effect::Write,
            "Creates or replaces a file, and any folders above it.",
            &["file_path", "content"],
            json!({ "file_path": file_path, "content": { "type": "string" } }),
        ),
        tool(
            "Edit",
            Effect::Write,
            "Replaces exact text in a file. old_string must occur once, unless replace_all is set. Leave out the line \
             numbers that Read shows.",
            &["file_path", "old_string", "new_string"],
            json!({
                "file_path": file_path,
                "old_string": { "type": "string" },
                "new_string": { "type": "string" },
                "replace_all": { "type": "boolean" },
            }),
        ),
        tool(
            "Glob",
            Effect::Read,
            "Lists files that match a pattern such as src/**/*.{ts,tsx}. A pattern without a slash matches at any depth.",
            &["pattern"],
            json!({
                "pattern": { "type": "string" },
                "path": typed("string", "Folder to search; default /workspace"),
                "include_ignored": include_ignored,
            }),
        ),
        tool(
            "Grep",
            Effect::Read,
            "Finds lines that match a regular expression (Rust syntax, as in ripgrep).",
            &["pattern"],
            json!({
                "pattern": { "type": "string" },
                "path": typed("string", "File or folder to search; default /workspace"),
                "glob": typed("string", "Only files that match, such as *.py"),
                "ignore_case": { "type": "boolean" },
                "context": typed("integer", "Lines to show before and after each match"),
                "files_only": typed("boolean", "List the files that match, not the lines"),
                "include_ignored": include_ignored,
            }),
        ),
    ]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    pub command: String,
    pub timeout_ms: Option<u64>,
    pub background: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub enum FileTool {
    Read(Read),
    Write(Write),
    Edit(Edit),
    Glob(Glob),
    Grep(Grep),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub file_path: String,
    pub offset: Option<u64>,
    pub limit: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    pub file_path: String,
    pub content: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub file_path: String,
    pub old_string: String,
    pub new_string: String,
    pub replace_all: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    pub pattern: String,
    pub path: Option<String>,
    pub include_ignored: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pub pattern: String,
    pub path: Option<String>,
    pub glob: Option<String>,
    pub ignore_case: Option<bool>,
    pub context: Option<usize>,
    pub files_only: Option<bool>,
    pub include_ignored: Option<bool>,
}

impl FileTool {
    /// The absolute path that the tool acts on.
    pub fn path(&self) -> String {
        let given = match self {
            Self::Read(Read { file_path, .. }) | Self::Write(Write { file_path, .. }) => file_path,
            Self::Edit(Edit { file_path, .. }) => file_path,
            Self::Glob(Glob { path, .. }) | Self::Grep(Grep { path, .. }) => path.as_deref().unwrap_or_default(),
        };
        normalise(WORKSPACE, given)
    }
}
