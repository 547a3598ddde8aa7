//! The parts of a request, each refused in Remit's own error envelope.

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::{HeaderMap, header, request::Parts},
};
use futures_util::StreamExt;
use remit_core::{Code, Error, input, page::Paging};
use remit_runtime::{Caller, Operator, Remit};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::{Semaphore, SemaphorePermit};
use url::form_urlencoded;
use utoipa::IntoParams;

use crate::failure::{Failure, Reply};

pub(crate) const MAX_BODY: usize = 2 << 20;
/// Room for a task's files, in base64.
pub(crate) const MAX_BODY_WITH_FILES: usize = 32 << 20;
/// What all bodies together may hold beyond [`MAX_BODY`] each, so that small requests never wait for large ones.
const MAX_LARGE_BODIES: usize = 1 << 30;

/// A caller on the `/v1` plane.
pub(crate) struct Who(pub(crate) Caller);

/// A caller on the admin plane.
pub(crate) struct Admin(pub(crate) Operator);

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Reply<Option<&'a str>> {
    Ok(headers
        .get(name)
        .map(|value| str::from_utf8(value.as_bytes()))
        .transpose()
        .map_err(|_| Error::invalid(name, "is not UTF-8"))?)
}

pub(crate) fn bearer(headers: &HeaderMap) -> &str {
    let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim())
}

pub(crate) fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get_all(header::ACCEPT)
        .iter()
        .any(|value| value.to_str().is_ok_and(|value| value.to_ascii_lowercase().contains(media_type)))
}

impl FromRequestParts<Remit> for Who {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        // A layer that has already asked leaves the caller here, so that a request counts once.
        if let Some(caller) = parts.extensions.remove() {
            return Ok(Self(caller));
        }
        Ok(Self(remit.caller(bearer(&parts.headers)).await?))
    }
}

impl FromRequestParts<Remit> for Admin {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        Ok(Self(remit.operator(bearer(&parts.headers)).await?))
    }
}

/// The first parameter of the path: a name, or text that may be an id.
pub(crate) struct Named(pub(crate) String);

impl FromRequestParts<Remit> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        let params = RawPathParams::from_request_parts(parts, remit).await.ok();
        let first = params.as_ref().and_then(|params| params.iter().next());
        Ok(Self(first.ok_or_else(|| Error::not_found("resource", parts.uri.path()))?.1.to_owned()))
    }
}

/// The first parameter of the path, as an id.
pub(crate) struct Id<T>(pub(crate) T);

impl<T: remit_core::id::Id> FromRequestParts<Remit> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        Ok(Self(Named::from_request_parts(parts, remit).await?.0.parse()?))
    }
}

/// A JSON body. None at all is read as `{}`.
pub(crate) struct Body<T, const LIMIT: usize = MAX_BODY>(pub(crate) T);

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest<Remit> for Body<T, LIMIT> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Remit) -> Reply<Self> {
        let bytes = read_body(request.into_body(), LIMIT).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
        input::check_shape(json)?;
        match json.first() {
            None => Ok(Self(input::from_json(b"{}")?)),
            Some(b'{') => Ok(Self(input::from_json(json)?)),
            Some(_) => Err(Error::new(Code::InvalidInput, "the body must be a JSON object").into()),
        }
    }
}

pub(crate) async fn read_body(body: axum::body::Body, limit: usize) -> Reply<Bytes> {
    static ROOM: Semaphore = Semaphore::const_new(MAX_LARGE_BODIES);
    let (mut pieces, mut held) = (body.into_data_stream(), Held::default());
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|_| Error::new(Code::InvalidInput, "the body is cut short, or came too slowly"))?;
        let size = held.bytes.len() + piece.len();
        if size > limit {
            let problem = format!("the body is larger than this route's {} MiB", limit >> 20);
            return Err(Error::new(Code::TooLarge, problem).into());
        }
        if size > MAX_BODY {
            let full = |_| {
                let problem = format!("the server already holds {} MiB of large bodies", MAX_LARGE_BODIES >> 20);
                Error::new(Code::RateLimited, problem).with("retry_after_seconds", 5)
            };
            let more = ROOM.try_acquire_many(piece.len() as u32).map_err(full)?;
            match &mut held.room {
                Some(room) => room.merge(more),
                none => *none = Some(more),
            }
        }
        held.bytes.extend_from_slice(&piece);
    }
    Ok(Bytes::from_owner(held))
}

/// A body, which keeps its share of the room for as long as it is in memory.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The query string. An unknown key is an error.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<Remit> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Remit) -> Reply<Self> {
        read_query(parts, |_| true).map(Self)
    }
}

/// The query string of a list: its paging, and the rest as filters.
pub(crate) struct Listing<F = NoFilter>(pub(crate) Paging, pub(crate) F);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoFilter {}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct PageQuery {
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
    /// The `next_cursor` of the page before.
    after: Option<String>,
}

impl<F: DeserializeOwned> FromRequestParts<Remit> for Listing<F> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Remit) -> Reply<Self> {
        let pages = |key: &str| key == "limit" || key == "after";
        let PageQuery { limit, after } = read_query(parts, pages)?;
        Ok(Self(Paging::new(limit, after)?, read_query(parts, |key| !pages(key))?))
    }
}

fn read_query<T: DeserializeOwned>(parts: &Parts, wanted: impl Fn(&str) -> bool) -> Reply<T> {
    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).filter(|(key, _)| wanted(key));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Ok(input::read(serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes())))?)
}
