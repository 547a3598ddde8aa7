//! The one reader for YAML that people write.

use std::fmt::{self, Display};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Options, Spanned, UserMessageFormatter};

use crate::{Code, Error, Result};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;
const MAX_ALIASES: usize = 1_000;

/// Reads one document.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_saphyr::from_str_with_options(within_limit(text)?, options()).map_err(|error| explain(text, &error))
}

/// The line of a field such as `client_tools[1].name`, or of as much of its path as the document has.
pub fn line_of(text: &str, field: &str) -> Option<u64> {
    let document: Outline = from_yaml(text).ok()?;
    let (mut within, mut line) = (&document, document.0.first()?.place.line());
    for step in field.split(['.', '[']) {
        let Some(found) = within.0.iter().find(|entry| entry.name == step.trim_end_matches(']')) else { break };
        (within, line) = (&found.value.value, found.place.line());
    }
    Some(line)
}

/// A document without those top-level `keys` whose value is a word. Everything else keeps its line and column.
pub fn without(text: &str, keys: &[&str]) -> Result<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for entry in from_yaml::<Outline>(text)?.0.iter().filter(|entry| keys.contains(&&*entry.name)) {
        let (key, value) = (entry.place, entry.value.referenced);
        let on_one_line = key.line() == value.line() && entry.value.value.0.is_empty();
        let Some(line) = lines.get_mut((key.line() as usize).wrapping_sub(1)).filter(|_| on_one_line) else {
            return Err(mistake(key, format!("{} must be one word, on this line", entry.name)));
        };
        let mut characters: Vec<char> = line.chars().collect();
        let (start, end) = (key.column() as usize - 1, (value.column() + value.span().len()) as usize - 1);
        let mut after = characters.iter().enumerate().skip(end).filter(|(_, it)| **it != ' ');
        let end = after.next().filter(|(_, it)| **it == ',').map_or(end, |(comma, _)| comma + 1);
        characters.iter_mut().take(end).skip(start).for_each(|character| *character = ' ');
        *line = characters.into_iter().collect();
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            line.clear();
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// Where the keys of a mapping or the items of a list stand.
#[derive(Default)]
struct Outline(Vec<Entry>);

struct Entry {
    name: String,
    place: Location,
    value: Spanned<Outline>,
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($scalar:ty)?))+) => {$(
        fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        IgnoredAny.expecting(f)
    }

    scalars!(visit_unit() visit_none() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Spanned<String>, _>()? {
            self.0.push(Entry { name: key.value, place: key.referenced, value });
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(value) = list.next_element::<Spanned<Self>>()? {
            self.0.push(Entry { name: self.0.len().to_string(), place: value.referenced, value });
        }
        Ok(self)
    }
}

/// A mistake at a place in the file.
pub(crate) fn mistake(place: Location, problem: impl Display) -> Error {
    let (line, column) = (place.line().max(1), place.column().max(1));
    Error::new(Code::InvalidInput, format!("line {line}, column {column}: {problem}"))
        .with("line", line)
        .with("column", column)
}

fn within_limit(text: &str) -> Result<&str> {
    if text.len() > MAX_BYTES {
        return Err(Error::new(Code::TooLarge, format!("the YAML has {} bytes; the limit is {MAX_BYTES}", text.len())));
    }
    Ok(text)
}

fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_aliases: MAX_ALIASES, enforce_alias_anchor_ratio: false },
        strict_booleans: true,
        reject_unsupported_tags: true,
        with_snippet: false,
    }
}

fn explain(text: &str, error: &serde_saphyr::Error) -> Error {
    let place = error.location().unwrap_or(Location::UNKNOWN);
    let message = match error.original_error() {
        serde_saphyr::Error::InvalidScalar { ty: ty @ ("u8" | "u16" | "u32" | "u64" | "i32" | "i64"), .. } => {
            let range = if ty.starts_with('u') { "from 0 to its limit" } else { "within its limit" };
            format!("expected a whole number {range}, with no quotes or unit")
        }
        _ => error.render_with_formatter(&UserMessageFormatter),
    };
    let suffix = format!(" at line {}, column {}", place.line(), place.column());
    // Text copied from a web page has these, and they look like blanks.
    let line = text.lines().nth(place.line().saturating_sub(1) as usize).unwrap_or_default();
    let hint = if line.contains('\u{a0}') { " (the line has a no-break space; use a plain one)" } else { "" };
    mistake(place, message.replacen(&suffix, "", 1) + hint)
}
