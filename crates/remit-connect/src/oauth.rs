//! OAuth 2.1 for MCP servers. Every state here is plain data, for the caller to seal and store.

mod discovery;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use remit_core::{
    digest::Digest,
    secret::{Secret, basic},
    transcript::clip,
};
use reqwest::{Method, StatusCode, header::AUTHORIZATION};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

pub use self::discovery::scopes;
use self::discovery::{Found, Server, discover};
use crate::{Failure, Http};

/// A client as an authorization server knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<Secret>,
    /// Set on first use. The secret goes to no other authorization server.
    pub issuer: Option<String>,
}

/// What authorization starts from.
pub struct Wish<'a> {
    pub mcp: &'a Url,
    /// The `WWW-Authenticate` header of the server's refusal, or nothing.
    pub challenge: &'a str,
    /// A client registered beforehand. Without one, Remit registers itself.
    pub client: Option<&'a Client>,
    /// Scopes beyond those that the server asks for.
    pub scopes: &'a [String],
}

/// Where tokens come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub client: Client,
    pub scopes: Vec<String>,
    token_endpoint: Url,
    secret_in_body: bool,
    resource: String,
}

/// An authorization that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub source: Source,
    verifier: Secret,
    redirect: Url,
    issuer_required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub source: Source,
    pub access: Secret,
    /// A little before the access token ends.
    pub renew_at: Option<Timestamp>,
    renewal: Renewal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Renewal {
    None,
    Refresh(Secret),
    ClientCredentials,
}

impl Wish<'_> {
    /// Returns the page to which a person must go. It sends them back to `redirect` with `state` and a code.
    pub async fn begin(&self, http: &Http, redirect: &Url, state: &str) -> Result<(Pending, Url), Failure> {
        let mut found = discover(http, self.mcp, self.challenge).await?;
        let server = &found.server;
        let has_pkce = server.code_challenge_methods_supported.iter().any(|method| method == "S256");
        let Some(mut page) = server.authorization_endpoint.clone().filter(|_| has_pkce) else {
            return Err(Failure::Refused("the authorization server does not offer PKCE with S256".to_owned()));
        };
        let issuer_required = server.authorization_response_iss_parameter_supported;
        let (client, method) = match self.client {
            Some(client) => (client.clone(), None),
            None => register(http, server, redirect).await?,
        };
        // Some servers give a refresh token only for this scope. Alone, it would displace their default scopes.
        let offline = "offline_access".to_owned();
        if server.scopes_supported.contains(&offline) && !(found.scopes.is_empty() && self.scopes.is_empty()) {
            found.scopes.push(offline);
        }
        let source = self.source(found, client, method)?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|cause| Failure::NotSent(format!("no randomness: {cause}")))?;
        let verifier = Secret::new(&URL_SAFE_NO_PAD.encode(random));
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &source.client.id)
            .append_pair("redirect_uri", redirect.as_str())
            .append_pair("state", state)
            .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(Digest::sha256(verifier.expose()).0))
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &source.resource)
            .extend_pairs(source.scope().map(|scope| ("scope", scope)));
        Ok((Pending { source, verifier, redirect: redirect.clone(), issuer_required }, page))
    }

    /// The client credentials grant, which needs no person.
    pub async fn as_client(&self, http: &Http) -> Result<Grant, Failure> {
        let client = self.client.filter(|client| client.secret.is_some());
        let client = client.ok_or_else(|| Failure::Refused("this grant needs a client id and secret".to_owned()))?;
        let source = self.source(discover(http, self.mcp, self.challenge).await?, client.clone(), None)?;
        source.as_client(http).await
    }

    fn source(&self, found: Found, mut client: Client, method: Option<String>) -> Result<Source, Failure> {
        let Found { server, resource, mut scopes } = found;
        if *client.issuer.get_or_insert_with(|| server.issuer.clone()) != server.issuer {
            let problem =
                "the server now names another authorization server; give the connection a client for that one";
            return Err(Failure::Refused(problem.to_owned()));
        }
        scopes.extend_from_slice(self.scopes);
        scopes.sort();
        scopes.dedup();
        let methods = method.map_or(server.token_endpoint_auth_methods_supported, |method| vec![method]);
        let offers = |method| methods.iter().any(|offered| offered == method);
        let secret_in_body = offers("client_secret_post") && !offers("client_secret_basic");
        Ok(Source { client, scopes, token_endpoint: server.token_endpoint, secret_in_body, resource })
    }
}

/// Dynamic registration (RFC 7591). Returns the client and how it must authenticate.
async fn register(http: &Http, server: &Server, redirect: &Url) -> Result<(Client, Option<String>), Failure> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
        client_secret: Option<Secret>,
        token_endpoint_auth_method: Option<String>,
    }
    let endpoint = server.registration_endpoint.as_ref().ok_or_else(|| {
        Failure::Refused(format!("register a client with the redirect URL {redirect}, and give it as oauth.client_id"))
    })?;
    let offered = |method: &&str| server.token_endpoint_auth_methods_supported.iter().any(|offered| offered == method);
    let method = ["none", "client_secret_basic", "client_secret_post"].into_iter().find(offered);
    let method = method.unwrap_or("client_secret_basic");
    let on_loopback = matches!(redirect.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"));
    let body = json!({
        "client_name": "Remit",
        "application_type": if on_loopback { "native" } else { "web" },
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    let (status, reply) = http.json::<Value>(http.request(Method::POST, endpoint)?.json(&body)).await?;
    let registered: Registered = understood("registration", status, reply)?;
    let method = registered.token_endpoint_auth_method.unwrap_or_else(|| method.to_owned());
    let secret = registered.client_secret.filter(|_| method != "none");
    Ok((Client { id: registered.client_id, secret, issuer: None }, Some(method)))
}

impl Pending {
    /// Trades the code for tokens. `issuer` is the `iss` that came back with it.
    pub async fn finish(&self, http: &Http, code: &str, issuer: Option<&str>) -> Result<Grant, Failure> {
        if (issuer.is_some() || self.issuer_required) && issuer != self.source.client.issuer.as_deref() {
            return Err(Failure::Refused("the code did not come from the authorization server that was asked".into()));
        }
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", self.verifier.expose()),
            ("redirect_uri", self.redirect.as_str()),
        ];
        self.source.ask(http, form, Renewal::None).await
    }
}

impl Grant {
    /// A new access token. The refresh token may be good for one use, so callers take turns and store the result.
    /// `Refused` means that only a person can mend the grant.
    pub async fn renew(&self, http: &Http) -> Result<Self, Failure> {
        match &self.renewal {
            Renewal::None => Err(Failure::Refused("the access token has ended and cannot be refreshed".to_owned())),
            Renewal::ClientCredentials => self.source.as_client(http).await,
            Renewal::Refresh(token) => {
                let form = vec![("grant_type", "refresh_token"), ("refresh_token", token.expose())];
                self.source.ask(http, form, self.renewal.clone()).await
            }
        }
    }
}

impl Source {
    fn scope(&self) -> Option<String> {
        Some(self.scopes.join(" ")).filter(|scope| !scope.is_empty())
    }

    async fn as_client(&self, http: &Http) -> Result<Grant, Failure> {
        let scope = self.scope();
        let form = [("grant_type", "client_credentials")].into_iter().chain(scope.as_deref().map(|it| ("scope", it)));
        self.ask(http, form.collect(), Renewal::ClientCredentials).await
    }

    /// `renewal` holds unless the answer brings a refresh token.
    async fn ask<'a>(
        &'a self,
        http: &Http,
        mut form: Vec<(&str, &'a str)>,
        renewal: Renewal,
    ) -> Result<Grant, Failure> {
        #[derive(Deserialize)]
        struct Tokens {
            access_token: Secret,
            refresh_token: Option<Secret>,
            #[serde(default)]
            expires_in: Value,
        }
        let mut request = http.request(Method::POST, &self.token_endpoint)?;
        form.push(("resource", &self.resource));
        match &self.client.secret {
            Some(secret) if !self.secret_in_body => {
                let escaped = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let header = basic(&escaped(&self.client.id), &escaped(secret.expose()));
                request = request.header(AUTHORIZATION, header.expose());
            }
            secret => {
                form.push(("client_id", &self.client.id));
                form.extend(secret.as_ref().map(|secret| ("client_secret", secret.expose())));
            }
        }
        let (status, reply) = http.json::<Value>(request.form(&form)).await?;
        let tokens: Tokens = understood("the request for a token", status, reply)?;
        tokens.access_token.check("the access token").map_err(|error| Failure::Unknown(error.message))?;
        let life = tokens.expires_in.as_i64().filter(|seconds| *seconds > 0);
        let lasts = life.map(|seconds| SignedDuration::from_secs(seconds - (seconds / 10).min(60)));
        Ok(Grant {
            source: self.clone(),
            access: tokens.access_token,
            renew_at: lasts.and_then(|lasts| Timestamp::now().checked_add(lasts).ok()),
            renewal: tokens.refresh_token.map_or(renewal, Renewal::Refresh),
        })
    }
}

/// Of an error only the code is shown, since its description may quote what was sent.
fn understood<T: serde::de::DeserializeOwned>(
    what: &str,
    status: StatusCode,
    reply: Option<Value>,
) -> Result<T, Failure> {
    let reply = reply.unwrap_or_default();
    let is_word = |code: &&str| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    match reply["error"].as_str().filter(is_word) {
        Some(code) if !passing && code != "temporarily_unavailable" => {
            Err(Failure::Refused(format!("the authorization server refused {what}: {}", clip(code, 64))))
        }
        _ => T::deserialize(reply).ok().filter(|_| status.is_success()).ok_or_else(|| {
            Failure::Unknown(format!("the authorization server gave no usable answer to {what} ({status})"))
        }),
    }
}
