//! Showing a task's diff, and applying it to the folder that it came from.

use std::{io::IsTerminal, path::Path};

use anyhow::{Context, Result};
use remit_core::{Code, id::TaskId, spec::RunSpec};
use remit_sandbox::workspace::is_applied;

use crate::{
    client::{Client, has_code, with_query},
    terminal::{confirm, print_diff, say},
};

/// A longer diff would push everything else out of a terminal's history.
const SHOWN_LINES: usize = 2000;

pub async fn diff(client: &Client, task: TaskId, since: Option<TaskId>) -> Result<Vec<u8>> {
    client.bytes(&with_query(&format!("/v1/tasks/{task}/diff"), &[("since", since.map(|task| task.to_string()))])).await
}

/// The task whose last files this one started from, unless a named workspace keeps each task's changes apart.
async fn continued(client: &Client, task: TaskId) -> Result<Option<TaskId>> {
    let spec: RunSpec = client.get(&format!("/v1/tasks/{task}/spec")).await?;
    Ok(spec.continues.filter(|_| spec.forked_at.is_none() && spec.workspace.name.is_none()))
}

/// The task's changes, without those of the earlier tasks that `folder` has already.
pub async fn pending(client: &Client, task: TaskId, folder: Option<&Path>) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return diff(client, task, None).await };
    let search = async {
        let mut candidate = continued(client, task).await?;
        while let Some(earlier) = candidate {
            candidate = continued(client, earlier).await?;
            // Its own step counts too: what it took back is in no diff against the snapshot.
            if is_applied(&diff(client, earlier, None).await?, folder)
                && (candidate.is_none() || is_applied(&diff(client, earlier, candidate).await?, folder))
            {
                return Ok(Some(earlier));
            }
        }
        anyhow::Ok(None)
    };
    // An earlier task may have been erased.
    let erased = |error: &anyhow::Error| has_code(error, Code::NotFound) || has_code(error, Code::Conflict);
    diff(client, task, search.await.or_else(|error| if erased(&error) { Ok(None) } else { Err(error) })?).await
}

pub async fn show(client: &Client, task: TaskId, folder: Option<&Path>) -> Result<()> {
    let patch = pending(client, task, folder).await?;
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
    let patch = pending(client, task, Some(folder)).await?;
    if patch.is_empty() {
        return Ok(());
    }
    // An answer that was piped in for an approval must not be taken for this one.
    let asks = !unasked && std::io::stdin().is_terminal();
    if succeeded && (unasked || (asks && confirm(&format!("Apply these changes to {}?", folder.display())).await)) {
        return apply(task, &patch, folder);
    }
    let place = if client.remit().is_some() { String::new() } else { format!(" --workspace {folder:?}") };
    say!("The changes are not applied. To apply them: remit task apply {task}{place}");
    Ok(())
}

pub fn apply(task: TaskId, patch: &[u8], folder: &Path) -> Result<()> {
    let changed = remit_sandbox::workspace::apply(patch, folder);
    let changed = changed.with_context(|| format!("nothing was applied; `remit task diff {task}` prints the patch"))?;
    say!(
        "Applied: {} file{} changed in {}.",
        changed.len(),
        if changed.len() == 1 { "" } else { "s" },
        folder.display()
    );
    Ok(())
}
