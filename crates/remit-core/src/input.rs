//! Reading and checking what callers send, with errors that name the field.

mod by_name;

use std::{fmt::Display, ops::RangeInclusive};

use serde::{Deserialize, Deserializer};

use self::by_name::ByName;
use crate::{Code, Error, Result};

/// Reads a JSON document.
pub fn from_json<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    let value = read(&mut reader)?;
    reader.end().map_err(|cause| Error::new(Code::InvalidInput, cause))?;
    Ok(value)
}

/// Refuses JSON so deep that a row or an event which held it could be written and not read back, and JSON with so many
/// values that reading it would fill the memory: a value of a few bytes can take hundreds.
pub fn check_shape(json: &[u8]) -> Result<()> {
    const MAX_DEPTH: usize = 100;
    const MAX_VALUES: usize = 500_000;
    let (mut depth, mut values, mut bytes) = (0_usize, 0, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => bytes = after_string(bytes.as_slice()).iter(),
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b',' | b':' => values += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Error::new(Code::InvalidInput, format!("the JSON is nested more than {MAX_DEPTH} deep")));
        }
        if values > MAX_VALUES {
            return Err(Error::new(Code::TooLarge, format!("the JSON has more than {MAX_VALUES} keys and values")));
        }
    }
    Ok(())
}

/// What follows the quote that closes a string.
fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', json) {
        if json[at] == b'"' {
            return &json[at + 1..];
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// Reads from any format, and puts the path of a bad value in `details.field`.
pub fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T> {
    serde_path_to_error::deserialize(ByName(from)).map_err(|error| {
        let problem = error.inner().to_string();
        let mut path: Vec<_> =
            Some(error.path().to_string()).filter(|path| path != "." && path != "?").into_iter().collect();
        // Serde reports a missing field at its parent.
        let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
        path.extend(missing.map(str::to_owned));
        if path.is_empty() { Error::new(Code::InvalidInput, problem) } else { Error::invalid(&path.join("."), problem) }
    })
}

pub fn in_range<T: PartialOrd + Display>(field: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(field, format!("must be from {} to {}, not {value}", range.start(), range.end())))
}

/// Text that says something, within `max` bytes.
pub fn text(field: &str, text: &str, max: usize) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid(field, "must not be empty"));
    }
    at_most(field, text.len(), max, "bytes")
}

/// One line of printable text, such as a key or a title.
pub fn line(field: &str, line: &str, max: usize) -> Result<()> {
    if line.contains(char::is_control) {
        return Err(Error::invalid(field, "must not hold control characters"));
    }
    text(field, line, max)
}

pub fn at_most(field: &str, size: usize, max: usize, unit: &str) -> Result<()> {
    if size > max { Err(Error::invalid(field, format!("has {size} {unit}; the limit is {max}"))) } else { Ok(()) }
}

/// A name that is safe in a URL, a file name and a shell.
pub fn name(field: &str, name: &str) -> Result<()> {
    let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    if plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(Error::invalid(
        field,
        "must be 1 to 64 letters, digits, dots, dashes or underscores, starting with a letter or digit",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_count_only_outside_strings() {
        let deep = "[".repeat(101);
        for inside in [r#"""#, r#""\""#, r#""\\\""#] {
            assert!(check_shape(format!("{inside}{deep}").as_bytes()).is_ok(), "{inside}");
        }
        for outside in ["", r#""""#, r#""\\""#, r#""\"]]""#] {
            assert!(check_shape(format!("{outside}{deep}").as_bytes()).is_err(), "{outside}");
        }
        assert!(check_shape(br#""\"#).is_ok());
    }
}
