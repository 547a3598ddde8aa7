//! A GitHub Enterprise Server with one real git repository. It refuses what GitHub refuses: a wrong or too weak token,
//! text and annotations past the size limits, and requests while it is rate limited. Its lists come in pages.

mod git;
mod rest;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey},
};
use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::git::Repository;
use crate::{site, world::RUNTIME};

pub const REPOSITORY: &str = "Codertocat/Hello-World";
pub const APP_ID: u64 = 4242;
/// A personal token that may do all that one can.
pub const TOKEN: &str = "ghp_personal0123456789";

/// A request to the API, with its path below `/api/v3`.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    pub body: Value,
    pub status: u16,
}

#[derive(Default)]
pub struct State {
    pub calls: Vec<Call>,
    pub comments: Vec<Value>,
    pub checks: Vec<Value>,
    pub statuses: Vec<Value>,
    pub pulls: Vec<Value>,
    /// Installation tokens, with their permissions.
    pub tokens: HashMap<String, Value>,
    /// Until then, every request is refused as over the rate limit.
    pub limited_until: Option<Timestamp>,
    /// The next request with annotations is carried out, and then answered with a 502.
    pub drops_an_answer: bool,
    pub git_is_down: bool,
}

pub struct Github {
    pub url: String,
    /// The App's key in PKCS#1, as GitHub hands it out.
    pub private_key: String,
    /// The same in PKCS#8.
    pub converted_key: String,
    pub repository: Repository,
    state: Arc<Mutex<State>>,
}

struct Site {
    url: String,
    public_key: Vec<u8>,
    repository: Repository,
    state: Arc<Mutex<State>>,
}

/// Whom a request's credential speaks for.
enum Who {
    Person,
    App,
    Installation(Value),
}

impl Github {
    /// `folder` becomes the repository.
    pub fn start(folder: &Path) -> Self {
        let key = KeyPair::generate(KeySize::Rsa2048).expect("a key");
        let pem = |label: &str, der: &[u8]| {
            format!("-----BEGIN {label}-----\r\n{}\r\n-----END {label}-----\r\n", BASE64_STANDARD.encode(der))
        };
        // PKCS#8 is a header of 26 bytes and then the key in PKCS#1.
        let pkcs8 = key.as_der().expect("a key");
        let (private_key, converted_key) =
            (pem("RSA PRIVATE KEY", &pkcs8.as_ref()[26..]), pem("PRIVATE KEY", pkcs8.as_ref()));
        let (repository, state) = (Repository::create(folder), Arc::<Mutex<State>>::default());
        let url = RUNTIME.block_on(site::serve(|url| {
            let public_key = key.public_key().as_ref().to_vec();
            let site = Arc::new(Site {
                url: url.to_owned(),
                public_key,
                repository: repository.clone(),
                state: state.clone(),
            });
            let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
                tokio::task::spawn_blocking(move || site.answer(&method, &uri, &headers, &body))
                    .await
                    .expect("no panic")
            };
            Router::new().fallback(serve).layer(DefaultBodyLimit::max(100 << 20))
        }));
        Self { url, private_key, converted_key, repository, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic")
    }
}

impl Site {
    fn who(&self, state: &State, headers: &HeaderMap) -> Option<Who> {
        let token = match headers.get("authorization")?.to_str().ok()?.split_once(' ')? {
            ("Basic", pair) => {
                String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?.split_once(':')?.1.to_owned()
            }
            (_, token) => token.to_owned(),
        };
        if token == TOKEN {
            return Some(Who::Person);
        }
        if let Some(permissions) = state.tokens.get(&token) {
            return Some(Who::Installation(permissions.clone()));
        }
        let (message, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(message.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(message.split_once('.')?.1).ok()?).ok()?;
        let now = Timestamp::now().as_second();
        let timely = claims["iat"].as_i64()? <= now && (now..=now + 600).contains(&claims["exp"].as_i64()?);
        (timely && claims["iss"].as_str()?.parse() == Ok(APP_ID)).then_some(Who::App)
    }

    fn answer(&self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Response {
        let mut state = self.state.lock().expect("no panic");
        let who = self.who(&state, headers);
        let Some(path) = uri.path().strip_prefix("/api/v3") else {
            return match uri.path().replacen(".git/", "/", 1).strip_prefix(&format!("/{REPOSITORY}")) {
                _ if state.git_is_down => StatusCode::BAD_GATEWAY.into_response(),
                Some(path) if who.is_some_and(|who| who.may("contents", false)) => {
                    self.repository.serve(path, headers, body)
                }
                _ => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response(),
            };
        };
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let body = serde_json::from_slice(body).unwrap_or_default();
        let mut call = Call { method: method.to_string(), path: path.to_owned(), query, body, status: 0 };
        let response = match (who, state.limited_until.filter(|until| *until > Timestamp::now())) {
            _ if !headers.contains_key("user-agent") => refuse(403, "A User-Agent header is required"),
            (None, _) => refuse(401, "Bad credentials"),
            (_, Some(until)) => {
                let reset = (until.as_second() + 1).to_string();
                let limit = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)];
                (limit, refuse(403, "API rate limit exceeded")).into_response()
            }
            (Some(who), None) => self.rest(&mut state, &who, &call).unwrap_or_else(|(status, why)| refuse(status, why)),
        };
        call.status = response.status().as_u16();
        state.calls.push(call);
        response
    }
}

impl Who {
    fn may(&self, permission: &str, writes: bool) -> bool {
        match self {
            Self::Person => permission != "checks" || !writes,
            Self::App => false,
            Self::Installation(has) => {
                permission == "metadata" || has[permission] == "write" || (has[permission] == "read" && !writes)
            }
        }
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).expect("a status"), axum::Json(body)).into_response()
}

fn refuse(status: u16, message: &str) -> Response {
    reply(status, json!({"message": message}))
}
