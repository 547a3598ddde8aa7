//! Price lists, which `scripts/catalogue.py` generates: the built-in one, and a newer one that was imported.
//! Of the built-in list, only the rows that are asked for are parsed.

use std::{collections::BTreeMap, io::ErrorKind, path::Path, sync::LazyLock};

use jiff::{Timestamp, civil::Date, tz::Offset};
use remit_core::{Code, Error, Micros, Result, model::Tier};

const TABLE: &str = include_str!("catalogue.txt");
static BUILT_IN: LazyLock<List> = LazyLock::new(|| List::index(TABLE));

pub struct Row {
    /// The day on which these prices began, where the list knows it.
    pub since: Option<Date>,
    /// The day on which its list was made.
    pub as_of: Option<Date>,
    pub context: u32,
    pub max_output: u32,
    pub images: bool,
    pub pdfs: bool,
    pub flex_rate: Option<Micros>,
    pub regional_rate: Micros,
    pub prices: Vec<Tier>,
}

/// The built-in list, under an imported one that is no older.
#[derive(Default)]
pub struct Catalogue {
    imported: List,
}

#[derive(Default)]
struct List {
    date: Option<Date>,
    /// By slug, the rest of each of its rows, in order of date.
    rows: BTreeMap<String, Vec<String>>,
}

impl List {
    fn index(text: &str) -> Self {
        let mut list = Self { date: date_of(text), rows: BTreeMap::new() };
        for (slug, rest) in text.lines().map(str::trim).filter(|line| is_row(line)).filter_map(|it| it.split_once(' '))
        {
            list.rows.entry(slug.to_owned()).or_default().push(rest.to_owned());
        }
        list
    }

    fn find(&self, slug: &str, today: Date) -> Option<Row> {
        let mut own = self.rows.get(slug)?.iter().filter_map(|rest| parse(rest));
        Some(Row { as_of: self.date, ..own.rfind(|row| row.since.is_none_or(|since| since <= today))? })
    }
}

impl Catalogue {
    /// Where an imported list lies in the data folder.
    pub const FILE: &str = "prices.txt";

    pub fn open(data: &Path) -> Result<Self> {
        let path = data.join(Self::FILE);
        let refuse = |problem: String| {
            Error::new(Code::InvalidInput, format!("{}: {problem}. Delete it, or import it again", path.display()))
        };
        let imported = match std::fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|cause| refuse(cause.to_string()))?,
        };
        let (date, _) = Self::check(&imported).map_err(|error| refuse(error.message))?;
        Ok(if Some(date) >= BUILT_IN.date { Self { imported: List::index(&imported) } } else { Self::default() })
    }

    /// A list's date and how many models it has, if every row is whole and priced.
    pub fn check(list: &str) -> Result<(Date, usize)> {
        let refuse = |problem: String| Error::new(Code::InvalidInput, problem);
        let mut latest = BTreeMap::new();
        for (number, line) in list.lines().map(str::trim).enumerate().filter(|(_, line)| is_row(line)) {
            let row = line.split_once(' ').and_then(|(slug, rest)| Some((slug, parse(rest)?)));
            let problem = match row.filter(|(slug, row)| slug.contains('/') && row.is_sound()) {
                None => "is not a whole, priced row as scripts/catalogue.py writes them",
                Some((slug, row)) => match latest.insert(slug, row.since) {
                    Some(before) if before >= row.since => "must start on a later day than the model's row before it",
                    _ => continue,
                },
            };
            return Err(refuse(format!("line {} {problem}", number + 1)));
        }
        let date = date_of(list).ok_or_else(|| refuse("it needs a line such as `# date 2027-01-31`".to_owned()))?;
        if latest.is_empty() { Err(refuse("it has no prices".to_owned())) } else { Ok((date, latest.len())) }
    }

    /// Of the newest list.
    pub fn date(&self) -> Date {
        self.imported.date.or(BUILT_IN.date).unwrap_or_default()
    }

    pub(crate) fn slugs(&self) -> impl Iterator<Item = &str> {
        self.imported.rows.keys().chain(BUILT_IN.rows.keys()).map(String::as_str)
    }

    /// The row in force at `now`. A dated snapshot, such as `claude-haiku-4-5-20251001`, is priced as its model.
    pub(crate) fn find(&self, slug: &str, now: Timestamp) -> Option<Row> {
        let today = Offset::UTC.to_datetime(now).date();
        let in_force = |slug: &str| self.imported.find(slug, today).or_else(|| BUILT_IN.find(slug, today));
        in_force(slug).or_else(|| in_force(undated(slug)?))
    }
}

impl Row {
    fn is_sound(&self) -> bool {
        let factor = |rate: Micros| (1..=100_000_000).contains(&rate.0);
        self.prices.first().is_some_and(|first| first.above == 0)
            && self.prices.is_sorted_by(|a, b| a.above < b.above)
            && self.prices.iter().all(|tier| tier.input.0 > 0 && tier.output.0 > 0)
            && (16..=self.context).contains(&self.max_output)
            && self.flex_rate.into_iter().chain([self.regional_rate]).all(factor)
    }
}

fn is_row(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

fn date_of(list: &str) -> Option<Date> {
    list.lines().find_map(|line| line.trim().strip_prefix("# date "))?.trim().parse().ok()
}

fn undated(slug: &str) -> Option<&str> {
    ["-20251001".len(), "-2025-10-01".len()].into_iter().find_map(|length| {
        let (model, date) = slug.split_at_checked(slug.len().checked_sub(length)?)?;
        date.strip_prefix('-')?.parse::<Date>().ok().map(|_| model)
    })
}

fn parse(row: &str) -> Option<Row> {
    let mut fields = row.split_ascii_whitespace();
    let mut next = || fields.next();
    let (since, context, max_output, media, flex, regional) = (next()?, next()?, next()?, next()?, next()?, next()?);
    Some(Row {
        since: if since == "-" { None } else { Some(since.parse().ok()?) },
        as_of: None,
        context: context.parse().ok()?,
        max_output: max_output.parse().ok()?,
        images: media.contains('i'),
        pdfs: media.contains('p'),
        flex_rate: if flex == "-" { None } else { Some(flex.parse().ok()?) },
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
        assert!(Catalogue::check(TABLE).unwrap().1 > 100);
    }
}
