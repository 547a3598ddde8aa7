//! The API by noun: tables for people, and `--json` for scripts.

mod admin;
mod agent;
mod approval;
mod capability;
mod connection;
mod deliverable;
mod model;
mod output;
mod policy;
mod send;
mod spend;
mod storage;
mod task;
mod team;
mod trigger;
mod workspace;

use anyhow::Result;
use remit_runtime::Duty;

use self::output::Output;
use crate::{client::Client, exit::Exit, settings::Settings};

#[derive(clap::Subcommand)]
pub enum Noun {
    /// Create, change and inspect agents
    #[command(subcommand)]
    Agent(agent::Verb),
    /// Send, inspect and answer tasks
    #[command(subcommand)]
    Task(task::Verb),
    /// List and fetch what tasks have handed over
    #[command(subcommand)]
    Deliverable(deliverable::Verb),
    /// See and decide what waits for a person
    #[command(subcommand)]
    Approval(approval::Verb),
    /// Publish, try and replay policies
    #[command(subcommand)]
    Policy(policy::Verb),
    /// Connect MCP servers, git hosts and package registries
    #[command(subcommand)]
    Connection(connection::Verb),
    /// Publish and inspect bundles of MCP servers that run in the sandbox
    #[command(subcommand)]
    Capability(capability::Verb),
    /// List, print and delete the files that agents keep
    #[command(subcommand)]
    Storage(storage::Verb),
    /// Create and delete workspaces that persist between tasks
    #[command(subcommand)]
    Workspace(workspace::Verb),
    /// Start tasks by a clock, a call or an event
    #[command(subcommand)]
    Trigger(trigger::Verb),
    /// See what was sent to receivers, and send it again
    #[command(subcommand)]
    Delivery(trigger::DeliveryVerb),
    /// Add and remove members, and change their roles
    #[command(subcommand)]
    Member(team::MemberVerb),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(team::TokenVerb),
    /// List changes to policies, members, tokens and connections
    Audit(output::Limit),
    /// Run the installation: organisations, the stop switch and the sealing key
    #[command(subcommand)]
    Admin(admin::Verb),
    /// Report what was spent
    Spend(spend::Args),
    /// List the models and their prices
    Model(model::Args),
}

pub async fn run(settings: Settings, noun: Noun) -> Result<Exit> {
    let out = Output { json: settings.json };
    if let Noun::Policy(verb) = &noun
        && let Some(checked) = policy::check_offline(verb, out)
    {
        return checked.map(|()| Exit::Done);
    }
    if let Noun::Task(task::Verb::Fork { task, text, turn, queue: false }) = &noun
        && !out.json
        && crate::settings::variable("REMIT_URL").is_none()
    {
        return crate::run::fork::run(&settings, *task, &remit_core::task::Fork { turn: *turn, text: text.clone() })
            .await;
    }
    let noun = match noun {
        Noun::Task(task::Verb::Send(args)) => return send::run(&settings, out, *args).await,
        Noun::Model(args) => return model::run(&settings, out, args).await.map(|()| Exit::Done),
        other => other,
    };
    let client = match noun {
        Noun::Admin(_) => Client::admin(&settings).await?,
        _ => Client::open(&settings, Duty::Client, |_| {}).await?,
    };
    match noun {
        Noun::Agent(verb) => agent::run(&client, out, verb).await,
        Noun::Task(task::Verb::Watch { task }) => return crate::run::watch::watch(&client, task, out.json).await,
        Noun::Deliverable(verb) => deliverable::run(&client, out, verb).await,
        Noun::Task(verb) => task::run(&client, out, verb).await,
        Noun::Approval(verb) => approval::run(&client, out, verb).await,
        Noun::Policy(verb) => policy::run(&client, out, verb).await,
        Noun::Connection(verb) => connection::run(&client, out, verb).await,
        Noun::Capability(verb) => capability::run(&client, out, verb).await,
        Noun::Storage(verb) => storage::run(&client, out, verb).await,
        Noun::Workspace(verb) => workspace::run(&client, out, verb).await,
        Noun::Trigger(verb) => trigger::run(&client, out, verb).await,
        Noun::Delivery(verb) => trigger::deliveries(&client, out, verb).await,
        Noun::Member(verb) => team::member(&client, out, verb).await,
        Noun::Token(verb) => team::token(&client, out, verb).await,
        Noun::Audit(limit) => team::audit(&client, out, limit).await,
        Noun::Admin(verb) => admin::run(&client, out, verb).await,
        Noun::Spend(args) => spend::run(&client, out, args).await,
        Noun::Model(_) => unreachable!("handled above"),
    }
    .map(|()| Exit::Done)
}
