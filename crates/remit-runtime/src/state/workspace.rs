//! What happened to a task's files, and who holds a named workspace.

use remit_core::{Result, event::Fact, id::TaskId, task::Status};
use remit_store::Tx;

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
