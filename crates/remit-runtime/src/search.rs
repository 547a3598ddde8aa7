//! The operator's search engine, and the tool that uses it.

use remit_connect::{
    Addresses, Http,
    search::{BRAVE_URL, Engine, MAX_RESULTS},
    web_url,
};
use remit_core::{
    Error, Result,
    secret::Secret,
    tool::{Effect, Runner, Tool},
};
use serde::Deserialize;
use serde_json::json;

use crate::surface::object;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchConfig {
    pub(crate) engine: EngineName,
    url: Option<String>,
    api_key_env: Option<String>,
}

remit_core::keywords! {
    pub(crate) enum EngineName {
        Searxng = "searxng",
        Brave = "brave",
    }
}

pub(crate) struct Search {
    pub(crate) engine: Engine,
    /// The operator chose this host, so it may be private without opening it to users' URLs.
    pub(crate) http: Http,
}

impl Search {
    /// The inner error says why there is no search.
    pub(crate) fn new(config: Option<&SearchConfig>) -> Result<Result<Self, String>> {
        let Some(SearchConfig { engine, url, api_key_env }) = config else {
            return Ok(Err("remit.toml has no [search] engine".to_owned()));
        };
        let url = url.as_deref().or((*engine == EngineName::Brave).then_some(BRAVE_URL));
        let url = web_url("search.url", url.ok_or_else(|| Error::invalid("search.url", "is required for searxng"))?)?;
        let http = Http::new(Addresses::new(&[url.host_str().unwrap_or_default().to_owned()])?);
        let engine = match (engine, api_key_env.as_deref()) {
            (EngineName::Searxng, None) => Engine::Searxng { url },
            (EngineName::Searxng, Some(_)) => return Err(Error::invalid("search.api_key_env", "searxng takes no key")),
            (EngineName::Brave, variable) => {
                let variable = variable.unwrap_or("BRAVE_API_KEY");
                let key = Secret::new(&std::env::var(variable).unwrap_or_default());
                if key.check(variable).is_err() {
                    return Ok(Err(format!("{variable} holds no key for the search engine")));
                }
                Engine::Brave { url, key }
            }
        };
        Ok(Ok(Self { engine, http }))
    }
}

pub(crate) fn tool() -> Tool {
    let properties = json!({
        "query": {"type": "string", "minLength": 1, "maxLength": 400},
        "count": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "description": "Results; 8 by default"},
    });
    let description = "Search the web. Each result has a title, a URL and an excerpt.";
    Tool::new("web_search", Effect::Read, description, object(&["query"], properties)).run_by(Runner::Search)
}
