//! An agent's cap, its periods, and the ceilings of one task.

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Micros, Result, input};

/// The largest count that every JSON reader keeps exact.
const MAX_COUNT: u64 = (1 << 53) - 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// What the agent may spend in one period.
    pub cap_micro_usd: Micros,
    pub period: Period,
    /// What one task may spend, with its children.
    pub max_task_micro_usd: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_wall_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tool_calls: Option<u64>,
    /// The fraction of the cap at which `budget_alert` fires, once a period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alert_at: Option<f64>,
    /// If false, a task that reaches the cap asks a person for a stated extra amount.
    #[serde(default = "hard_by_default")]
    pub hard: bool,
}

fn hard_by_default() -> bool {
    true
}

impl Budget {
    pub fn ceilings(&self) -> Ceilings {
        Ceilings {
            max_task_micro_usd: Some(self.max_task_micro_usd),
            max_tokens: self.max_tokens,
            max_wall_ms: self.max_wall_ms,
            max_tool_calls: self.max_tool_calls,
        }
    }

    pub fn check(&self) -> Result<()> {
        input::in_range("budget.cap_micro_usd", self.cap_micro_usd.0, 1..=Micros::MAX.0)?;
        if self.alert_at.is_some_and(|fraction| !(0.0..=1.0).contains(&fraction)) {
            return Err(Error::invalid("budget.alert_at", "must be a fraction from 0 to 1"));
        }
        self.ceilings().check()
    }

    /// The spend at which the alert fires.
    pub fn alert_threshold(&self) -> Option<Micros> {
        self.alert_at.map(|fraction| self.cap_micro_usd.for_units((fraction * 1e6).round() as u64, 1_000_000))
    }
}

/// What one task may use, with its children. A policy, an agent and a task each set them, and the lowest holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    pub max_task_micro_usd: Option<Micros>,
    pub max_tokens: Option<u64>,
    pub max_wall_ms: Option<u64>,
    pub max_tool_calls: Option<u64>,
}

impl Ceilings {
    pub fn tightened_by(self, other: Self) -> Self {
        fn lower<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Self {
            max_task_micro_usd: lower(self.max_task_micro_usd, other.max_task_micro_usd),
            max_tokens: lower(self.max_tokens, other.max_tokens),
            max_wall_ms: lower(self.max_wall_ms, other.max_wall_ms),
            max_tool_calls: lower(self.max_tool_calls, other.max_tool_calls),
        }
    }

    pub fn check(&self) -> Result<()> {
        if let Some(ceiling) = self.max_task_micro_usd {
            input::in_range("budget.max_task_micro_usd", ceiling.0, 1..=Micros::MAX.0)?;
        }
        let counts = [
            ("budget.max_tokens", self.max_tokens, 1),
            ("budget.max_wall_ms", self.max_wall_ms, 1),
            ("budget.max_tool_calls", self.max_tool_calls, 0),
        ];
        counts
            .into_iter()
            .try_for_each(|(field, count, least)| input::in_range(field, count.unwrap_or(least), least..=MAX_COUNT))
    }
}

crate::keywords! {
    /// Periods follow the calendar in UTC. A week starts on Monday.
    pub enum Period {
        Total = "total",
        Day = "day",
        Week = "week",
        Month = "month",
        Year = "year",
    }
}

pub fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl Period {
    /// The first day of the period that holds `now`.
    pub fn start(self, now: Timestamp) -> Date {
        let today = day_of(now);
        match self {
            Self::Total => day_of(Timestamp::UNIX_EPOCH),
            Self::Day => today,
            Self::Week => today.saturating_sub(today.weekday().to_monday_zero_offset().days()),
            Self::Month => today.first_of_month(),
            Self::Year => today.first_of_year(),
        }
    }

    /// When the period that began on `start` turns.
    pub fn end(self, start: Date) -> Option<Timestamp> {
        let length = match self {
            Self::Total => return None,
            Self::Day => 1.day(),
            Self::Week => 1.week(),
            Self::Month => 1.month(),
            Self::Year => 1.year(),
        };
        TimeZone::UTC.to_timestamp(start.saturating_add(length).into()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar() {
        let now = "2028-02-29T23:59:59Z".parse().unwrap();
        let bounds =
            |period: Period| (period.start(now).to_string(), period.end(period.start(now)).map(|end| end.to_string()));
        let expect = |start: &str, end: &str| (start.to_owned(), Some(format!("{end}T00:00:00Z")));
        assert_eq!(bounds(Period::Day), expect("2028-02-29", "2028-03-01"));
        assert_eq!(bounds(Period::Week), expect("2028-02-28", "2028-03-06"));
        assert_eq!(bounds(Period::Month), expect("2028-02-01", "2028-03-01"));
        assert_eq!(bounds(Period::Year), expect("2028-01-01", "2029-01-01"));
        assert_eq!(bounds(Period::Total).1, None);
    }
}
