//! `remit backup` and `remit restore`.

use std::path::PathBuf;

use anyhow::Result;
use remit_core::{Code, Error};
use remit_runtime::backup;

use crate::{
    exit::Exit,
    serve,
    settings::{Settings, variable},
    terminal::say,
};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The file to write, which must be new
    file: PathBuf,
    /// Leave out the data folder's sealing key, and keep that somewhere else
    #[arg(long)]
    without_key: bool,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A file from `remit backup`
    file: PathBuf,
    /// Let schedules and unfinished tasks go on at once
    #[arg(long)]
    resume: bool,
}

/// These work on the data itself, and must not be taken to have reached a server.
fn check_local(settings: &Settings) -> Result<(), Error> {
    if variable("REMIT_URL").is_some() && settings.data.is_none() && settings.database.is_none() {
        let message = "this does not go through REMIT_URL. Run it where the server runs, with the server's --data";
        return Err(Error::new(Code::InvalidInput, message));
    }
    Ok(())
}

pub async fn back_up(settings: Settings, args: BackupArgs) -> Result<Exit> {
    check_local(&settings)?;
    if let Some(folder) = args.file.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        let message = format!("there is no folder {}. Make it, or name another file", folder.display());
        return Err(Error::new(Code::InvalidInput, message).into());
    }
    let done = backup::back_up(settings.data()?, settings.config()?, args.file.clone(), !args.without_key).await?;
    if settings.json {
        say!("{:#}", serde_json::json!(done));
        return Ok(Exit::Done);
    }
    say!("Wrote {} rows and {} blobs to {} ({} bytes).", done.rows, done.blobs, args.file.display(), done.bytes);
    if done.has_sealing_key {
        say!("It holds the sealing key, so guard it as you do the data folder.");
    } else {
        say!("It does not hold the sealing key, and cannot be restored without that.");
    }
    Ok(Exit::Done)
}

pub async fn restore(settings: Settings, args: RestoreArgs) -> Result<Exit> {
    check_local(&settings)?;
    serve::log_from(tracing::Level::WARN);
    let done = backup::restore(settings.data()?, settings.config()?, args.file, args.resume).await?;
    if settings.json {
        say!("{:#}", serde_json::json!(done));
        return Ok(Exit::Done);
    }
    say!("Restored {} rows and {} blobs. Members' and services' tokens work as before.", done.rows, done.blobs);
    if done.stopped {
        say!(
            "Everything is stopped. {} tasks were unfinished. They, and any schedule, would repeat \
            whatever they did after the backup.\n\
            Shut down the old server, cancel any that should not go on, then run `remit admin resume`.",
            done.active_tasks
        );
    }
    Ok(Exit::Done)
}
