//! Web search, through SearXNG or Brave.

use std::fmt::Write;

use remit_core::{secret::Secret, transcript::clip};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::{Failure, Http};

pub const BRAVE_URL: &str = "https://api.search.brave.com/res/v1/web/search";
pub const MAX_RESULTS: usize = 20;
const MAX_BRAVE_WORDS: usize = 50;

#[derive(Clone, Debug)]
pub enum Engine {
    /// `url` is the instance's root.
    Searxng {
        url: Url,
    },
    Brave {
        url: Url,
        key: Secret,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    results: Vec<Hit>,
    /// Brave nests its results here, and leaves it out when there are none.
    web: Option<Box<Reply>>,
    unresponsive_engines: Vec<Value>,
}

#[derive(Deserialize)]
struct Hit {
    title: Option<String>,
    url: Option<String>,
    content: Option<String>,
    description: Option<String>,
}

impl Engine {
    /// At most `count` results, as text for the model. An engine that turns a search away counts as `NotSent`.
    pub async fn search(&self, http: &Http, query: &str, count: usize) -> Result<String, Failure> {
        let count = count.min(MAX_RESULTS);
        let request = match self {
            Self::Searxng { url } => {
                let mut url = url.clone();
                url.set_path(&format!("{}/search", url.path().trim_end_matches('/').trim_end_matches("/search")));
                http.request(Method::GET, &url)?.query(&[("q", query), ("format", "json")])
            }
            Self::Brave { .. } if query.split_whitespace().count() > MAX_BRAVE_WORDS => {
                return Err(Failure::NotSent(format!("a query can have at most {MAX_BRAVE_WORDS} words")));
            }
            Self::Brave { url, key } => http
                .request(Method::GET, url)?
                .query(&[("q", query), ("count", &count.to_string()), ("text_decorations", "false")])
                .header("x-subscription-token", key.expose()),
        };
        let (status, reply) = http.json::<Reply>(request).await?;
        if !status.is_success() {
            let json_is_off = status == StatusCode::FORBIDDEN && matches!(self, Self::Searxng { .. });
            let hint = if json_is_off { "; add json to search.formats in SearXNG's settings" } else { "" };
            return Err(Failure::NotSent(format!("the search engine answered {status}{hint}")));
        }
        let reply = reply.ok_or_else(|| Failure::Unknown("the search engine's answer is not its usual JSON".into()))?;
        let hits = reply.web.map_or(reply.results, |web| web.results);
        if hits.is_empty() && !reply.unresponsive_engines.is_empty() {
            let silent = reply.unresponsive_engines.len();
            return Err(Failure::Unknown(format!("nothing was found, but {silent} of SearXNG's engines failed")));
        }
        let line = |text: Option<String>, max| {
            clip(&text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "), max)
        };
        let mut text = String::new();
        for (hit, place) in hits.into_iter().zip(1..=count) {
            let (title, url) = (line(hit.title, 300), line(hit.url, 2048));
            let content = line(hit.content.or(hit.description), 1000);
            writeln!(text, "{place}. {title}\n   {url}\n   {content}").expect("a string takes any text");
        }
        Ok(if text.is_empty() { "Nothing was found.".to_owned() } else { text })
    }
}
