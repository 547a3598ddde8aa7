//! `remit verify`: check a receipt with no server and no data folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use remit_core::{input, receipt::Receipt};

use crate::{
    exit::Exit,
    settings::read_text,
    terminal::{brief, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// A receipt, as `remit task receipt` prints it
    receipt: PathBuf,
    /// The signer's public key in hex, or a file that holds it. `remit task receipt-key` prints it
    #[arg(long, alias = "public-key", value_name = "HEX or FILE")]
    key: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let receipt: Receipt = input::from_json(read_text(&args.receipt)?.as_bytes()).context("this is not a receipt")?;
    let is_hex = args.key.bytes().all(|byte| byte.is_ascii_hexdigit());
    let key = if is_hex { args.key } else { read_text(Path::new(&args.key))? };
    if let Err(flaw) = receipt.verify(key.trim()) {
        say!("invalid: {flaw}");
        return Ok(Exit::Failed);
    }
    let ending = receipt
        .events
        .iter()
        .find(|event| event["kind"] == "task_finished")
        .and_then(|event| event["data"]["status"].as_str());
    let ending = ending.map_or_else(
        || "had not ended when it was signed".to_owned(),
        |status| format!("ended as {}", brief(status, 40)),
    );
    let task = brief(receipt.spec["task_id"].as_str().unwrap_or_default(), 40);
    say!("valid: the spec and {} events of {task}, which {ending}", receipt.events.len());
    Ok(Exit::Done)
}
