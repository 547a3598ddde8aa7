//! `remit capability`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use remit_core::{
    capability::{Bundle, Capability, StdioServer},
    yaml::from_yaml,
};
use serde_json::json;

use super::output::Output;
use crate::{
    client::{Client, segment},
    settings::read_text,
    terminal::{clean, print_json, say},
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the latest version of each bundle
    List,
    /// Show a bundle's tools, by NAME or NAME@VERSION
    Get { name: String },
    /// List a bundle's versions
    Versions { name: String },
    /// Publish a YAML or JSON file as a bundle's next version
    Publish {
        #[arg(short, long)]
        file: PathBuf,
    },
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |name: &str| format!("/v1/capabilities/{}", segment(name));
    let columns = [("pin", "/pin"), ("author", "/author"), ("created", "/created_at"), ("summary", "/summary")];
    let bundle: Capability = match verb {
        Verb::List => return out.list(client, "/v1/capabilities", usize::MAX, &columns).await,
        Verb::Versions { name } => {
            return out.list(client, &format!("{}/versions", path(&name)), usize::MAX, &columns).await;
        }
        Verb::Get { name } => client.get(&path(&name)).await?,
        Verb::Publish { file } => {
            let bundle: Bundle = from_yaml(&read_text(&file)?).with_context(|| file.display().to_string())?;
            client.post("/v1/capabilities", &bundle).await.with_context(|| file.display().to_string())?
        }
    };
    if out.json {
        print_json(&json!(bundle));
    } else {
        say!("{}", clean(&bundle.pin.to_string()));
        let tools = bundle.servers.iter().flat_map(StdioServer::frozen_tools).map(|tool| json!(tool));
        out.table(tools.collect(), &[("tool", "/name"), ("effect", "/effect"), ("description", "/description")]);
    }
    Ok(())
}
