//! Single sign-on. The provider says who someone is; only being a member lets them in.

use jiff::Timestamp;
use remit_connect::oidc::{Attempt, Person, Provider};
use remit_core::{Code, Error, Result, identity::Role, input};
use remit_store::{Tx, random};

use super::{
    admin::DEFAULT_ORG,
    sessions::{self, Session},
};
use crate::{Remit, caller::forbidden};

const ATTEMPT_SECONDS: i64 = 600;

impl Remit {
    pub fn has_sign_on(&self) -> bool {
        self.sign_on.is_some()
    }

    /// The provider's URL to go to, and what the browser must bring back in a cookie.
    pub async fn begin_sign_on(&self, org: Option<String>) -> Result<(String, String)> {
        let org = org.unwrap_or_else(|| DEFAULT_ORG.to_owned());
        input::name("org", &org)?;
        let cookie =
            format!("{}.{}.{org}", hex::encode(random::<32>()), Timestamp::now().as_second() + ATTEMPT_SECONDS);
        Ok((self.provider()?.start(&self.sign_on_attempt(&cookie)).await?.into(), cookie))
    }

    /// `query` is that of the URL which the provider sent the browser back to.
    pub async fn finish_sign_on(&self, cookie: &str, query: &str) -> Result<Session> {
        let provider = self.provider()?;
        let started = cookie.split_once('.').and_then(|(_, rest)| rest.split_once('.'));
        let started =
            started.filter(|(until, _)| until.parse().is_ok_and(|until: i64| until > Timestamp::now().as_second()));
        let late = || {
            Error::new(Code::Forbidden, "single sign-on took too long, or was not started in this browser. Start again")
        };
        let org = started.ok_or_else(late)?.1.to_owned();
        let Person { issuer, subject, email, email_verified } =
            provider.finish(&self.sign_on_attempt(cookie), query).await?;
        if !email_verified.unwrap_or(self.config.oidc.as_ref().is_some_and(|oidc| oidc.assume_verified_email)) {
            return Err(forbidden(format!("the provider has not verified the address {email:?}")));
        }
        let stranger = forbidden(format!("no member of {org:?} has the address {email:?}. Ask an admin to add you"));
        let org = self.store.survey(move |survey| survey.org(&org)).await?.ok_or_else(|| stranger.clone())?;
        let enter = move |tx: &mut Tx| {
            let (mut member, person) = (tx.member_with_email(&email)?.ok_or(stranger)?, (issuer, subject));
            if member.subject.as_ref().is_some_and(|known| known.0 == person.0 && known.1 != person.1) {
                return Err(forbidden(format!("{email:?} was someone else's address when they became a member")));
            }
            member.subject = Some(person);
            tx.save_member(&member)?;
            // The member's own role is what holds the session.
            sessions::open(tx, &member, Role::Owner, None)
        };
        self.store.write(org.id, enter).await
    }

    fn provider(&self) -> Result<&Provider> {
        self.sign_on.as_ref().ok_or_else(|| Error::new(Code::NotFound, "single sign-on is not set up here"))
    }

    /// All of it follows from the cookie, so any replica can finish what another began.
    fn sign_on_attempt(&self, cookie: &str) -> Attempt {
        let [state, nonce, verifier] = ["sign-on state", "sign-on nonce", "sign-on verifier"]
            .map(|purpose| hex::encode(self.store.keys.tag(purpose, cookie.as_bytes()).0));
        let origin = self.config.public_url.as_deref().unwrap_or_default().trim_end_matches('/');
        Attempt { redirect_url: format!("{origin}/sign-in/callback"), state, nonce, verifier }
    }
}
