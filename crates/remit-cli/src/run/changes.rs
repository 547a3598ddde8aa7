//! Showing a task's diff, and applying it to the folder that it came from.

use std::{io::IsTerminal, path::Path};

use anyhow::{Context, Result};
use remit_core::id::TaskId;

use crate::{
    client::Client,
    terminal::{confirm, print_diff, say},
};

/// A longer diff would push everything else out of a terminal's history.
const SHOWN_LINES: usize = 2000;

async fn diff(client: &Client, task: TaskId) -> Result<Vec<u8>> {
    client.bytes(&format!("/v1/tasks/{task}/diff")).await
}

pub async fn show(client: &Client, task: TaskId) -> Result<()> {
    let patch = diff(client, task).await?;
    let patch = String::from_utf8_lossy(&patch);
    let lines: Vec<_> = patch.split_inclusive('\n').collect();
    say!("{}", if lines.is_empty() { "\nNo files were changed." } else { "" });
    print_diff(&lines[..lines.len().min(SHOWN_LINES)].concat(), "");
    if lines.len() > SHOWN_LINES {
        say!("… and {} more lines. To see them all: remit task diff {task}", lines.len() - SHOWN_LINES);
    }
    Ok(())
}

/// `unasked` applies the changes of a task that succeeded, and never those of one that did not.
pub async fn offer(client: &Client, task: TaskId, folder: &Path, unasked: bool, succeeded: bool) -> Result<()> {
    if diff(client, task).await?.is_empty() {
        return Ok(());
    }
    // An answer that was piped in for an approval must not be taken for this one.
    let asks = !unasked && std::io::stdin().is_terminal();
    if succeeded && (unasked || (asks && confirm(&format!("Apply these changes to {}?", folder.display())).await)) {
        return apply(client, task, folder).await;
    }
    say!("The changes are not applied. To apply them: remit task apply {task}");
    Ok(())
}

pub async fn apply(client: &Client, task: TaskId, folder: &Path) -> Result<()> {
    let patch = diff(client, task).await?;
    let changed = remit_sandbox::workspace::apply(&patch, folder);
    let changed = changed.with_context(|| format!("nothing was applied; `remit task diff {task}` prints the patch"))?;
    say!(
        "Applied: {} file{} changed in {}.",
        changed.len(),
        if changed.len() == 1 { "" } else { "s" },
        folder.display()
    );
    Ok(())
}
