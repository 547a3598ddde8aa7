//! `remit policy`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use remit_core::{
    Error,
    policy::{Facts, Policy},
    publication::{Check, Checked, NewPolicy, PolicyVersion, Replayed, Revert},
    task::Metadata,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::output::Output;
use crate::{
    client::{Client, segment, with_query},
    settings::read_text,
    terminal::{clean, note, print_bytes, print_json, say},
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Print the verdict on one call, and the rule that decides it
    Check(CheckArgs),
    /// List the policies
    List,
    /// Print a policy
    Get {
        name: String,
        #[arg(long)]
        version: Option<u32>,
    },
    /// List a policy's versions
    Versions { name: String },
    /// Publish a file as a policy's next version
    Publish {
        name: String,
        #[arg(short, long)]
        file: PathBuf,
        #[arg(long, default_value = "")]
        summary: String,
        /// Refuse if the latest version is not this one
        #[arg(long, value_name = "N")]
        base_version: Option<u32>,
    },
    /// Publish an old version again
    Revert { name: String, version: u32 },
    /// List the past calls whose verdict a draft would change
    Replay {
        name: String,
        #[arg(short, long)]
        file: PathBuf,
        /// How many of the latest tasks to go through
        #[arg(long, default_value_t = 100, value_name = "N")]
        tasks: u32,
    },
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A YAML file, or a published policy's name
    #[arg(value_name = "FILE")]
    policy: String,
    #[arg(long, value_name = "NAME")]
    tool: String,
    #[arg(long, value_name = "JSON", default_value = "{}")]
    input: String,
    /// The task's metadata, for `when` conditions
    #[arg(long, value_name = "JSON", default_value = "{}")]
    metadata: String,
    #[arg(long)]
    autonomous: bool,
}

impl CheckArgs {
    fn check(&self) -> Result<Check> {
        let (input, metadata) =
            (flag::<Value>("--input", &self.input)?, flag::<Metadata>("--metadata", &self.metadata)?);
        Ok(Check { tool: Check::spelled(&self.tool), input, autonomous: self.autonomous, metadata, yaml: None })
    }
}

fn flag<T: DeserializeOwned>(name: &str, json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|cause| Error::invalid(name, format!("must be a JSON object: {cause}")))
}

/// Checking against a file needs no data folder and no server.
pub fn check_offline(verb: &Verb, out: Output) -> Option<Result<()>> {
    let Verb::Check(args) = verb else { return None };
    let path = Path::new(&args.policy);
    let judge = || {
        let (policy, check) = (Policy::parse(&read_text(path)?).with_context(|| args.policy.clone())?, args.check()?);
        let facts = Facts { autonomous: check.autonomous, metadata: Some(&check.metadata), links: &[] };
        show(out, &policy.judge(&check.tool, &check.input, &facts).into());
        Ok(())
    };
    (path.is_file() || args.policy.contains('/') || path.extension().is_some_and(|end| end == "yaml" || end == "yml"))
        .then(judge)
}

fn show(out: Output, checked: &Checked) {
    if out.json {
        return print_json(&json!(checked));
    }
    let rule = checked.rule.as_ref().map(ToString::to_string).unwrap_or_default();
    say!("{} {}", checked.verdict, clean(&format!("{rule}\n{}", checked.explanation)));
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |name: &str| format!("/v1/policies/{}", segment(name));
    let columns = [
        ("name", "/name"),
        ("version", "/version"),
        ("author", "/author"),
        ("created", "/created_at"),
        ("summary", "/summary"),
    ];
    let published: Value = match verb {
        Verb::Check(args) => {
            return client
                .post(&format!("{}/check", path(&args.policy)), &args.check()?)
                .await
                .map(|checked| show(out, &checked));
        }
        Verb::List => return out.list(client, "/v1/policies", usize::MAX, &columns).await,
        Verb::Versions { name } => {
            return out.list(client, &format!("{}/versions", path(&name)), usize::MAX, &columns).await;
        }
        Verb::Get { name, version } => {
            let policy: PolicyVersion = client
                .get(&with_query(&path(&name), &[("version", version.map(|version| version.to_string()))]))
                .await?;
            if !out.json {
                return print_bytes(policy.yaml.as_bytes());
            }
            json!(policy)
        }
        Verb::Replay { name, file, tasks } => {
            let replayed: Replayed = client
                .post(&format!("{}/replay", path(&name)), &json!({"yaml": read_text(&file)?, "limit": tasks}))
                .await?;
            let columns = [
                ("task", "/task_id"),
                ("before", "/before"),
                ("after", "/after"),
                ("rule", "/rule"),
                ("tool", "/tool"),
                ("input", "/input"),
            ];
            out.table(replayed.items.iter().map(|call| json!(call)).collect(), &columns);
            note!("{} of {} calls would get another verdict.", replayed.items.len(), replayed.calls_judged);
            return Ok(());
        }
        Verb::Publish { name, file, summary, base_version } => {
            let new = NewPolicy { name, yaml: read_text(&file)?, summary, base_version };
            client.post("/v1/policies", &new).await.with_context(|| file.display().to_string())?
        }
        Verb::Revert { name, version } => {
            client
                .post(&format!("{}/revert", path(&name)), &Revert { version, summary: None, base_version: None })
                .await?
        }
    };
    if out.json {
        print_json(&published)
    } else {
        out.table(vec![published], &columns)
    }
    Ok(())
}
