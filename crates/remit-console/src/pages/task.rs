//! One task: its tabs, its live stream, and what a person can do to it.

use std::{convert::Infallible, time::Duration};

use askama::Template;
use axum::{
    extract::Path,
    response::{
        IntoResponse, Sse,
        sse::{self, KeepAlive},
    },
    routing::{get, post},
};
use futures_util::{StreamExt, future::ready};
use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    event::Event,
    id::TaskId,
    input,
    page::Paging,
    spec::RunSpec,
    task::{BlockedReason, Cancel, Fork, Message, NewTask, Status, Task},
};
use remit_runtime::{LogOf, TaskFilter};
use serde_json::json;

use super::{
    Routes, download,
    inbox::{ApprovalCard, BrakeCard, QuestionCard},
};
use crate::{
    chart::{Columns, Meter},
    diff::Diff,
    form::{Done, Form},
    guard::Reply,
    show::{self, Money, Standing, Text, Time},
    timeline::{Step, Timeline},
    visit::{May, ROWS, Visit, first},
};

/// The events of one page of the timeline, the waterfall and the plot.
const STRETCH: u64 = 400;
const DIFF_LINES: usize = 3000;
/// How often a stream makes sure that its reader is still signed in.
const RECHECK: Duration = Duration::from_secs(15);

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/tasks/{task}", get(task))
        .route("/tasks/{task}/live", get(live))
        .route("/tasks/{task}/diff", get(patch))
        .route("/tasks/{task}/receipt", get(receipt).post(verify))
        .route("/tasks/{task}/reply", post(reply))
        .route("/tasks/{task}/steer", post(steer))
        .route("/tasks/{task}/cancel", post(cancel))
        .route("/tasks/{task}/fork", post(fork))
        .route("/tasks/{task}/continue", post(carry_on))
}

#[derive(Template)]
#[template(path = "task.html")]
struct TaskPage {
    task: Task,
    spec: RunSpec,
    agent: String,
    children: Vec<Task>,
    approvals: Vec<ApprovalCard>,
    question: Option<QuestionCard>,
    brake: Option<BrakeCard>,
    /// The log's length, and the positions between which the page's stretch lies.
    length: u64,
    after: u64,
    through: u64,
    tab_name: String,
    tab: Tab,
    may: May,
}

enum Tab {
    Timeline(Timeline),
    Cost(Timeline, Option<Columns>),
    /// Or why there are none to show.
    Changes(Result<Diff>),
    /// As JSON.
    Spec(String),
    /// The spec's digest and the server's key.
    Receipt(Digest, String),
}

impl TaskPage {
    fn took(&self) -> String {
        show::duration(self.task.created_at.duration_until(self.task.finished_at.unwrap_or_else(Timestamp::now)))
    }

    /// A stream passes live text on only if it has seen the turn start.
    fn watch_after(&self) -> u64 {
        match &self.tab {
            Tab::Timeline(Timeline { open_turn: Some(start), .. }) if self.through == self.length => start - 1,
            _ => self.length,
        }
    }
}

async fn task(visit: Visit, Path(task): Path<String>) -> Reply {
    let (remit, who, may, id) = (&visit.remit, &visit.who, visit.may(), task.parse()?);
    // The length is read first, so the stream brings news of anything that the rest of the page misses.
    let length = remit.log_length(who, id).await?;
    let (task, frozen, children, approvals) = tokio::try_join!(
        remit.task(who, id),
        remit.spec(who, id),
        remit.tasks(who, TaskFilter { parent: Some(id), ..TaskFilter::default() }, first(ROWS)),
        ApprovalCard::pending(&visit, Some(id)),
    )?;
    let through = visit.browser.param("through").and_then(|seq| seq.parse().ok()).map_or(length, |seq| length.min(seq));
    let after = through.saturating_sub(STRETCH);
    let tab_name = visit.browser.param("tab").unwrap_or_else(|| "timeline".to_owned());
    let tab = match tab_name.as_str() {
        "timeline" => Tab::Timeline(Timeline::of(stretch(&visit, id, after, through).await?)),
        "cost" => {
            let events = stretch(&visit, id, after, through).await?;
            let plot = cost_by_turn(&events);
            Tab::Cost(Timeline::of(events), plot)
        }
        "changes" => match remit.diff(who, id).await {
            Err(error) if error.code == Code::Internal => return Err(error.into()),
            patch => Tab::Changes(patch.map(|patch| Diff::read("", &String::from_utf8_lossy(&patch), DIFF_LINES))),
        },
        "spec" => Tab::Spec(show::json(&frozen)),
        "receipt" => Tab::Receipt(Digest::of_json(&frozen), remit.public_key(who)?),
        other => return Err(Error::not_found("tab", other).into()),
    };
    let agent = visit.names(vec![task.agent_id]).await?.of(task.agent_id).to_owned();
    let asks = task.blocked_reason == Some(BlockedReason::NeedsInput);
    let question = asks.then(|| QuestionCard { task: task.clone(), agent: agent.clone(), names_task: false, may });
    let brake = match task.status {
        Status::Braked => Some(BrakeCard {
            agent: remit.agent(who, task.agent_id.to_string()).await?,
            tasks: vec![task.clone()],
            may,
        }),
        _ => None,
    };
    let (title, spec) = (task.text.brief(60), input::read(frozen)?);
    let children = children.items;
    let page = TaskPage {
        task,
        spec,
        agent,
        children,
        approvals,
        question,
        brake,
        length,
        after,
        through,
        tab_name,
        tab,
        may,
    };
    visit.page("Agents", &title, page).await
}

async fn stretch(visit: &Visit, task: TaskId, after: u64, through: u64) -> Result<Vec<Event>> {
    let (mut events, mut next) = (Vec::new(), Some(after));
    // Large outputs can fill a page of the log before its limit.
    while let Some(after) = next.filter(|after| *after < through) {
        let paging = Paging { limit: (through - after) as u32, after: Some(after.to_string()) };
        let page = visit.remit.events(&visit.who, LogOf::Task(task), paging).await?;
        next = page.next_cursor.and_then(|cursor| cursor.parse().ok());
        events.extend(page.items);
    }
    Ok(events)
}

fn cost_by_turn(events: &[Event]) -> Option<Columns> {
    let calls: Vec<_> = events.iter().filter(|event| event.kind == "usage").map(|event| &event.data).collect();
    let turns = calls.chunk_by(|a, b| a["turn"] == b["turn"]).map(|calls| {
        (format!("Turn {}", calls[0]["turn"]), calls.iter().map(|call| show::micros(&call["cost_micro_usd"])).sum())
    });
    (!calls.is_empty()).then(|| Columns::new("Cost by turn", turns.collect()))
}

/// Says when the log has grown, and carries the text of a reply while it is written.
async fn live(visit: Visit, Path(task): Path<String>) -> Reply {
    let after = Paging::new(None, visit.browser.param("after"))?.position()?;
    let (_, events) = visit.remit.watch(&visit.who, LogOf::Task(task.parse()?), after).await?;
    let signed_out = async move {
        while visit.browser.caller().await.is_ok() {
            tokio::time::sleep(RECHECK).await;
        }
    };
    let mut turn = 0;
    let events = events.take_until(signed_out).scan((), |(), event| ready(event.ok()));
    let frames = events.map(move |event| {
        if event.kind == "turn_started" {
            turn = event.task_seq.unwrap_or(0);
        }
        let frame = match event.task_seq {
            Some(seq) => json!({"seq": seq}),
            None if event.kind == "truncated" => json!({"seq": event.data["earliest_seq"].as_u64().map(|seq| seq - 1)}),
            None => json!({"turn": turn, "offset": event.data["offset"], "text": event.data["text"].clean()}),
        };
        Ok::<_, Infallible>(sse::Event::default().data(frame.to_string()))
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(frames).keep_alive(KeepAlive::default())).into_response())
}

async fn patch(visit: Visit, Path(task): Path<String>) -> Reply {
    let task: TaskId = task.parse()?;
    Ok(download(&format!("{task}.patch"), visit.remit.diff(&visit.who, task).await?))
}

async fn receipt(visit: Visit, Path(task): Path<String>) -> Reply {
    let task: TaskId = task.parse()?;
    Ok(download(&format!("{task}.receipt.json"), show::json(&visit.remit.receipt(&visit.who, task).await?).into()))
}

#[derive(Template)]
#[template(path = "parts/verified.html")]
struct Verified {
    events: usize,
    head: Digest,
}

/// The operation signs nothing until it has checked the whole chain.
async fn verify(visit: Visit, Path(task): Path<String>) -> Reply<Done> {
    let receipt = visit.remit.receipt(&visit.who, task.parse()?).await?;
    Done::show(Verified { events: receipt.events.len(), head: receipt.chain.last().copied().unwrap_or_default() })
}

fn message(form: &Form) -> Message {
    Message { text: form.text("text"), files: Vec::new() }
}

async fn reply(visit: Visit, Path(task): Path<String>, form: Form) -> Reply<Done> {
    visit.remit.reply(&visit.who, task.parse()?, message(&form)).await?;
    Ok(Done::said("Reply sent"))
}

async fn steer(visit: Visit, Path(task): Path<String>, form: Form) -> Reply<Done> {
    visit.remit.steer(&visit.who, task.parse()?, message(&form)).await?;
    Ok(Done::said("The agent reads it at its next turn"))
}

async fn cancel(visit: Visit, Path(task): Path<String>, form: Form) -> Reply<Done> {
    let task = visit.remit.cancel(&visit.who, task.parse()?, Cancel { force: form.ticked("force") }).await?;
    Ok(Done::said(if task.status.has_ended() { "The task has ended" } else { "Cancelling" }))
}

async fn fork(visit: Visit, Path(task): Path<String>, form: Form) -> Reply<Done> {
    let fork = Fork { turn: form.parse_optional("turn")?, text: form.text("text") };
    Ok(Done::go(format!("/tasks/{}", visit.remit.fork(&visit.who, task.parse()?, fork, None).await?.id)))
}

async fn carry_on(visit: Visit, Path(task): Path<String>, form: Form) -> Reply<Done> {
    let Task { id, agent_id, mode, metadata, .. } = visit.remit.task(&visit.who, task.parse()?).await?;
    let new = NewTask { text: form.text("text"), continues: Some(id), mode, metadata, ..NewTask::default() };
    Ok(Done::go(format!("/tasks/{}", visit.remit.send_task(&visit.who, &agent_id.to_string(), new, None).await?.id)))
}
