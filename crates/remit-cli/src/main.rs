//! The `remit` binary: its commands, and the wiring of everything else.

mod apply;
mod backup;
mod client;
mod demo;
mod doctor;
mod exit;
mod file_schemas;
mod nouns;
mod progress;
mod run;
mod schema;
mod serve;
mod settings;
mod terminal;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::{exit::Exit, settings::Settings, terminal::note};

/// Runs AI agents for people who must answer for them.
#[derive(Parser)]
#[command(name = "remit", version)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a whole governed task, with no key and no set-up
    Demo(demo::Args),
    /// Run one task: stream the work, ask for approvals, and end with a diff and the cost
    Run(run::Args),
    /// Serve the API
    Serve(serve::Args),
    /// Make agents, policies and triggers match YAML files
    Apply(apply::Args),
    /// Check a receipt offline
    Verify(verify::Args),
    /// Copy everything to one file, also while a server runs
    Backup(backup::BackupArgs),
    /// Fill a new data folder or database from a backup
    Restore(backup::RestoreArgs),
    /// Check that this machine can run tasks
    Doctor(doctor::Args),
    #[command(flatten)]
    Noun(nouns::Noun),
    /// Print the OpenAPI document, or a JSON Schema for editors
    Schema { subject: schema::Subject },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    remit_sandbox::run_helper_if_asked();
    let Cli { settings, command } = Cli::parse();
    let carry_out = async {
        let talks = matches!(command, Command::Demo(_) | Command::Serve(_) | Command::Verify(_) | Command::Doctor(_));
        if settings.json && talks {
            let advice = "this command has no JSON form. Use its exit code, or `remit task get TASK --json`";
            return Err(remit_core::Error::invalid("--json", advice).into());
        }
        match command {
            Command::Demo(args) => demo::run(settings, args).await,
            Command::Run(args) => run::run(settings, args).await,
            Command::Serve(args) => serve::run(settings, args).await,
            Command::Apply(args) => apply::run(settings, args).await,
            Command::Schema { subject } => schema::print(subject),
            Command::Completions { shell } => schema::completions(shell, Cli::command()),
            Command::Verify(args) => verify::run(args),
            Command::Backup(args) => backup::back_up(settings, args).await,
            Command::Restore(args) => backup::restore(settings, args).await,
            Command::Doctor(args) => doctor::run(settings, args).await,
            Command::Noun(noun) => nouns::run(settings, noun).await,
        }
    };
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(carry_out);
        runtime.shutdown_background();
        outcome
    });
    let exit = outcome.unwrap_or_else(|error| {
        note!("error: {}", terminal::clean(&format!("{error:#}")));
        if let Some(advice) = exit::advice(&error) {
            note!("{advice}");
        }
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
