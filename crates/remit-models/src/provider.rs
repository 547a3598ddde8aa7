//! Where a provider is, its key, and the connections to it.

use std::{
    net::IpAddr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use remit_core::{Code, Error, Result, model::Dialect};
use reqwest::{
    Client, RequestBuilder, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
    redirect,
};

use crate::config::ProviderConfig;

pub const OLLAMA: &str = "ollama";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A model that hides its reasoning sends nothing while it reasons.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// A local server may have to load the model, finish other calls and read the prompt on a CPU.
const PATIENT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// Shorter than the minute after which load balancers commonly drop a connection.
const KEEP_ALIVE: Duration = Duration::from_secs(50);

pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct BuiltIn {
    pub name: &'static str,
    dialect: Dialect,
    base_url: &'static str,
    url_env: Option<&'static str>,
    key_env: Option<&'static str>,
    pub default_model: Option<&'static str>,
}

pub const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        dialect: Dialect::Anthropic,
        base_url: "https://api.anthropic.com",
        url_env: Some("ANTHROPIC_BASE_URL"),
        key_env: Some("ANTHROPIC_API_KEY"),
        default_model: Some("anthropic/claude-sonnet-5-6"),
    },
    BuiltIn {
        name: "openai",
        dialect: Dialect::OpenaiResponses,
        base_url: "https://api.openai.com/v1",
        url_env: Some("OPENAI_BASE_URL"),
        key_env: Some("OPENAI_API_KEY"),
        default_model: Some("openai/gpt-6.2-sol"),
    },
    BuiltIn {
        name: "google",
        dialect: Dialect::OpenaiChat,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        url_env: None,
        key_env: Some("GEMINI_API_KEY"),
        default_model: Some("google/gemini-4-hydrogen"),
    },
    BuiltIn {
        name: "openrouter",
        dialect: Dialect::OpenaiChat,
        base_url: "https://openrouter.ai/api/v1",
        url_env: None,
        key_env: Some("OPENROUTER_API_KEY"),
        default_model: Some("openrouter/anthropic/claude-sonnet-5.6"),
    },
    BuiltIn {
        name: OLLAMA,
        dialect: Dialect::OpenaiChat,
        base_url: "http://127.0.0.1:11434/v1",
        url_env: Some("OLLAMA_HOST"),
        key_env: None,
        default_model: None,
    },
];

pub struct Provider {
    pub name: String,
    pub dialect: Dialect,
    /// A bad variable is the problem of only those who use its provider.
    base_url: Result<Url>,
    key_env: Option<String>,
    key: Option<String>,
    pub idle_timeout: Duration,
    reuses_connections: AtomicBool,
    /// One that does not reuse connections, and one that does.
    clients: [OnceLock<Result<Client>>; 2],
}

impl Provider {
    pub fn new(name: &str, config: &ProviderConfig, env: Env) -> Result<Self> {
        let field = |key: &str| format!("providers.{name}.{key}");
        let env = |variable: &str| Some(env(variable)?.trim().to_owned()).filter(|value| !value.is_empty());
        let built_in = BUILT_IN.iter().find(|known| known.name == name);
        if name.is_empty() || name.contains('/') {
            return Err(Error::invalid("providers", format!("{name:?} must be a name without a slash")));
        }
        let dialect = config.dialect.or(built_in.map(|known| known.dialect));
        let dialect = dialect
            .ok_or_else(|| Error::invalid(&field("dialect"), "give one of anthropic, openai-responses, openai-chat"))?;
        let base_url = match (&config.base_url, built_in) {
            (Some(url), _) => Ok(parse_url(&field("base_url"), url)?),
            (None, None) => return Err(Error::invalid(&field("base_url"), "is required")),
            (None, Some(known)) => match known.url_env.and_then(|variable| Some((variable, env(variable)?))) {
                Some((variable, host)) if name == OLLAMA => parse_url(variable, &ollama_url(&host)),
                Some((variable, url)) => parse_url(variable, &url),
                None => parse_url(name, known.base_url),
            },
        };
        let key_env = config.api_key_env.as_deref().or(built_in.and_then(|known| known.key_env));
        if key_env.is_some_and(|name| name.is_empty() || name.contains(|c: char| !c.is_alphanumeric() && c != '_')) {
            return Err(Error::invalid(&field("api_key_env"), "must be the name of a variable, not the key itself"));
        }
        let idle_timeout = match config.idle_timeout_ms {
            Some(0) => return Err(Error::invalid(&field("idle_timeout_ms"), "must be above 0")),
            Some(ms) => Duration::from_millis(ms),
            None if name == OLLAMA || base_url.as_ref().is_ok_and(is_loopback) => PATIENT_TIMEOUT,
            None => IDLE_TIMEOUT,
        };
        let (key, key_env) = (key_env.and_then(env), key_env.map(str::to_owned));
        Ok(Self {
            name: name.to_owned(),
            dialect,
            base_url,
            key_env,
            key,
            idle_timeout,
            reuses_connections: true.into(),
            clients: Default::default(),
        })
    }

    /// Whether a call can be sent.
    pub fn check(&self) -> Result<()> {
        self.base_url()?;
        let problem = match (&self.key_env, &self.key) {
            (Some(variable), None) => format!("provider {} needs a key: set {variable}", self.name),
            (Some(variable), Some(key)) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                format!("{variable} holds a character that no key has")
            }
            _ => return Ok(()),
        };
        Err(invalid_model(problem))
    }

    pub fn base_url(&self) -> Result<&Url> {
        self.base_url.as_ref().map_err(Error::clone)
    }

    pub fn host(&self) -> &str {
        self.base_url.as_ref().ok().and_then(Url::host_str).unwrap_or_default()
    }

    /// The server's address for messages, without any password in the URL.
    pub fn origin(&self) -> String {
        self.base_url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    pub fn key_env(&self) -> Option<&str> {
        self.key_env.as_deref()
    }

    /// Servers quote a key that they refuse.
    pub fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"))
    }

    /// Where to cut a stream. Some versions of Ollama ignore the output limit, and each event carries a token or more.
    pub fn most_events(&self, max_output: u32) -> usize {
        if self.name == OLLAMA { max_output as usize + 8 } else { usize::MAX }
    }

    pub fn stop_reusing_connections(&self) {
        self.reuses_connections.store(false, Relaxed);
    }

    /// A request for a completion.
    pub fn completion(&self) -> Result<RequestBuilder> {
        self.completion_in(self.dialect)
    }

    /// A server that speaks one of OpenAI's dialects often speaks both.
    pub fn completion_in(&self, dialect: Dialect) -> Result<RequestBuilder> {
        let path = match dialect {
            Dialect::Anthropic => "/v1/messages",
            Dialect::OpenaiResponses => "/v1/responses",
            Dialect::OpenaiChat => "/v1/chat/completions",
        };
        let base = self.base_url()?.path().trim_end_matches('/');
        // Anthropic's SDK adds `/v1` itself, and OpenAI's takes it as part of the base.
        let path = if self.dialect == Dialect::Anthropic && !base.ends_with("/v1") { path } else { &path[3..] };
        self.request(reqwest::Method::POST, &format!("{base}{path}"))
    }

    /// A request for an absolute `path` on the provider's server, with its key.
    pub fn request(&self, method: reqwest::Method, path: &str) -> Result<RequestBuilder> {
        self.check()?;
        let mut url = self.base_url()?.clone();
        url.set_path(path);
        let reuse = self.reuses_connections.load(Relaxed);
        let client =
            self.clients[usize::from(reuse)].get_or_init(|| connect(&url, reuse)).as_ref().map_err(Error::clone)?;
        let mut request = client.request(method, url).header(CONTENT_TYPE, "application/json");
        if self.dialect == Dialect::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = &self.key {
            let (name, value) = match self.dialect {
                Dialect::Anthropic => ("x-api-key", key.clone()),
                _ => (AUTHORIZATION.as_str(), format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value).map_err(Error::internal)?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(request)
    }
}

fn connect(url: &Url, reuse: bool) -> Result<Client> {
    // A redirect would carry the key to another server.
    let mut builder = Client::builder()
        .user_agent(concat!("remit/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(KEEP_ALIVE)
        .pool_max_idle_per_host(if reuse { usize::MAX } else { 0 })
        .tcp_nodelay(true);
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Spares reading the system's certificates.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build().map_err(|cause| Error::internal(format!("setting up HTTPS: {}", describe(cause))))
}

fn parse_url(field: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::invalid(field, "must be an http or https URL, such as http://127.0.0.1:8080/v1"))
}

/// `OLLAMA_HOST` may lack its scheme, host or port.
fn ollama_url(host: &str) -> String {
    let host = host.trim_matches(['"', '\'']).trim_end_matches('/').trim_end_matches("/v1");
    if host.contains("://") {
        return format!("{host}/v1");
    }
    let (address, path) = host.split_at(host.find('/').unwrap_or(host.len()));
    let (name, port) = address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((address, "11434"));
    format!("http://{}:{port}{path}/v1", if name.is_empty() { "127.0.0.1" } else { name })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// The innermost cause, which is the one that says what happened.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub fn invalid_model(message: String) -> Error {
    Error::new(Code::InvalidModel, message).with("field", "model")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("0.0.0.0", "http://0.0.0.0:11434/v1"),
            (":9", "http://127.0.0.1:9/v1"),
            ("\"box:9/\"", "http://box:9/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("box/ollama", "http://box:11434/ollama/v1"),
            ("https://box/v1", "https://box/v1"),
        ] {
            assert_eq!(super::ollama_url(host), url);
        }
    }
}
