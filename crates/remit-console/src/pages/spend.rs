//! Where the money went.

use askama::Template;
use axum::routing::get;
use jiff::{Timestamp, ToSpan, civil::Date};
use remit_core::{
    Error, Micros, Result,
    budget::day_of,
    spend::{Spend, SpendGroup},
};
use remit_runtime::SpendQuery;

use super::{Routes, download};
use crate::{
    chart::{Columns, Meter},
    guard::Reply,
    show::{self, Money, Text},
    visit::{Visit, first},
};

const RANGES: [i64; 3] = [7, 30, 90];
/// The largest groups of a breakdown. The rest share a line.
const LINES: usize = 8;

pub(super) fn routes() -> Routes {
    Routes::new().route("/spend", get(spend)).route("/spend/csv", get(csv))
}

#[derive(Template)]
#[template(path = "spend.html")]
struct SpendPage {
    days: i64,
    /// The agent that the report is narrowed to, or empty.
    agent: String,
    agent_id: String,
    total: Micros,
    today: Micros,
    calls: u64,
    by_day: Columns,
    breakdowns: [(&'static str, Vec<Line>); 3],
}

struct Line {
    label: String,
    link: Option<String>,
    amount: Micros,
}

fn amount(group: &SpendGroup) -> Micros {
    Micros(group.spent_micro_usd.parse().unwrap_or_default())
}

/// How many days are asked for, and the first of them.
fn range(visit: &Visit) -> Result<(i64, Date)> {
    let asked = visit.browser.param("days").map_or(Some(30), |days| days.parse().ok());
    let days = asked.filter(|days| (1..=366).contains(days));
    let days: i64 = days.ok_or_else(|| Error::invalid("days", "must be from 1 to 366"))?;
    Ok((days, day_of(Timestamp::now()).saturating_sub((days - 1).days())))
}

fn query(visit: &Visit, by: &str, from: Date) -> SpendQuery {
    SpendQuery { agent: visit.browser.param("agent"), by: by.to_owned(), from: Some(from), to: None }
}

/// The largest groups, and the sum of the others.
fn largest(mut report: Spend) -> (Vec<SpendGroup>, Option<Line>) {
    report.groups.retain(|group| amount(group).0 > 0 || group.calls > 0);
    report.groups.sort_by_key(|group| -amount(group).0);
    let rest = report.groups.split_off(LINES.min(report.groups.len()));
    let label = show::counted(rest.len() as u64, "other");
    (report.groups, (!rest.is_empty()).then(|| Line { label, link: None, amount: rest.iter().map(amount).sum() }))
}

fn lines(
    (groups, rest): (Vec<SpendGroup>, Option<Line>),
    name: impl Fn(&str) -> (String, Option<String>),
) -> Vec<Line> {
    let line = |group: &SpendGroup| {
        let (label, link) = name(&group.key);
        Line { label, link, amount: amount(group) }
    };
    groups.iter().map(line).chain(rest).collect()
}

async fn spend(visit: Visit) -> Reply {
    let (days, from) = range(&visit)?;
    let report = |by| visit.remit.spend(&visit.who, query(&visit, by, from), first(u32::MAX - 1));
    let (by_day, agents, models, components) =
        tokio::try_join!(report("day"), report("agent"), report("model"), report("component"))?;
    let spent_on = |day: Date| by_day.groups.iter().find(|group| group.key == day.to_string()).map(amount);
    let column = |day: Date| (day.strftime("%-d %b").to_string(), spent_on(day).unwrap_or_default());
    let columns: Vec<_> = from.series(1.day()).take(days as usize).map(column).collect();

    let agents = largest(agents);
    let names = visit.names(agents.0.iter().filter_map(|group| group.key.parse().ok()).collect()).await?;
    let agent_line = |id: &str| {
        let name = id.parse().map(|id: remit_core::id::AgentId| names.of(id).to_owned());
        (name.unwrap_or_default(), Some(format!("/spend?days={days}&agent={id}")))
    };
    let (agent, agent_id) = match visit.browser.param("agent") {
        Some(agent) => {
            let agent = visit.remit.agent(&visit.who, agent).await?;
            (agent.config["name"].text().to_owned(), agent.id.to_string())
        }
        None => Default::default(),
    };
    let model_line = |model: &str| (if model.is_empty() { "No model" } else { model }.to_owned(), None);
    let page = SpendPage {
        days,
        agent,
        agent_id,
        total: by_day.groups.iter().map(amount).sum(),
        today: columns.last().map(|(_, amount)| *amount).unwrap_or_default(),
        calls: by_day.groups.iter().map(|group| group.calls).sum(),
        by_day: Columns::new("Spend by day", columns),
        breakdowns: [
            ("By agent", lines(agents, agent_line)),
            ("By model", lines(largest(models), model_line)),
            ("By component", lines(largest(components), |component| (component.words(), None))),
        ],
    };
    visit.page("Spend", "Spend", page).await
}

impl SpendPage {
    fn daily(&self) -> Micros {
        Micros(self.total.0 / self.days)
    }
}

async fn csv(visit: Visit) -> Reply {
    let query = query(&visit, "day", range(&visit)?.1);
    Ok(download("spend.csv", visit.remit.spend_csv(&visit.who, query).await?))
}
