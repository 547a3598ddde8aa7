//! OAuth for MCP connections. The code comes back through the API under its owner's token, so nobody can get another
//! person's grant into their own connection by passing a link on.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use remit_connect::{
    mcp::CallError,
    oauth::{self, Client, Wish},
    web_url,
};
use remit_core::{
    Error, Result,
    connection::{Auth, Authorize, Callback, Connection, ConnectionKind, GrantType, OauthSettings, Standing},
    digest::Digest,
    id::{ConnectionId, OrgId},
    label::Author,
    transcript::clip,
};
use remit_store::{Tx, random};

use super::connections::{audit, unreachable, view};
use crate::{
    Caller, Remit,
    credentials::{Oauth, Secrets, Started, change},
};

const DEFAULT_REDIRECT: &str = "http://127.0.0.1:7683/callback";
const TIME_TO_AGREE: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn settings(
    OauthSettings { client_id, client_secret, scopes, grant_type, redirect_url }: OauthSettings,
) -> Oauth {
    let client = client_id.map(|id| Client { id, secret: client_secret, issuer: None });
    Oauth { client, scopes, grant_type, redirect_url, ..Oauth::default() }
}

impl Remit {
    /// Starts anew. A grant that the connection already has goes on working until the new one replaces it.
    pub async fn authorize(&self, caller: &Caller, id_or_name: String, asked: Authorize) -> Result<Connection> {
        let (org, connection) = self.own_connection(caller, id_or_name).await?;
        let id = connection.id;
        if connection.kind != ConnectionKind::Mcp {
            return Err(Error::conflict(format!("a connection of kind {} takes a token", connection.kind)));
        }
        let mut oauth = self.store.read(org, move |tx| tx.connection::<Secrets>(id)).await?.1.oauth;
        if asked.redirect_url.is_some() && oauth.grant_type == GrantType::ClientCredentials {
            return Err(Error::invalid("redirect_url", "means nothing for client_credentials"));
        }
        oauth.redirect_url = asked.redirect_url.or(oauth.redirect_url);
        let Some(page) = self.start_oauth(&connection, &mut oauth).await? else {
            let grant = oauth.grant.ok_or_else(|| Error::internal("there is neither a page nor a grant"))?;
            return self.keep_grant(org, id, grant, &caller.author).await;
        };
        let keep = move |tx: &mut Tx| {
            change(tx, id, |_, Secrets { oauth: kept, .. }| {
                (kept.client, kept.redirect_url, kept.started) = (oauth.client, oauth.redirect_url, oauth.started);
                Ok(())
            })?;
            Ok(Connection { authorization_url: Some(page), ..view(tx, id)? })
        };
        self.change(org, keep).await
    }

    pub async fn finish_authorization(
        &self,
        caller: &Caller,
        id_or_name: String,
        back: Callback,
    ) -> Result<Connection> {
        let (org, Connection { id, .. }) = self.own_connection(caller, id_or_name).await?;
        let url = back.url.expose().parse::<url::Url>().map_err(|cause| Error::invalid("url", cause))?;
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let state = query.get("state").map(Digest::sha256);
        let take = move |tx: &mut Tx| {
            let now = tx.now;
            let is_ours = |started: &mut Started| Some(started.state) == state && started.expires_at > now;
            change(tx, id, |_, secrets| Ok(secrets.oauth.started.take_if(is_ours)))
        };
        let stale =
            || Error::invalid("url", "does not answer this connection's latest authorization, or came too late");
        let Started { pending, .. } = self.store.write(org, take).await?.ok_or_else(stale)?;
        let Some(code) = query.get("code") else {
            let error = clip(query.get("error").map_or("no code", String::as_str), 100);
            return Err(Error::invalid("url", format!("the authorization was not given: {error}")));
        };
        let grant =
            pending.finish(&self.http, code, query.get("iss").map(String::as_str)).await.map_err(unreachable)?;
        self.keep_grant(org, id, grant, &caller.author).await
    }

    /// Returns the page for a person, or leaves a grant in `oauth` if none is needed.
    pub(super) async fn start_oauth(&self, connection: &Connection, oauth: &mut Oauth) -> Result<Option<String>> {
        let mcp = web_url("url", &connection.url)?;
        let redirect = web_url("redirect_url", oauth.redirect_url.as_deref().unwrap_or(DEFAULT_REDIRECT))?;
        self.http.check_confidential(&mcp).await.map_err(unreachable)?;
        let challenge = match self.list_tools(connection, None).await {
            Err(CallError::Unauthorized { challenge }) => challenge,
            _ => String::new(),
        };
        let wish = Wish { mcp: &mcp, challenge: &challenge, client: oauth.client.as_ref(), scopes: &oauth.scopes };
        let (client, page) = if oauth.grant_type == GrantType::ClientCredentials {
            (oauth.grant.insert(wish.as_client(&self.http).await.map_err(unreachable)?).source.client.clone(), None)
        } else {
            let state = hex::encode(random::<32>());
            let (pending, page) = wish.begin(&self.http, &redirect, &state).await.map_err(unreachable)?;
            let started =
                Started { pending, state: Digest::sha256(state), expires_at: Timestamp::now() + TIME_TO_AGREE };
            (oauth.started.insert(started).pending.source.client.clone(), Some(page.into()))
        };
        // A given client now knows its issuer. One that Remit registered is registered anew each time.
        oauth.client = oauth.client.as_ref().map(|_| client);
        Ok(page)
    }

    async fn keep_grant(
        &self,
        org: OrgId,
        id: ConnectionId,
        grant: oauth::Grant,
        author: &Author,
    ) -> Result<Connection> {
        let by = author.clone();
        let keep = move |tx: &mut Tx| {
            change(tx, id, |connection, Secrets { token, oauth, .. }| {
                (connection.auth, connection.status) = (Auth::Oauth, Standing::Active);
                (*token, oauth.grant, oauth.renewing_until) = (None, Some(grant), None);
                Ok(())
            })?;
            let connection = view(tx, id)?;
            audit(tx, &by, "connection.authorized", &connection).map(|()| connection)
        };
        self.first_snapshot(org, self.store.write(org, keep).await?, author).await
    }
}
