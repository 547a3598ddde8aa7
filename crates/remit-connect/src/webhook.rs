//! Standard Webhooks: signing what we send, and verifying what we are sent.

use std::time::Duration;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use remit_core::{Error, Result, secret::Secret};
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
};
use sha2::Sha256;
use url::Url;

use crate::{Failure, Http};

const PREFIX: &str = "whsec_";
const TOLERANCE_SECONDS: u64 = 300;
const ANSWER_TIME: Duration = Duration::from_secs(15);

/// Why something was not delivered. The message never quotes a webhook's answer, which may repeat content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Undelivered {
    pub status: Option<u16>,
    pub message: String,
    /// How long the receiver asks us to stay away.
    pub wait: Option<SignedDuration>,
    /// Trying again would change nothing.
    pub is_final: bool,
}

impl Undelivered {
    pub fn new(message: impl ToString) -> Self {
        Self { status: None, message: message.to_string(), wait: None, is_final: false }
    }
}

impl From<Failure> for Undelivered {
    fn from(failure: Failure) -> Self {
        Self { is_final: matches!(failure, Failure::Refused(_)), ..Self::new(failure) }
    }
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

pub fn secret(key: [u8; 32]) -> Secret {
    Secret::new(&format!("{PREFIX}{}", BASE64_STANDARD.encode(key)))
}

fn key(secret: &Secret) -> Option<Vec<u8>> {
    let text = secret.expose();
    BASE64_STANDARD.decode(text.strip_prefix(PREFIX).unwrap_or(text)).ok().filter(|key| (24..=64).contains(&key.len()))
}

pub fn check_secret(field: &str, secret: &Secret) -> Result<()> {
    key(secret).map(drop).ok_or_else(|| Error::invalid(field, "must be whsec_ and 24 to 64 bytes in base64"))
}

pub(crate) fn mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn signed(secret: &Secret, id: &str, timestamp: &str, body: &[u8]) -> Option<Hmac<Sha256>> {
    Some(mac(&key(secret)?).chain_update(format!("{id}.{timestamp}.")).chain_update(body))
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The message's id, if it was signed with `secret` in the last five minutes.
pub fn verify<'a>(secret: &Secret, headers: &'a HeaderMap, body: &[u8], now: Timestamp) -> Option<&'a str> {
    let (id, timestamp) = (header(headers, "webhook-id")?, header(headers, "webhook-timestamp")?);
    let fresh = timestamp.parse::<i64>().ok()?.abs_diff(now.as_second()) <= TOLERANCE_SECONDS;
    let expected = signed(secret, id, timestamp, body)?;
    let offered = header(headers, "webhook-signature")?.split(' ');
    let mut offered = offered.filter_map(|entry| BASE64_STANDARD.decode(entry.strip_prefix("v1,")?).ok());
    (fresh && offered.any(|signature| expected.clone().verify_slice(&signature).is_ok())).then_some(id)
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<SignedDuration> {
    header(headers, RETRY_AFTER.as_str())?.parse().ok().map(SignedDuration::from_secs)
}

/// Posts `body`, signed with each of `secrets`, and returns the receiver's status.
pub async fn send(http: &Http, url: &Url, id: &str, secrets: &[Secret], body: String) -> Result<u16, Undelivered> {
    http.check_confidential(url).await?;
    let timestamp = Timestamp::now().as_second().to_string();
    let signatures = secrets.iter().filter_map(|secret| signed(secret, id, &timestamp, body.as_bytes()));
    let signatures: Vec<_> =
        signatures.map(|mac| format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))).collect();
    let request = http
        .request(Method::POST, url)?
        .timeout(ANSWER_TIME)
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.join(" "));
    let response = http.send(request.body(body)).await?;
    let status = response.status();
    if status.is_success() {
        return Ok(status.as_u16());
    }
    Err(Undelivered {
        status: Some(status.as_u16()),
        message: format!("the receiver answered {status}"),
        wait: retry_after(response.headers()),
        is_final: status == reqwest::StatusCode::GONE,
    })
}
