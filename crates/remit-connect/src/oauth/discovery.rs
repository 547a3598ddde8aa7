//! From an MCP server's refusal to its authorization server (RFC 9728, RFC 8414 and OpenID discovery).

use reqwest::{Method, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use crate::{Failure, Http, contains};

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Server {
    pub issuer: String,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Url,
    pub registration_endpoint: Option<Url>,
    #[serde(default)]
    pub code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

pub(super) struct Found {
    pub server: Server,
    /// What tokens are asked for, as the MCP server spells it.
    pub resource: String,
    pub scopes: Vec<String>,
}

pub(super) async fn discover(http: &Http, mcp: &Url, challenge: &str) -> Result<Found, Failure> {
    let named = parameter(challenge, "resource_metadata").and_then(|url| url.parse().ok());
    let usual = [well_known(mcp, "oauth-protected-resource"), well_known(&root(mcp), "oauth-protected-resource")];
    let described: Option<Resource> = first(http, named.map_or(usual.to_vec(), |url| vec![url])).await?;
    let is_named = described.is_some();
    let (issuer, resource, supported) = match described {
        // Servers of the 2025-03-26 revision are their own authorization server.
        None => (root(mcp), mcp.to_string(), Vec::new()),
        Some(described) => {
            if !described.resource.parse().is_ok_and(|resource| contains(&resource, mcp)) {
                return Err(Failure::Refused("the server's OAuth metadata is for another resource".to_owned()));
            }
            let issuer = described.authorization_servers.into_iter().next();
            let issuer = issuer.ok_or_else(|| Failure::Refused("the server names no authorization server".into()))?;
            (issuer, described.resource, described.scopes_supported)
        }
    };
    http.check_confidential(&issuer).await?;
    let mut appended = issuer.clone();
    appended.set_path(&format!("{}/.well-known/openid-configuration", issuer.path().trim_end_matches('/')));
    let places = [well_known(&issuer, "oauth-authorization-server"), well_known(&issuer, "openid-configuration")];
    let server: Server = first(http, places.into_iter().chain([appended]).collect()).await?.ok_or_else(|| {
        Failure::Refused("the server wants a credential and offers no OAuth metadata; give a token".to_owned())
    })?;
    // Clients and their secrets are kept by issuer, so one tenant of a host must not pass for another, or for the host.
    // Where the issuer was only guessed, the host's own metadata may put it below a path.
    if !server
        .issuer
        .parse()
        .is_ok_and(|claimed| contains(&issuer, &claimed) && (!is_named || contains(&claimed, &issuer)))
    {
        return Err(Failure::Refused("the authorization server's metadata names another issuer".to_owned()));
    }
    http.check_confidential(&server.token_endpoint).await?;
    for endpoint in server.authorization_endpoint.iter().chain(&server.registration_endpoint) {
        http.check_confidential(endpoint).await?;
    }
    Ok(Found { server, resource, scopes: scopes(challenge).unwrap_or(supported) })
}

/// The first of these documents that exists. If none is found, one that the server could not give may still exist.
async fn first<T: DeserializeOwned>(http: &Http, mut places: Vec<Url>) -> Result<Option<T>, Failure> {
    places.dedup();
    let mut outage = None;
    for place in places {
        match http.json(http.request(Method::GET, &place)?).await? {
            (status, Some(document)) if status.is_success() => return Ok(Some(document)),
            (status, _) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                let host = place.host_str().unwrap_or_default();
                outage =
                    Some(Failure::Unknown(format!("{host} could not give its OAuth metadata ({status}); try again")));
            }
            _ => {}
        }
    }
    outage.map_or(Ok(None), Err)
}

fn root(url: &Url) -> Url {
    url.join("/").expect("a web URL has a root")
}

fn well_known(url: &Url, name: &str) -> Url {
    let mut place = url.clone();
    place.set_path(&format!("/.well-known/{name}{}", url.path().trim_end_matches('/')));
    place.set_query(None);
    place
}

/// The scopes that a `WWW-Authenticate` header asks for.
pub fn scopes(challenge: &str) -> Option<Vec<String>> {
    parameter(challenge, "scope").map(|scopes| scopes.split_whitespace().map(str::to_owned).collect())
}

fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = challenge;
    loop {
        let (before, after) = rest.split_once('=')?;
        let (value, next) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        if before.trim_end().rsplit([' ', ',']).next().is_some_and(|key| key.eq_ignore_ascii_case(name)) {
            return Some(value.trim());
        }
        rest = next;
    }
}
