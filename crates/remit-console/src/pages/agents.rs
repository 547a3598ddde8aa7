//! The list of agents, and the tabs of one.

use std::collections::HashMap;

use askama::Template;
use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use remit_core::{
    Error, Result,
    agent::{Agent, AgentStatus, Revision},
    budget::Ceilings,
    deliverable::Deliverable,
    id::AgentId,
    page::{Page, Paging},
    task::{Mode, NewTask, Status, Task},
};
use remit_runtime::{Board, TaskFilter};

use super::{Routes, triggers::TriggerTable};
use crate::{
    chart::Meter,
    diff::Diff,
    form::{Done, Form},
    guard::Reply,
    show::{self, Money, Standing, Text, Time},
    visit::{May, Names, Visit, first},
};

/// The cards of one column of the board.
const CARDS: u32 = 6;
const REVISIONS: u32 = 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/agents", get(list))
        .route("/agents/{agent}", get(agent))
        .route("/agents/{agent}/tasks", post(send))
        .route("/agents/{agent}/delete", post(delete))
        .route("/deliverables/{deliverable}", get(download))
}

#[derive(Template)]
#[template(path = "agents.html")]
struct List {
    agents: Page<Agent>,
    boards: HashMap<AgentId, Board>,
    may: May,
}

#[derive(Template)]
#[template(path = "agent.html")]
struct AgentPage {
    agent: Agent,
    board: Board,
    tab_name: String,
    tab: Tab,
    may: May,
}

enum Tab {
    /// Each column's title, count and first cards, and the latest tasks.
    Board(Vec<(&'static str, u32, Vec<Task>)>, TaskTable),
    /// With the status that they are narrowed to, and the next cursor.
    Tasks(TaskTable, String, Option<String>),
    Schedules(TriggerTable),
    Deliverables(Page<Deliverable>),
    Revisions(Page<(Revision, Diff)>),
}

#[derive(Template)]
#[template(path = "parts/tasks.html")]
pub(super) struct TaskTable {
    pub(super) tasks: Vec<Task>,
    /// With these, each row names its agent.
    pub(super) names: Option<Names>,
}

impl askama::filters::HtmlSafe for TaskTable {}

impl TaskTable {
    pub(super) async fn across_agents(visit: &Visit, tasks: Vec<Task>) -> Result<Self> {
        Ok(Self { names: Some(visit.names(tasks.iter().map(|task| task.agent_id).collect()).await?), tasks })
    }
}

fn waiting(board: &Board) -> u32 {
    board.approval + board.needs_input + board.tool_result
}

/// `this month`.
fn period(agent: &Agent) -> String {
    match agent.config["budget"]["period"].text() {
        "total" => "in all".to_owned(),
        "day" => "today".to_owned(),
        period => format!("this {period}"),
    }
}

impl AgentPage {
    /// Each tool that the agent asks for and does not get, with the reason.
    fn withheld(&self) -> impl Iterator<Item = (&String, &str)> {
        let flags = self.agent.config["tools"].as_object().into_iter().flatten();
        // These two are on by default, and off for most agents only because they have nothing to act on.
        let chosen = flags.filter(|(tool, _)| !["delegation", "connections"].contains(&tool.as_str()));
        chosen.filter_map(|(tool, flag)| Some((tool, flag["reason"].as_str()?)))
    }
}

impl List {
    /// `2 running, 1 waiting`.
    fn work(&self, agent: &Agent) -> String {
        let Some(board) = self.boards.get(&agent.id) else { return String::new() };
        let counts = [
            (board.running, "running"),
            (board.queued, "queued"),
            (waiting(board), "waiting"),
            (board.braked, "braked"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
        parts.join(", ")
    }
}

async fn list(visit: Visit) -> Reply {
    let (remit, who) = (&visit.remit, &visit.who);
    let agents = remit.agents(who, None, visit.paging()?).await?;
    let boards = remit.boards(who, agents.items.iter().map(|agent| agent.id).collect()).await?;
    visit.page("Agents", "Agents", List { agents, boards, may: visit.may() }).await
}

async fn agent(visit: Visit, Path(agent): Path<String>) -> Reply {
    let (remit, who) = (&visit.remit, &visit.who);
    let agent = remit.agent(who, agent).await?;
    let board = remit.boards(who, vec![agent.id]).await?.remove(&agent.id).unwrap_or_default();
    let tasks =
        |status, paging| remit.tasks(who, TaskFilter { agent: Some(agent.id), status, ..Default::default() }, paging);
    let (id, tab_name) = (agent.id.to_string(), visit.browser.param("tab").unwrap_or_else(|| "board".to_owned()));
    let tab = match tab_name.as_str() {
        "board" => {
            let mut columns = Vec::new();
            for (title, status, count) in [
                ("Queued", Status::Queued, board.queued),
                ("Running", Status::Running, board.running),
                ("Waiting", Status::Waiting, waiting(&board)),
                ("Braked", Status::Braked, board.braked),
            ] {
                let cards = tasks(Some(status), first(CARDS)).await?.items;
                columns.push((title, count.max(cards.len() as u32), cards));
            }
            Tab::Board(columns, TaskTable { tasks: tasks(None, first(10)).await?.items, names: None })
        }
        "tasks" => {
            let wanted = visit.browser.param("status");
            let status = wanted.as_deref().map(str::parse).transpose().map_err(|why| Error::invalid("status", why))?;
            let page = tasks(status, visit.paging()?).await?;
            Tab::Tasks(TaskTable { tasks: page.items, names: None }, wanted.unwrap_or_default(), page.next_cursor)
        }
        "schedules" => {
            Tab::Schedules(TriggerTable::of(&visit, remit.triggers(who, Some(id), first(200)).await?).await?)
        }
        "deliverables" => Tab::Deliverables(remit.deliverables(who, id, None, visit.paging()?).await?),
        "revisions" => Tab::Revisions(revisions(&visit, &agent).await?),
        other => return Err(Error::not_found("tab", other).into()),
    };
    let mut may = visit.may();
    if agent.status == AgentStatus::Stopped {
        (may.run, may.manage) = (false, false);
    }
    let title = agent.config["name"].text().to_owned();
    visit.page("Agents", &title, AgentPage { agent, board, tab_name, tab, may }).await
}

/// The newest first, each with what it changed.
async fn revisions(visit: &Visit, agent: &Agent) -> Result<Page<(Revision, Diff)>> {
    let newest = visit.browser.param("after").and_then(|after| after.parse().ok()).unwrap_or(agent.revision);
    let base = newest.saturating_sub(REVISIONS);
    let paging = Paging { limit: newest - base.saturating_sub(1), after: Some(base.saturating_sub(1).to_string()) };
    let mut items = Vec::new();
    let mut before = String::new();
    for revision in visit.remit.revisions(&visit.who, agent.id.to_string(), paging).await?.items {
        let text = show::yaml(&super::agent_form::settings(&revision.config)?);
        let diff = Diff::between("", &std::mem::replace(&mut before, text), &before);
        items.extend((revision.revision > base).then_some((revision, diff)));
    }
    items.reverse();
    Ok(Page { items, next_cursor: (base > 0).then(|| base.to_string()) })
}

async fn send(visit: Visit, Path(agent): Path<String>, form: Form) -> Reply<Done> {
    let new = NewTask {
        text: form.text("text"),
        mode: if form.ticked("ask") { Mode::Ask } else { Mode::Act },
        autonomous: form.ticked("autonomous"),
        budget: Ceilings {
            max_task_micro_usd: form.parse_optional("budget.max_task_micro_usd")?,
            ..Ceilings::default()
        },
        ..NewTask::default()
    };
    Ok(Done::go(format!("/tasks/{}", visit.remit.send_task(&visit.who, &agent, new, None).await?.id)))
}

async fn delete(visit: Visit, Path(agent): Path<String>) -> Reply<Done> {
    visit.remit.delete_agent(&visit.who, agent).await?;
    Ok(Done::said("Agent deleted").then("/agents"))
}

async fn download(visit: Visit, Path(deliverable): Path<String>) -> Reply {
    let link = visit.remit.deliverable(&visit.who, deliverable.parse()?, "").await?.download_url;
    Ok(Redirect::to(&link.ok_or_else(|| Error::not_found("file of", deliverable))?).into_response())
}
