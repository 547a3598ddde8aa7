//! What became of a call that has no result. Only a sure sign counts as "not sent".

use remit_core::{
    secret::Secret,
    transcript::{Output, clip},
};
use rmcp::{
    ErrorData, ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use super::scrub;
use crate::Failure;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The tool did not run.
    #[error("{0}")]
    NotSent(String),
    /// The tool did not run. `challenge` is the `WWW-Authenticate` header, which may be empty.
    #[error("the server refused the credential")]
    Unauthorized { challenge: String },
    /// The tool did not run.
    #[error("the server wants more access than the credential has")]
    Forbidden { challenge: String },
    /// The tool did not run.
    #[error("the server has forgotten the session")]
    Expired,
    /// The tool may have run.
    #[error("{0}")]
    Unknown(String),
}

/// A protocol error is the server's answer, unless it leaves open what was done. `rmcp` also reports a broken stream so.
pub(super) fn of_error(error: ServiceError, token: Option<&Secret>) -> Result<Output, CallError> {
    match error {
        ServiceError::McpError(data) if !leaves_open(&data) => {
            Ok(Output::error(clip(&scrub(token, &format!("Error {}: {}", data.code.0, data.message)), 4096)))
        }
        error => Err(CallError::from(error).scrubbed(token)),
    }
}

fn leaves_open(error: &ErrorData) -> bool {
    // The TypeScript SDK's codes for a closed connection and for a timeout.
    [ErrorCode::INTERNAL_ERROR, ErrorCode(-32000), ErrorCode(-32001)].contains(&error.code)
}

impl From<ServiceError> for CallError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::McpError(data) => Self::Unknown(format!("error {}: {}", data.code.0, data.message)),
            ServiceError::TransportClosed => Self::Unknown("the server went away before it answered".to_owned()),
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::Unknown(format!("the answer is larger than the limit of {max_line_length} bytes"))
            }
            error => Self::Unknown(error.to_string()),
        }
    }
}

impl From<DynamicTransportError> for CallError {
    fn from(error: DynamicTransportError) -> Self {
        use StreamableHttpError as Http;
        let Some(http) = error.error.downcast_ref::<Http<reqwest::Error>>() else {
            return Self::Unknown(error.error.to_string());
        };
        match http {
            Http::SessionExpired => Self::Expired,
            Http::AuthRequired(why) => Self::Unauthorized { challenge: why.www_authenticate_header.clone() },
            Http::InsufficientScope(why) => Self::Forbidden { challenge: why.www_authenticate_header.clone() },
            Http::HttpStatus(reply) if reply.status == 429 => Self::NotSent("the server is rate limiting".to_owned()),
            Http::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => {
                Self::Unauthorized { challenge: String::new() }
            }
            Http::UnexpectedServerResponse(text) if text.starts_with("HTTP 4") && !text.starts_with("HTTP 408") => {
                Self::NotSent(format!("the server answered {text}"))
            }
            Http::Client(cause) => match Failure::from(cause) {
                Failure::Refused(why) | Failure::NotSent(why) => Self::NotSent(why),
                Failure::Unknown(why) => Self::Unknown(why),
            },
            other => Self::Unknown(other.to_string()),
        }
    }
}

impl CallError {
    pub(super) fn opening(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::opening(*fallback),
            ClientInitializeError::TransportError { error, .. } => Self::from(error).before_the_call(),
            error => Self::NotSent(format!("the server did not start an MCP session: {error}")),
        }
    }

    /// Whatever became of a handshake or a listing, the call that waited for it was not sent.
    pub(super) fn before_the_call(self) -> Self {
        if let Self::Unknown(why) = self { Self::NotSent(why) } else { self }
    }

    pub(super) fn scrubbed(mut self, token: Option<&Secret>) -> Self {
        match &mut self {
            Self::NotSent(text)
            | Self::Unknown(text)
            | Self::Unauthorized { challenge: text }
            | Self::Forbidden { challenge: text } => *text = clip(&scrub(token, text), 2048),
            Self::Expired => {}
        }
        self
    }
}
