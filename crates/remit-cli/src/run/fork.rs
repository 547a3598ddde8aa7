//! `remit task fork` without a server: the fork runs here, as `remit run` would run it.

use std::path::Path;

use anyhow::Result;
use remit_core::{
    id::TaskId,
    spec::RunSpec,
    task::{Fork, Task},
};
use remit_runtime::Duty;

use super::{
    Args,
    attend::{Answers, attend},
    changes, conclude, introduce,
};
use crate::{client::Client, exit::Exit, serve, settings::Settings};

pub async fn run(settings: &Settings, task: TaskId, fork: &Fork) -> Result<Exit> {
    serve::log_from(tracing::Level::WARN);
    let client = Client::open(settings, Duty::Own, |_| {}).await?;
    let task: Task = client.post(&format!("/v1/tasks/{task}/fork"), fork).await?;
    let spec: RunSpec = client.get(&format!("/v1/tasks/{}/spec", task.id)).await?;
    introduce(&spec, &Args::default());
    let task = attend(&client, task.id, Answers::for_run(spec.autonomous)).await?;
    changes::show(&client, task.id, None).await?;
    conclude(&task, &spec);
    let exit = task.status.into();
    if let Some(folder) = &spec.workspace.source.path {
        changes::offer(&client, task.id, Path::new(folder), false, exit == Exit::Done).await?;
    }
    Ok(exit)
}
