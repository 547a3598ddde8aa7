//! `remit spend`.

use anyhow::Result;
use remit_core::spend::Spend;
use serde_json::json;

use super::output::Output;
use crate::{
    client::{Client, segment, with_query},
    terminal::{print_bytes, print_json, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// One agent [default: the whole organisation]
    #[arg(long)]
    agent: Option<String>,
    /// component, task, agent, model, day or metadata.KEY
    #[arg(long, default_value = "component")]
    by: String,
    /// The first day to count, such as 2027-01-31
    #[arg(long, value_name = "DAY", value_parser = day)]
    from: Option<String>,
    /// The last day to count
    #[arg(long, value_name = "DAY", value_parser = day)]
    to: Option<String>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

fn day(text: &str) -> Result<String, &'static str> {
    text.parse::<jiff::civil::Date>().map(|_| text.to_owned()).map_err(|_| "write a day as 2027-01-31")
}

pub async fn run(client: &Client, out: Output, args: Args) -> Result<()> {
    let path =
        args.agent.map_or_else(|| "/v1/spend".to_owned(), |agent| format!("/v1/agents/{}/spend", segment(&agent)));
    let path = with_query(&path, &[("by", Some(args.by.clone())), ("from", args.from), ("to", args.to)]);
    if args.csv {
        return print_bytes(&client.bytes(&format!("{path}&format=csv")).await?);
    }
    let mut report: Spend = client.get(&format!("{path}&limit=1000")).await?;
    while let Some(after) = report.next_cursor.take() {
        let more: Spend = client.get(&with_query(&format!("{path}&limit=1000"), &[("after", Some(after))])).await?;
        report.groups.extend(more.groups);
        report.next_cursor = more.next_cursor;
    }
    if out.json {
        print_json(&json!(report));
        return Ok(());
    }
    out.table(
        report.groups.iter().map(|group| json!(group)).collect(),
        &[(&args.by, "/key"), ("calls", "/calls"), ("spent", "/spent_micro_usd")],
    );
    say!("Total: ${}", report.spent_credits);
    Ok(())
}
