//! `remit run`: one governed task, from the request to its diff and cost.

mod agent;
pub mod attend;
pub mod changes;
pub mod fork;
mod hosts;
mod narrate;

use std::path::{Path, PathBuf};

use anyhow::Result;
use remit_core::{
    Error, Micros,
    budget::Ceilings,
    spec::RunSpec,
    task::{CheckCommand, CheckResult, NewTask, Status, Task},
    workspace::Workspace,
};
use remit_runtime::Duty;

use self::attend::{Answers, attend};
use crate::{
    client::Client,
    doctor,
    exit::Exit,
    serve,
    settings::Settings,
    terminal::{self, Colour, clean, paint, say},
};

#[derive(Default, clap::Args)]
pub struct Args {
    /// What to do
    pub text: String,
    /// The folder to work on. The task gets a copy, and the folder is not touched until you apply the diff
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Ignored files to copy as well, as a .gitignore pattern
    #[arg(long, value_name = "PATTERN", requires = "workspace")]
    pub include: Vec<String>,
    /// provider/model [default: picked by the key that is set]
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
    /// The most that the task may cost, in dollars [default: 2, or the agent's ceiling]
    #[arg(long, value_name = "N")]
    pub max_usd: Option<Micros>,
    /// A policy's name, or a YAML file [default: default]
    #[arg(long, value_name = "NAME or FILE")]
    pub policy: Option<String>,
    /// Run as this agent, with its memory and budget. It is created if there is none
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Let the sandbox reach this host: example.com, *.example.com or example.com:8080. May be repeated
    #[arg(long = "allow-host", value_name = "HOST")]
    pub allow_hosts: Vec<String>,
    /// Give the task this MCP or registry connection of the organisation. May be repeated
    #[arg(long = "connection", value_name = "NAME")]
    pub connections: Vec<String>,
    /// A command that must pass, in a sandbox, on the task's final files
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Never ask: the policy's `autonomous` setting answers in your place
    #[arg(long)]
    pub autonomous: bool,
    /// Apply the diff without asking, if the task is done and the check passes
    #[arg(long, requires = "workspace")]
    pub apply: bool,
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit> {
    serve::log_from(tracing::Level::WARN);
    if args.check.as_ref().is_some_and(|command| command.trim().is_empty()) {
        return Err(Error::invalid("--check", "must not be empty").into());
    }
    let folder = args.workspace.as_deref().map(folder).transpose()?;
    let client = Client::open(&settings, Duty::Own, |config| {
        config.workspace_roots.extend(folder.clone());
        config.finds_toolchains = true;
    })
    .await?;
    let (task, passed) = carry_out(&client, &args, folder.as_deref(), Answers::for_run(args.autonomous)).await?;
    let exit = if passed { task.status.into() } else { Exit::Failed };
    if let Some(folder) = folder {
        changes::offer(&client, task.id, &folder, args.apply, exit == Exit::Done).await?;
    }
    Ok(exit)
}

/// Runs the task and shows how it ended. Also says whether its check, if it got to one, passed.
pub async fn carry_out(client: &Client, args: &Args, folder: Option<&Path>, answers: Answers) -> Result<(Task, bool)> {
    if let Some(remit) = client.remit() {
        doctor::offer_fix(remit.config()).await?;
    }
    let agent = agent::find_or_create(client, args).await?;
    let new = NewTask {
        text: args.text.clone(),
        workspace: folder.map(|folder| Workspace {
            include: args.include.clone(),
            ..Workspace::local_copy(folder.to_string_lossy())
        }),
        budget: Ceilings { max_task_micro_usd: args.max_usd, ..Ceilings::default() },
        autonomous: args.autonomous,
        ..NewTask::default()
    };
    let task: Task = client.post(&format!("/v1/agents/{}/tasks", agent.id), &new).await?;
    let spec: RunSpec = client.get(&format!("/v1/tasks/{}/spec", task.id)).await?;
    introduce(&spec, args);
    let task = attend(client, task.id, answers).await?;
    changes::show(client, task.id).await?;
    let passed = match &args.check {
        Some(command) if task.status == Status::Done => check(client, &task, command).await?,
        _ => true,
    };
    conclude(&task, &spec);
    Ok((task, passed))
}

fn folder(path: &Path) -> Result<PathBuf, Error> {
    match path.canonicalize() {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(_) => Err(Error::invalid("--workspace", format!("{} is not a folder", path.display()))),
        Err(cause) => Err(Error::invalid("--workspace", format!("{}: {cause}", path.display()))),
    }
}

fn introduce(spec: &RunSpec, args: &Args) {
    let line = |name: &str, value: String| say!("{} {}", paint(Colour::Dim, format!("{name:<9}")), clean(&value));
    let (ceiling, workspace) = (spec.budget.max_task_micro_usd.unwrap_or(Micros::MAX), &spec.workspace);
    let lowered = args.max_usd.is_some_and(|asked| asked > ceiling);
    line("task", spec.task_id.to_string());
    line("model", spec.model.slug.clone());
    line("cap", format!("{ceiling}{}", if lowered { ", since the policy or the agent allows no more" } else { "" }));
    line("policy", args.policy.clone().unwrap_or_else(|| spec.policy.name.clone()));
    if !args.allow_hosts.is_empty() {
        line("network", args.allow_hosts.join(", "));
    }
    match workspace.source.path.as_ref().or(workspace.source.url.as_ref()) {
        Some(source) => line("workspace", format!("a copy of {source}, {} files", workspace.files)),
        None => line("workspace", "empty; pass --workspace . to work on this folder".to_owned()),
    }
    if workspace.left_out_count > 0 {
        let first: Vec<_> =
            workspace.left_out.iter().take(5).map(|left| format!("{} ({})", left.path, left.reason)).collect();
        let more = workspace.left_out_count - first.len() as u64;
        line(
            "left out",
            format!("{}{}", first.join(", "), if more > 0 { format!(" and {more} more") } else { String::new() }),
        );
    }
    for shown in &workspace.exposed.folders {
        line("exposed", format!("{} ({})", shown.path, shown.access.as_str().replace('_', "-")));
    }
    say!();
}

async fn check(client: &Client, task: &Task, command: &str) -> Result<bool> {
    say!("\n{} {}", paint(Colour::Bold, "check"), clean(command));
    let checked: CheckResult =
        client.post(&format!("/v1/tasks/{}/check", task.id), &CheckCommand { command: command.to_owned() }).await?;
    if !checked.passed {
        say!("{}", clean(checked.output.trim_end()));
    }
    say!(
        "{}",
        if checked.passed {
            paint(Colour::Green, "The check passed.")
        } else {
            paint(Colour::Red, "The check failed.")
        }
    );
    Ok(checked.passed)
}

fn conclude(task: &Task, spec: &RunSpec) {
    let colour = if task.status == Status::Done { Colour::Green } else { Colour::Red };
    let (spent, ceiling) = (task.spent_micro_usd, spec.budget.max_task_micro_usd.unwrap_or(Micros::MAX));
    let turns = format!("{} turn{}", task.turns, if task.turns == 1 { "" } else { "s" });
    say!(
        "\n{} after {turns}. Cost: {} of {ceiling}.",
        paint(colour, task.status),
        paint(Colour::Bold, format!("${}", spent.decimal()))
    );
    if let Some(error) = &task.error {
        terminal::note!("{}", clean(error));
    }
    if task.status == Status::Braked {
        say!("The task is kept, and goes on under `remit serve`. To drop it: remit task cancel {}", task.id);
    }
}
