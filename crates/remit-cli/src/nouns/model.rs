//! `remit model`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use remit_core::Error;
use remit_runtime::{Catalogue, Duty};
use serde_json::json;

use super::output::Output;
use crate::{
    client::Client,
    settings::{Settings, read_text, variable},
    terminal::say,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the models, with dollars for a million tokens and the day of the price list
    List,
    /// Use a newer price list, as scripts/catalogue.py writes it
    Import { file: PathBuf },
}

pub async fn run(settings: &Settings, out: Output, args: Args) -> Result<()> {
    let Some(Verb::Import { file }) = args.verb else {
        let columns = [
            ("model", "/id"),
            ("context", "/context"),
            ("$ in", "/prices/0/input"),
            ("$ out", "/prices/0/output"),
            ("as of", "/prices_as_of"),
            ("key set", "/key_set"),
        ];
        return out
            .list(&Client::open(settings, Duty::Client, |_| {}).await?, "/v1/models", usize::MAX, &columns)
            .await;
    };
    if variable("REMIT_URL").is_some() {
        return Err(Error::invalid("REMIT_URL", "prices are the operator's. Unset it, on the server's machine").into());
    }
    let (text, data) = (read_text(&file)?, settings.data()?);
    let (date, models) = Catalogue::check(&text).with_context(|| file.display().to_string())?;
    // A kept list that cannot be read is what an import mends.
    let current = Catalogue::open(&data).unwrap_or_default().date();
    if date < current {
        let problem = format!("its prices are of {date}, and those in use are of {current}. Import a newer list");
        return Err(Error::invalid(&file.display().to_string(), problem).into());
    }
    let mut kept = tempfile::NamedTempFile::new_in(settings.made_data()?)?;
    kept.write_all(text.as_bytes())?;
    kept.as_file().sync_data()?;
    kept.persist(data.join(Catalogue::FILE))?;
    if out.json {
        out.object(&json!({"models": models, "prices_as_of": date}));
    } else {
        say!("Imported the prices of {models} models, as of {date}. A running server uses them after a restart.");
    }
    Ok(())
}
