//! The one HTTP client for URLs that users supply.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use remit_core::{Error, Result, input};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, dns,
    header::{ACCEPT, LOCATION, RANGE},
    redirect,
};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{Addresses, Failure, is_private};

pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);
const REQUEST_TIME: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_JSON_BYTES: usize = 4 << 20;

/// Reads a user's `http` or `https` URL. A credential in it is refused, since URLs are stored and shown.
pub fn web_url(field: &str, text: &str) -> Result<Url> {
    input::at_most(field, text.len(), 2048, "bytes")?;
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::invalid(field, "must be a URL that starts with https:// or http://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid(field, "must not hold a user name or password, since it is stored and shown"));
    }
    Ok(url)
}

/// Whether `inner` is `outer`, or a path below it.
pub fn contains(outer: &Url, inner: &Url) -> bool {
    let rest = inner.path().strip_prefix(outer.path().trim_end_matches('/'));
    outer.origin() == inner.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Cheap to clone, and clones share their connections.
#[derive(Clone)]
pub struct Http {
    /// Built on first use, since loading the trusted certificates takes longer than all the rest of a start.
    client: Arc<OnceLock<Result<reqwest::Client, Failure>>>,
    addresses: Arc<Addresses>,
}

struct Resolver(Arc<Addresses>);

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let addresses = self.0.clone();
        Box::pin(async move { Ok(Box::new(addresses.resolve(name.as_str(), 0).await?.into_iter()) as dns::Addrs) })
    }
}

impl Http {
    pub fn new(addresses: Addresses) -> Self {
        Self { client: Arc::default(), addresses: Arc::new(addresses) }
    }

    fn build(&self) -> Result<reqwest::Client, Failure> {
        // Only these redirects repeat a request unchanged, and only within an origin may its credentials go along.
        let redirects = redirect::Policy::custom(|hop| {
            let repeats = matches!(hop.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let stays = hop.previous().iter().all(|earlier| earlier.origin() == hop.url().origin());
            if repeats && stays && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
        });
        let builder = reqwest::Client::builder()
            .user_agent(concat!("remit/", env!("CARGO_PKG_VERSION")))
            // A proxy would resolve names itself, out of our sight.
            .no_proxy()
            .dns_resolver(Resolver(self.addresses.clone()))
            .redirect(redirects)
            .referer(false)
            .connect_timeout(CONNECT_TIME);
        builder.build().map_err(Failure::from)
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Starts a request, for [`Http::send`]. It has 30 seconds in all, unless `timeout` sets another limit.
    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, Failure> {
        Ok(self.client_for(url)?.request(method, url.clone()).timeout(REQUEST_TIME))
    }

    /// Sends a request. A `GET` or `HEAD` follows redirects, each judged anew, and leaves its headers behind when it
    /// leaves the origin. Any other method follows only a 307 or 308 within the origin.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let mut request = request.build()?;
        for _ in 0..=MAX_REDIRECTS {
            let again = request.try_clone().filter(|request| matches!(*request.method(), Method::GET | Method::HEAD));
            let response = self.client_for(request.url())?.execute(request).await?;
            let (Some(mut next), Some(url)) = (again, redirect_target(&response)) else { return Ok(response) };
            if next.url().scheme() == "https" && url.scheme() != "https" {
                return Err(Failure::Refused("the server redirected from https to plain http".to_owned()));
            }
            if url.origin() != next.url().origin() {
                let harmless = next.headers().iter().filter(|(name, _)| [ACCEPT, RANGE].contains(name));
                *next.headers_mut() = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
            }
            *next.url_mut() = url;
            request = next;
        }
        Err(Failure::Refused(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    /// Sends a request and reads its answer as JSON, which is `None` if it is anything but a `T`.
    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<(StatusCode, Option<T>), Failure> {
        let response = self.send(request.header(ACCEPT, "application/json")).await?;
        let status = response.status();
        Ok((status, input::from_json(&read_body(response, MAX_JSON_BYTES).await?).ok()))
    }

    /// Refuses a URL that no credential should travel to: plain `http` is for the operator's own network only.
    pub async fn check_confidential(&self, url: &Url) -> Result<(), Failure> {
        self.client_for(url)?;
        let host = url.host_str().unwrap_or_default();
        if url.scheme() == "https" || self.addresses.resolve(host, 0).await?.iter().all(|to| is_private(to.ip())) {
            return Ok(());
        }
        Err(Failure::Refused(format!("a credential would cross the internet to {host} unencrypted; use https")))
    }

    /// The client, once `url` is judged. Its resolver judges names, and it never leaves an origin by itself.
    pub(crate) fn client_for(&self, url: &Url) -> Result<&reqwest::Client, Failure> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Failure::Refused(format!("the scheme {} is not http or https", url.scheme())));
        }
        self.addresses.check_literal(url)?;
        self.client.get_or_init(|| self.build()).as_ref().map_err(Failure::clone)
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// Reads a whole body, and gives up as soon as it passes `max` bytes.
pub async fn read_body(mut response: Response, max: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max {
            return Err(Failure::Unknown(format!("the answer is larger than the limit of {max} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
