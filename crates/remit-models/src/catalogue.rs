//! The built-in price list, which `scripts/catalogue.py` generates. Only the rows that are asked for are parsed.

use jiff::{Timestamp, civil::Date, tz::Offset};
use remit_core::{Micros, model::Tier};

const TABLE: &str = include_str!("catalogue.txt");

pub struct Row {
    /// The day on which these prices began, where the list knows it.
    pub since: Option<Date>,
    pub context: u32,
    pub max_output: u32,
    pub images: bool,
    pub pdfs: bool,
    pub flex_rate: Option<Micros>,
    pub regional_rate: Micros,
    pub prices: Vec<Tier>,
}

/// Each row's slug and the rest of it. A model's rows are adjacent and in order of date.
fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
}

pub fn slugs() -> impl Iterator<Item = &'static str> {
    lines().map(|(slug, _)| slug)
}

/// The row in force at `now`. A dated snapshot, such as `claude-haiku-4-5-20251001`, is priced as its model.
pub fn find(slug: &str, now: Timestamp) -> Option<Row> {
    let today = Offset::UTC.to_datetime(now).date();
    let in_force = |slug: &str| {
        let rows = lines().skip_while(|(known, _)| *known != slug).take_while(|(known, _)| *known == slug);
        rows.filter_map(|(_, rest)| parse(rest)).filter(|row| row.since.is_none_or(|since| since <= today)).last()
    };
    in_force(slug).or_else(|| in_force(undated(slug)?))
}

fn undated(slug: &str) -> Option<&str> {
    ["-20251001".len(), "-2025-10-01".len()].into_iter().find_map(|length| {
        let (model, date) = slug.split_at_checked(slug.len().checked_sub(length)?)?;
        date.strip_prefix('-')?.parse::<Date>().ok().map(|_| model)
    })
}

fn parse(row: &str) -> Option<Row> {
    let mut fields = row.split(' ');
    let mut next = || fields.next();
    let (since, context, max_output, media, flex, regional) = (next()?, next()?, next()?, next()?, next()?, next()?);
    Some(Row {
        since: since.parse().ok(),
        context: context.parse().ok()?,
        max_output: max_output.parse().ok()?,
        images: media.contains('i'),
        pdfs: media.contains('p'),
        flex_rate: flex.parse().ok(),
        regional_rate: regional.parse().ok()?,
        prices: fields.map(parse_tier).collect::<Option<_>>()?,
    })
}

fn parse_tier(tier: &str) -> Option<Tier> {
    let (above, rates) = tier.split_once(':')?;
    let mut rates = rates.split(',');
    let mut next = || rates.next()?.parse().ok();
    Some(Tier {
        above: above.parse().ok()?,
        input: next()?,
        output: next()?,
        cache_read: next()?,
        cache_write: next()?,
        cache_write_long: next()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_whole_and_priced() {
        for (slug, rest) in lines() {
            let row = parse(rest).unwrap_or_else(|| panic!("{slug} does not parse"));
            assert!(row.prices[0].above == 0 && row.prices.is_sorted_by_key(|tier| tier.above), "{slug}");
            assert!(row.prices.iter().all(|tier| tier.input.0 > 0 && tier.output.0 > 0), "{slug}");
            assert!((16..=row.context).contains(&row.max_output), "{slug}");
        }
        assert!(lines().count() > 100);
    }
}
