//! Glob and Grep.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use globset::{GlobBuilder, GlobMatcher};
use regex::bytes::{Regex, RegexBuilder};

use super::{Allowance, files::BOM, output, paths};
use crate::{
    Found,
    tools::{Glob, Grep},
    wire::CHUNK,
};

/// A search stops when it holds this much. It is far above what is shown, since the policy may drop some of it.
const MAX_FOUND: usize = 2 << 20;
const MAX_SHOWN_LINE: usize = 400;
/// A longer line is searched in pieces.
const MAX_LINE: u64 = 4 << 20;
const MAX_CONTEXT: usize = 100;

pub fn glob(root: &str, input: &Glob, allowance: &Allowance) -> io::Result<Found> {
    walk(root, Some(&input.pattern), input.include_ignored, allowance, |_| Some(Vec::new()))
}

pub fn grep(root: &str, input: &Grep, allowance: &Allowance) -> io::Result<Found> {
    let mut pattern = RegexBuilder::new(&input.pattern);
    pattern.case_insensitive(input.ignore_case == Some(true)).multi_line(true).crlf(true);
    let pattern = pattern.build().map_err(io::Error::other)?;
    let glob = input.glob.as_deref().filter(|glob| !glob.is_empty());
    walk(root, glob, input.include_ignored, allowance, |path| matches(path, &pattern, input, allowance).ok().flatten())
}

/// The folder in which a pattern's matches must lie, and a matcher for paths relative to `root`.
fn matcher<'a>(root: &str, pattern: &'a str) -> io::Result<(&'a str, GlobMatcher)> {
    let anywhere = !pattern.contains('/');
    let inside = pattern.strip_prefix(root.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
    let pattern = inside.unwrap_or(pattern).trim_start_matches("./");
    if pattern.starts_with('/') || pattern.split('/').any(|name| name == "..") {
        return Err(io::Error::other("the pattern leads out of this folder; give the folder to search as path"));
    }
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let full = if anywhere { format!("**/{pattern}") } else { pattern.to_owned() };
    let glob = GlobBuilder::new(&full).literal_separator(true).empty_alternates(true).build();
    Ok((literal.rsplit_once('/').unwrap_or_default().0, glob.map_err(io::Error::other)?.compile_matcher()))
}

fn walk(
    root: &str,
    pattern: Option<&str>,
    include_ignored: Option<bool>,
    allowance: &Allowance,
    visit: impl Fn(&str) -> Option<Vec<String>>,
) -> io::Result<Found> {
    let one_file = !Path::new(root).symlink_metadata()?.is_dir();
    let matcher = pattern.filter(|_| !one_file).map(|pattern| matcher(root, pattern)).transpose()?;
    let start = matcher.as_ref().map_or(root.into(), |(folder, _)| Path::new(root).join(folder));
    let start: std::path::PathBuf = start.components().collect();
    let real = paths::real(&start)?;
    if real != start {
        return Err(io::Error::other(format!("{} is a link; give it as path to search it", start.display())));
    }
    let mut walk = ignore::WalkBuilder::new(start);
    walk.standard_filters(include_ignored != Some(true)).hidden(false).require_git(false).git_global(false);
    walk.filter_entry(|entry| entry.file_name() != ".git" && !entry.path().starts_with("/proc"));
    walk.sort_by_file_name(Ord::cmp);

    let (mut found, mut size) = (Found::default(), 0);
    for entry in walk.build().flatten() {
        if size > MAX_FOUND || allowance.spent() {
            break;
        }
        let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
        if entry.file_type().is_none_or(|kind| kind.is_dir())
            || matcher.as_ref().is_some_and(|(_, matcher)| !matcher.is_match(relative))
        {
            continue;
        }
        let path = entry.path().to_string_lossy();
        if let Some(lines) = visit(&path) {
            size += path.len() + lines.iter().map(String::len).sum::<usize>();
            found.files.push((path.into_owned(), lines));
        }
    }
    found.stopped = size > MAX_FOUND || allowance.spent();
    Ok(found)
}

/// The lines to show for one file, in grep's form, if any match.
fn matches(path: &str, pattern: &Regex, input: &Grep, allowance: &Allowance) -> io::Result<Option<Vec<String>>> {
    let mut file = BufReader::with_capacity(CHUNK, paths::open(path)?);
    let length = file.get_ref().metadata()?.len();
    if file.fill_buf()?.starts_with(BOM) {
        file.consume(BOM.len());
    }
    let start = file.buffer();
    if memchr::memchr(0, start).is_some() || (start.len() as u64 == length && !pattern.is_match(start)) {
        return Ok(None);
    }
    let context = input.context.unwrap_or(0).min(MAX_CONTEXT);
    let (mut shown, mut before) = (Vec::new(), VecDeque::new());
    let (mut line, mut number, mut after, mut size) = (Vec::new(), 1u64, 0, 0);
    while (&mut file).take(MAX_LINE).read_until(b'\n', &mut line)? > 0 && (number % 1024 != 0 || !allowance.spent()) {
        let show =
            |mark: char, from: usize| format!("{mark}{number}{mark}{}", output::line(&line[from..], MAX_SHOWN_LINE));
        let known = shown.len();
        if let Some(found) = pattern.find(output::without_ending(&line)) {
            if input.files_only == Some(true) {
                return Ok(Some(Vec::new()));
            }
            shown.extend(before.drain(..));
            let from = if found.end() > MAX_SHOWN_LINE { found.start().saturating_sub(MAX_SHOWN_LINE / 4) } else { 0 };
            shown.push(show(':', from));
            after = context;
        } else if after > 0 {
            shown.push(show('-', 0));
            after -= 1;
        } else if context > 0 {
            before.push_back(show('-', 0));
            before.drain(..before.len().saturating_sub(context));
        }
        // One file cannot use up the search, or a file that the policy hides would show by crowding others out.
        size += shown[known..].iter().map(String::len).sum::<usize>();
        if size > allowance.output_bytes {
            shown.push(": [The rest of this file was not searched.]".to_owned());
            break;
        }
        number += u64::from(line.ends_with(b"\n"));
        line.clear();
    }
    Ok(Some(shown).filter(|shown| !shown.is_empty()))
}
