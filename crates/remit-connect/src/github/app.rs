//! Signing in as an App. Each token is good for one repository and one purpose.

use std::{collections::HashMap, sync::Mutex};

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use remit_core::{Error, Result, digest::Digest, error::Doing, github::App, input, secret::Secret};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::{Github, text};
use crate::{Http, webhook::Undelivered};

/// A token is not handed out with less than this to live.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read,
    Comment,
    Check,
    Propose,
}

impl Access {
    fn permissions(self) -> Value {
        match self {
            Self::Read => json!({"contents": "read"}),
            Self::Comment => json!({"pull_requests": "write"}),
            Self::Check => json!({"checks": "write"}),
            Self::Propose => json!({"contents": "write", "pull_requests": "write"}),
        }
    }
}

fn key(app: &App) -> Result<RsaKeyPair> {
    let encoded = app.private_key.expose().split("-----").nth(2).unwrap_or_default();
    let der = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).unwrap_or_default();
    let key = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der));
    key.map_err(|_| Error::invalid("app.private_key", "must be the whole of the App's .pem file"))
}

pub fn check_app(app: &App) -> Result<()> {
    input::name("app.id", &app.id).and_then(|()| key(app).map(drop))
}

fn jwt(app: &App) -> Result<Secret> {
    // Both ends allow a minute for GitHub's clock.
    let (key, now) = (key(app)?, Timestamp::now().as_second());
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iat": now - 60, "exp": now + 540, "iss": app.id})];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .doing("signing as the App")?;
    Ok(Secret::new(&format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))))
}

/// Installation tokens that are still good. They are kept in memory only, under the key that got them.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<Digest, (Secret, Timestamp)>>);

impl Tokens {
    fn living(&self) -> std::sync::MutexGuard<'_, HashMap<Digest, (Secret, Timestamp)>> {
        let (mut tokens, soon) =
            (self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), Timestamp::now() + MARGIN);
        tokens.retain(|_, (_, expires_at)| *expires_at > soon);
        tokens
    }

    pub async fn get(
        &self,
        http: &Http,
        site: &Url,
        app: &App,
        repository: &str,
        access: Access,
    ) -> Result<Secret, Undelivered> {
        let name = Digest::of_json(&(site.as_str(), app, repository, access.permissions()));
        if let Some((token, _)) = self.living().get(&name) {
            return Ok(token.clone());
        }
        let github = Github::new(http, site, repository, jwt(app)?);
        let installation = github.get("/installation", &[]).await.map_err(|failure| match failure.status {
            Some(404) => Undelivered { message: format!("the App is not installed on {repository}"), ..failure },
            _ => failure,
        })?;
        let id = installation["id"].as_u64().unwrap_or_default();
        let url =
            Url::parse(&format!("{}/app/installations/{id}/access_tokens", github.api)).map_err(Undelivered::new)?;
        let asked = json!({"repositories": [repository.rsplit('/').next()], "permissions": access.permissions()});
        let (granted, _) = github.send(Method::POST, &url, Some(asked)).await?;
        let token = Secret::new(text(&granted, "/token")?);
        let expires_at = text(&granted, "/expires_at")?.parse().map_err(Undelivered::new)?;
        self.living().insert(name, (token.clone(), expires_at));
        Ok(token)
    }
}
