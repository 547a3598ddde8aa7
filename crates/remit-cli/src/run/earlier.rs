//! `remit run --continue`: which task goes on, and in which folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use remit_core::{Error, digest::Digest, id::TaskId};
use serde::{Deserialize, Serialize};

use super::Args;
use crate::{
    settings::{Settings, variable},
    terminal::note,
};

#[derive(Serialize, Deserialize)]
pub struct Earlier {
    pub task: TaskId,
    pub folder: Option<PathBuf>,
}

/// Each server has a last run of its own.
fn record(settings: &Settings) -> Result<PathBuf> {
    let server = variable("REMIT_URL").map(|url| Digest::sha256(url.trim_end_matches('/')).to_string());
    Ok(settings.data()?.join(server.map_or("last-run".to_owned(), |server| format!("last-run-{server:.12}"))))
}

pub fn remember(settings: &Settings, task: TaskId, folder: Option<&Path>) {
    let write = || {
        let file = tempfile::NamedTempFile::new_in(settings.made_data()?)?;
        serde_json::to_writer(&file, &Earlier { task, folder: folder.map(Path::to_owned) })?;
        anyhow::Ok(file.persist(record(settings)?)?)
    };
    if let Err(cause) = write() {
        note!("warning: to continue this run you will need its id, since it could not be noted: {cause}");
    }
}

/// What follows `--continue` is the text, unless it looks like a task's id.
pub fn find(settings: &Settings, args: &mut Args) -> Result<Option<Earlier>> {
    let Some(mut given) = args.continues.take() else { return Ok(None) };
    if args.text.is_empty() {
        args.text = given.take_if(|given| !given.starts_with("tsk_")).ok_or_else(|| {
            Error::invalid("--continue", "say what to do next, as in: remit run --continue \"Now add a test\"")
        })?;
    }
    let last = fs::read(record(settings)?).ok().and_then(|bytes| serde_json::from_slice::<Earlier>(&bytes).ok());
    let Some(task) = given.map(|given| given.parse::<TaskId>()).transpose()? else {
        let none = || Error::invalid("--continue", "there is no earlier run here. Name a task from `remit task list`");
        return Ok(Some(last.ok_or_else(none)?));
    };
    Ok(Some(last.filter(|last| last.task == task).unwrap_or(Earlier { task, folder: None })))
}
