//! What happened to a task's files, and who holds a named workspace.

use remit_core::{Result, event::Fact, id::TaskId, spec::RunSpec, task::Status, transcript::Entry};
use remit_store::{Content, Tx};

use super::{status, transcript};

/// What a driver has to report of its task's files.
pub(crate) enum News {
    SetUp {
        cached: bool,
    },
    /// They came from a checkpoint. The text is for the model.
    Restored {
        turn: u64,
        notice: String,
    },
    /// The task cannot go on, for this cause and reason.
    Broken(&'static str, String),
}

pub(super) fn record(tx: &mut Tx, task: TaskId, news: &News) -> Result<()> {
    match news {
        News::SetUp { cached } => tx.record(task, Fact::WorkspaceSetUp { cached: *cached }, None),
        News::Restored { turn, notice } => {
            tx.record(task, Fact::FilesRestored { turn: *turn }, None)?;
            // Children work on the same files.
            for member in tx.family(task)? {
                let row = tx.task(member)?;
                if member == task || (row.used.turns > 0 && !row.status.has_ended()) {
                    transcript::notice(tx, member, notice)?;
                }
            }
            Ok(())
        }
        News::Broken(cause, why) => status::fail(tx, task, Status::Failed, cause, why.clone()),
    }
}

/// Notes that a task is taken from its driver, which may not have saved its files.
pub(super) fn cut_off(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    if row.parent.is_none() && row.used.tool_calls > 0 && tx.spec::<RunSpec>(task)?.isolation.is_some() {
        tx.task(task)?.progress.unsaved = true;
    }
    Ok(())
}

/// A task that ends before another driver has its files says so, to its readers and to a task that continues it.
pub(super) fn admit_unsaved(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    let (true, turn) = (row.progress.unsaved, row.used.turns) else { return Ok(()) };
    let notice = "The work was cut off here, before its files were saved. What the last calls wrote may be missing.";
    tx.append(task, &Content::Entry(Entry::user(notice)))?;
    tx.record(task, Fact::FilesUnsaved { turn }, None)
}

/// Whether a queued task may run. If another holds its workspace, it waits in line, and no board sees it meanwhile.
pub(super) fn acquire(tx: &mut Tx, task: TaskId) -> Result<bool> {
    let Some(id) = tx.task(task)?.workspace else { return Ok(true) };
    // Without its workspace, it runs only to fail with the reason.
    let Some(mut workspace) = tx.find_workspace(&id.to_string())? else { return Ok(true) };
    match workspace.holder {
        Some(holder) if holder != task => {
            tx.task(task)?.in_line = true;
            tx.join_workspace_line(id, task).map(|()| false)
        }
        Some(_) => Ok(true),
        None => {
            workspace.holder = Some(task);
            tx.save_workspace(&workspace).map(|()| true)
        }
    }
}

/// Passes an ended task's workspace to the next in line.
pub(super) fn release(tx: &mut Tx, task: TaskId) -> Result<()> {
    let Some(id) = tx.task(task)?.workspace else { return Ok(()) };
    tx.leave_workspace_line(id, task)?;
    let held = tx.find_workspace(&id.to_string())?.filter(|workspace| workspace.holder == Some(task));
    let Some(mut workspace) = held else { return Ok(()) };
    workspace.holder = tx.first_in_workspace_line(id)?;
    if let Some(next) = workspace.holder {
        tx.leave_workspace_line(id, next)?;
        tx.task(next)?.in_line = false;
    }
    tx.save_workspace(&workspace)
}
