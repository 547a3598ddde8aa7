//! Triggers, their fires, and deliveries.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use jiff::Timestamp;
use remit_core::{
    Error, Result,
    delivery::{Delivery, DeliveryStatus},
    input,
    page::Page,
    schedule::Preview,
    trigger::{Fire, Invoke, Rotate, Shown, Trigger, TriggerConfig},
};
use remit_runtime::DeliveryFilter;
use serde_json::{Map, Value, json};

use super::Routes;
use crate::{
    form::{self, Done, Form},
    guard::Reply,
    show::{self, Text, Time},
    visit::{May, Names, ROWS, Visit, first},
};

/// The settings that have a field of their own.
const FIELDS: [&str; 5] = ["name", "agent", "text", "schedule", "enabled"];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/triggers", get(list))
        .route("/new/trigger", get(new).post(create))
        .route("/triggers/{trigger}", get(trigger))
        .route("/triggers/{trigger}/edit", get(edit).post(update))
        .route("/triggers/{trigger}/switch", post(switch))
        .route("/triggers/{trigger}/invoke", post(invoke))
        .route("/triggers/{trigger}/rotate", post(rotate))
        .route("/triggers/{trigger}/delete", post(delete))
        .route("/deliveries/{delivery}/resend", post(resend))
}

#[derive(Template)]
#[template(path = "triggers.html")]
struct List {
    tab: Tab,
    may: May,
}

enum Tab {
    Triggers(TriggerTable),
    Deliveries(DeliveryTable),
}

#[derive(Template)]
#[template(path = "parts/triggers.html")]
pub(super) struct TriggerTable {
    pub(super) triggers: Page<Trigger>,
    names: Names,
}

#[derive(Template)]
#[template(path = "parts/deliveries.html")]
struct DeliveryTable {
    deliveries: Page<Delivery>,
    may: May,
}

impl askama::filters::HtmlSafe for TriggerTable {}
impl askama::filters::HtmlSafe for DeliveryTable {}

#[derive(Template)]
#[template(path = "trigger.html")]
struct TriggerPage {
    trigger: Trigger,
    agent: String,
    coming: Vec<Timestamp>,
    fires: Page<Fire>,
    deliveries: DeliveryTable,
    may: May,
}

#[derive(Template)]
#[template(path = "trigger_form.html")]
struct TriggerForm {
    is_new: bool,
    config: TriggerConfig,
    more: String,
    agents: Vec<String>,
}

impl TriggerTable {
    pub(super) async fn of(visit: &Visit, triggers: Page<Trigger>) -> Result<Self> {
        Ok(Self {
            names: visit.names(triggers.items.iter().map(|trigger| trigger.agent_id).collect()).await?,
            triggers,
        })
    }
}

fn standing(trigger: &Trigger) -> &'static str {
    match (trigger.deleted_at, trigger.config.enabled) {
        (Some(_), _) => "deleted",
        (None, false) => "paused",
        (None, true) => "active",
    }
}

fn attempts(delivery: &Delivery) -> String {
    show::counted(delivery.attempts.len() as u64, "attempt")
}

async fn list(visit: Visit) -> Reply {
    let (remit, who, may, paging) = (&visit.remit, &visit.who, visit.may(), visit.paging()?);
    let tab = if visit.browser.param("tab").as_deref() == Some("deliveries") {
        Tab::Deliveries(DeliveryTable {
            deliveries: remit.deliveries(who, DeliveryFilter::default(), paging).await?,
            may,
        })
    } else {
        Tab::Triggers(TriggerTable::of(&visit, remit.triggers(who, None, paging).await?).await?)
    };
    visit.page("Triggers", "Triggers", List { tab, may }).await
}

async fn trigger(visit: Visit, Path(name): Path<String>) -> Reply {
    let (remit, who, may) = (&visit.remit, &visit.who, visit.may());
    let trigger = remit.trigger(who, name).await?;
    let filter = DeliveryFilter { trigger: Some(trigger.id), ..DeliveryFilter::default() };
    let (fires, deliveries, names) = tokio::try_join!(
        remit.fires(who, trigger.id.to_string(), visit.paging()?),
        remit.deliveries(who, filter, first(10)),
        visit.names(vec![trigger.agent_id]),
    )?;
    let clock = trigger.config.schedule.clone().filter(|_| trigger.next_fire_at.is_some());
    let preview =
        clock.map(|clock| remit.preview(who, Preview { cron: clock.cron, tz: clock.tz, after: None, count: None }));
    let (title, agent) = (trigger.config.name.clone(), names.of(trigger.agent_id).to_owned());
    let coming = preview.transpose()?.map(|times| times.items).unwrap_or_default();
    let page = TriggerPage { trigger, agent, coming, fires, deliveries: DeliveryTable { deliveries, may }, may };
    visit.page("Triggers", &title, page).await
}

async fn show_form(visit: &Visit, is_new: bool, mut config: TriggerConfig) -> Reply {
    let mut more = form::without(form::fields(&config), &form::fields(&TriggerConfig::default()));
    more.retain(|key, _| !FIELDS.contains(&key.as_str()));
    // The newest are suggested, and any other can be typed.
    let agents = visit.remit.agents(&visit.who, None, first(ROWS)).await?.items;
    let agents: Vec<_> = agents.iter().map(|agent| agent.config["name"].text().to_owned()).collect();
    if config.agent.is_empty() {
        config.agent = agents.first().cloned().unwrap_or_default();
    }
    let title = if is_new { "New trigger".to_owned() } else { format!("Edit {}", config.name) };
    visit.page("Triggers", &title, TriggerForm { is_new, config, more: show::yaml(&more), agents }).await
}

fn read_form(form: &Form, enabled: bool) -> Result<TriggerConfig> {
    let mut config = form.mapping("more")?;
    if let Some(key) = FIELDS.iter().find(|key| config.contains_key(**key)) {
        return Err(Error::invalid("more", format!("{key} has a control of its own; set it there")));
    }
    let tz = form.optional("schedule.tz").unwrap_or_else(|| "UTC".to_owned());
    let schedule = form.optional("schedule.cron").map(|cron| json!({"cron": cron, "tz": tz}));
    let values = [
        json!(form.line("name")),
        json!(form.line("agent")),
        json!(form.text("text")),
        json!(schedule),
        json!(enabled),
    ];
    config.extend(FIELDS.map(str::to_owned).into_iter().zip(values));
    input::read(Value::Object(config))
}

fn reveal(done: Done, Shown { token, signing_secret, ingress_secret }: Shown) -> Reply<Done> {
    done.revealing([("Token", token), ("Signing secret", signing_secret), ("Ingress secret", ingress_secret)])
}

async fn new(visit: Visit) -> Reply {
    let agent = visit.browser.param("agent").unwrap_or_default();
    show_form(&visit, true, TriggerConfig { agent, ..TriggerConfig::default() }).await
}

async fn create(visit: Visit, form: Form) -> Reply<Done> {
    let trigger = visit.remit.create_trigger(&visit.who, read_form(&form, true)?).await?;
    reveal(Done::said("Trigger created").then(format!("/triggers/{}", trigger.id)), trigger.secrets)
}

async fn edit(visit: Visit, Path(name): Path<String>) -> Reply {
    let Trigger { agent_id, config, .. } = visit.remit.trigger(&visit.who, name).await?;
    let agent = visit.names(vec![agent_id]).await?.of(agent_id).to_owned();
    show_form(&visit, false, TriggerConfig { agent, ..config }).await
}

async fn update(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let old = visit.remit.trigger(&visit.who, name.clone()).await?.config;
    let patch = form::replacement(&old, &read_form(&form, old.enabled)?);
    let trigger = visit.remit.update_trigger(&visit.who, name, patch).await?;
    reveal(Done::said("Saved").then(format!("/triggers/{}", trigger.id)), trigger.secrets)
}

async fn switch(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let enabled: bool = form.parse("enabled")?;
    visit.remit.update_trigger(&visit.who, name, Map::from_iter([("enabled".to_owned(), json!(enabled))])).await?;
    Ok(Done::said(if enabled { "Resumed" } else { "Paused" }))
}

async fn invoke(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let invoke = Invoke { context: form.mapping("context")?, idempotency_key: None };
    Ok(Done::go(format!("/tasks/{}", visit.remit.invoke(&visit.who, name, invoke, None).await?.task.id)))
}

async fn rotate(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let rotate = Rotate { credential: form.parse("credential")?, value: None };
    reveal(Done::default(), visit.remit.rotate_trigger(&visit.who, name, rotate).await?)
}

async fn delete(visit: Visit, Path(name): Path<String>) -> Reply<Done> {
    visit.remit.delete_trigger(&visit.who, name).await?;
    Ok(Done::said("Trigger deleted").then("/triggers"))
}

async fn resend(visit: Visit, Path(delivery): Path<String>) -> Reply<Done> {
    visit.remit.resend(&visit.who, delivery.parse()?).await?;
    Ok(Done::said("Sending it again"))
}
