//! The parts of a request, each refused in Remit's own error envelope.

use axum::{
    body::{Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::{HeaderMap, header, request::Parts},
};
use remit_core::{Code, Error, input, page::Paging};
use remit_runtime::{Caller, Operator, Remit};
use serde::{Deserialize, de::DeserializeOwned};
use url::form_urlencoded;
use utoipa::IntoParams;

use crate::failure::{Failure, Reply};

pub(crate) const MAX_BODY: usize = 2 << 20;
/// Room for a task's files, in base64.
pub(crate) const MAX_BODY_WITH_FILES: usize = 32 << 20;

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
        input::check_depth(json)?;
        // Serde would also read a struct from an array, by position.
        match json.first() {
            None => Ok(Self(input::from_json(b"{}")?)),
            Some(b'{') => Ok(Self(input::from_json(json)?)),
            Some(_) => Err(Error::new(Code::InvalidInput, "the body must be a JSON object").into()),
        }
    }
}

pub(crate) async fn read_body(body: axum::body::Body, limit: usize) -> Reply<Bytes> {
    let too_large = |_| {
        Error::new(Code::TooLarge, format!("the body is cut short, or is larger than this route's {} MiB", limit >> 20))
    };
    Ok(to_bytes(body, limit).await.map_err(too_large)?)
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
