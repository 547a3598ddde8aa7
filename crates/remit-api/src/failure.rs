//! The edge at which an error becomes HTTP.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use remit_core::{Code, Error};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

/// An error may quote a value as large as the request.
const MAX_MESSAGE: usize = 16 << 10;

pub(crate) type Reply<T> = Result<T, Failure>;

pub(crate) struct Failure(pub(crate) Error);

#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorBody {
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut error = self.0;
        let status = match error.code {
            Code::InvalidInput | Code::InvalidModel | Code::WindowUnavailable => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::BudgetExhausted | Code::InsufficientCredits => StatusCode::PAYMENT_REQUIRED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::TaskNotReplyable | Code::DuplicateRequest | Code::Conflict => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal => {
                tracing::error!(%error, "a request failed");
                error = Error::internal("Remit failed to do this; its log says why");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        shorten(&mut error.message);
        if let Some(Value::String(field)) = error.details.get_mut("field") {
            shorten(field);
        }
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let wait = error.details.get("retry_after_seconds").map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        (status, challenge, wait, Json(ErrorBody { error })).into_response()
    }
}

/// Keeps both ends, since the field comes before what is quoted and the cause after it.
fn shorten(text: &mut String) {
    if text.len() > MAX_MESSAGE {
        let kept = MAX_MESSAGE / 2 - 2;
        text.replace_range(text.floor_char_boundary(kept)..text.ceil_char_boundary(text.len() - kept), "…");
    }
}
