//! A connection's secrets, and the credential to send now. Both are read afresh for every use.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use remit_connect::{
    Failure,
    mcp::CallError,
    oauth::{self, Client, Grant, Pending},
};
use remit_core::{
    Error, Result,
    connection::{Connection, GrantType, Standing},
    digest::Digest,
    error::Doing,
    github::GithubSecrets,
    id::{ConnectionId, OrgId},
    secret::Secret,
};
use remit_store::Tx;
use serde::{Deserialize, Serialize};

use crate::{Remit, retry::persist};

/// Longer than the request for a token can take. After it, whoever held the turn is taken to have died.
const RENEWAL_TURN: SignedDuration = SignedDuration::from_secs(45);
const LOOK_AGAIN: Duration = Duration::from_millis(25);
const MAX_SCOPES: usize = 256;

/// What is sealed for a connection.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Secrets {
    pub(crate) token: Option<Secret>,
    pub(crate) oauth: Oauth,
    pub(crate) github: GithubSecrets,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Oauth {
    pub(crate) client: Option<Client>,
    pub(crate) grant_type: GrantType,
    pub(crate) redirect_url: Option<String>,
    /// What the next authorization asks for, beside what the server names.
    pub(crate) scopes: Vec<String>,
    pub(crate) started: Option<Started>,
    pub(crate) grant: Option<Grant>,
    /// A refresh token may be good for one use, so one caller in all processes renews and the rest wait.
    pub(crate) renewing_until: Option<Timestamp>,
}

/// An authorization that a person has yet to agree to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) pending: Pending,
    pub(crate) state: Digest,
    pub(crate) expires_at: Timestamp,
}

/// A connection as it stands, and its token. Only an active one has a token.
pub(crate) struct Credential {
    pub(crate) connection: Connection,
    pub(crate) token: Option<Secret>,
}

impl Credential {
    pub(crate) fn usable(self) -> Result<Self> {
        let name = &self.connection.name;
        match self.connection.status {
            Standing::Active => Ok(self),
            Standing::Revoked => Err(Error::conflict(format!("the connection {name} was revoked"))),
            Standing::NeedsAuthorization => Err(needs_authorization(name)),
        }
    }
}

pub(crate) fn needs_authorization(name: &str) -> Error {
    Error::conflict(format!("the connection {name} needs a person to authorize it: remit connection authorize {name}"))
}

/// Changes a connection that is not revoked.
pub(crate) fn change<T>(
    tx: &mut Tx,
    id: ConnectionId,
    edit: impl FnOnce(&mut Connection, &mut Secrets) -> Result<T>,
) -> Result<T> {
    let (mut connection, mut secrets) = tx.connection(id)?;
    if connection.status == Standing::Revoked {
        return Err(Error::conflict(format!("the connection {} was revoked", connection.name)));
    }
    let result = edit(&mut connection, &mut secrets)?;
    tx.save_connection(&connection, &secrets).map(|()| result)
}

impl Remit {
    /// An OAuth token is renewed first if it is about to end, or is the one that the server has just `refused`.
    pub(crate) async fn connection_credential(
        &self,
        org: OrgId,
        id: ConnectionId,
        refused: Option<&Secret>,
    ) -> Result<Credential> {
        let mut stale = refused.cloned();
        loop {
            let (connection, secrets) = self.store.read(org, move |tx| tx.connection::<Secrets>(id)).await?;
            let (active, now) = (connection.status == Standing::Active, Timestamp::now());
            let Some(grant) = secrets.oauth.grant.filter(|_| active) else {
                return Ok(Credential { connection, token: secrets.token.filter(|_| active) });
            };
            // A token that has replaced a stale one is used, however short its life.
            let due = stale.as_ref().map_or(grant.renew_at.is_some_and(|at| at <= now), |stale| *stale == grant.access);
            if !due {
                return Ok(Credential { connection, token: Some(grant.access) });
            }
            stale = Some(grant.access.clone());
            if secrets.oauth.renewing_until.is_some_and(|until| until > now) {
                tokio::time::sleep(LOOK_AGAIN).await;
                continue;
            }
            // It runs to its end even if the call is cut off, since the new refresh token exists nowhere else.
            let renewal = self.drivers.spawn(self.clone().renew(org, id, grant));
            if let Some(access) = renewal.await.doing("renewing a token")?? {
                return Ok(Credential { connection, token: Some(access) });
            }
        }
    }

    /// None if someone else has the turn, or the grant has ended.
    async fn renew(self, org: OrgId, id: ConnectionId, grant: Grant) -> Result<Option<Secret>> {
        let old = grant.clone();
        let take_turn = move |tx: &mut Tx| {
            let now = tx.now;
            change(tx, id, |_, Secrets { oauth, .. }| {
                let free = oauth.grant == Some(old) && oauth.renewing_until.is_none_or(|until| until <= now);
                oauth.renewing_until = if free { Some(now + RENEWAL_TURN) } else { oauth.renewing_until };
                Ok(free)
            })
        };
        if !self.store.write(org, take_turn).await? {
            return Ok(None);
        }
        let renewed = grant.renew(&self.http).await;
        let outcome = renewed.clone();
        let keep = move |tx: &mut Tx| {
            change(tx, id, |connection, Secrets { oauth, .. }| {
                // A person may have authorized anew in the meantime.
                if oauth.grant == Some(grant) {
                    oauth.renewing_until = None;
                    match outcome {
                        Ok(new) => oauth.grant = Some(new),
                        Err(Failure::Refused(_)) => connection.status = Standing::NeedsAuthorization,
                        Err(_) => {}
                    }
                }
                Ok(())
            })
        };
        persist(&self, || self.store.write(org, keep.clone())).await?;
        match renewed {
            Ok(grant) => Ok(Some(grant.access)),
            Err(Failure::Refused(_)) => Ok(None),
            Err(failure) => Err(Error::unavailable(format!("the token could not be renewed: {failure}"))),
        }
    }

    /// Remembers the scopes that a server missed, so that the next authorization asks for them and keeps the old ones.
    pub(crate) async fn note_wanted_scopes<T>(
        &self,
        org: OrgId,
        id: ConnectionId,
        outcome: &Result<T, CallError>,
    ) -> Result<()> {
        let Err(CallError::Forbidden { challenge }) = outcome else { return Ok(()) };
        let wanted = oauth::scopes(challenge).unwrap_or_default();
        let note = move |_: &mut Connection, Secrets { oauth, .. }: &mut Secrets| {
            oauth
                .scopes
                .extend(wanted.into_iter().chain(oauth.grant.iter().flat_map(|grant| grant.source.scopes.clone())));
            oauth.scopes.sort();
            oauth.scopes.dedup();
            oauth.scopes.truncate(MAX_SCOPES);
            Ok(())
        };
        self.store.write(org, move |tx| change(tx, id, note)).await
    }
}
