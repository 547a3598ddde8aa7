//! A `github` connection's secrets, and the token to use with it now.

use remit_connect::{
    contains,
    github::{Access, Github, check_app},
    web_url,
    webhook::Undelivered,
};
use remit_core::{
    Error, Result,
    connection::{Auth, Connection, ConnectionKind, personal_webhook},
    github::GithubSecrets,
    id::{ConnectionId, OrgId},
    input,
    secret::Secret,
};
use remit_store::Tx;

use crate::{
    Caller, Remit,
    credentials::{Credential, Secrets, change},
};

pub(crate) fn check_secrets(GithubSecrets { app, webhook_secret }: &GithubSecrets) -> Result<()> {
    webhook_secret.iter().try_for_each(|secret| input::line("webhook_secret", secret.expose(), 1024))?;
    app.iter().try_for_each(check_app)
}

impl Remit {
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
        check_secrets(&new)?;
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
        self.store.write(org, replace).await
    }

    /// The connection's own token, or one that its App gets for just this repository and purpose.
    pub(crate) async fn github_token(
        &self,
        org: OrgId,
        id: ConnectionId,
        repository: &str,
        access: Access,
    ) -> Result<(Connection, Secret), Undelivered> {
        let refuse = |why: String| Undelivered { is_final: true, ..Undelivered::new(why) };
        let (connection, secrets) = self.store.read(org, move |tx| tx.connection::<Secrets>(id)).await?;
        let Credential { connection, token } =
            Credential { connection, token: secrets.token }.usable().map_err(|error| refuse(error.message))?;
        let site = web_url("url", &connection.url)?;
        if !site.join(&format!("/{repository}")).is_ok_and(|url| contains(&site, &url)) {
            return Err(refuse(format!("{} is only for repositories under {site}", connection.name)));
        }
        let token = match (secrets.github.app, token) {
            (Some(app), _) => self.github_tokens.get(&self.http, &site, &app, repository, access).await?,
            (None, token) => token.ok_or_else(|| refuse(format!("{} has no credential", connection.name)))?,
        };
        Ok((connection, token))
    }

    /// Also says how the connection signs in.
    pub(crate) async fn github(
        &self,
        org: OrgId,
        id: ConnectionId,
        repository: &str,
        access: Access,
    ) -> Result<(Github, Auth), Undelivered> {
        let (connection, token) = self.github_token(org, id, repository, access).await?;
        Ok((Github::new(&self.http, &web_url("url", &connection.url)?, repository, token), connection.auth))
    }
}
