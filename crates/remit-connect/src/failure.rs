//! How a request fails, by whether the server may have acted on it.

use std::error::Error as _;

use url::Url;

/// Why a request got no answer. No message holds a URL's path or query, which may be secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// Remit will not go there. Trying again changes nothing.
    #[error("{0}")]
    Refused(String),
    /// Nothing reached the server.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on the request.
    #[error("{0}")]
    Unknown(String),
}

impl From<&reqwest::Error> for Failure {
    fn from(error: &reqwest::Error) -> Self {
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let host = error.url().and_then(Url::host_str).unwrap_or("the server");
        let cause = causes().last().map_or("the request failed".to_owned(), ToString::to_string);
        if error.is_connect() || error.is_builder() {
            Self::NotSent(format!("could not reach {host}: {cause}"))
        } else if error.is_timeout() {
            Self::Unknown(format!("{host} did not answer in time"))
        } else {
            Self::Unknown(format!("no whole answer came from {host}: {cause}"))
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::from(&error)
    }
}
