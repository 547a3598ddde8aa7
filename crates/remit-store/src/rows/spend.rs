//! The record of money, kept as one running sum for each task, day, component and model.
//!
//! When a task ends, its sums are also added to its agent's totals, so that a report need not read every task.

use jiff::civil::Date;
use remit_core::{
    Micros, Result,
    budget::day_of,
    id::{AgentId, TaskId},
    spend::Component,
};

use crate::{
    Tx,
    db::{Row, Value, params},
    tx::Select,
};

/// The same sums as `spend`, from fewer rows: the totals, and the rows of tasks that have not ended.
const TOTALS: &str = "(SELECT org_id, agent_id, day, component, model, calls, units, amount FROM spend_totals
    UNION ALL SELECT t.org_id, t.agent_id, s.day, s.component, s.model, s.calls, s.units, s.amount
    FROM tasks t CROSS JOIN spend s
    WHERE t.org_id = $1 AND t.status IN ('queued', 'running', 'waiting', 'braked') AND s.task_id = t.id)";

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
}

impl SpendFilter {
    fn apply(&self, select: &mut Select) {
        select.sql += if self.agent.is_some() { " WHERE s.org_id || '' = $1" } else { " WHERE s.org_id = $1" };
        select.and("s.agent_id = ?", self.agent);
        select.and("s.day >= ?", self.from.map(|day| day.to_string()));
        select.and("s.day <= ?", self.to.map(|day| day.to_string()));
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
        let day = day_of(self.now).to_string();
        let root = self.root_of(task)?;
        let (root, agent, is_late) = (root.id, root.agent_id, root.status.has_ended());
        if is_late {
            let params = params![agent, day.as_str(), component.as_str(), model, units, amount];
            self.add_to_totals("VALUES ($1, $2, $3, $4, $5, 1, $6, $7)", params)?;
        }
        let params = params![agent, root, day, component.as_str(), model, units, amount];
        let sql = "INSERT INTO spend (org_id, agent_id, task_id, day, component, model, calls, units, amount)
            VALUES ($1, $2, $3, $4, $5, $6, 1, $7, $8) ON CONFLICT (task_id, day, component, model)
            DO UPDATE SET calls = spend.calls + 1, units = spend.units + $7, amount = spend.amount + $8";
        self.execute(sql, params)
    }

    /// Once for each root task, as it ends.
    pub fn total_spend(&mut self, task: TaskId) -> Result<()> {
        let rows = "SELECT org_id, agent_id, day, component, model, calls, units, amount FROM spend
            WHERE org_id || '' = $1 AND task_id = $2";
        self.add_to_totals(rows, params![task])
    }

    fn add_to_totals(&mut self, rows: &str, params: Vec<Value>) -> Result<()> {
        let sql = format!(
            "INSERT INTO spend_totals AS t (org_id, agent_id, day, component, model, calls, units, amount) {rows}
            ON CONFLICT (org_id, day, agent_id, component, model) DO UPDATE
            SET calls = t.calls + excluded.calls, units = t.units + excluded.units, amount = t.amount + excluded.amount"
        );
        self.execute(&sql, params)
    }

    pub fn spent(&mut self, filter: SpendFilter) -> Result<Micros> {
        let mut select = Select::new(&format!("SELECT CAST(COALESCE(SUM(s.amount), 0) AS BIGINT) FROM {TOTALS} s"));
        filter.apply(&mut select);
        Ok(Micros(self.one(&select.sql, select.params, Row::int)?.unwrap_or(0)))
    }

    /// Groups in the order of their keys, from the first one past `after`.
    pub fn spend(
        &mut self,
        filter: SpendFilter,
        by: &Grouping,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Vec<SpendRow>> {
        let model_calls = "CASE WHEN s.component = 'inference' THEN s.calls ELSE 0 END";
        let (key, calls) = match by {
            Grouping::Component => ("s.component", "s.calls"),
            Grouping::Task => ("s.task_id", model_calls),
            Grouping::Agent => ("s.agent_id", model_calls),
            Grouping::Model => ("s.model", model_calls),
            Grouping::Day => ("s.day", model_calls),
            Grouping::Metadata(_) => ("COALESCE(m.value, '')", model_calls),
        };
        let sums = [calls, "s.units", "s.amount"].map(|column| format!("CAST(SUM({column}) AS BIGINT)")).join(", ");
        let rows = if matches!(by, Grouping::Task | Grouping::Metadata(_)) { "spend" } else { TOTALS };
        let mut select = Select::new(&format!("SELECT {key}, {sums} FROM {rows} s"));
        if let Grouping::Metadata(name) = by {
            select.then("LEFT JOIN task_metadata m ON m.task_id = s.task_id AND m.key = ?", [name.as_str()]);
        }
        filter.apply(&mut select);
        if let Grouping::Model = by {
            select.sql += " AND (s.model <> '' OR s.amount > 0)";
        }
        select.and(&format!("{key} > ?"), after);
        select.then("GROUP BY 1 ORDER BY 1 LIMIT ?", [limit]);
        self.all(&select.sql, select.params, |row| {
            Ok(SpendRow {
                key: row.text()?,
                calls: row.int()? as u64,
                units: row.int()? as u64,
                amount: Micros(row.int()?),
            })
        })
    }
}
