//! Reading the files of `remit apply`. Every mistake is found, with its line, before anything is changed.

use std::path::Path;

use anyhow::{Context, Result};
use axum::http::Method;
use remit_core::{
    Code, Error,
    agent::AgentConfig,
    policy::Policy,
    trigger::TriggerConfig,
    workspace::Workspace,
    yaml::{from_yaml, line_of, without},
};
use serde_json::{Map, Value};

use crate::{client::Client, settings::read_text};

pub enum Wanted {
    Policy { name: String, yaml: String },
    Agent(Box<AgentConfig>),
    Trigger(Box<TriggerConfig>),
}

pub struct Document {
    pub wanted: Wanted,
    file: String,
    /// With blank lines in place of the documents before it, so that its lines have the file's numbers.
    text: String,
}

impl Document {
    /// The kind and the name, which together are unique.
    pub fn title(&self) -> String {
        match &self.wanted {
            Wanted::Policy { name, .. } => format!("policy {name}"),
            Wanted::Agent(agent) => format!("agent {}", agent.name),
            Wanted::Trigger(trigger) => format!("trigger {}", trigger.name),
        }
    }

    /// Adds the file to an error, and the line of the field that it names.
    pub fn place(&self, error: anyhow::Error) -> anyhow::Error {
        place(&self.file, &self.text, error)
    }
}

fn place(file: &str, text: &str, error: anyhow::Error) -> anyhow::Error {
    let field = error.downcast_ref::<Error>().and_then(|error| error.details.get("field")?.as_str());
    match line_of(text, field.unwrap_or_default()) {
        Some(line) => error.context(format!("{file}, line {line}")),
        None => error.context(file.to_owned()),
    }
}

/// Sends a file's fields as they are, for a noun's `create` or `update`. It may have a `kind`, as for `remit apply`.
pub async fn send(client: &Client, method: Method, path: &str, file: &Path, kind: &str) -> Result<Value> {
    let (name, text) = (file.display().to_string(), read_text(file)?);
    let mut fields: Map<String, Value> = from_yaml(&text).with_context(|| name.clone())?;
    fields.retain(|key, value| key != "kind" || !value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(kind)));
    let is_in_file = |error: &Error| error.details.get("field").is_some();
    let sent = client.call(method, path, &fields).await;
    sent.map_err(|error| if error.downcast_ref().is_some_and(is_in_file) { place(&name, &text, error) } else { error })
}

pub fn read(path: &Path) -> Result<Vec<Document>> {
    let (file, whole) = (path.display().to_string(), read_text(path)?.replace("\r\n", "\n").replace('\r', "\n"));
    let mut texts = vec![String::new()];
    for (number, line) in whole.lines().enumerate() {
        match (line.split('#').next().is_some_and(|start| start.trim_end() == "---"), texts.last_mut()) {
            (false, Some(text)) => *text += &format!("{line}\n"),
            _ => texts.push("\n".repeat(number + 1)),
        }
    }
    texts.retain(|text| text.lines().any(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')));
    if texts.is_empty() {
        return Err(Error::new(Code::InvalidInput, format!("{file} holds no agent, policy or trigger")).into());
    }
    let read = |text: String| {
        let document =
            Document { wanted: wanted(path, &text).with_context(|| file.clone())?, file: file.clone(), text };
        let checked = match &document.wanted {
            Wanted::Policy { name, .. } => remit_core::input::name("name", name),
            Wanted::Agent(agent) => agent.check(),
            Wanted::Trigger(trigger) => trigger.check(),
        };
        checked.map_err(|error| document.place(error.into())).map(|()| document)
    };
    texts.into_iter().map(read).collect()
}

fn wanted(path: &Path, text: &str) -> Result<Wanted, Error> {
    let fields: Map<String, Value> = from_yaml(text)?;
    let has = |keys: &[&str]| keys.iter().any(|key| fields.contains_key(*key));
    let kind = match fields.get("kind") {
        Some(kind) => kind.as_str().unwrap_or_default().to_lowercase(),
        None if has(&["model", "instructions"]) => "agent".to_owned(),
        None if has(&["agent", "text"]) => "trigger".to_owned(),
        None if has(&["default", "rules"]) => "policy".to_owned(),
        None => String::new(),
    };
    match kind.as_str() {
        "agent" => {
            let mut agent: Box<AgentConfig> = from_yaml(&without(text, &["kind"])?)?;
            anchor(&mut agent.workspace, path);
            Ok(Wanted::Agent(agent))
        }
        "trigger" => {
            let mut trigger: Box<TriggerConfig> = from_yaml(&without(text, &["kind"])?)?;
            trigger.workspace.iter_mut().for_each(|workspace| anchor(workspace, path));
            Ok(Wanted::Trigger(trigger))
        }
        "policy" => {
            let (yaml, stem) =
                (without(text, &["kind", "name"])?, path.file_stem().unwrap_or_default().to_string_lossy());
            Policy::parse(&yaml)?;
            let name = fields.get("name").map_or_else(|| stem.into_owned(), remit_core::task::metadata_text);
            Ok(Wanted::Policy { name, yaml: format!("{}\n", yaml.trim_start_matches('\n').trim_end()) })
        }
        _ => {
            let line = text.len() - text.trim_start_matches('\n').len() + 1;
            Err(Error::invalid(
                "kind",
                format!("the document at line {line} must say `kind: agent`, `policy` or `trigger`"),
            ))
        }
    }
}

/// A relative path means the same folder wherever the command is run from.
fn anchor(workspace: &mut Workspace, file: &Path) {
    if let Some(path) = workspace.path.as_mut().filter(|path| Path::new(path).is_relative()) {
        let beside = file.with_file_name(&*path);
        *path = beside.canonicalize().unwrap_or(beside).to_string_lossy().into_owned();
    }
}
