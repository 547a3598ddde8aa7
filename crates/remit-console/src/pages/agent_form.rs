//! Creating and editing an agent. The common settings have fields, and the rest are YAML.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use remit_core::{
    Error, Micros, Result,
    agent::{AgentConfig, Revision},
    budget::Period,
    input,
    page::Paging,
};
use serde_json::{Map, Value, json};

use super::Routes;
use crate::{
    form::{self, Done, Form},
    guard::Reply,
    show::{self, Text},
    visit::{Visit, first},
};

/// The settings that have a field of their own.
const FIELDS: [&str; 4] = ["name", "model", "instructions", "policy"];
const BUDGET_FIELDS: [&str; 4] = ["cap_micro_usd", "period", "max_task_micro_usd", "hard"];
const TOOLS: [(&str, &str); 3] = [("web_search", "Web search"), ("browser", "Browser"), ("storage", "Storage")];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/new/agent", get(new).post(create))
        .route("/agents/{agent}/edit", get(edit).post(update))
        .route("/agents/{agent}/cap", post(raise_cap))
}

#[derive(Template)]
#[template(path = "agent_form.html")]
struct AgentForm {
    /// None for a new agent.
    revision: Option<u32>,
    config: AgentConfig,
    more: String,
    /// Those that have their key.
    models: Vec<String>,
    policies: Vec<String>,
}

impl AgentForm {
    fn has_tool(&self, tool: &str) -> bool {
        json!(self.config.tools)[tool] == true
    }
}

/// An amount as it is typed.
pub(super) fn dollars(amount: Micros) -> String {
    amount.to_string().replace('$', "")
}

fn blank() -> Result<AgentConfig> {
    let budget = json!({"cap_micro_usd": 50_000_000, "period": "month", "max_task_micro_usd": 2_000_000});
    input::read(json!({"name": "", "model": "", "budget": budget}))
}

/// The budget, and whatever else differs from its default.
pub(super) fn settings(config: &AgentConfig) -> Result<Map<String, Value>> {
    let mut defaults = form::fields(&blank()?);
    defaults.remove("budget");
    Ok(form::without(form::fields(config), &defaults))
}

async fn show_form(visit: &Visit, revision: Option<u32>, config: AgentConfig) -> Reply {
    let mut more = settings(&config)?;
    more.retain(|key, value| {
        if let Value::Object(inner) = value {
            inner.retain(|field, _| match key.as_str() {
                "budget" => !BUDGET_FIELDS.contains(&field.as_str()),
                "tools" => TOOLS.iter().all(|(tool, _)| tool != field),
                _ => true,
            });
            return !inner.is_empty();
        }
        !FIELDS.contains(&key.as_str())
    });
    let models = visit.remit.models(&visit.who, first(Paging::MAX))?.items;
    let policies = visit.remit.policies(&visit.who, first(Paging::MAX)).await?.items;
    let title = if revision.is_some() { format!("Edit {}", config.name) } else { "New agent".to_owned() };
    let page = AgentForm {
        revision,
        config,
        more: show::yaml(&more),
        models: models.into_iter().filter(|model| model.key_set).map(|model| model.id).collect(),
        policies: policies.into_iter().map(|policy| policy.name).collect(),
    };
    visit.page("Agents", &title, page).await
}

fn read_form(form: &Form) -> Result<AgentConfig> {
    let mut typed = vec![
        ("", "name", json!(form.line("name"))),
        ("", "model", json!(form.line("model"))),
        ("", "policy", json!(form.line("policy"))),
        ("", "instructions", json!(form.text("instructions"))),
        ("budget", "cap_micro_usd", json!(form.parse::<Micros>("budget.cap_micro_usd")?)),
        ("budget", "max_task_micro_usd", json!(form.parse::<Micros>("budget.max_task_micro_usd")?)),
        ("budget", "period", json!(form.line("budget.period"))),
        ("budget", "hard", json!(!form.ticked("soft"))),
    ];
    typed.extend(TOOLS.map(|(tool, _)| ("tools", tool, json!(form.ticked(tool)))));
    let mut config = form.mapping("more")?;
    for (group, key, value) in typed {
        let fields = match group {
            "" => Some(&mut config),
            _ => config.entry(group).or_insert_with(|| json!({})).as_object_mut(),
        };
        let fields = fields.ok_or_else(|| Error::invalid("more", format!("{group} must be a mapping")))?;
        if fields.insert(key.to_owned(), value).is_some() {
            return Err(Error::invalid("more", format!("{key} has a field of its own above; set it there")));
        }
    }
    input::read(Value::Object(config))
}

async fn latest(visit: &Visit, agent: String) -> Result<Revision> {
    let agent = visit.remit.agent(&visit.who, agent).await?;
    let paging = Paging { limit: 1, after: Some((agent.revision - 1).to_string()) };
    let mut page = visit.remit.revisions(&visit.who, agent.id.to_string(), paging).await?;
    page.items.pop().ok_or_else(|| Error::not_found("revision", agent.revision))
}

async fn new(visit: Visit) -> Reply {
    show_form(&visit, None, AgentConfig { model: visit.remit.default_model().unwrap_or_default(), ..blank()? }).await
}

async fn create(visit: Visit, form: Form) -> Reply<Done> {
    let agent = visit.remit.create_agent(&visit.who, read_form(&form)?).await?;
    let done = Done::said("Agent created").then(format!("/agents/{}", agent.config["name"].text()));
    done.revealing([("Signing secret for its deliveries", agent.signing_secret)])
}

async fn edit(visit: Visit, Path(agent): Path<String>) -> Reply {
    let Revision { revision, config, .. } = latest(&visit, agent).await?;
    show_form(&visit, Some(revision), config).await
}

async fn update(visit: Visit, Path(agent): Path<String>, form: Form) -> Reply<Done> {
    let (old, config) = (latest(&visit, agent.clone()).await?, read_form(&form)?);
    if old.revision != form.parse::<u32>("revision")? {
        let message = format!("{} saved revision {} after you began. Reload to edit that", old.author.0, old.revision);
        return Err(Error::conflict(message).into());
    }
    let agent = visit.remit.update_agent(&visit.who, agent, form::replacement(&old.config, &config)).await?;
    let said = if agent.revision == old.revision {
        "Nothing changed".to_owned()
    } else {
        format!("Saved as revision {}", agent.revision)
    };
    let done = Done::said(said).then(format!("/agents/{}", config.name));
    done.revealing([("Signing secret for its deliveries", agent.signing_secret)])
}

async fn raise_cap(visit: Visit, Path(agent): Path<String>, form: Form) -> Reply<Done> {
    let mut budget = latest(&visit, agent.clone()).await?.config.budget;
    budget.cap_micro_usd = form.parse("budget.cap_micro_usd")?;
    visit.remit.update_agent(&visit.who, agent, form::fields(&json!({"budget": budget}))).await?;
    Ok(Done::said(format!("The cap is now {}", budget.cap_micro_usd)))
}
