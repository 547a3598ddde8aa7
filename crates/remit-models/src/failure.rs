//! Why a call failed, and whether its vendor wants it tried again.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822};
use remit_core::transcript::clip;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::meter::Billed;

const MAX_MESSAGE: usize = 1_000;
const MAX_DELAY: Duration = Duration::from_secs(24 * 3600);
/// How the vendors and local servers say that a prompt does not fit.
const CONTEXT_FULL: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "input is too long",
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceeds the maximum number of tokens",
    "many-image",
    "too many images",
    "too much media",
    "pdf pages",
];
/// Limits on money, which arrive as 429 but which no wait lifts.
const OUT_OF_MONEY: &[&str] = &["insufficient_quota", "spend_limit", "credit_balance"];
/// Kinds of error that the same request would meet again, for errors that come without a status.
const PERMANENT: &[&str] = &[
    "invalid_",
    "authentication_error",
    "permission_error",
    "not_found",
    "billing_error",
    "bio_policy",
    "policy_violation",
    "data_residency",
    "image_",
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Never holds a key.
    pub message: String,
    pub billed: Billed,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Never,
    /// With the vendor's delay, if it gave one.
    After(Option<Duration>),
    /// Only with a shorter prompt.
    ContextFull,
}

impl Failure {
    /// A call that broke off after the provider may have begun work on it.
    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self { message: message.into(), billed: Billed::Unknown, retry: Retry::After(None) }
    }

    /// A reply with an error status.
    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in a list.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let seconds = |text: &str| text.trim().parse::<f64>().ok();
        let until = |date| Some(rfc2822::parse(date).ok()?.timestamp().duration_since(Timestamp::now()).as_secs_f64());
        let in_details = |detail: &Value| seconds(detail["retryDelay"].as_str()?.trim_end_matches('s'));
        let delay = (header("retry-after-ms").and_then(seconds).map(|ms| ms / 1000.0))
            .or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
            .or_else(|| error["details"].as_array()?.iter().find_map(in_details))
            .map(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(MAX_DELAY).min(MAX_DELAY));
        let retry = match (judge(Some(status), body), header("x-should-retry")) {
            (Retry::ContextFull, _) => Retry::ContextFull,
            (_, Some("false")) => Retry::Never,
            (_, Some("true")) | (Retry::After(_), _) => Retry::After(delay),
            (Retry::Never, _) => Retry::Never,
        };
        let message = format!("HTTP {status}: {}", words_of(error).unwrap_or(body.trim()));
        Self { message, billed: Billed::Nothing, retry }
    }

    /// An error object in a reply whose status was 200.
    pub(crate) fn from_event(error: &Value, billed: Billed) -> Self {
        let text = error.to_string();
        let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self { message: words_of(error).unwrap_or(&text).to_owned(), billed, retry: judge(status, &text) }
    }

    /// Names the provider and shortens the message. `hide` sees it whole, so that no part of a key is left.
    pub(crate) fn told(self, provider: &str, hide: impl Fn(&str) -> String) -> Self {
        Self { message: format!("{provider}: {}", clip(&hide(&self.message), MAX_MESSAGE)), ..self }
    }
}

fn words_of(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

fn judge(status: Option<u16>, text: &str) -> Retry {
    let text = text.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status {
        Some(413) => Retry::ContextFull,
        None | Some(400 | 422 | 500) if says(CONTEXT_FULL) => Retry::ContextFull,
        // One prompt is over the account's tokens a minute, so no wait helps.
        None | Some(429) if says(&["request too large"]) => Retry::ContextFull,
        _ if says(OUT_OF_MONEY) => Retry::Never,
        None if says(PERMANENT) => Retry::Never,
        Some(501) => Retry::Never,
        None | Some(408 | 409 | 429 | 500..) => Retry::After(None),
        Some(_) => Retry::Never,
    }
}
