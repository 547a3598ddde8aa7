//! OpenID Connect: the code flow with PKCE, and the checks on the ID token that it ends with.

use std::time::{Duration, Instant};

use aws_lc_rs::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use jiff::Timestamp;
use remit_core::{Code, Error, Result, digest::Digest, secret::Secret};
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Url, form_urlencoded::byte_serialize};

use crate::{Failure, Http};

const DISCOVERY_KEPT: Duration = Duration::from_secs(300);
const CLOCK_SKEW_SECONDS: f64 = 60.0;

pub struct Provider {
    http: Http,
    issuer: Url,
    client_id: String,
    client_secret: Option<Secret>,
    discovered: Mutex<Option<(Instant, Endpoints)>>,
}

#[derive(Clone, Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

/// What ties one sign-in's end to its start.
pub struct Attempt {
    pub redirect_url: String,
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

/// Whom the provider vouches for.
pub struct Person {
    pub issuer: String,
    pub subject: String,
    pub email: String,
    /// None if the provider does not say.
    pub email_verified: Option<bool>,
}

fn away(failure: Failure) -> Error {
    Error::unavailable(format!("the identity provider is not available: {failure}"))
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::new(Code::Forbidden, format!("single sign-on failed: {why}"))
}

impl Provider {
    pub fn new(http: Http, issuer: Url, client_id: String, client_secret: Option<Secret>) -> Self {
        Self { http, issuer, client_id, client_secret, discovered: Mutex::default() }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        build: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        self.http.check_confidential(url).await.map_err(away)?;
        let (status, answer) =
            self.http.json::<Value>(build(self.http.request(method, url).map_err(away)?)).await.map_err(away)?;
        let answer = answer.unwrap_or_default();
        if let Some(error) = answer["error"].as_str().filter(|_| status.is_client_error()) {
            return Err(refused(format_args!("the provider said {error:.100?}")));
        }
        let read = serde_json::from_value(answer).ok().filter(|_| status.is_success());
        read.ok_or_else(|| {
            away(Failure::Unknown(format!("{} answered {status}, and not as OpenID Connect says", url.path())))
        })
    }

    async fn endpoints(&self) -> Result<Endpoints> {
        if let Some((_, known)) = self.discovered.lock().await.as_ref().filter(|(at, _)| at.elapsed() < DISCOVERY_KEPT)
        {
            return Ok(known.clone());
        }
        let (mut url, ours) = (self.issuer.clone(), self.issuer.as_str().trim_end_matches('/'));
        url.set_path(&format!("{}/.well-known/openid-configuration", self.issuer.path().trim_end_matches('/')));
        let found: Endpoints = self.ask(Method::GET, &url, |request| request).await?;
        if found.issuer.trim_end_matches('/') != ours {
            return Err(refused(format_args!(
                "the provider calls itself {:?}, and oidc.issuer is {ours:?}",
                found.issuer
            )));
        }
        *self.discovered.lock().await = Some((Instant::now(), found.clone()));
        Ok(found)
    }

    /// Where to send the browser.
    pub async fn start(&self, attempt: &Attempt) -> Result<Url> {
        let mut url = self.endpoints().await?.authorization_endpoint;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("scope", "openid email"),
            ("client_id", &self.client_id),
            ("redirect_uri", &attempt.redirect_url),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &BASE64.encode(Digest::sha256(&attempt.verifier).0)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// `query` is that of the URL which the browser came back to.
    pub async fn finish(&self, attempt: &Attempt, query: &str) -> Result<Person> {
        let given = |name: &str| {
            url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
        };
        if given("state").map(|state| Digest::sha256(&*state)) != Some(Digest::sha256(&attempt.state)) {
            return Err(refused("it was not started in this browser. Start again"));
        }
        let endpoints = self.endpoints().await?;
        if given("iss").is_some_and(|issuer| issuer != endpoints.issuer) {
            return Err(refused("the answer is from another provider"));
        }
        let code = given("code")
            .ok_or_else(|| refused(format_args!("the provider said {:.100?}", given("error").unwrap_or_default())))?;
        let tokens: Value = self
            .ask(Method::POST, &endpoints.token_endpoint, |request| self.exchange(request, &endpoints, attempt, &code))
            .await?;
        let keys: Value = self.ask(Method::GET, &endpoints.jwks_uri, |request| request).await?;
        let mut claims = verified(tokens["id_token"].as_str().unwrap_or_default(), &keys).ok_or_else(|| {
            refused("the ID token is not signed by one of the provider's keys, with RS256, PS256, ES256 or EdDSA")
        })?;
        let subject = check(&claims, &endpoints.issuer, &self.client_id, &attempt.nonce, Timestamp::now())
            .map_err(|claim| refused(format_args!("the ID token's {claim} is wrong")))?;
        // A provider may keep either claim out of the token. Okta's has the address, and not whether it is verified.
        let (has_email, is_whole) = (!claims["email"].is_null(), says_if_verified(&claims));
        if let (false, Some(url)) = (is_whole, &endpoints.userinfo_endpoint) {
            let token = tokens["access_token"].as_str().unwrap_or_default();
            match self.ask(Method::GET, url, |request| request.bearer_auth(token)).await {
                Ok(told) if !has_email || says_if_verified(&told) => claims = told,
                Err(error) if !has_email => return Err(error),
                _ => {}
            }
        }
        let email = claims["email"].as_str().filter(|_| claims["sub"] == subject);
        let email = email.ok_or_else(|| refused("the provider gave no email address"))?.to_owned();
        // Some providers write it as text.
        let email_verified = claims.get("email_verified").map(|flag| *flag == true || *flag == "true");
        Ok(Person { issuer: endpoints.issuer, subject, email, email_verified })
    }

    fn exchange(
        &self,
        request: RequestBuilder,
        endpoints: &Endpoints,
        attempt: &Attempt,
        code: &str,
    ) -> RequestBuilder {
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &attempt.redirect_url),
            ("code_verifier", &attempt.verifier),
        ];
        let methods = endpoints.token_endpoint_auth_methods_supported.as_ref();
        match &self.client_secret {
            Some(secret)
                if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) =>
            {
                let [id, secret] =
                    [&self.client_id, secret.expose()].map(|part| String::from_iter(byte_serialize(part.as_bytes())));
                request.basic_auth(id, Some(secret)).form(&form)
            }
            secret => {
                form.push(("client_id", &self.client_id));
                form.extend(secret.iter().map(|secret| ("client_secret", secret.expose())));
                request.form(&form)
            }
        }
    }
}

fn says_if_verified(claims: &Value) -> bool {
    !claims["email"].is_null() && claims.get("email_verified").is_some()
}

/// The claims of a token that one of `keys` has signed.
fn verified(token: &str, keys: &Value) -> Option<Value> {
    let read = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part).ok()?).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let (header, signature, signed) = (read(header)?, BASE64.decode(signature).ok()?, signed.as_bytes());
    // These are extensions that a reader must understand, and none is understood here.
    if header.get("crit").is_some() {
        return None;
    }
    let signs = |key: &Value| {
        let part = |name: &str| BASE64.decode(key[name].as_str()?.trim_end_matches('=')).ok();
        let rsa = |scheme| {
            let n: Vec<_> = part("n")?.into_iter().skip_while(|byte| *byte == 0).collect();
            RsaPublicKeyComponents { n, e: part("e")? }.verify(scheme, signed, &signature).ok()
        };
        match (header["alg"].as_str()?, key["kty"].as_str()?) {
            ("RS256", "RSA") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("PS256", "RSA") => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("ES256", "EC") => {
                let point = [vec![4], part("x")?, part("y")?].concat();
                UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, point).verify(signed, &signature).ok()
            }
            ("EdDSA" | "Ed25519", "OKP") => {
                UnparsedPublicKey::new(&signature::ED25519, part("x")?).verify(signed, &signature).ok()
            }
            _ => None,
        }
    };
    keys["keys"].as_array()?.iter().filter(|key| key["use"] != "enc").find_map(signs).and_then(|()| read(claims))
}

/// The subject, or the claim that is wrong.
fn check(claims: &Value, issuer: &str, client: &str, nonce: &str, now: Timestamp) -> Result<String, &'static str> {
    let audience = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_ours = claims.get("azp").map_or(audience.len() == 1, |party| party == client);
    let now = now.as_second() as f64;
    let checks = [
        ("issuer", claims["iss"] == issuer),
        ("audience", is_ours && audience.iter().any(|party| party == client)),
        ("nonce", claims["nonce"] == nonce),
        ("expiry", claims["exp"].as_f64().is_some_and(|expiry| expiry + CLOCK_SKEW_SECONDS > now)),
        ("start", claims["nbf"].as_f64().is_none_or(|start| start - CLOCK_SKEW_SECONDS <= now)),
    ];
    match checks.into_iter().find(|(_, holds)| !holds) {
        Some((claim, _)) => Err(claim),
        None => claims["sub"].as_str().filter(|subject| !subject.is_empty()).map(str::to_owned).ok_or("subject"),
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_token_that_the_provider_signed_is_read() {
        let [ours, other] = [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
        let keys = json!({"keys": [{"kty": "OKP", "x": BASE64.encode(ours.public_key())}]});
        let token = |algorithm: &str, key: &Ed25519KeyPair| {
            let signed = [json!({"alg": algorithm}), json!({"sub": "ann"})]
                .map(|part| BASE64.encode(part.to_string()))
                .join(".");
            format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes())))
        };
        assert_eq!(verified(&token("EdDSA", &ours), &keys), Some(json!({"sub": "ann"})));
        for forged in [token("EdDSA", &other), token("none", &ours), token("HS256", &ours), String::new()] {
            assert_eq!(verified(&forged, &keys), None);
        }
    }

    #[test]
    fn each_claim_is_checked() {
        let with = |claim: &str, value: Value| {
            let mut claims = json!({"iss": "https://id", "aud": "remit", "nonce": "n", "exp": 2000, "sub": "ann"});
            claims[claim] = value;
            check(&claims, "https://id", "remit", "n", Timestamp::from_second(1000).unwrap())
        };
        assert_eq!(with("aud", json!(["remit"])), Ok("ann".to_owned()));
        for (claim, value, wrong) in [
            ("iss", json!("https://other"), "issuer"),
            ("aud", json!("other"), "audience"),
            ("aud", json!(["remit", "other"]), "audience"),
            ("azp", json!("other"), "audience"),
            ("nonce", Value::Null, "nonce"),
            ("exp", json!(900), "expiry"),
            ("nbf", json!(1100), "start"),
            ("sub", json!(""), "subject"),
        ] {
            assert_eq!(with(claim, value), Err(wrong));
        }
    }
}
