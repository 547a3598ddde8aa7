//! Reading the files of `remit apply`. Every mistake is found, with its line, before anything is changed.

use std::path::Path;

use anyhow::{Context, Result};
use remit_core::{
    Code, Error, agent::AgentConfig, policy::Policy, trigger::TriggerConfig, workspace::Workspace, yaml::from_yaml,
};
use serde_json::{Map, Value};

use crate::settings::read_text;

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
        let field =
            error.downcast_ref::<Error>().and_then(|error| error.details.get("field")?.as_str()).unwrap_or_default();
        let mut at = self.text.len() - self.text.trim_start().len();
        for key in field.split('.').filter_map(|part| part.split('[').next()).filter(|key| !key.is_empty()) {
            let is_key =
                |(found, _): &(usize, _)| !self.text[..at + found].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            at += self.text[at..].match_indices(&format!("{key}:")).find(is_key).map_or(0, |(found, _)| found);
        }
        error.context(format!("{}, line {}", self.file, self.text[..at].matches('\n').count() + 1))
    }
}

pub fn read(path: &Path) -> Result<Vec<Document>> {
    let (file, whole) = (path.display().to_string(), read_text(path)?.replace("\r\n", "\n"));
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
    let without = |keys: &[&str]| -> String {
        let is_kept = |line: &str| !line.split_once(':').is_some_and(|(key, _)| keys.contains(&key.trim_end()));
        text.lines().flat_map(|line| [if is_kept(line) { line } else { "" }, "\n"]).collect()
    };
    match kind.as_str() {
        "agent" => {
            let mut agent: Box<AgentConfig> = from_yaml(&without(&["kind"]))?;
            anchor(&mut agent.workspace, path);
            Ok(Wanted::Agent(agent))
        }
        "trigger" => {
            let mut trigger: Box<TriggerConfig> = from_yaml(&without(&["kind"]))?;
            trigger.workspace.iter_mut().for_each(|workspace| anchor(workspace, path));
            Ok(Wanted::Trigger(trigger))
        }
        "policy" => {
            let (yaml, stem) = (without(&["kind", "name"]), path.file_stem().unwrap_or_default().to_string_lossy());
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
