//! What every request passes through: the checks of its host and origin, the headers, and how a failure is shown.

use askama::Template;
use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use remit_core::{Code, Error};
use remit_runtime::Remit;
use serde_json::json;
use url::{Host, Url};

use crate::show::{Text, encoded};

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) type Reply<T = Response> = Result<T, Failure>;

/// An error on its way to [`guard`], which knows whether a page or a form asked.
pub(crate) struct Failure(pub(crate) Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<askama::Error> for Failure {
    fn from(cause: askama::Error) -> Self {
        Self(Error::internal(cause))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        Extension(self.0).into_response()
    }
}

/// Where the browser reached this server.
#[derive(Clone)]
pub(crate) struct Origin(pub(crate) Url);

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    title: &'a str,
    message: &'a str,
}

pub(crate) async fn guard(State(remit): State<Remit>, mut request: Request, next: Next) -> Response {
    let (posted, uri) = (request.method() == Method::POST, request.uri().clone());
    let has_token = request.headers().contains_key(header::AUTHORIZATION);
    let mut response = match admit(&remit, request.headers(), posted) {
        Ok(origin) => {
            request.extensions_mut().insert(origin);
            next.run(request).await
        }
        Err(error) => Failure(error).into_response(),
    };
    if let Some(error) = response.extensions_mut().remove::<Error>() {
        response = if error.code == Code::Unauthorized && !posted && !has_token {
            let wanted = uri.path_and_query().map_or("/", |wanted| wanted.as_str());
            Redirect::to(&format!("/sign-in?next={}", encoded(wanted))).into_response()
        } else {
            explain(error, posted)
        };
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn admit(remit: &Remit, headers: &HeaderMap, posted: bool) -> Result<Origin, Error> {
    let host = header(headers, "host").unwrap_or_default();
    let public = remit.config().public_url.as_deref().and_then(|url| Url::parse(url).ok());
    let origin = origin_of(host, public.as_ref()).ok_or_else(|| {
        let advice = "Set public_url in remit.toml to the address that people use";
        Error::new(Code::Forbidden, format!("the console does not answer to the host {host:?}. {advice}"))
    })?;
    if posted {
        // No other site can send JSON without a preflight, which is never granted. The origin is checked as well.
        let is_json = header(headers, "content-type").is_some_and(|value| value.starts_with("application/json"));
        let is_ours = |sender: &str| [&origin].into_iter().chain(&public).any(|our| text(our) == sender);
        if !is_json || !header(headers, "origin").is_none_or(is_ours) {
            let message = "this form was not sent by the console's own script. Behind a proxy, set public_url";
            return Err(Error::new(Code::Forbidden, message));
        }
    }
    Ok(Origin(origin))
}

/// A stranger's name can be made to resolve to this server, so only the configured one, `localhost` and addresses pass.
fn origin_of(host: &str, public: Option<&Url>) -> Option<Url> {
    let asked = Url::parse(&format!("http://{host}")).ok()?;
    let is_public = |public: &&Url| {
        public.host() == asked.host() && asked.port().is_none_or(|port| Some(port) == public.port_or_known_default())
    };
    match (public.filter(is_public), asked.host()?) {
        (Some(public), _) => Some(public.clone()),
        (None, Host::Domain(name)) if name != "localhost" => None,
        (None, _) => Some(asked),
    }
}

pub(crate) fn text(origin: &Url) -> String {
    origin.origin().ascii_serialization()
}

fn explain(mut error: Error, posted: bool) -> Response {
    let (status, title) = match error.code {
        Code::Unauthorized => (StatusCode::UNAUTHORIZED, "You are not signed in"),
        Code::Forbidden => (StatusCode::FORBIDDEN, "That is not allowed"),
        Code::NotFound => (StatusCode::NOT_FOUND, "There is nothing here"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "Try again in a moment"),
        Code::Internal => {
            tracing::error!(%error, "a page failed");
            error = Error::internal("Remit failed to do this; its log says why");
            (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong")
        }
        _ => (StatusCode::BAD_REQUEST, "That did not work"),
    };
    if posted {
        return (status, Json(json!({"error": error}))).into_response();
    }
    (status, Html(ErrorPage { title, message: &error.message }.render().unwrap_or_default())).into_response()
}
