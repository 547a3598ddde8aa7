//! The one error that callers see. It knows nothing of HTTP.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

crate::keywords! {
    pub enum Code {
        InvalidInput = "invalid_input",
        InvalidModel = "invalid_model",
        WindowUnavailable = "window_unavailable",
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        NotFound = "resource_not_found",
        TaskNotReplyable = "task_not_replyable",
        DuplicateRequest = "duplicate_request",
        Conflict = "conflict",
        BudgetExhausted = "budget_exhausted",
        InsufficientCredits = "insufficient_credits",
        TooLarge = "too_large",
        RateLimited = "rate_limited",
        Unavailable = "agent_runtime_unavailable",
        Internal = "internal",
    }
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, ToSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// `field` names a bad field; `line` and `column` place a mistake in a file.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub details: Box<Map<String, Value>>,
}

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string(), details: Box::default() }
    }

    pub fn invalid(field: &str, problem: impl Display) -> Self {
        Self::new(Code::InvalidInput, format!("{field}: {problem}")).with("field", field)
    }

    pub fn not_found(noun: &str, name: impl Display) -> Self {
        Self::new(Code::NotFound, format!("there is no {noun} {:?}", name.to_string()))
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(Code::Conflict, message)
    }

    /// Something that Remit depends on did not answer. Trying again may work.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(Code::Unavailable, message)
    }

    /// A fault of Remit or its machine. The HTTP edge logs the message and does not show it.
    pub fn internal(message: impl Display) -> Self {
        Self::new(Code::Internal, message)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details.insert(key.to_owned(), value.into());
        self
    }
}

/// Names the step that failed, for errors that no caller branches on.
pub trait Doing<T> {
    fn doing(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::internal(format!("{step}: {cause}")))
    }
}
