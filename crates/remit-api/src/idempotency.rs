//! The `Idempotency-Key` header, on every `/v1` request that changes something.

use axum::{
    body::{Body, to_bytes},
    extract::{MatchedPath, Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use remit_core::{digest::Digest, error::Doing};
use remit_runtime::{Answer, Remit};

use crate::{
    extract::{self, MAX_BODY_WITH_FILES, read_body},
    failure::Reply,
};

pub(crate) const HEADER: &str = "Idempotency-Key";
/// These keep the key themselves, in the transaction that stores the task.
const CREATE_A_TASK: &[&str] = &["/v1/agents/{agent}/tasks", "/v1/tasks/{task}/fork", "/v1/triggers/{trigger}/invoke"];
/// These change nothing, and a kept answer would hold tasks' content past its erasure.
const ONLY_LOOK: &[&str] = &["/v1/policies/{name}/replay", "/v1/tasks/{task}/check"];

pub(crate) async fn replay(State(remit): State<Remit>, request: Request, next: Next) -> Reply<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let other_plane = ["/v1/admin", "/v1/ingress"].iter().any(|plane| route.starts_with(plane));
    let changes = !request.method().is_safe() && !ONLY_LOOK.contains(&route);
    let applies = changes && route.starts_with("/v1/") && !other_plane && !CREATE_A_TASK.contains(&route);
    // An upload is named by its content, so sending it again changes nothing.
    let applies = applies && route != "/v1/uploads";
    let Some(key) = extract::text(request.headers(), HEADER)?.filter(|_| applies).map(str::to_owned) else {
        return Ok(next.run(request).await);
    };
    let caller = remit.caller(extract::bearer(request.headers())).await?;
    let (mut parts, body) = request.into_parts();
    parts.extensions.insert(caller.clone());
    let body = read_body(body, MAX_BODY_WITH_FILES).await?;
    let asked = format!("{} {}\n{}", parts.method, parts.uri, Digest::sha256(&body));
    // It runs to its end even if the client hangs up, since that client is the one that will ask again.
    let carry_out = async move {
        let attempt = match remit.begin_request(&caller, &key, asked.as_bytes()).await? {
            Ok(attempt) => attempt,
            Err(Answer { status, body }) => {
                let headers = [(header::CONTENT_TYPE.as_str(), "application/json"), ("idempotent-replayed", "true")];
                return Ok((StatusCode::from_u16(status).doing("replaying an answer")?, headers, body).into_response());
            }
        };
        let (parts, body) = next.run(Request::from_parts(parts, body.into())).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.doing("reading an answer")?;
        let passing = parts.status.is_server_error() || parts.status == StatusCode::TOO_MANY_REQUESTS;
        let answer = Answer { status: parts.status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() };
        if let Err(error) = remit.end_request(&caller, attempt, (!passing).then_some(answer)).await {
            tracing::warn!(%error, "could not keep the answer to an idempotent request");
        }
        Ok(Response::from_parts(parts, Body::from(body)))
    };
    tokio::spawn(carry_out).await.doing("a request")?
}
