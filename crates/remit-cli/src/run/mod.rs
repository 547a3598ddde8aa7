//! `remit run`: one governed task, from the request to its diff and cost.

mod agent;
pub mod attend;
pub mod changes;
mod earlier;
pub mod fork;
mod hosts;
mod narrate;
mod report;
pub mod upload;
pub mod watch;

use std::path::{Path, PathBuf};

use anyhow::Result;
use remit_core::{
    Error, Micros,
    budget::Ceilings,
    spec::RunSpec,
    task::{CheckCommand, CheckResult, NewTask, Status, Task},
    workspace::WorkspaceSpec,
};
use remit_runtime::Duty;

use self::attend::{Answers, attend};
use crate::{
    client::Client,
    doctor,
    exit::Exit,
    progress, serve,
    settings::Settings,
    terminal::{self, Colour, clean, paint, say},
};

#[derive(Default, clap::Args)]
pub struct Args {
    /// What to do
    #[arg(required_unless_present = "continues", default_value = "", hide_default_value = true)]
    pub text: String,
    /// Go on from an ended task, with its transcript, files and agent [default: the last run's]
    #[arg(long = "continue", value_name = "TASK", num_args = 0..=1)]
    #[arg(conflicts_with_all = ["model", "policy", "agent", "include", "allow_hosts", "connections"])]
    pub continues: Option<Option<String>>,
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
    #[arg(long)]
    pub apply: bool,
}

/// A task that has been sent.
struct Sent {
    spec: RunSpec,
    /// Where its changes belong.
    folder: Option<PathBuf>,
}

pub async fn run(settings: Settings, mut args: Args) -> Result<Exit> {
    serve::log_from(tracing::Level::WARN);
    if settings.json {
        terminal::keep_stdout_for_json();
    }
    if args.check.as_ref().is_some_and(|command| command.trim().is_empty()) {
        return Err(Error::invalid("--check", "must not be empty").into());
    }
    let earlier = earlier::find(&settings, &mut args)?;
    let folder = args.workspace.as_deref().map(folder).transpose()?;
    let client = Client::open(&settings, Duty::Own, |config| {
        config.workspace_roots.extend(folder.clone());
        config.finds_toolchains = true;
    })
    .await?;
    let sent = send(&settings, &client, &args, folder, earlier).await?;
    earlier::remember(&settings, sent.spec.task_id, sent.folder.as_deref());
    let answers = Answers::for_run(args.autonomous);
    if settings.json {
        introduce(&sent.spec, &args);
        let task = attend(&client, sent.spec.task_id, answers).await?;
        return report::finish(&client, &args, &sent, task).await;
    }
    let (task, passed) = follow(&client, &args, &sent, answers).await?;
    let exit = if passed { task.status.into() } else { Exit::Failed };
    if let Some(folder) = sent.folder {
        changes::offer(&client, task.id, &folder, args.apply, exit == Exit::Done).await?;
    }
    Ok(exit)
}

/// Runs a new task and shows how it ended. Also says whether its check, if it got to one, passed.
pub async fn carry_out(
    settings: &Settings,
    client: &Client,
    args: &Args,
    folder: Option<&Path>,
    answers: Answers,
) -> Result<(Task, bool)> {
    follow(client, args, &send(settings, client, args, folder.map(Path::to_owned), None).await?, answers).await
}

async fn send(
    settings: &Settings,
    client: &Client,
    args: &Args,
    mut folder: Option<PathBuf>,
    earlier: Option<earlier::Earlier>,
) -> Result<Sent> {
    let mut new = NewTask {
        text: args.text.clone(),
        budget: Ceilings { max_task_micro_usd: args.max_usd, ..Ceilings::default() },
        autonomous: args.autonomous,
        ..NewTask::default()
    };
    let mut agent = None;
    if let Some(earlier) = earlier {
        let spec: RunSpec = client.get(&format!("/v1/tasks/{}/spec", earlier.task)).await?;
        // A server's path means nothing on this machine.
        let copied = spec.workspace.source.path.filter(|_| client.remit().is_some()).map(PathBuf::from);
        folder = folder.or(earlier.folder).or(copied);
        (new.continues, new.mode, agent) = (Some(earlier.task), spec.mode, Some(spec.agent_id));
    }
    if args.apply && folder.is_none() {
        return Err(Error::invalid("--apply", "name the folder with --workspace").into());
    }
    if let Some(remit) = client.remit() {
        doctor::offer_fix(remit.config()).await?;
    }
    let agent = match agent {
        Some(agent) => agent,
        None => agent::find_or_create(client, args).await?.id,
    };
    let mut packed = None;
    if let Some(folder) = folder.as_ref().filter(|_| new.continues.is_none()) {
        let (workspace, taken) = upload::workspace(settings, client, folder, &args.include).await?;
        (new.workspace, packed) = (Some(workspace), taken);
    }
    let path = format!("/v1/agents/{agent}/tasks");
    let task: Task = progress::during("Taking a snapshot", client.post(&path, &new)).await?;
    let mut spec: RunSpec = client.get(&format!("/v1/tasks/{}/spec", task.id)).await?;
    if let Some(packed) = packed {
        spec.workspace = WorkspaceSpec { exposed: spec.workspace.exposed, ..packed };
    }
    Ok(Sent { spec, folder })
}

async fn follow(client: &Client, args: &Args, Sent { spec, folder }: &Sent, answers: Answers) -> Result<(Task, bool)> {
    introduce(spec, args);
    let task = attend(client, spec.task_id, answers).await?;
    changes::show(client, task.id, folder.as_deref()).await?;
    let passed = match &args.check {
        Some(command) if task.status == Status::Done => check(client, &task, command).await?.passed,
        _ => true,
    };
    conclude(&task, spec);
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
        _ if let Some(earlier) = spec.continues => line("workspace", format!("the files of {earlier}")),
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

async fn check(client: &Client, task: &Task, command: &str) -> Result<CheckResult> {
    say!("\n{} {}", paint(Colour::Bold, "check"), clean(command));
    let (path, command) = (format!("/v1/tasks/{}/check", task.id), CheckCommand { command: command.to_owned() });
    let checked: CheckResult = progress::during("Checking", client.post(&path, &command)).await?;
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
    Ok(checked)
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
