//! Policies: editing, trying and publishing a draft, and the history.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use remit_core::{
    Error, Result, input,
    page::{Page, Paging},
    publication::{Check, Checked, NewPolicy, PolicyVersion, Replay, Replayed, Revert},
};
use serde_json::{Value, json};

use super::Routes;
use crate::{
    diff::Diff,
    form::{Done, Form},
    guard::Reply,
    show::{self, Text, Time},
    visit::{May, Visit},
};

const VERSIONS: u32 = 10;
const STARTER: &str = "default: approve # when no rule matches
rules: # the first match wins
  - { tools: [Read, Write, Edit], paths: ['**/.env'], verdict: deny, reason: secrets }
  - { tools: [Read, Glob, Grep, Write, Edit], paths: ['/workspace/**'], verdict: allow }
  - { tools: [Bash], commands: [git status, git diff], verdict: allow }
  - { tools: [message_user, deliver], verdict: allow }
";

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/governance", get(list))
        .route("/new/policy", get(new).post(publish))
        .route("/new/policy/check", post(check))
        .route("/new/policy/try", post(try_call))
        .route("/governance/{policy}", get(policy))
        .route("/governance/{policy}/replay", post(replay))
        .route("/governance/{policy}/revert", post(revert))
}

#[derive(Template)]
#[template(path = "policies.html")]
struct List {
    policies: Page<PolicyVersion>,
    may: May,
}

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage {
    /// None for a new policy.
    head: Option<PolicyVersion>,
    /// With it, the history is shown in place of the editor.
    history: Option<Page<(PolicyVersion, Diff)>>,
    may: May,
}

#[derive(Template)]
#[template(path = "parts/checked.html")]
struct Tried(Checked);

#[derive(Template)]
#[template(path = "parts/replayed.html")]
struct Changed(Replayed);

impl PolicyPage {
    fn draft(&self) -> &str {
        self.head.as_ref().map_or(STARTER, |head| &head.yaml)
    }

    fn base_version(&self) -> u32 {
        self.head.as_ref().map_or(0, |head| head.version)
    }
}

fn summary(policy: &PolicyVersion) -> &str {
    match (policy.version, policy.name.as_str()) {
        (0, "default") => "Reading, editing the workspace and ordinary build commands are allowed. The rest asks.",
        (0, "sandboxed") => "Everything inside the sandbox is allowed. Whatever leaves it asks.",
        (0, "read-only") => "Reading, talking and delivering are allowed.",
        _ => &policy.summary,
    }
}

async fn list(visit: Visit) -> Reply {
    let policies = visit.remit.policies(&visit.who, visit.paging()?).await?;
    visit.page("Governance", "Governance", List { policies, may: visit.may() }).await
}

async fn new(visit: Visit) -> Reply {
    visit.page("Governance", "New policy", PolicyPage { head: None, history: None, may: visit.may() }).await
}

async fn policy(visit: Visit, Path(name): Path<String>) -> Reply {
    let head = visit.remit.policy(&visit.who, name.clone(), None).await?;
    let history = match visit.browser.param("tab").as_deref() {
        Some("history") => Some(history(&visit, &head).await?),
        _ => None,
    };
    visit.page("Governance", &name, PolicyPage { head: Some(head), history, may: visit.may() }).await
}

/// The newest first, each with what it changed.
async fn history(visit: &Visit, head: &PolicyVersion) -> Result<Page<(PolicyVersion, Diff)>> {
    let newest = visit.browser.param("after").and_then(|after| after.parse().ok()).unwrap_or(head.version);
    // The version before the oldest that is shown, unless the page reaches back to the first.
    let base = Some(newest.saturating_sub(VERSIONS)).filter(|base| *base > 0);
    let paging = Paging { limit: VERSIONS + 1, after: base.map(|base| (base - 1).to_string()) };
    let (mut items, mut before) = (Vec::new(), String::new());
    for version in visit.remit.policy_versions(&visit.who, head.name.clone(), paging).await?.items {
        let diff = Diff::between("", &std::mem::replace(&mut before, version.yaml.clone()), &version.yaml);
        items.extend((Some(version.version) > base && version.version <= newest).then_some((version, diff)));
    }
    items.reverse();
    Ok(Page { items, next_cursor: base.map(|base| base.to_string()) })
}

async fn judge(visit: &Visit, form: &Form, tool: String, input: Value) -> Result<Checked> {
    let (autonomous, yaml) = (form.ticked("autonomous"), Some(form.text("yaml")));
    let check = Check { tool, input, autonomous, metadata: Default::default(), yaml };
    visit.remit.check_policy(&visit.who, String::new(), check).await
}

/// Any call will do, since a draft is read whole before it judges.
async fn check(visit: Visit, form: Form) -> Reply<Done> {
    judge(&visit, &form, "Read".to_owned(), json!({})).await?;
    Ok(Done::default())
}

async fn try_call(visit: Visit, form: Form) -> Reply<Done> {
    let (tool, typed) = (form.line("tool"), form.line("input"));
    let input = match (input::from_json::<Value>(typed.as_bytes()), tool.as_str()) {
        (Ok(input @ Value::Object(_)), _) => input,
        (_, "Bash") => json!({"command": typed}),
        (_, "Read" | "Write" | "Edit") => json!({"file_path": typed}),
        _ if typed.is_empty() => json!({}),
        _ => return Err(Error::invalid("input", "must be a JSON object for this tool").into()),
    };
    Done::show(Tried(judge(&visit, &form, tool, input).await?))
}

async fn replay(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let replay = Replay { yaml: form.text("yaml"), limit: None, after: None };
    Done::show(Changed(visit.remit.replay_policy(&visit.who, name, replay).await?))
}

fn published(version: &PolicyVersion) -> Done {
    Done::said(format!("Published version {}", version.version))
        .then(format!("/governance/{}?tab=history", version.name))
}

async fn publish(visit: Visit, form: Form) -> Reply<Done> {
    let (name, yaml, summary) = (form.line("name"), form.text("yaml"), form.line("summary"));
    let new = NewPolicy { name, yaml, summary, base_version: Some(form.parse("base_version")?) };
    if form.ticked("is_new") && visit.remit.policy(&visit.who, new.name.clone(), None).await.is_ok() {
        return Err(Error::invalid("name", "is taken; open that policy to change it").into());
    }
    Ok(published(&visit.remit.publish_policy(&visit.who, new).await?))
}

async fn revert(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    let revert =
        Revert { version: form.parse("version")?, summary: None, base_version: Some(form.parse("base_version")?) };
    Ok(published(&visit.remit.revert_policy(&visit.who, name, revert).await?))
}
