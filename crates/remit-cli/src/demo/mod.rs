//! `remit demo`: a real task on a small project. Only the model is scripted.

mod console;
mod model;

use std::{
    fs,
    io::{self, IsTerminal},
};

use anyhow::Result;
use remit_core::Micros;
use remit_runtime::Duty;
use serde_json::{Value, json};

use crate::{
    client::Client,
    exit::Exit,
    run::{self, attend::Answers},
    settings::{self, Settings},
    terminal::{Colour, confirm, paint, say},
};

const PROJECT: &[(&str, &str)] = &[
    ("price.sh", "# The price of an order, in cents.\ntotal() {\n    echo $(( $1 + $2 ))\n}\n"),
    (
        "test.sh",
        ". ./price.sh\n\ngot=$(total 250 4)\n[ \"$got\" = 1000 ] || { echo \"FAIL: 4 at 250 came to $got, not 1000\"; exit 1; }\necho PASS\n",
    ),
    ("secrets.txt", "PAYMENTS_KEY=not-for-the-agent\n"),
];

const POLICY: &str = "default: approve
rules:
  - { tools: [Read], paths: ['**/secrets.txt'], verdict: deny, reason: secrets stay unread }
  - { tools: [Read], paths: ['/workspace/**'], verdict: allow }
  - { tools: [Bash], commands: [sh test.sh], verdict: allow }
  - { tools: [Edit], paths: ['**/price.sh'], verdict: approve, reason: it handles money }
";

#[derive(clap::Args)]
pub struct Args {
    /// Answer the approval with yes
    #[arg(long, short)]
    yes: bool,
    /// Open the task in the console afterwards, without being asked
    #[arg(long)]
    console: bool,
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit> {
    let scratch = tempfile::Builder::new().prefix("remit-demo-").tempdir()?;
    let project = scratch.path().canonicalize()?.join("shop");
    fs::create_dir(&project)?;
    PROJECT.iter().try_for_each(|(name, text)| fs::write(project.join(name), text))?;

    let mut config = settings.config()?;
    let scripted = settings::parse(&model::serve().await?)?;
    config.providers.extend(scripted.providers);
    config.models.extend(scripted.models);
    config.workspace_roots = vec![project.clone()];
    // Without --data it leaves nothing behind, in a folder, a database or a bucket.
    if settings.data.is_none() {
        (config.database, config.blobs) = Default::default();
    }
    let data = settings.data.clone().unwrap_or_else(|| scratch.path().join("data"));
    let client = Client::local(&data, config, Duty::Own).await?;
    client.post::<Value>("/v1/policies", &json!({"name": "demo", "yaml": POLICY, "summary": "For remit demo"})).await?;

    say!("{}", paint(Colour::Bold, "The model in this demo is scripted, so it needs no key and no money is spent."));
    say!("The sandbox, the policy, the meter and the record are real.\n");
    let task = run::Args {
        text: "Fix the failing test".to_owned(),
        model: Some(model::SLUG.to_owned()),
        max_usd: Some(Micros(500_000)),
        policy: Some("demo".to_owned()),
        ..run::Args::default()
    };
    let (task, _) = run::carry_out(
        &settings,
        &client,
        &task,
        Some(&project),
        if args.yes { Answers::ApproveAll } else { Answers::Typed },
    )
    .await?;
    let is_attended = !args.yes && io::stdin().is_terminal();
    if let Some(remit) = client.remit()
        && (args.console || is_attended && confirm("\nOpen this task in the console?").await)
    {
        console::show(remit, &data, task.id).await?;
    }
    say!("\nNow on your own project, with ANTHROPIC_API_KEY or OPENAI_API_KEY set:");
    say!("  remit run \"Fix the failing test\" --workspace . --max-usd 2");
    Ok(task.status.into())
}
