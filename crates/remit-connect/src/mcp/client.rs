//! The HTTP client of one session. `rmcp` goes on waiting for the answer to its opening request after the opener has
//! given up, so a silent server would keep a connection and a task for ever.

use std::{collections::HashMap, sync::Arc};

use futures_util::StreamExt;
use http::{HeaderName, HeaderValue};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
            StreamableHttpResponseLimits,
        },
    },
};
use tokio_util::sync::CancellationToken;

type Headers = HashMap<HeaderName, HeaderValue>;
type Id = Option<Arc<str>>;
type Result<T> = std::result::Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) http: reqwest::Client,
    /// Ends every post, and its answer's stream.
    pub(super) abandoned: CancellationToken,
}

impl Client {
    async fn unless_abandoned(&self, post: impl Future<Output = Result<Posted>>) -> Result<Posted> {
        let posted = self.abandoned.run_until_cancelled(post).await;
        Ok(match posted.ok_or(StreamableHttpError::TransportChannelClosed)?? {
            Posted::Sse(events, id) => {
                Posted::Sse(events.take_until(self.abandoned.clone().cancelled_owned()).boxed(), id)
            }
            whole => whole,
        })
    }
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        id: Id,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Posted> {
        self.unless_abandoned(self.http.post_message(uri, message, id, token, headers)).await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        id: Id,
        token: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<Posted> {
        self.unless_abandoned(self.http.post_message_with_response_limits(uri, message, id, token, headers, limits))
            .await
    }

    async fn delete_session(&self, uri: Arc<str>, id: Arc<str>, token: Option<String>, headers: Headers) -> Result<()> {
        self.http.delete_session(uri, id, token, headers).await
    }

    /// `reqwest` applies the default limit on an event's size, which is the one in use.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        id: Id,
        last: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse> {
        self.http.get_stream(uri, id, last, token, headers).await
    }
}
