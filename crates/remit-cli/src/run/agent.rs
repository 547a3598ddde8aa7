//! The agent that a run belongs to.

use std::path::Path;

use anyhow::{Context, Result};
use remit_core::{Code, Error, Micros, agent::Agent, digest::Digest, policy::Policy, publication::PolicyVersion};
use serde_json::{Value, json};

use super::{Args, hosts};
use crate::{
    client::{Client, has_code, segment},
    settings::read_text,
    terminal::say,
};

const DEFAULT_CEILING: Micros = Micros(2_000_000);
/// For an agent that `--agent` creates.
const DEFAULT_MONTHLY_CAP: Micros = Micros(50_000_000);

pub(super) async fn find_or_create(client: &Client, args: &Args) -> Result<Agent> {
    let mut policy = match &args.policy {
        Some(policy) => Some(publish(client, policy).await?),
        None => None,
    };
    if !args.allow_hosts.is_empty() {
        let base = policy.as_deref().unwrap_or("default");
        let version: PolicyVersion = client.get(&format!("/v1/policies/{}", segment(base))).await?;
        let summary = format!("{base}, with more hosts allowed");
        policy = Some(publish_text(client, "hosts", hosts::allow(&version.yaml, &args.allow_hosts)?, summary).await?);
    }
    let connections: Vec<_> = args.connections.iter().map(|name| json!({"name": name})).collect();
    if let Some(name) = &args.agent
        && let Some(agent) = client.find::<Agent>(&format!("/v1/agents/{}", segment(name))).await?
    {
        let has = |name: &String| {
            agent.config["connections"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == *name))
        };
        if !args.connections.iter().all(has) {
            return Err(Error::invalid("--connection", "the agent lacks it. Add it with `remit agent update`").into());
        }
        if !args.allow_hosts.is_empty() && agent.config["policy"] != json!(policy) {
            let problem =
                format!("the agent has the policy {}. Add the host to its network.allow", agent.config["policy"]);
            return Err(Error::invalid("--allow-host", problem).into());
        }
        for (field, asked) in [("model", &args.model), ("policy", &policy)] {
            if asked.as_ref().is_some_and(|asked| agent.config[field] != **asked) {
                let problem = format!(
                    "the agent has {}. Leave the flag out, or change the agent with `remit agent update`",
                    agent.config[field]
                );
                return Err(Error::invalid(&format!("--{field}"), problem).into());
            }
        }
        return Ok(agent);
    }
    let ceiling = args.max_usd.unwrap_or(DEFAULT_CEILING);
    let mut config = json!({
        "model": model(client, args).await?,
        "policy": policy.as_deref().unwrap_or("default"),
        "connections": connections,
        // Someone is watching and can press Ctrl-C, so only money is held tight. A local model can be very slow.
        "limits": {
            "sliceWallMs": 840_000, "turnWallMs": 840_000, "toolTimeoutMs": 420_000,
            "maxToolCallsPerTurn": 32, "maxTurnsPerTask": 1000, "taskWallMs": 8 * 3_600_000,
        },
    });
    if let Some(name) = &args.agent {
        let cap = DEFAULT_MONTHLY_CAP.max(ceiling);
        (config["name"], config["budget"]) =
            (json!(name), json!({"cap_micro_usd": cap, "period": "month", "max_task_micro_usd": ceiling}));
        let agent = client.post("/v1/agents", &config).await?;
        say!("Created the agent {name}, which may spend {cap} a month.");
        return Ok(agent);
    }
    config["budget"] = json!({"cap_micro_usd": Micros::MAX, "period": "total", "max_task_micro_usd": ceiling});
    (config["memory"], config["concurrency"]) = (json!("fresh"), json!(1000));
    shared(client, config).await
}

/// Runs with the same settings share an agent that is named after them, so no run changes another's.
async fn shared(client: &Client, mut config: Value) -> Result<Agent> {
    let name = format!("run-{:.12}", Digest::of_json(&config).to_string());
    config["name"] = json!(name);
    match client.post("/v1/agents", &config).await {
        Err(error) if has_code(&error, Code::Conflict) => client.get(&format!("/v1/agents/{name}")).await,
        Err(error) if has_code(&error, Code::Forbidden) => {
            Err(error.context("a run makes an agent of its own, unless --agent names one from `remit agent list`"))
        }
        created => created,
    }
}

async fn model(client: &Client, args: &Args) -> Result<String> {
    let advice = "no model is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model ollama/NAME. `remit demo` needs none";
    let found = match (&args.model, client.remit()) {
        (Some(model), _) => Some(model.clone()),
        (None, Some(remit)) => remit.default_model(),
        (None, None) => {
            let models: Vec<remit_runtime::ModelInfo> = client.list("/v1/models", usize::MAX).await?;
            let none = || Error::new(Code::InvalidModel, "the server has no model key. Pass --model, or --agent");
            Some(models.into_iter().find(|model| model.default).ok_or_else(none)?.id)
        }
    };
    Ok(found.ok_or_else(|| Error::new(Code::InvalidModel, advice))?)
}

/// A file is published under a name made from its text. A bare word is a name, whatever files lie about.
async fn publish(client: &Client, policy: &str) -> Result<String> {
    let path = Path::new(policy);
    let is_yaml =
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
    let known = async |name: &str| client.find::<PolicyVersion>(&format!("/v1/policies/{}", segment(name))).await;
    if !is_yaml && !policy.contains('/') && (!path.is_file() || known(policy).await?.is_some()) {
        return Ok(policy.to_owned());
    }
    let yaml = read_text(path)?;
    Policy::parse(&yaml).with_context(|| policy.to_owned())?;
    publish_text(client, "file", yaml, format!("From {policy}")).await
}

async fn publish_text(client: &Client, prefix: &str, yaml: String, summary: String) -> Result<String> {
    let name = format!("{prefix}-{:.12}", Digest::sha256(&yaml).to_string());
    let known = client.find::<PolicyVersion>(&format!("/v1/policies/{name}")).await?;
    if known.is_none_or(|published| published.yaml != yaml) {
        client.post::<Value>("/v1/policies", &json!({"name": name, "yaml": yaml, "summary": summary})).await?;
    }
    Ok(name)
}
