//! Read-only access to a package registry. The sandbox asks a name that only the proxy knows, with the registry's own
//! paths, and the credential is added out here.

use std::time::Duration;

use http::{Method, Response, StatusCode, header, request};
use remit_core::{
    connection::Format,
    secret::{Secret, basic},
};
use reqwest::Body;
use serde_json::{Map, Value};
use url::Url;

use crate::{
    Failure, Http,
    answer::{Answer, plain},
    read_body,
};

const DOMAIN: &str = ".registry.internal";
const MAX_INDEX_BYTES: usize = 128 << 20;
const DOWNLOAD_TIME: Duration = Duration::from_secs(1800);

#[derive(Clone, Debug)]
pub struct Registry {
    pub name: String,
    /// The index, as the package manager would be given it.
    pub url: Url,
    pub format: Option<Format>,
    pub username: Option<String>,
    pub token: Option<Secret>,
}

/// The registry that a host name inside the sandbox stands for.
pub(crate) fn name_in(host: &str) -> Option<&str> {
    host.strip_suffix(DOMAIN)
}

/// Points the links that a sandbox had to the registry of this name back at its real `url`.
pub fn restore_links(text: &str, name: &str, url: &Url) -> String {
    let inner = format!("http://{}{DOMAIN}/", name.to_ascii_lowercase());
    text.replace(&inner, &format!("{}/", url.origin().ascii_serialization()))
}

/// The variables that point package managers at these registries. It reads no credential.
pub fn environment(registries: &[Registry]) -> Vec<(String, String)> {
    let mut env = Vec::new();
    let mut set = |name: &str, value: String| env.push((name.to_owned(), value));
    for registry in registries {
        let name = registry.name.to_ascii_uppercase().replace(['-', '.'], "_");
        set(&format!("REMIT_REGISTRY_{name}"), registry.inner_url());
        if registry.format == Some(Format::Cargo) {
            set(&format!("CARGO_REGISTRIES_{name}_INDEX"), format!("sparse+{}", registry.inner_url()));
        }
    }
    let of = |format| registries.iter().filter(|registry| registry.format == Some(format)).collect::<Vec<_>>();
    let list = |registries: &[&Registry], item: fn(&Registry) -> String| {
        registries.iter().map(|registry| item(registry)).collect::<Vec<_>>().join(" ")
    };
    if let all @ [first, rest @ ..] = &of(Format::Pypi)[..] {
        set("PIP_TRUSTED_HOST", list(all, Registry::inner_host));
        for tool in ["PIP", "UV"] {
            set(&format!("{tool}_INDEX_URL"), first.inner_url());
            if !rest.is_empty() {
                set(&format!("{tool}_EXTRA_INDEX_URL"), list(rest, Registry::inner_url));
            }
        }
    }
    if let Some(first) = of(Format::Npm).first() {
        set("npm_config_registry", first.inner_url());
        // Lockfiles may name the real host, and must never come to name ours.
        set("npm_config_replace_registry_host", first.url.host_str().unwrap_or_default().to_owned());
        set("npm_config_omit_lockfile_registry_resolved", "true".to_owned());
    }
    env
}

impl Registry {
    fn inner_host(&self) -> String {
        format!("{}{DOMAIN}", self.name.to_ascii_lowercase())
    }

    fn inner_url(&self) -> String {
        format!("http://{}{}/", self.inner_host(), self.url.path().trim_end_matches('/'))
    }

    fn authorization(&self) -> Option<Secret> {
        let token = self.token.as_ref()?;
        Some(match (&self.username, self.format) {
            (Some(username), _) => basic(username, token.expose()),
            (None, Some(Format::Pypi)) => basic("__token__", token.expose()),
            (None, Some(Format::Cargo)) => token.clone(),
            (None, _) => Secret::new(&format!("Bearer {}", token.expose())),
        })
    }

    /// The credential may be good for much else on its host, so it goes only to the index and the files beside it.
    fn covers(&self, url: &Url) -> bool {
        let index = self.url.path().trim_end_matches('/');
        let root = ["/simple", "/+simple", "/index"].iter().find_map(|last| index.strip_suffix(last)).unwrap_or(index);
        let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let climbs = decoded.contains('%') || decoded.split(['/', '\\']).any(|segment| segment.starts_with(".."));
        !climbs && url.path().strip_prefix(root).is_some_and(|rest| rest.starts_with('/'))
    }

    pub(crate) async fn fetch(&self, http: &Http, asked: &request::Parts) -> Answer {
        if !matches!(asked.method, Method::GET | Method::HEAD) {
            return Ok(plain(StatusCode::METHOD_NOT_ALLOWED, "a registry connection is read-only"));
        }
        let mut url = self.url.clone();
        url.set_path(asked.uri.path());
        url.set_query(asked.uri.query());
        if !self.covers(&url) {
            return Err(Failure::Refused(format!("this path is outside the registry {}", self.name)));
        }
        let mut request = http.request(asked.method.clone(), &url)?.timeout(DOWNLOAD_TIME);
        // Text cannot be rid of the credential in parts. Installers ask for a part only to read a wheel's metadata.
        let range = url.path().ends_with(".whl").then_some(header::RANGE);
        for name in [header::ACCEPT, header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE].into_iter().chain(range) {
            if let Some(value) = asked.headers.get(&name) {
                request = request.header(name, value);
            }
        }
        let authorization = self.authorization();
        if let Some(value) = &authorization {
            request = request.header(header::AUTHORIZATION, value.expose());
        }
        let reply = http.send(request).await?;
        let status = reply.status();
        if !status.is_success() && status != StatusCode::NOT_MODIFIED {
            // An error page may quote the credential, and a 401 would make the client ask for one.
            let shown = if status == StatusCode::UNAUTHORIZED { StatusCode::FORBIDDEN } else { status };
            return Ok(plain(shown, &format!("the registry {} answered {status}", self.name)));
        }
        let mut response = Response::new(Body::default());
        *response.status_mut() = status;
        let kept = ["content-type", "content-range", "accept-ranges", "etag", "last-modified", "cache-control"];
        for (name, value) in reply.headers().iter().filter(|(name, _)| kept.contains(&name.as_str())) {
            response.headers_mut().insert(name, value.clone());
        }
        let media_type = reply.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_config = self.format == Some(Format::Cargo) && url.path().ends_with("/config.json");
        let is_index = is_config || media_type.is_some_and(|text| text.contains("json") || text.contains("html"));
        let is_text = media_type.is_some_and(|text| text.starts_with("text/") || text.contains("xml"))
            && reply.content_length().is_none_or(|length| length <= MAX_INDEX_BYTES as u64);
        if (is_index || is_text) && asked.method == Method::GET {
            let mut text = match String::from_utf8(read_body(reply, MAX_INDEX_BYTES).await?) {
                Ok(text) => text,
                Err(bytes) if is_index => String::from_utf8_lossy(bytes.as_bytes()).into_owned(),
                // Some servers call every file text.
                Err(bytes) => return Ok(response.map(|_| bytes.into_bytes().into())),
            };
            if is_config && let Ok(mut config) = serde_json::from_str::<Map<String, Value>>(&text) {
                config.remove("auth-required");
                text = Value::Object(config).to_string();
            }
            // A Basic header's last word is the token in another spelling.
            let sent = authorization.and_then(|value| value.expose().rsplit(' ').next().map(Secret::new));
            // Other text keeps its links, since a checksum may cover it.
            let text = if is_index { self.relink(&text) } else { text };
            let text = self.token.iter().chain(&sent).fold(text, |text, secret| secret.scrub(&text));
            *response.body_mut() = text.into();
        } else {
            // A length is left out where a `GET` would change it.
            if let Some(length) = reply.headers().get(header::CONTENT_LENGTH).filter(|_| !is_index) {
                response.headers_mut().insert(header::CONTENT_LENGTH, length.clone());
            }
            *response.body_mut() = reply.into();
        }
        Ok(response)
    }

    /// Points an index's absolute links at the name that the sandbox can reach. JSON may escape its slashes.
    fn relink(&self, index: &str) -> String {
        let outer = format!("{}/", self.url.origin().ascii_serialization());
        let inner = format!("http://{}/", self.inner_host());
        index.replace(&outer, &inner).replace(&outer.replace('/', "\\/"), &inner)
    }
}
