//! `remit storage`.

use anyhow::Result;

use super::output::Output;
use crate::{
    client::{Client, segment, with_query},
    terminal::print_bytes,
};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List an agent's stored files
    List {
        #[command(flatten)]
        whose: Whose,
        #[arg(long)]
        prefix: Option<String>,
    },
    /// Print a file
    Get {
        #[command(flatten)]
        whose: Whose,
        key: String,
    },
    /// Delete a file
    Delete {
        #[command(flatten)]
        whose: Whose,
        key: String,
    },
}

#[derive(clap::Args)]
pub struct Whose {
    agent: String,
    /// The files of tasks with this key [default: those that members' tasks share]
    #[arg(long, value_name = "KEY")]
    memory_key: Option<String>,
}

impl Whose {
    fn path(self, tail: &str, filter: (&str, Option<String>)) -> String {
        with_query(
            &format!("/v1/agents/{}/storage{tail}", segment(&self.agent)),
            &[("memory_key", self.memory_key), filter],
        )
    }
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    match verb {
        Verb::List { whose, prefix } => {
            let columns = [("key", "/key"), ("bytes", "/bytes"), ("stored", "/stored_at"), ("task", "/task_id")];
            out.list(client, &whose.path("", ("prefix", prefix)), usize::MAX, &columns).await
        }
        Verb::Get { whose, key } => print_bytes(&client.bytes(&whose.path("/file", ("key", Some(key)))).await?),
        Verb::Delete { whose, key } => {
            client.delete(&whose.path("/file", ("key", Some(key)))).await.map(|file| out.object(&file))
        }
    }
}
