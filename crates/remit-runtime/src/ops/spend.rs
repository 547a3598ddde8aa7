//! Reports from the one record of money.

use jiff::civil::Date;
use remit_core::{
    Error, Result,
    page::{Page, Paging},
    spend::{Component, Spend, SpendGroup},
};
use remit_store::{Grouping, SpendFilter, SpendRow, Tx};

use crate::{Caller, Remit};

pub struct SpendQuery {
    /// Without one, the whole organisation.
    pub agent: Option<String>,
    pub by: String,
    pub from: Option<Date>,
    pub to: Option<Date>,
}

impl Remit {
    pub async fn spend(&self, caller: &Caller, query: SpendQuery, paging: Paging) -> Result<Spend> {
        let rates = self.config.rates()?;
        let report = move |tx: &mut Tx| {
            let (filter, by) = query.resolve(tx)?;
            let total = tx.spent(filter)?;
            let page = if let Grouping::Component = by {
                let rows = tx.spend(filter, &by, None, u32::MAX)?;
                let line = |&component: &Component| {
                    let row = rows.iter().find(|row| row.key == component.as_str()).cloned().unwrap_or_default();
                    SpendGroup {
                        key: component.to_string(),
                        units: Some(row.units),
                        unit: Some(component.unit().to_owned()),
                        rate_configured: Some(component == Component::Inference || rates.0.contains_key(&component)),
                        ..group(row)
                    }
                };
                let first = paging.after.as_deref().map_or(Ok(0), |after| {
                    let place = Component::ALL.iter().position(|component| component.as_str() == after);
                    place.map(|place| place + 1).ok_or_else(|| Error::invalid("after", "is no cursor of this report"))
                })?;
                Page::new(Component::ALL[first..].iter().map(line).collect(), paging.limit, |line| line.key.clone())
            } else {
                // The cursor has a prefix because a key may be empty.
                let rows = tx.spend(
                    filter,
                    &by,
                    paging.after.as_deref().map(|after| after.strip_prefix('>').unwrap_or(after)),
                    paging.limit + 1,
                )?;
                Page::new(rows, paging.limit, |row| format!(">{}", row.key)).try_map(|row| Ok(group(row)))?
            };
            Ok(Spend {
                by: query.by,
                spent_micro_usd: total.0.to_string(),
                spent_credits: total.decimal(),
                billed_credits: total.decimal(),
                groups: page.items,
                next_cursor: page.next_cursor,
            })
        };
        self.read(caller, report).await
    }

    /// Every group of a report, as CSV.
    pub async fn spend_csv(&self, caller: &Caller, query: SpendQuery) -> Result<Vec<u8>> {
        let by = query.by.clone();
        let report = self.spend(caller, query, Paging { limit: u32::MAX - 1, after: None }).await?;
        let mut csv = csv::Writer::from_writer(Vec::new());
        let header = [as_text(&by), "calls".to_owned(), "spent_micro_usd".to_owned(), "spent_usd".to_owned()];
        let lines = report
            .groups
            .into_iter()
            .map(|group| [as_text(&group.key), group.calls.to_string(), group.spent_micro_usd, group.spent_credits]);
        [header].into_iter().chain(lines).try_for_each(|line| csv.write_record(line)).map_err(Error::internal)?;
        csv.into_inner().map_err(Error::internal)
    }
}

impl SpendQuery {
    fn resolve(&self, tx: &mut Tx) -> Result<(SpendFilter, Grouping)> {
        let by = match (self.by.to_ascii_lowercase().as_str(), self.by.strip_prefix("metadata.")) {
            ("component", _) => Grouping::Component,
            ("task", _) => Grouping::Task,
            ("agent", _) => Grouping::Agent,
            ("model", _) => Grouping::Model,
            ("day", _) => Grouping::Day,
            (_, Some(key)) if !key.is_empty() => Grouping::Metadata(key.to_owned()),
            _ => return Err(Error::invalid("by", "must be component, task, agent, model, day or metadata.KEY")),
        };
        let agent = self.agent.as_ref().map(|agent| tx.find_agent(agent).map(|row| row.id)).transpose()?;
        Ok((SpendFilter { agent, from: self.from, to: self.to }, by))
    }
}

fn group(SpendRow { key, calls, amount, .. }: SpendRow) -> SpendGroup {
    let (spent_micro_usd, spent_credits, source) = (amount.0.to_string(), amount.decimal(), "meter".to_owned());
    SpendGroup { key, spent_micro_usd, spent_credits, calls, source, units: None, unit: None, rate_configured: None }
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: &str) -> String {
    if cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell.to_owned()
    }
}
