//! `remit run --json`: the line that follows the events.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use remit_core::task::{CheckResult, Status, Task};
use serde::Serialize;

use super::{Args, Sent, changes, check};
use crate::{client::Client, exit::Exit, terminal::print_line};

#[derive(Serialize)]
#[serde(tag = "kind", rename = "run_finished")]
struct Report {
    task: Task,
    diff: Option<String>,
    /// In place of `diff`, for a patch that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff_base64: Option<String>,
    check: Option<CheckResult>,
    applied: bool,
}

/// Checks and applies as asked. The money is spent by now, so the line is printed even if one of those fails.
pub(super) async fn finish(client: &Client, args: &Args, sent: &Sent, task: Task) -> Result<Exit> {
    let mut report = Report { task, diff: None, diff_base64: None, check: None, applied: false };
    let exit = report.complete(client, args, sent).await;
    print_line(&serde_json::to_string(&report)?);
    exit
}

impl Report {
    async fn complete(&mut self, client: &Client, args: &Args, Sent { folder, .. }: &Sent) -> Result<Exit> {
        let patch = changes::pending(client, self.task.id, folder.as_deref()).await?;
        match str::from_utf8(&patch) {
            Ok(text) => self.diff = Some(text.to_owned()),
            Err(_) => self.diff_base64 = Some(STANDARD.encode(&patch)),
        }
        if self.task.status != Status::Done {
            return Ok(self.task.status.into());
        }
        if let Some(command) = &args.check
            && !self.check.insert(check(client, &self.task, command).await?).passed
        {
            return Ok(Exit::Failed);
        }
        if let Some(folder) = folder.as_ref().filter(|_| args.apply && !patch.is_empty()) {
            changes::apply(self.task.id, &patch, folder)?;
            self.applied = true;
        }
        Ok(Exit::Done)
    }
}
