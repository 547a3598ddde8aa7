//! What a document refers to, and which of an agent's tools could never run with nobody watching.

use anyhow::Result;
use remit_core::{
    Error,
    agent::AgentConfig,
    input,
    policy::{Autonomy, Facts, Policy},
    publication::PolicyVersion,
    tool::{Effect, Runner, Tool},
    verdict::Verdict,
};
use serde_json::{Value, json};

use super::{
    files::{Document, Wanted},
    latest_revision,
};
use crate::client::{Client, segment};

/// Fails if the document names a policy or an agent that will not exist. Otherwise returns its warnings.
pub(super) async fn review(client: &Client, all: &[Document], wanted: &Wanted) -> Result<Vec<String>> {
    let trigger = match wanted {
        Wanted::Policy { .. } => return Ok(Vec::new()),
        Wanted::Agent(agent) => return policy(client, all, &agent.policy).await.map(|_| Vec::new()),
        Wanted::Trigger(trigger) => trigger,
    };
    let agent = agent(client, all, &trigger.agent).await?;
    if !trigger.autonomous {
        return Ok(Vec::new());
    }
    let policy = policy(client, all, &agent.policy).await?;
    let start = format!("the trigger {} is autonomous, so the policy {}", trigger.name, agent.policy);
    if policy.autonomous == Autonomy::Refuse {
        return Ok(vec![format!("{start} will refuse its tasks")]);
    }
    let facts = Facts { autonomous: true, metadata: Some(&trigger.metadata), links: &[] };
    let mut tools = attached(client, &agent).await?;
    tools.retain(|tool| {
        let judgement = policy.judge_frozen(tool, &json!({}), &facts);
        (judgement.original, judgement.verdict) == (Verdict::Approve, Verdict::Deny)
    });
    Ok(tools
        .iter()
        .map(|Tool { name, .. }| {
            format!("{start} will deny {name} where it would have asked. Add a rule that allows it")
        })
        .collect())
}

async fn policy(client: &Client, all: &[Document], wanted: &str) -> Result<Policy> {
    let given = all.iter().find_map(|document| match &document.wanted {
        Wanted::Policy { name, yaml } if name == wanted => Some(yaml.clone()),
        _ => None,
    });
    let yaml = match given {
        Some(yaml) => Some(yaml),
        None => client.find::<PolicyVersion>(&format!("/v1/policies/{wanted}")).await?.map(|published| published.yaml),
    };
    Ok(Policy::parse(
        &yaml.ok_or_else(|| Error::invalid("policy", format!("there is no policy {wanted:?}; apply its file too")))?,
    )?)
}

async fn agent(client: &Client, all: &[Document], wanted: &str) -> Result<AgentConfig> {
    for document in all {
        if let Wanted::Agent(agent) = &document.wanted
            && agent.name == wanted
        {
            return Ok(AgentConfig::clone(agent));
        }
    }
    let found = client.find(&format!("/v1/agents/{}", segment(wanted))).await?;
    let found =
        found.ok_or_else(|| Error::invalid("agent", format!("there is no agent {wanted:?}; apply its file too")))?;
    let mut fields = latest_revision(client, &found).await?;
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|field, _| !["revision", "author", "created_at"].contains(&field.as_str()));
    }
    Ok(input::read(fields)?)
}

/// The tools that someone has gone out of their way to give the agent.
async fn attached(client: &Client, agent: &AgentConfig) -> Result<Vec<Tool>> {
    let flags =
        [("web_search", agent.tools.web_search), ("browser", agent.tools.browser), ("storage", agent.tools.storage)];
    let built_in = flags
        .into_iter()
        .chain([("send_task", !agent.send_to.is_empty()), ("delegate", !agent.delegate_models.is_empty())]);
    let mut tools: Vec<_> = built_in.filter(|(_, on)| *on).map(|(name, _)| name.to_owned()).collect();
    tools.extend(agent.client_tools.iter().map(|tool| tool.name.clone()));
    let names = |server: &Value| -> Vec<String> {
        server["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| Some(tool["name"].as_str()?.to_owned()))
            .collect()
    };
    for need in &agent.connections {
        let connection: Value =
            client.find(&format!("/v1/connections/{}", segment(&need.name))).await?.unwrap_or_default();
        tools.extend(
            need.tools
                .clone()
                .unwrap_or_else(|| names(&connection))
                .iter()
                .map(|tool| format!("mcp__{}__{tool}", need.name)),
        );
        tools.extend((connection["kind"] == "github").then(|| "open_pull_request".to_owned()));
    }
    let named = |name: String| Tool::new(&name, Effect::Write, "", Value::Null);
    let mut tools: Vec<_> = tools.into_iter().map(named).collect();
    for pin in &agent.capabilities {
        let bundle: Value =
            client.find(&format!("/v1/capabilities/{}", segment(&pin.to_string()))).await?.unwrap_or_default();
        for server in bundle["servers"].as_array().into_iter().flatten() {
            tools.extend(
                names(server)
                    .iter()
                    .map(|tool| format!("mcp__{}__{tool}", server["name"].as_str().unwrap_or_default()))
                    .map(|name| named(name).run_by(Runner::Bundle)),
            );
        }
    }
    Ok(tools)
}
