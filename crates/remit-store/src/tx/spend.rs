//! The record of money, kept as one running sum for each task, day, component and model.
//!
//! While a task is not running, its sums are also in the totals. A report reads those, and the rows of running tasks.

use std::collections::BTreeMap;

use jiff::civil::Date;
use remit_core::{
    Micros, Result,
    budget::day_of,
    id::{AgentId, TaskId},
    spend::Component,
};

use crate::{
    TaskRow, Tx,
    db::{Row, Shape, params},
    tx::Select,
};

static CHARGE: Shape = Shape::add(
    "spend",
    "org_id, agent_id, task_id, day, component, model, calls, units, amount",
    3,
    "ON CONFLICT (task_id, day, component, model) DO UPDATE SET calls = spend.calls + excluded.calls,
        units = spend.units + excluded.units, amount = spend.amount + excluded.amount",
);
const MODEL_CALLS: &str = "CASE WHEN s.component = 'inference' THEN s.calls ELSE 0 END";
/// Joined to a row, it gives one copy for its own total and one for the wider total.
const TWICE: &str = "(SELECT 0 AS wide UNION ALL SELECT 1)";

#[derive(Clone, Debug)]
pub enum Grouping {
    Component,
    Task,
    Agent,
    Model,
    Day,
    Metadata(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SpendFilter {
    pub agent: Option<AgentId>,
    /// Both days are included.
    pub from: Option<Date>,
    pub to: Option<Date>,
}

#[derive(Clone, Debug, Default)]
pub struct SpendRow {
    pub key: String,
    pub calls: u64,
    pub units: u64,
    pub amount: Micros,
    /// Calls of every component, where `calls` may be only the model's.
    charges: i64,
}

/// Sums by key, gathered from several queries.
#[derive(Default)]
struct Groups(BTreeMap<String, SpendRow>);

impl Groups {
    fn of(rows: Vec<SpendRow>) -> Self {
        Self(rows.into_iter().map(|row| (row.key.clone(), row)).collect())
    }

    fn add(&mut self, rows: Vec<SpendRow>) {
        for row in rows {
            let sum = self.0.entry(row.key.clone()).or_insert_with(|| SpendRow { key: row.key, ..SpendRow::default() });
            (sum.calls, sum.units, sum.charges) =
                (sum.calls + row.calls, sum.units + row.units, sum.charges + row.charges);
            sum.amount += row.amount;
        }
    }
}

/// One page of a report. Each query for it needs only its own first `limit` groups.
#[derive(Clone, Copy)]
struct Report<'a> {
    filter: SpendFilter,
    after: Option<&'a str>,
    limit: u32,
}

/// What a report adds up: a table named `s` with its conditions, and the columns that [`sums`] asks for.
struct Rows {
    from: Select,
    key: &'static str,
    calls: &'static str,
    charges: &'static str,
}

impl Rows {
    fn sums(&self, test: &str) -> Select {
        let select = sums(self.key, self.calls, self.charges, &format!("{} {test}", self.from.sql));
        Select { params: self.from.params.clone(), ..select }
    }
}

impl SpendFilter {
    /// The `agent_id` of its rows in the totals.
    fn owner(&self) -> String {
        self.agent.map(|agent| agent.to_string()).unwrap_or_default()
    }

    /// The concatenation keeps the planner on the agent's index.
    fn org(&self) -> &'static str {
        if self.agent.is_some() { "org_id || '' = $1" } else { "org_id = $1" }
    }
}

impl Tx<'_> {
    /// Adds one call to the record of the task's root.
    pub fn add_spend(
        &mut self,
        task: TaskId,
        component: Component,
        model: &str,
        units: u64,
        amount: Micros,
    ) -> Result<()> {
        let root = self.root_of(task)?;
        let (root, agent, has_metadata) = (root.id, root.agent_id, !root.metadata.is_empty());
        // The totals follow the stored status, and `save_tasks` moves both on.
        let in_totals = !self.tasks[&root].stored.as_deref().is_some_and(TaskRow::is_running);
        if in_totals {
            self.total_spend(root, has_metadata, -1)?;
        }
        let day = day_of(self.now).to_string();
        self.gather(&CHARGE, params![agent, root, day, component.as_str(), model, 1_i64, units, amount])?;
        if in_totals { self.total_spend(root, has_metadata, 1) } else { Ok(()) }
    }

    /// Adds a root task's rows to the totals, or with a `sign` of -1 takes them out.
    pub(super) fn total_spend(&mut self, task: TaskId, has_metadata: bool, sign: i64) -> Result<()> {
        const OWNER: &str = "CASE WHEN a.wide = 1 THEN '' ELSE s.agent_id END";
        const ADD: &str = "DO UPDATE SET
            calls = t.calls + excluded.calls, units = t.units + excluded.units, amount = t.amount + excluded.amount";
        let sql = format!(
            "INSERT INTO spend_totals AS t (org_id, agent_id, day, component, model, calls, units, amount)
            SELECT s.org_id, {OWNER}, s.day, s.component, s.model, $3 * s.calls, $3 * s.units, $3 * s.amount
            FROM spend s CROSS JOIN {TWICE} a WHERE s.org_id || '' = $1 AND s.task_id = $2
            ON CONFLICT (org_id, agent_id, day, component, model) {ADD}"
        );
        self.execute(&sql, params![task, sign])?;
        if !has_metadata {
            return Ok(());
        }
        let sql = format!(
            "INSERT INTO metadata_totals AS t (org_id, agent_id, key, value, day, calls, units, amount, charges)
            SELECT s.org_id, {OWNER}, m.key, CASE WHEN v.wide = 1 THEN '' ELSE m.value END, s.day,
            SUM($3 * {MODEL_CALLS}), SUM($3 * s.units), SUM($3 * s.amount), SUM($3 * s.calls)
            FROM spend s CROSS JOIN task_metadata m CROSS JOIN {TWICE} a CROSS JOIN {TWICE} v
            WHERE s.org_id || '' = $1 AND s.task_id = $2 AND m.task_id = $2 AND m.value <> '' GROUP BY 1, 2, 3, 4, 5
            ON CONFLICT (org_id, agent_id, key, value, day) {ADD}, charges = t.charges + excluded.charges"
        );
        self.execute(&sql, params![task, sign])
    }

    pub fn spent(&mut self, filter: SpendFilter) -> Result<Micros> {
        Ok(self.spend(filter, &Grouping::Component, None, u32::MAX)?.iter().map(|row| row.amount).sum())
    }

    /// Groups in the order of their keys, from the first one past `after`.
    pub fn spend(
        &mut self,
        filter: SpendFilter,
        by: &Grouping,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Vec<SpendRow>> {
        let report = Report { filter, after, limit };
        let groups = match by {
            Grouping::Component => self.spend_by_column(report, "component")?,
            Grouping::Agent => self.spend_by_column(report, "agent_id")?,
            Grouping::Model => self.spend_by_column(report, "model")?,
            Grouping::Day => self.spend_by_column(report, "day")?,
            Grouping::Task => self.spend_by_task(report)?,
            Grouping::Metadata(key) => self.spend_by_metadata(report, key)?,
        };
        Ok(groups.0.into_values().take(limit as usize).collect())
    }

    fn spend_by_column(&mut self, report: Report, column: &str) -> Result<Groups> {
        let SpendFilter { agent, from, to } = report.filter;
        let (key, calls) = (format!("s.{column}"), if column == "component" { "s.calls" } else { MODEL_CALLS });
        let mut totals = sums(&key, calls, "s.calls", "spend_totals s WHERE s.org_id = $1");
        match column {
            // With days to go by, the concatenation keeps the planner on their index.
            "agent_id" if agent.is_none() && from.or(to).is_some() => totals.sql += " AND s.agent_id || '' <> ''",
            "agent_id" if agent.is_none() => totals.sql += " AND s.agent_id <> ''",
            _ => totals.then("AND s.agent_id = ?", [report.filter.owner()]),
        }
        let mut groups = Groups::default();
        for mut select in [totals, running(report.filter, &key, calls, None)] {
            if column == "model" {
                select.sql += " AND (s.model <> '' OR s.amount > 0)";
            }
            groups.add(self.grouped(select, &key, report)?);
        }
        Ok(groups)
    }

    fn spend_by_metadata(&mut self, report: Report, name: &str) -> Result<Groups> {
        const KEY: &str = "COALESCE(m.value, '')";
        // Each spelling of the key has its own index: by value and then day, or by day and then value.
        let [totals, by_day] = ["s.key", "s.key || ''"].map(|key| {
            let mut from = Select::new("metadata_totals s WHERE s.org_id = $1");
            from.then(&format!("AND s.agent_id = ? AND {key} = ?"), [&*report.filter.owner(), name]);
            Rows { from, key: "s.value", calls: "s.calls", charges: "s.charges" }
        });
        let has_days = report.filter.from.or(report.filter.to).is_some();
        let mut groups = if has_days && !self.fits_one_page(&totals, report)? {
            self.merge_days(&by_day, report)?
        } else {
            let rows = if has_days { &by_day } else { &totals };
            Groups::of(self.grouped(rows.sums("AND s.value <> ''"), rows.key, report)?)
        };
        groups.add(self.grouped(running(report.filter, KEY, MODEL_CALLS, Some(name)), KEY, report)?);
        if report.after.is_none() {
            // Tasks without the key spent whatever those with it did not.
            let mut all = sums("s.org_id", MODEL_CALLS, "s.calls", "spend_totals s WHERE s.org_id = $1");
            all.then("AND s.agent_id = ?", [report.filter.owner()]);
            let all = self.grouped(all, "s.org_id", report)?.pop().unwrap_or_default();
            let keyed = self.grouped(totals.sums("AND s.value = ''"), totals.key, report)?.pop().unwrap_or_default();
            if all.charges > keyed.charges {
                let (calls, units, amount) =
                    (all.calls - keyed.calls, all.units - keyed.units, all.amount - keyed.amount);
                groups.add(vec![SpendRow { calls, units, amount, ..SpendRow::default() }]);
            }
        }
        Ok(groups)
    }

    fn spend_by_task(&mut self, report: Report) -> Result<Groups> {
        let mut from = Select::new(&format!("spend s WHERE {}", report.filter.org()));
        from.and("s.agent_id = ?", report.filter.agent);
        self.merge_days(&Rows { from, key: "s.task_id", calls: MODEL_CALLS, charges: "s.calls" }, report)
    }

    /// Whether the page has room for every key that is left, of any day. It hops from each key to the next.
    fn fits_one_page(&mut self, Rows { from, key, .. }: &Rows, report: Report) -> Result<bool> {
        let next = |past| format!("(SELECT {key} FROM {} AND {key} > {past} ORDER BY {key} LIMIT 1)", from.sql);
        let mut select = Select { params: from.params.clone(), ..Select::new("WITH RECURSIVE hops (reached) AS") };
        let hops = format!(
            "(SELECT {} UNION ALL SELECT {} FROM hops h WHERE h.reached IS NOT NULL)",
            next("?"),
            next("h.reached")
        );
        select.then(&hops, [report.after.unwrap_or("")]);
        select.then("SELECT 1 FROM hops WHERE reached IS NOT NULL LIMIT 1 OFFSET ?", [report.limit]);
        Ok(self.one(&select.sql, select.params, Row::int)?.is_none())
    }

    /// For rows that an index has by day and then by key. It starts from the day with the earliest key.
    fn merge_days(&mut self, rows: &Rows, report: Report) -> Result<Groups> {
        let (after, mut groups) = (report.after.unwrap_or(""), Groups::default());
        for (first, day) in self.days(rows, report.filter, after)? {
            if groups.0.keys().nth(report.limit as usize - 1).is_some_and(|last| first > *last) {
                break;
            }
            let mut select = rows.sums("");
            select.and("s.day = ?", Some(day));
            let page = Report { filter: SpendFilter::default(), after: Some(after), ..report };
            groups.add(self.grouped(select, rows.key, page)?);
        }
        Ok(groups)
    }

    /// The first key past `after` of each day that has one, with that day, in order.
    fn days(
        &mut self,
        Rows { from: rows, key, .. }: &Rows,
        filter: SpendFilter,
        after: &str,
    ) -> Result<Vec<(String, String)>> {
        let (from, to) = (filter.from.unwrap_or(Date::ZERO).to_string(), filter.to.unwrap_or(Date::MAX).to_string());
        let Select { sql: rows, params } = rows;
        let sql = format!(
            "days (day) AS (
                SELECT (SELECT day FROM {rows} AND day >= ? ORDER BY day LIMIT 1)
                UNION ALL SELECT (SELECT day FROM {rows} AND day > d.day ORDER BY day LIMIT 1)
                FROM days d WHERE d.day < ?
            )
            SELECT (SELECT {key} FROM {rows} AND day = d.day AND {key} > ? ORDER BY {key} LIMIT 1), d.day
            FROM days d WHERE d.day <= ? ORDER BY 1"
        );
        let mut select = Select { params: params.clone(), ..Select::new("WITH RECURSIVE") };
        select.then(&sql, [&*from, &to, after, &to]);
        let days = self.all(&select.sql, select.params, |row| Ok((row.optional(Row::text)?, row.text()?)))?;
        Ok(days.into_iter().filter_map(|(first, day)| Some((first?, day))).collect())
    }

    /// Runs one of [`sums`], for the report's days and page.
    fn grouped(&mut self, mut select: Select, key: &str, report: Report) -> Result<Vec<SpendRow>> {
        select.and("s.day >= ?", report.filter.from.map(|day| day.to_string()));
        select.and("s.day <= ?", report.filter.to.map(|day| day.to_string()));
        select.and(&format!("{key} > ?"), report.after);
        select.then("GROUP BY 1 ORDER BY 1 LIMIT ?", [report.limit]);
        self.all(&select.sql, select.params, |row| {
            let (key, calls, units) = (row.text()?, row.int()? as u64, row.int()? as u64);
            Ok(SpendRow { key, calls, units, amount: Micros(row.int()?), charges: row.int()? })
        })
    }
}

/// The columns of a [`SpendRow`], from `rows` that are named `s`.
fn sums(key: &str, calls: &str, charges: &str, rows: &str) -> Select {
    let sums = [calls, "s.units", "s.amount", charges].map(|column| format!("CAST(SUM({column}) AS BIGINT)"));
    Select::new(&format!("SELECT {key}, {} FROM {rows}", sums.join(", ")))
}

/// The sums of running tasks. With a key of metadata, its row is `m`.
fn running(filter: SpendFilter, key: &str, calls: &str, metadata: Option<&str>) -> Select {
    let mut select = sums(key, calls, "s.calls", "tasks t CROSS JOIN spend s");
    if metadata.is_some() {
        select.then("LEFT JOIN task_metadata m ON m.task_id = s.task_id AND m.key = ?", metadata);
    }
    select.sql += &format!(" WHERE t.{} AND t.status = 'running' AND s.task_id = t.id", filter.org());
    select.and("t.agent_id = ?", filter.agent);
    select
}
