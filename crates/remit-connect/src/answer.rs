//! What a program in a sandbox gets back from the proxy or a registry.

use http::{Response, StatusCode, header};
use reqwest::Body;

use crate::Failure;

pub(crate) type Answer = Result<Response<Body>, Failure>;

pub(crate) fn refusal(failure: &Failure) -> Response<Body> {
    let status = if matches!(failure, Failure::Refused(_)) { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
    plain(status, &failure.to_string())
}

/// Remit's own answer. The status line repeats it, since that is all that clients show of a failed `CONNECT`.
pub(crate) fn plain(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("Remit: {text}\n")));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; charset=utf-8"));
    if let Ok(reason) = hyper::ext::ReasonPhrase::try_from(format!("Remit: {text}")) {
        response.extensions_mut().insert(reason);
    }
    response
}
