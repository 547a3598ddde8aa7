//! `remit task send`.

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result};
use base64::prelude::*;
use remit_core::{
    Error, Micros,
    budget::Ceilings,
    id::TaskId,
    input,
    task::{File, Mode, NewTask, Task},
    window::Window,
    workspace::{Workspace, WorkspaceKind},
};

use super::output::Output;
use crate::{
    client::{Client, segment},
    exit::Exit,
    progress, run,
    settings::{Settings, read_text},
    terminal::say,
};

/// The API's limit for all of a task's files.
const MAX_FILE: u64 = 20 << 20;

#[derive(clap::Args)]
pub struct Args {
    agent: String,
    text: String,
    /// `ask` permits only tools that change nothing
    #[arg(long, default_value_t)]
    mode: Mode,
    /// The price tier: asap, standard or flex [default: the agent's]
    #[arg(long)]
    window: Option<Window>,
    /// Never ask: the policy's `autonomous` setting answers in place of a person
    #[arg(long)]
    autonomous: bool,
    /// The most that the task may cost, in dollars
    #[arg(long, value_name = "N")]
    max_usd: Option<Micros>,
    /// A folder to copy, or with REMIT_URL to upload
    #[arg(long, value_name = "DIR", conflicts_with_all = ["repository", "continues"])]
    pub workspace: Option<PathBuf>,
    /// A git repository to work on
    #[arg(long, value_name = "URL", conflicts_with = "continues")]
    repository: Option<String>,
    /// Its branch, tag or commit
    #[arg(long = "ref", value_name = "REF", requires = "repository")]
    reference: Option<String>,
    /// The connection whose credential fetches it
    #[arg(long, value_name = "NAME", requires = "repository")]
    connection: Option<String>,
    /// An ended task whose transcript and files this one starts from
    #[arg(long = "continue", value_name = "TASK")]
    continues: Option<TaskId>,
    /// A file to attach. May be repeated
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Text for policies, filters and spend reports. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    metadata: Vec<(String, String)>,
    /// Share memory only with tasks that have this key
    #[arg(long, value_name = "KEY")]
    memory_key: Option<String>,
    /// A JSON Schema that the result must meet
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Sending the same key again returns the same task
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Follow the task to its end, as `remit task watch` does
    #[arg(long)]
    watch: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

fn attachment(path: &PathBuf) -> Result<File, Error> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::invalid("--file", format!("cannot read {}: {cause}", path.display())))?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Error::invalid("--file", format!("{} is over 20 MiB; put it in --workspace", path.display())));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(File { name, text: None, data: Some(BASE64_STANDARD.encode(bytes)) })
}

pub async fn run(settings: &Settings, out: Output, args: Args) -> Result<Exit> {
    let schema =
        |path: PathBuf| input::from_json(read_text(&path)?.as_bytes()).with_context(|| path.display().to_string());
    let mut new = NewTask {
        text: args.text,
        mode: args.mode,
        window: args.window,
        idempotency_key: args.idempotency_key,
        workspace: args.repository.map(|url| Workspace {
            kind: WorkspaceKind::GitRepository,
            url: Some(url),
            reference: args.reference,
            connection: args.connection,
            ..Workspace::default()
        }),
        budget: Ceilings { max_task_micro_usd: args.max_usd, ..Ceilings::default() },
        autonomous: args.autonomous,
        continues: args.continues,
        memory_key: args.memory_key,
        metadata: args.metadata.into_iter().map(|(key, value)| (key, value.into())).collect(),
        files: args.files.iter().map(attachment).collect::<Result<_, _>>()?,
        output_schema: args.output_schema.map(schema).transpose()?,
    };
    let roots = args.workspace.clone();
    let client =
        Client::open(settings, remit_runtime::Duty::Client, |config| config.workspace_roots.extend(roots)).await?;
    if let Some(folder) = &args.workspace {
        new.workspace = Some(run::upload::workspace(settings, &client, folder, &[]).await?.0);
    }
    let path = format!("/v1/agents/{}/tasks", segment(&args.agent));
    let task: Task = progress::during("Taking the workspace", client.post(&path, &new)).await?;
    if !args.watch {
        out.object(&serde_json::to_value(task)?);
        return Ok(Exit::Done);
    }
    if !out.json {
        say!("task {}\n", task.id);
    }
    run::watch::watch(&client, task.id, out.json).await
}
