//! Browser sessions, and the one-time codes that open them. Neither works as a bearer token.

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    identity::{Right, Role},
    label::Author,
};
use remit_store::{Credential, Holder, MemberRow, TokenRow, Tx};

use super::tokens;
use crate::{
    Caller, Remit,
    caller::{forbidden, new_secret},
};

const CODE_LIFE: SignedDuration = SignedDuration::from_mins(15);
const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Sessions, and codes, of one member. One more ends the oldest.
const MAX_LIVE: usize = 50;

pub struct Session {
    pub secret: String,
    pub expires_at: Timestamp,
}

impl Remit {
    /// A code that signs the caller in once, with no more than the caller's own rights.
    pub async fn sign_in_code(&self, caller: &Caller) -> Result<String> {
        let member = caller.member.ok_or_else(|| forbidden("a service cannot sign in"))?;
        let by = caller.clone();
        let mint = move |tx: &mut Tx| issue(tx, &by.author, Holder::Link(member), by.role(), by.mints_until, CODE_LIFE);
        Ok(self.write(caller, Right::Read, mint).await?.secret)
    }

    /// Exchanges a one-time code, or a personal token, for a session.
    pub async fn sign_in(&self, secret: &str) -> Result<Session> {
        let refused =
            || Error::new(Code::Unauthorized, "that is not a personal token or an unused link, or it has expired");
        let unknown = |error: Error| if error.code == Code::Unauthorized { refused() } else { error };
        let Credential { org, token, member } = self.credential(secret).await.map_err(unknown)?;
        let member =
            member.filter(|_| matches!(token.holder, Holder::Member(_) | Holder::Link(_))).ok_or_else(refused)?;
        let exchange = move |tx: &mut Tx| {
            // Read again under the lock, so that two uses of one code cannot both pass.
            let mut token = tx.token(token.id)?.filter(|token| token.ends_at() > tx.now).ok_or_else(refused)?;
            if let Holder::Link(_) = token.holder {
                tx.revoke_token(&mut token)?;
            }
            open(tx, &member, token.role, token.mints_until)
        };
        self.store.write(org.id, exchange).await
    }

    /// The caller behind a session's secret.
    pub async fn visitor(&self, session: &str) -> Result<Caller> {
        let credential = self.credential(session).await?;
        match credential.token.holder {
            Holder::Session(_) => self.allowances.spend(&credential.org).map(|()| Caller::of(credential)),
            _ => Err(Error::new(Code::Unauthorized, "sign in first")),
        }
    }

    /// Ends the caller's session. A caller who has none is left as it is.
    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        let id = caller.token;
        let end = move |tx: &mut Tx| {
            let session = tx.token(id)?.filter(|token| matches!(token.holder, Holder::Session(_)));
            session.map_or(Ok(()), |mut session| tx.revoke_token(&mut session))
        };
        self.write(caller, Right::Read, end).await
    }
}

/// `role` is the most that the session can do. Neither it nor a token that it makes lasts past `mints_until`.
pub(crate) fn open(tx: &mut Tx, member: &MemberRow, role: Role, mints_until: Option<Timestamp>) -> Result<Session> {
    let author = Author(member.name.clone());
    tx.audit(&author, "member.signed_in", &member.name)?;
    issue(tx, &author, Holder::Session(member.id), role, mints_until, SESSION_LIFE)
}

fn issue(
    tx: &mut Tx,
    author: &Author,
    holder: Holder,
    role: Role,
    mints_until: Option<Timestamp>,
    life: SignedDuration,
) -> Result<Session> {
    tx.live_tokens(holder)?.iter_mut().rev().skip(MAX_LIVE - 1).try_for_each(|old| tx.revoke_token(old))?;
    tx.drop_ended_tokens(holder)?;
    let (secret, expires_at) = (new_secret(), (tx.now + life).min(mints_until.unwrap_or(Timestamp::MAX)));
    let token = TokenRow { mints_until, ..tokens::draft(tx, author, "console", holder, role, Some(expires_at)) };
    tx.add_token(&token, Digest::sha256(&secret))?;
    Ok(Session { secret, expires_at })
}
