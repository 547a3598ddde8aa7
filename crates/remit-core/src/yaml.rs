//! The one reader for YAML that people write.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_saphyr::{Location, Options, UserMessageFormatter};

use crate::{Code, Error, Result};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;
const MAX_ALIASES: usize = 1_000;

/// Reads one document.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_saphyr::from_str_with_options(within_limit(text)?, options()).map_err(|error| explain(text, &error))
}

/// Reads every document of a file. Empty ones are left out.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    serde_saphyr::from_multiple_with_options(within_limit(text)?, options()).map_err(|error| explain(text, &error))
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
    let message = error.render_with_formatter(&UserMessageFormatter);
    let suffix = format!(" at line {}, column {}", place.line(), place.column());
    // Text copied from a web page has these, and they look like blanks.
    let line = text.lines().nth(place.line().saturating_sub(1) as usize).unwrap_or_default();
    let hint = if line.contains('\u{a0}') { " (the line has a no-break space; use a plain one)" } else { "" };
    mistake(place, message.replacen(&suffix, "", 1) + hint)
}
