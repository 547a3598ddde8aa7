//! `remit schema` and `remit completions`: what editors, generators and shells need to know.

use anyhow::Result;
use clap_complete::Shell;
use serde_json::{Value, json};

use crate::{exit::Exit, file_schemas, terminal::say};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Subject {
    /// The whole HTTP API
    Openapi,
    /// An agent's file
    Agent,
    /// A trigger's file
    Trigger,
    /// A policy's file
    Policy,
    /// remit.toml
    Config,
}

pub fn print(subject: Subject) -> Result<Exit> {
    let document = remit_api::document();
    let name = match subject {
        Subject::Openapi => {
            say!("{}", document.trim_end());
            return Ok(Exit::Done);
        }
        Subject::Policy => return Ok(show(&file_schemas::policy())),
        Subject::Config => return Ok(show(&file_schemas::config())),
        Subject::Agent => "AgentConfig",
        Subject::Trigger => "TriggerConfig",
    };
    let mut document: Value = serde_json::from_str(&document.replace("#/components/schemas/", "#/$defs/"))?;
    let all = document["components"]["schemas"].take();
    let mut schema = all[name].clone();
    schema["properties"]["kind"] = json!({"type": "string", "description": "Optional: agent, policy or trigger"});
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    // Only the definitions that it leads to.
    let mut unread = vec![schema.to_string()];
    while let Some(text) = unread.pop() {
        for name in text.split("\"#/$defs/").skip(1).filter_map(|rest| rest.split('"').next()) {
            if schema["$defs"][name].is_null() {
                schema["$defs"][name] = all[name].clone();
                unread.push(all[name].to_string());
            }
        }
    }
    Ok(show(&schema))
}

fn show(schema: &Value) -> Exit {
    say!("{schema:#}");
    Exit::Done
}

pub fn completions(shell: Shell, mut command: clap::Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "remit", &mut script);
    say!("{}", String::from_utf8(script)?);
    Ok(Exit::Done)
}
