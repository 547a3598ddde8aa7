//! The token to use now with a `github` connection.

use remit_connect::{
    contains,
    github::{Access, Github},
    web_url,
    webhook::Undelivered,
};
use remit_core::{
    Result,
    connection::{Auth, Connection},
    id::{ConnectionId, OrgId},
    secret::Secret,
};

use crate::{
    Remit,
    credentials::{Credential, Secrets},
};

impl Remit {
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
