//! Ollama cuts a prompt to its context without a word, and that context is often 4,096 tokens whatever the
//! model could hold. So it is asked what it really gives the model before a task relies on it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use remit_core::{Error, Result, model::ModelSpec, transcript::clip};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    config::ModelConfig,
    provider::{Provider, describe, invalid_model},
};

pub const GOOD_CONTEXT: u32 = 32_768;
/// Room for the instructions, the tools, a few files and a reply.
const LEAST_CONTEXT: u32 = 16_384;
const REMEMBERED_FOR: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Ollama {
    probed: Mutex<HashMap<String, Probe>>,
}

#[derive(Clone, Copy)]
struct Probe {
    at: Instant,
    context: u32,
    /// The most that the model itself can hold.
    trained: Option<u32>,
    images: bool,
}

impl Ollama {
    pub async fn fit(&self, provider: &Provider, config: Option<&ModelConfig>, model: &mut ModelSpec) -> Result<()> {
        let name = model.name().to_owned();
        let known = self.probed.lock().await.get(&name).copied().filter(|probe| probe.at.elapsed() < REMEMBERED_FOR);
        let probe = match known {
            Some(probe) => probe,
            None => probe(provider, &name).await?,
        };
        let declared = config.and_then(|config| config.context);
        let needed = declared.unwrap_or(LEAST_CONTEXT);
        if probe.context < needed {
            let fix = match probe.trained {
                Some(most) if most < needed => format!("The model holds at most {most}: choose another"),
                _ => format!("Restart it with `OLLAMA_CONTEXT_LENGTH={} ollama serve`", needed.max(GOOD_CONTEXT)),
            };
            let real = probe.context;
            return Err(invalid_model(format!(
                "Ollama gives {name} a context of {real} tokens and would silently cut longer prompts, \
                 but {needed} are needed. {fix}"
            )));
        }
        self.probed.lock().await.insert(name, probe);
        model.context = declared.unwrap_or(probe.context);
        model.max_output = model.max_output.min(model.context);
        model.images = config.and_then(|config| config.images).unwrap_or(probe.images);
        Ok(())
    }
}

async fn probe(provider: &Provider, name: &str) -> Result<Probe> {
    let shown = ask(provider, Method::POST, "show", name).await?;
    let can = |what: &str| shown["capabilities"].as_array().map(|all| all.contains(&json!(what)));
    if can("tools") == Some(false) {
        return Err(invalid_model(format!("{name} cannot call tools: choose a model that Ollama lists with `tools`")));
    }
    let tokens = |value: &Value| u32::try_from(value.as_u64()?).ok();
    let mut facts = shown["model_info"].as_object().into_iter().flatten();
    let trained = facts.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, value)| tokens(value));
    // Only a loaded model shows its context, and a request without a prompt loads it.
    ask(provider, Method::POST, "generate", name).await?;
    let loaded = ask(provider, Method::GET, "ps", name).await?;
    let is_it = |model: &&Value| {
        let listed = model["name"].as_str().unwrap_or_default();
        listed.eq_ignore_ascii_case(name) || listed.eq_ignore_ascii_case(&format!("{name}:latest"))
    };
    let running = loaded["models"].as_array().and_then(|models| models.iter().find(is_it));
    let hosted = trained.filter(|_| shown["remote_host"].is_string());
    let context = running.and_then(|model| tokens(&model["context_length"])).or(hosted);
    let context =
        context.ok_or_else(|| invalid_model(format!("Ollama does not say what context it gives {name}: update it")))?;
    Ok(Probe { at: Instant::now(), context, trained, images: can("vision") == Some(true) })
}

async fn ask(provider: &Provider, method: Method, route: &str, name: &str) -> Result<Value> {
    let root = provider.base_url()?.path().trim_end_matches('/').trim_end_matches("/v1");
    let mut request = provider.request(method.clone(), &format!("{root}/api/{route}"))?.timeout(provider.idle_timeout);
    if method == Method::POST {
        request = request.json(&json!({ "model": name, "stream": false }));
    }
    let silent = |cause| {
        let (origin, cause) = (provider.origin(), describe(cause));
        Error::unavailable(format!(
            "Ollama did not answer at {origin} ({cause}): start it with `ollama serve`, or set OLLAMA_HOST"
        ))
    };
    let response = request.send().await.map_err(silent)?;
    match response.status() {
        StatusCode::NOT_FOUND => Err(invalid_model(format!("Ollama has no model {name}: run `ollama pull {name}`"))),
        status if status.is_success() => response.json().await.map_err(silent),
        status => {
            let said = provider.without_key(&response.text().await.map_err(silent)?);
            Err(Error::unavailable(format!("Ollama could not load {name} ({status}): {}", clip(&said, 500))))
        }
    }
}
