//! The home page: everything that waits for a person.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use futures_util::future::try_join_all;
use remit_core::{
    Code, Result,
    agent::Agent,
    approval::{Approval, ApprovalStatus, BUDGET_TOOL, Decide, Decision, NETWORK_TOOL},
    id::TaskId,
    task::{Status, Task},
};
use remit_runtime::{ApprovalFilter, TaskFilter};
use serde_json::Value;

use super::{Routes, agents::TaskTable};
use crate::{
    chart::Meter,
    diff::Diff,
    form::{Done, Form},
    guard::Reply,
    show::{self, Money, Text, Time},
    visit::{May, Names, ROWS, Visit, first},
};

const RECENT: u32 = 8;

pub(super) fn routes() -> Routes {
    Routes::new().route("/", get(inbox)).route("/approvals/{approval}", post(decide))
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    approvals: Vec<ApprovalCard>,
    questions: Vec<QuestionCard>,
    brakes: Vec<BrakeCard>,
    recent: TaskTable,
    has_agents: bool,
    may: May,
}

#[derive(Template)]
#[template(path = "parts/approval.html")]
pub(super) struct ApprovalCard {
    approval: Approval,
    agent: String,
    /// What the task was asked to do, unless the page already says.
    task: Option<String>,
    input: Value,
    may: May,
}

#[derive(Template)]
#[template(path = "parts/question.html")]
pub(super) struct QuestionCard {
    pub(super) task: Task,
    pub(super) agent: String,
    pub(super) names_task: bool,
    pub(super) may: May,
}

/// The braked tasks of one agent, since one cap holds them all.
#[derive(Template)]
#[template(path = "parts/brake.html")]
pub(super) struct BrakeCard {
    pub(super) agent: Agent,
    pub(super) tasks: Vec<Task>,
    pub(super) may: May,
}

impl askama::filters::HtmlSafe for ApprovalCard {}
impl askama::filters::HtmlSafe for QuestionCard {}
impl askama::filters::HtmlSafe for BrakeCard {}

impl ApprovalCard {
    /// The pending approvals of one task or of all. The oldest is first, so that a new one moves no button.
    pub(super) async fn pending(visit: &Visit, task: Option<TaskId>) -> Result<Vec<Self>> {
        let filter = ApprovalFilter { status: Some(ApprovalStatus::Pending), task, agent: None, oldest_first: true };
        let approvals = visit.remit.approvals(&visit.who, filter, first(ROWS)).await?.items;
        let names = &visit.names(approvals.iter().map(|approval| approval.agent_id).collect()).await?;
        let card = async |mut approval: Approval| {
            let task = match task {
                Some(_) => None,
                None => Some(visit.remit.task(&visit.who, approval.task_id).await?.text.brief(140)),
            };
            let (agent, input) = (names.of(approval.agent_id).to_owned(), approval.input.take().unwrap_or_default());
            Ok(Self { approval, agent, task, input, may: visit.may() })
        };
        let cards: Vec<_> = approvals.into_iter().map(card).collect();
        try_join_all(cards).await
    }

    fn is_for_money(&self) -> bool {
        self.approval.tool.as_str() == BUDGET_TOOL
    }

    fn wish(&self) -> String {
        match self.approval.tool.as_str() {
            "Bash" => "run a command".to_owned(),
            "Edit" => "edit a file".to_owned(),
            "Write" => "write a file".to_owned(),
            "Read" => "read a file".to_owned(),
            NETWORK_TOOL => "reach a host".to_owned(),
            BUDGET_TOOL => format!("spend {} past its cap", show::micros(&self.input["extra_micro_usd"]).usd()),
            tool => format!("call {tool}"),
        }
    }

    /// The whole command in pieces, each with whether it is a part that asks.
    fn command(&self) -> Option<Vec<(&str, bool)>> {
        let command = self.input["command"].as_str().filter(|_| self.approval.tool.as_str() == "Bash")?;
        let mut spans: Vec<_> = self.approval.asks.iter().filter_map(|ask| ask.span).collect();
        spans.sort();
        let (mut pieces, mut done) = (Vec::new(), 0);
        for [start, end] in spans {
            let start = start.max(done);
            if let (Some(before), Some(asking)) = (command.get(done..start), command.get(start..end)) {
                pieces.extend([(before, false), (asking, true)]);
                done = end;
            }
        }
        pieces.push((&command[done..], false));
        Some(pieces)
    }

    /// What a command's input holds beside the command.
    fn options(&self) -> Vec<String> {
        let fields = self.input.as_object().into_iter().flatten();
        fields.filter(|(key, _)| *key != "command").map(|(key, value)| format!("{key}: {value}")).collect()
    }

    fn diff(&self) -> Option<Diff> {
        Some(Diff::read(self.input["file_path"].text(), self.approval.diff.as_ref()?, usize::MAX))
    }
}

impl BrakeCard {
    fn lacks_credit(&self) -> bool {
        self.tasks.iter().all(|task| task.error.text().starts_with(Code::InsufficientCredits.as_str()))
    }

    /// Room for one more task at its ceiling, or double the cap if that is more, in whole dollars.
    fn suggestion(&self) -> String {
        let (cap, ceiling) = (self.agent.period_cap_micro_usd, &self.agent.config["budget"]["max_task_micro_usd"]);
        ((cap + cap.max(show::micros(ceiling))).0 as u64).div_ceil(1_000_000).to_string()
    }
}

async fn inbox(visit: Visit) -> Reply {
    let (remit, who, may) = (&visit.remit, &visit.who, visit.may());
    let (approvals, asking, braked, recent, agents) = tokio::try_join!(
        ApprovalCard::pending(&visit, None),
        remit.questions(who, ROWS),
        remit.tasks(who, TaskFilter { status: Some(Status::Braked), ..TaskFilter::default() }, first(ROWS)),
        remit.tasks(who, TaskFilter::default(), first(RECENT)),
        remit.agents(who, None, first(1)),
    )?;
    let names: Names = visit.names(asking.iter().map(|task| task.agent_id).collect()).await?;
    let question = |task: Task| QuestionCard { agent: names.of(task.agent_id).to_owned(), task, names_task: true, may };
    let mut brakes: Vec<BrakeCard> = Vec::new();
    for task in braked.items.into_iter().rev().filter(|task| task.parent_id.is_none()) {
        match brakes.iter_mut().find(|brake| brake.agent.id == task.agent_id) {
            Some(brake) => brake.tasks.push(task),
            None => {
                let agent = remit.agent(who, task.agent_id.to_string()).await?;
                brakes.push(BrakeCard { agent, tasks: vec![task], may });
            }
        }
    }
    let page = Inbox {
        approvals,
        questions: asking.into_iter().map(question).collect(),
        brakes,
        recent: TaskTable::across_agents(&visit, recent.items).await?,
        has_agents: !agents.items.is_empty(),
        may,
    };
    visit.page("Inbox", "Inbox", page).await
}

async fn decide(visit: Visit, Path(approval): Path<String>, form: Form) -> Reply<Done> {
    let decision = form.parse("decision")?;
    visit.remit.decide(&visit.who, approval.parse()?, Decide { decision, note: form.optional("note") }).await?;
    Ok(Done::said(if decision == Decision::Deny { "Denied" } else { "Approved" }))
}
