//! `remit apply`: make agents, policies and triggers match files. It never deletes.

pub mod files;
mod unattended;

use std::path::PathBuf;

use anyhow::Result;
use axum::http::Method;
use remit_core::{Error, page::Page, publication::PolicyVersion};
use remit_runtime::Duty;
use serde_json::{Map, Value, json};

use self::files::{Document, Wanted};
use crate::{
    client::Client,
    exit::Exit,
    settings::Settings,
    terminal::{clean, note, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// YAML files of agents, policies and triggers
    #[arg(short, long = "file", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The request that would make one thing match its document.
struct Change {
    method: Method,
    path: String,
    body: Value,
    /// The fields that differ. None for something new.
    fields: Option<Vec<String>>,
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit> {
    let mut documents = Vec::<Document>::new();
    for document in args.files.iter().map(|file| files::read(file)).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        if documents.iter().any(|earlier| earlier.title() == document.title()) {
            return Err(
                document.place(Error::invalid("name", format!("the {} is given twice", document.title())).into())
            );
        }
        documents.push(document);
    }
    // Each kind comes after what it may name.
    documents.sort_by_key(|document| match document.wanted {
        Wanted::Policy { .. } => 0,
        Wanted::Agent(_) => 1,
        Wanted::Trigger(_) => 2,
    });
    let client = Client::open(&settings, Duty::Client, |_| {}).await?;
    let mut warnings = Vec::new();
    for document in &documents {
        warnings.extend(
            unattended::review(&client, &documents, &document.wanted).await.map_err(|error| document.place(error))?,
        );
    }
    let mut report = Vec::new();
    for document in &documents {
        let line = make_match(&client, document, args.dry_run).await.map_err(|error| document.place(error))?;
        if !settings.json {
            show(&line, args.dry_run);
        }
        report.push(line);
    }
    warnings.iter().for_each(|warning| note!("warning: {}", clean(warning)));
    if settings.json {
        say!("{:#}", json!({"items": report, "warnings": warnings, "dry_run": args.dry_run}));
    }
    Ok(Exit::Done)
}

async fn make_match(client: &Client, document: &Document, dry_run: bool) -> Result<Value> {
    let Change { method, path, body, fields } = plan(client, &document.wanted).await?;
    let action = fields.as_ref().map_or("created", |fields| if fields.is_empty() { "unchanged" } else { "updated" });
    let mut line = json!({"object": document.title(), "action": action, "fields": fields.unwrap_or_default()});
    if !dry_run && action != "unchanged" {
        let answer: Value = client.call(method, &path, &body).await?;
        for secret in ["token", "signing_secret"].into_iter().filter(|secret| answer[secret].is_string()) {
            line[secret] = answer[secret].clone();
        }
    }
    Ok(line)
}

fn show(line: &Value, dry_run: bool) {
    let text = |field: &str| line[field].as_str().unwrap_or_default();
    let fields: Vec<_> = line["fields"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let fields = if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) };
    say!(
        "{}: {}{}{fields}",
        text("object"),
        if dry_run && text("action") != "unchanged" { "would be " } else { "" },
        text("action")
    );
    for secret in ["token", "signing_secret"].into_iter().filter(|secret| !text(secret).is_empty()) {
        say!("  {secret}, shown only now: {}", clean(text(secret)));
    }
}

async fn plan(client: &Client, wanted: &Wanted) -> Result<Change> {
    let (list, name, body) = match wanted {
        Wanted::Agent(agent) => ("/v1/agents", &agent.name, json!(agent)),
        Wanted::Trigger(trigger) => ("/v1/triggers", &trigger.name, json!(trigger)),
        Wanted::Policy { name, yaml } => {
            let head = client.find::<PolicyVersion>(&format!("/v1/policies/{name}")).await?;
            let base_version = head.as_ref().map_or(0, |head| head.version);
            let body = json!({"name": name, "yaml": yaml, "summary": "By remit apply", "base_version": base_version});
            let fields = head.map(|head| Vec::from_iter((head.yaml != *yaml).then(|| "yaml".to_owned())));
            return Ok(Change { method: Method::POST, path: "/v1/policies".to_owned(), body, fields });
        }
    };
    let path = format!("{list}/{name}");
    let Some(mut current) = client.find::<Value>(&path).await? else {
        return Ok(Change { method: Method::POST, path: list.to_owned(), body, fields: None });
    };
    if let Wanted::Agent(_) = wanted {
        current = latest_revision(client, &current).await?;
    } else if body["agent"] == current["agent_id"] {
        current["agent"] = body["agent"].clone();
    }
    let differing = body.as_object().into_iter().flatten().filter(|(field, value)| current[field] != **value);
    let patch: Map<_, _> = differing.map(|(field, value)| (field.clone(), value.clone())).collect();
    Ok(Change { method: Method::PATCH, path, fields: Some(patch.keys().cloned().collect()), body: patch.into() })
}

/// An agent's fields as they were given, where the agent itself shows them as they hold.
async fn latest_revision(client: &Client, agent: &Value) -> Result<Value> {
    let (id, after) = (agent["id"].as_str().unwrap_or_default(), agent["revision"].as_u64().unwrap_or(1) - 1);
    Ok(client
        .get::<Page<Value>>(&format!("/v1/agents/{id}/revisions?after={after}"))
        .await?
        .items
        .pop()
        .unwrap_or_default())
}
