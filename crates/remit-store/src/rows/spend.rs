//! The record of money, kept as one running sum for each task, day, component and model.

use jiff::civil::Date;
use remit_core::{
    Micros, Result,
    budget::day_of,
    id::{AgentId, TaskId},
    spend::Component,
};

use crate::{
    Tx,
    db::{Row, params},
    tx::Select,
};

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
        let task = self.task(task)?;
        let params = params![task.agent_id, task.root_id, day, component.as_str(), model, units, amount];
        let sql = "INSERT INTO spend (org_id, agent_id, task_id, day, component, model, calls, units, amount)
            VALUES ($1, $2, $3, $4, $5, $6, 1, $7, $8) ON CONFLICT (task_id, day, component, model)
            DO UPDATE SET calls = spend.calls + 1, units = spend.units + $7, amount = spend.amount + $8";
        self.execute(sql, params)
    }

    pub fn spent(&mut self, filter: SpendFilter) -> Result<Micros> {
        let mut select = Select::new("SELECT CAST(COALESCE(SUM(s.amount), 0) AS BIGINT) FROM spend s");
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
        let mut select = Select::new(&format!("SELECT {key}, {sums} FROM spend s"));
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
