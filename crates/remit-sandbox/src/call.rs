//! A call of one of the tools, and the request to the helper that it becomes.

use std::time::Duration;

use remit_core::{Error, Result, input};
use serde_json::Value;

use crate::{
    tools::{Bash, FileTool},
    wire::{Owner, Request},
};

/// The kernel takes no longer argument.
const MAX_COMMAND: usize = 128 * 1024 - 1;

pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    /// The most that the call may take. Bash's `timeout_ms` can lower it.
    pub timeout: Duration,
    /// A background command is killed past this.
    pub background_max: Duration,
    pub checked: Checked<'a>,
}

/// What the gate has judged.
#[derive(Clone, Copy, Default)]
pub struct Checked<'a> {
    /// Normalised paths, the targets of a command's redirections among them.
    pub paths: &'a [String],
    /// Paths that lead through a symbolic link, each with the real path that was judged for it.
    pub links: &'a [(String, String)],
}

impl Call<'_> {
    /// An error is the model's mistake, and is told to it.
    pub(crate) fn request(&self, owner: Owner) -> Result<Request> {
        let links = self.checked.links.to_vec();
        let tool = match self.tool {
            "Bash" => {
                let bash: Bash = input::read(self.input)?;
                input::text("command", &bash.command, MAX_COMMAND)?;
                let background = bash.background == Some(true);
                let most = if background { self.background_max } else { self.timeout }.as_millis() as u64;
                let timeout_ms = bash.timeout_ms.filter(|ms| *ms > 0).map_or(most, |ms| ms.min(most));
                let paths = self.checked.paths.to_vec();
                return Ok(Request::Bash { command: bash.command, timeout_ms, background, owner, paths, links });
            }
            "Read" => FileTool::Read(input::read(self.input)?),
            "Write" => FileTool::Write(input::read(self.input)?),
            "Edit" => FileTool::Edit(input::read(self.input)?),
            "Glob" => FileTool::Glob(input::read(self.input)?),
            "Grep" => FileTool::Grep(input::read(self.input)?),
            other => return Err(Error::not_found("tool", other)),
        };
        let path = tool.path();
        if !self.checked.paths.is_empty() && !self.checked.paths.contains(&path) {
            return Err(Error::invalid("path", format!("{path} is not the path that the policy judged")));
        }
        Ok(Request::File { tool, timeout_ms: self.timeout.as_millis() as u64, links })
    }
}
