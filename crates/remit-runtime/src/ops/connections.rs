//! Making, reading, changing and revoking connections.

use std::sync::Arc;

use jiff::Timestamp;
use remit_connect::{
    Failure,
    github::{check_app, site_of},
    mcp::{CallError, Session},
    web_url,
};
use remit_core::{
    Error, Result,
    connection::{Auth, Connection, ConnectionKind, NewConnection, NewCredential, Owner, Standing, personal_webhook},
    github::GithubSecrets,
    id::{ConnectionId, MemberId, OrgId},
    identity::Right,
    input,
    label::Author,
    mcp::McpTool,
    page::{Page, Paging},
    secret::Secret,
};
use remit_store::{Tx, mint};
use serde_json::json;

use super::oauth;
use crate::{
    Caller, Remit,
    bindings::check_owner,
    credentials::{Secrets, change},
};

const GITHUB: &str = "https://github.com";

impl Remit {
    /// An MCP server is asked for its tools first, so a connection that cannot work is never stored.
    pub async fn create_connection(&self, caller: &Caller, new: NewConnection) -> Result<Connection> {
        let personal = new.owner == Owner::User;
        let org = caller.may(if personal { Right::Run } else { Right::Manage })?;
        new.check()?;
        if personal && caller.member.is_none() {
            return Err(Error::invalid("owner", "only a member can have a personal connection"));
        }
        let url = new.url.as_deref().or((new.kind == ConnectionKind::Github).then_some(GITHUB));
        let url = web_url("url", url.ok_or_else(|| Error::invalid("url", "is required"))?)?;
        if new.kind != ConnectionKind::Mcp && url.query().is_some() {
            return Err(Error::invalid("url", "must not have a query"));
        }
        let url = if new.kind == ConnectionKind::Github { site_of(url) } else { url };
        let github = GithubSecrets { app: new.app, webhook_secret: new.webhook_secret };
        check_github_secrets(&github)?;
        let mut connection = Connection {
            id: mint(),
            name: new.name,
            kind: new.kind,
            url: url.to_string(),
            owner: new.owner,
            member_id: caller.member.filter(|_| personal),
            username: new.username,
            format: new.format,
            trust_hints: new.trust_hints,
            auth: new
                .token
                .as_ref()
                .map(|_| Auth::Token)
                .or(github.app.as_ref().map(|_| Auth::App))
                .unwrap_or(Auth::None),
            status: Standing::Active,
            tools: None,
            authorization_url: None,
            created_by: caller.author.clone(),
            revoked_by: None,
            created_at: Timestamp::now(),
            tools_at: None,
        };
        let named = connection.clone();
        self.store.read(org, move |tx| check_name_is_free(tx, &named)).await?;
        if connection.auth != Auth::None {
            self.http.check_confidential(&url).await.map_err(unreachable)?;
        }
        let mut secrets = Secrets { token: new.token, github, ..Secrets::default() };
        if new.kind == ConnectionKind::Mcp {
            let mut listed = self.list_tools(&connection, secrets.token.as_ref()).await;
            let challenged = secrets.token.is_none() && matches!(listed, Err(CallError::Unauthorized { .. }));
            if challenged || new.oauth.is_some() {
                secrets.oauth = oauth::settings(new.oauth.unwrap_or_default());
                (connection.auth, connection.status) = (Auth::Oauth, Standing::NeedsAuthorization);
                connection.authorization_url = self.start_oauth(&connection, &mut secrets.oauth).await?;
                if let Some(grant) = &secrets.oauth.grant {
                    listed = self.list_tools(&connection, Some(&grant.access)).await;
                    connection.status = Standing::Active;
                }
            }
            if connection.status == Standing::Active {
                connection.tools = Some(listed.map_err(unusable)?.to_vec());
                connection.tools_at = Some(connection.created_at);
            }
        }
        let store = move |tx: &mut Tx| {
            check_name_is_free(tx, &connection)?;
            audit(tx, &connection.created_by, "connection.created", &connection)?;
            tx.use_quota(remit_store::Quota::Connections)?;
            tx.save_connection(&connection, &secrets)?;
            tx.save_connection_tools(connection.id, connection.tools.as_deref().unwrap_or_default())?;
            Ok(connection)
        };
        self.change(org, store).await
    }

    pub async fn connection(&self, caller: &Caller, id_or_name: String) -> Result<Connection> {
        let who = caller.clone();
        self.read(caller, move |tx| find(tx, &who, &id_or_name).and_then(|found| view(tx, found.id))).await
    }

    /// The newest first. Only those who manage the organisation see other members' personal connections.
    pub async fn connections(&self, caller: &Caller, paging: Paging) -> Result<Page<Connection>> {
        let (member, everyones) = (caller.member, caller.may(Right::Manage).is_ok());
        self.read(caller, move |tx| tx.connections(member, everyones, &paging)).await
    }

    /// Replaces the token, once an MCP server has taken the new one. The snapshot stays as it is.
    pub async fn replace_token(&self, caller: &Caller, id_or_name: String, new: NewCredential) -> Result<Connection> {
        let (org, connection) = self.own_connection(caller, id_or_name).await?;
        new.token.check("token")?;
        self.http.check_confidential(&web_url("url", &connection.url)?).await.map_err(unreachable)?;
        if connection.kind == ConnectionKind::Mcp {
            self.list_tools(&connection, Some(&new.token)).await.map_err(unusable)?;
        }
        let author = caller.author.clone();
        let replace = move |tx: &mut Tx| {
            audit(tx, &author, "connection.updated", &connection)?;
            change(tx, connection.id, |connection, secrets| {
                (connection.auth, connection.status) = (Auth::Token, Standing::Active);
                let github = GithubSecrets { app: None, ..secrets.github.clone() };
                *secrets = Secrets { token: Some(new.token), github, ..Secrets::default() };
                Ok(())
            })?;
            view(tx, connection.id)
        };
        let replaced = self.change(org, replace).await?;
        self.first_snapshot(org, replaced, &caller.author).await
    }

    /// Replaces the App's key or the webhook secret, whichever is given.
    pub async fn replace_github_secrets(
        &self,
        caller: &Caller,
        id_or_name: String,
        new: GithubSecrets,
    ) -> Result<Connection> {
        let ((org, connection), author) = (self.own_connection(caller, id_or_name).await?, caller.author.clone());
        if connection.kind != ConnectionKind::Github {
            return Err(Error::conflict(format!("the connection is of kind {}, and not github", connection.kind)));
        }
        if new.webhook_secret.is_some() && connection.member_id.is_some() {
            return Err(personal_webhook());
        }
        check_github_secrets(&new)?;
        let replace = move |tx: &mut Tx| {
            tx.audit(&author, "connection.updated", &connection.name)?;
            change(tx, connection.id, |connection, secrets| {
                if new.app.is_some() {
                    (connection.auth, secrets.token, secrets.github.app) = (Auth::App, None, new.app);
                }
                secrets.github.webhook_secret = new.webhook_secret.or(secrets.github.webhook_secret.take());
                Ok(connection.clone())
            })
        };
        self.change(org, replace).await
    }

    /// Takes a new snapshot, for tasks that are created from now on.
    pub async fn refresh_connection(&self, caller: &Caller, id_or_name: String) -> Result<Connection> {
        let (org, connection) = self.own_connection(caller, id_or_name).await?;
        if connection.kind != ConnectionKind::Mcp {
            return Err(Error::conflict(format!("a connection of kind {} has no tools", connection.kind)));
        }
        self.snapshot(org, connection, &caller.author).await
    }

    /// Destroys its secrets, which stops the next call of every task that is bound to it.
    pub async fn revoke_connection(&self, caller: &Caller, id_or_name: String) -> Result<Connection> {
        let who = caller.clone();
        let end = move |tx: &mut Tx| {
            let connection = find(tx, &who, &id_or_name)?;
            if connection.member_id.is_none() || connection.member_id != who.member {
                who.may(Right::Manage)?;
            }
            revoke(tx, connection, &who.author)
        };
        let revoked = self.write(caller, Right::Read, end).await?;
        if let Err(error) = self.store.scrub().await {
            tracing::warn!(%error, "could not overwrite what a revoked connection left in the database's files");
        }
        Ok(revoked)
    }

    /// A connection whose credential the caller may change and use.
    pub(super) async fn own_connection(&self, caller: &Caller, id_or_name: String) -> Result<(OrgId, Connection)> {
        let who = caller.clone();
        let connection = self.read(caller, move |tx| find(tx, &who, &id_or_name)).await?;
        check_owner(connection.member_id, caller.member)?;
        if connection.status == Standing::Revoked {
            return Err(Error::conflict(format!("the connection {} was revoked", connection.name)));
        }
        Ok((caller.may(if connection.member_id.is_some() { Right::Run } else { Right::Manage })?, connection))
    }

    pub(super) async fn list_tools(
        &self,
        connection: &Connection,
        token: Option<&Secret>,
    ) -> Result<Arc<[McpTool]>, CallError> {
        let url = web_url("url", &connection.url).map_err(|error| CallError::NotSent(error.message))?;
        Session::over_http(&self.http, &url, token).await?.tools().await
    }

    /// Takes a snapshot of an MCP connection that has none yet. A new credential never changes one that exists.
    pub(super) async fn first_snapshot(
        &self,
        org: OrgId,
        connection: Connection,
        author: &Author,
    ) -> Result<Connection> {
        let lacks = connection.kind == ConnectionKind::Mcp && connection.tools_at.is_none();
        if lacks { self.snapshot(org, connection, author).await } else { Ok(connection) }
    }

    async fn snapshot(&self, org: OrgId, connection: Connection, author: &Author) -> Result<Connection> {
        let (id, listing) =
            (connection.id, async |token: Option<Secret>| self.list_tools(&connection, token.as_ref()).await);
        let token = self.connection_credential(org, id, None).await?.usable()?.token;
        let mut listed = listing(token.clone()).await;
        if connection.auth == Auth::Oauth && matches!(listed, Err(CallError::Unauthorized { .. })) {
            listed = listing(self.connection_credential(org, id, token.as_ref()).await?.usable()?.token).await;
        }
        self.note_wanted_scopes(org, id, &listed).await?;
        let tools = listed.map_err(unusable)?;
        let author = author.clone();
        let keep = move |tx: &mut Tx| {
            audit(tx, &author, "connection.refreshed", &connection)?;
            let now = tx.now;
            change(tx, id, |connection, _| Ok(connection.tools_at.replace(now)))?;
            tx.save_connection_tools(id, &tools)?;
            view(tx, id)
        };
        self.store.write(org, keep).await
    }
}

/// For a member who leaves.
pub(super) fn revoke_personal(tx: &mut Tx, member: MemberId, author: &Author) -> Result<()> {
    tx.personal_connections(member)?.into_iter().try_for_each(|connection| revoke(tx, connection, author).map(drop))
}

fn revoke(tx: &mut Tx, mut connection: Connection, author: &Author) -> Result<Connection> {
    if connection.status == Standing::Revoked {
        return Ok(connection);
    }
    (connection.status, connection.revoked_by) = (Standing::Revoked, Some(author.clone()));
    audit(tx, author, "connection.revoked", &connection)?;
    tx.save_connection_tools(connection.id, &[])?;
    tx.save_connection(&connection, &Secrets::default()).map(|()| connection)
}

pub(super) fn audit(tx: &mut Tx, author: &Author, action: &'static str, connection: &Connection) -> Result<()> {
    let Connection { id, kind, owner, name, .. } = connection;
    tx.audit_with(author, action, name, json!({"id": id, "kind": kind, "owner": owner}))
}

/// A name means the caller's own connection before the organisation's.
fn find(tx: &mut Tx, caller: &Caller, id_or_name: &str) -> Result<Connection> {
    let found = match id_or_name.parse() {
        Ok(id) => Some(tx.connection::<Secrets>(id)?.0),
        Err(_) => tx.connection_named(caller.member, id_or_name)?.or(tx.connection_named(None, id_or_name)?),
    };
    let visible =
        |it: &Connection| check_owner(it.member_id, caller.member).is_ok() || caller.may(Right::Manage).is_ok();
    found.filter(visible).ok_or_else(|| Error::not_found("connection", id_or_name))
}

pub(super) fn view(tx: &mut Tx, id: ConnectionId) -> Result<Connection> {
    let (connection, _) = tx.connection::<Secrets>(id)?;
    let tools = connection.tools_at.map(|_| tx.connection_tools(id)).transpose()?;
    Ok(Connection { tools, ..connection })
}

fn check_name_is_free(tx: &mut Tx, Connection { member_id, name, .. }: &Connection) -> Result<()> {
    match tx.connection_named(*member_id, name)? {
        Some(taken) => {
            Err(Error::conflict(format!("there is already a connection {:?}", taken.name)).with("field", "name"))
        }
        None => Ok(()),
    }
}

pub(super) fn unreachable(failure: Failure) -> Error {
    Error::invalid("url", failure)
}

fn unusable(error: CallError) -> Error {
    let field =
        if matches!(error, CallError::Unauthorized { .. } | CallError::Forbidden { .. }) { "token" } else { "url" };
    Error::invalid(field, error)
}

fn check_github_secrets(GithubSecrets { app, webhook_secret }: &GithubSecrets) -> Result<()> {
    webhook_secret.iter().try_for_each(|secret| input::line("webhook_secret", secret.expose(), 1024))?;
    app.iter().try_for_each(check_app)
}
