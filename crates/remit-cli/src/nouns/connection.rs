//! `remit connection`. No secret is ever an argument, since other users of a machine can read those.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, http::Uri, routing::get};
use remit_core::{
    Error,
    connection::{
        Authorize, Callback, Connection, ConnectionKind, Format, GrantType, NewConnection, NewCredential,
        OauthSettings, Owner,
    },
    github::App,
    secret::Secret,
};
use reqwest::Method;
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};
use url::Url;

use super::output::{Limit, Output};
use crate::{
    client::{Client, segment},
    settings::{read_text, variable},
    terminal::{ask, clean, note},
};

const TIME_TO_AGREE: Duration = Duration::from_secs(15 * 60);

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Create a connection. An MCP server that wants OAuth sends you to its page
    Create(Box<Create>),
    /// List connections
    List(Limit),
    /// Show a connection and its tools
    Get { connection: String },
    /// Replace its token
    Update {
        connection: String,
        #[command(flatten)]
        token: TokenSource,
    },
    /// Take a new snapshot of an MCP server's tools
    Refresh { connection: String },
    /// Sign in to an MCP server with OAuth again
    Authorize { connection: String },
    /// Destroy its secrets, and stop the next call of every task that uses it
    Revoke { connection: String },
}

#[derive(clap::Args)]
pub struct Create {
    name: String,
    /// mcp, git, registry or github
    #[arg(long)]
    kind: ConnectionKind,
    /// The MCP endpoint, the registry's index, or what the URLs of git repositories start with
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    token: TokenSource,
    /// organization, or user for one that only you can use
    #[arg(long, default_value = "organization")]
    owner: Owner,
    /// For git and registry: the token is this user's password
    #[arg(long)]
    username: Option<String>,
    /// For registry: pypi, npm or cargo
    #[arg(long)]
    format: Option<Format>,
    /// For github: the App's id, in place of a token
    #[arg(long, value_name = "ID", requires = "private_key_file")]
    app_id: Option<String>,
    /// For github: the App's .pem file
    #[arg(long, value_name = "FILE", requires = "app_id")]
    private_key_file: Option<PathBuf>,
    /// For github: the variable that holds the webhook secret
    #[arg(long, value_name = "VARIABLE")]
    webhook_secret_env: Option<String>,
    /// For mcp: believe the server when it says that a tool only reads
    #[arg(long)]
    trust_hints: bool,
    /// For mcp: use OAuth even if the server lists its tools without it
    #[arg(long)]
    oauth: bool,
    /// An OAuth client that was registered beforehand
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "VARIABLE")]
    client_secret_env: Option<String>,
    /// An OAuth scope to ask for, beside those that the server names
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// authorization_code or client_credentials
    #[arg(long)]
    grant_type: Option<GrantType>,
    /// Where the browser is sent afterwards [default: http://127.0.0.1:7683/callback]
    #[arg(long, value_name = "URL")]
    redirect_url: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct TokenSource {
    /// The variable that holds the token
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// The file that holds the token, or - for standard input
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenSource {
    fn read(&self) -> Result<Option<Secret>> {
        Ok(match (&self.token_env, &self.token_file) {
            (Some(name), _) => Some(from_variable("--token-env", name)?),
            (_, Some(file)) if file.as_os_str() == "-" => {
                Some(Secret::new(&std::io::read_to_string(std::io::stdin())?))
            }
            (_, Some(file)) => Some(Secret::new(&read_text(file)?)),
            (None, None) => None,
        })
    }
}

/// The name is not shown, in case the secret itself was given in its place.
fn from_variable(flag: &str, name: &str) -> Result<Secret, Error> {
    variable(name).map(|value| Secret::new(&value)).ok_or_else(|| Error::invalid(flag, "names no variable that is set"))
}

impl Create {
    fn request(self) -> Result<NewConnection> {
        let Self { name, kind, url, owner, username, format, trust_hints, client_id, scopes, redirect_url, .. } = self;
        let client_secret =
            self.client_secret_env.map(|name| from_variable("--client-secret-env", &name)).transpose()?;
        let given = [client_id.is_some(), client_secret.is_some(), !scopes.is_empty(), redirect_url.is_some()];
        let wanted = self.oauth || self.grant_type.is_some() || given.contains(&true);
        let grant_type = self.grant_type.unwrap_or_default();
        let oauth = wanted.then_some(OauthSettings { client_id, client_secret, scopes, grant_type, redirect_url });
        let key = self.private_key_file.map(|file| read_text(&file)).transpose()?;
        let app = self.app_id.zip(key).map(|(id, key)| App { id, private_key: Secret::new(&key) });
        let webhook_secret =
            self.webhook_secret_env.map(|name| from_variable("--webhook-secret-env", &name)).transpose()?;
        Ok(NewConnection {
            name,
            kind,
            url,
            token: self.token.read()?,
            owner,
            username,
            format,
            trust_hints,
            oauth,
            app,
            webhook_secret,
        })
    }
}

pub async fn run(client: &Client, out: Output, verb: Verb) -> Result<()> {
    let path = |connection: &str, rest: &str| format!("/v1/connections/{}{rest}", segment(connection));
    let mut connection: Connection = match verb {
        Verb::Create(create) => client.post("/v1/connections", &create.request()?).await?,
        Verb::List(Limit { limit }) => {
            let columns =
                [("name", "/name"), ("kind", "/kind"), ("owner", "/owner"), ("status", "/status"), ("url", "/url")];
            return out.list(client, "/v1/connections", limit, &columns).await;
        }
        Verb::Get { connection } => client.get(&path(&connection, "")).await?,
        Verb::Update { connection, token } => {
            let token = token.read()?.ok_or_else(|| Error::invalid("--token-env", "give it or --token-file"))?;
            client.call(Method::PATCH, &path(&connection, ""), &NewCredential { token }).await?
        }
        Verb::Refresh { connection } => client.post(&path(&connection, "/refresh"), &json!({})).await?,
        Verb::Authorize { connection } => client.post(&path(&connection, "/authorize"), &Authorize::default()).await?,
        Verb::Revoke { connection } => client.delete(&path(&connection, "")).await?,
    };
    if let Some(page) = &connection.authorization_url {
        let back =
            tokio::time::timeout(TIME_TO_AGREE, agreement(page.parse()?)).await.context("nobody agreed in time")??;
        connection =
            client.post(&path(&connection.id.to_string(), "/callback"), &Callback { url: Secret::new(&back) }).await?;
    }
    let mut shown = json!(connection);
    if let Some(tools) = connection.tools.filter(|_| !out.json) {
        shown["tools"] = tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>().join("\n").into();
    }
    out.object(&shown);
    Ok(())
}

/// The address that the browser is sent back to. It arrives on loopback, or is pasted from another machine.
async fn agreement(page: Url) -> Result<String> {
    let parameter = |name| page.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    let (redirect, state) = parameter("redirect_uri").zip(parameter("state")).context("the page has no way back")?;
    let redirect: Url = redirect.parse()?;
    let (arrive, mut arrived) = mpsc::channel(1);
    if let (Some("127.0.0.1" | "localhost"), Some(port)) = (redirect.host_str(), redirect.port())
        && let Ok(listener) = TcpListener::bind(("127.0.0.1", port)).await
    {
        let receive = async move |uri: Uri| match uri.query().filter(|query| query.contains(&state)) {
            Some(query) if arrive.try_send(format!("{redirect}?{query}")).is_ok() => "You can go back to the terminal.",
            _ => "Remit is waiting for another authorization.",
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(get(receive))).into_future());
    } else {
        drop(arrive);
    }
    note!("Open this page to agree:\n\n{}\n", clean(page.as_str()));
    note!("If the browser then cannot connect, paste the address from its address bar here.");
    tokio::select! {
        Some(url) = arrived.recv() => Ok(url),
        Some(url) = ask("") => Ok(url),
        else => anyhow::bail!("there is no way to hear the answer; run `remit connection authorize` in a terminal"),
    }
}
