//! Cron expressions, and the times at which they fire.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, input, window::Window};

const MAX_PER_AGENT: usize = 100;
pub(crate) const MAX_TEXT: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Clock {
    /// Minute, hour, day of the month, month and day of the week.
    pub cron: String,
    /// An IANA time zone.
    #[serde(default = "utc")]
    pub tz: String,
}

/// An entry of an agent's `schedule`: shorthand for a trigger with a clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron: String,
    #[serde(default = "utc")]
    pub tz: String,
    pub text: String,
    #[serde(default = "yes")]
    pub enabled: bool,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    pub cron: String,
    #[serde(default = "utc")]
    pub tz: String,
    /// By default, now.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub after: Option<Timestamp>,
    /// By default, 5.
    pub count: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FireTimes {
    #[schema(value_type = Vec<String>)]
    pub items: Vec<Timestamp>,
}

fn utc() -> String {
    "UTC".to_owned()
}

pub(crate) fn yes() -> bool {
    true
}

/// A clock that has been read.
pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let after = ZonedDateTime::new(Timestamp::from_second(after.as_second()).ok()?, self.zone.clone());
        Some(self.cron.find_next_occurrence(&after, false).ok()?.timestamp())
    }
}

impl Clock {
    /// `within` is what the names of its fields start with, for errors.
    pub fn read(&self, within: &str) -> Result<Timetable> {
        let field = format!("{within}cron");
        input::at_most(&field, self.cron.len(), 512, "bytes")?;
        let fields: Vec<_> = self.cron.split_whitespace().collect();
        let [_, _, day, _, weekday] = fields[..] else {
            let problem = format!("needs 5 fields (minute, hour, day, month, weekday), and has {}", fields.len());
            return Err(Error::invalid(&field, problem));
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            // As in Vixie cron, a day field that starts with `*` narrows the other, even with a step.
            .dom_and_dow(day.starts_with('*') || weekday.starts_with('*'))
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.build().parse(&self.cron).map_err(|cause| Error::invalid(&field, cause))?;
        let zone = TimeZone::get(self.tz.trim()).ok().filter(|zone| zone.iana_name().is_some());
        let unknown = || Error::invalid(&format!("{within}tz"), "must be an IANA time zone, such as Europe/Paris");
        let timetable = Timetable { cron, zone: zone.ok_or_else(unknown)? };
        timetable.next(Timestamp::UNIX_EPOCH).ok_or_else(|| Error::invalid(&field, "names a day that never comes"))?;
        Ok(timetable)
    }
}

impl Schedule {
    pub fn clock(&self) -> Clock {
        Clock { cron: self.cron.clone(), tz: self.tz.clone() }
    }

    pub(crate) fn check_all(schedules: &[Self]) -> Result<()> {
        input::at_most("schedule", schedules.len(), MAX_PER_AGENT, "entries")?;
        schedules.iter().enumerate().try_for_each(|(at, schedule)| {
            schedule.clock().read(&format!("schedule[{at}]."))?;
            input::text(&format!("schedule[{at}].text"), &schedule.text, MAX_TEXT)
        })
    }
}

impl Preview {
    pub fn times(self, now: Timestamp) -> Result<FireTimes> {
        let count = self.count.unwrap_or(5);
        input::in_range("count", count, 1..=1000)?;
        let timetable = Clock { cron: self.cron, tz: self.tz }.read("")?;
        let times = std::iter::successors(timetable.next(self.after.unwrap_or(now)), |at| timetable.next(*at));
        Ok(FireTimes { items: times.take(count).collect() })
    }
}
