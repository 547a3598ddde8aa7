//! Replacing text in a file, while every other byte stays as it was.

use memchr::memmem;

use super::output;
use crate::{tools::Edit, wire::MAX_FILE};

/// Returns the new content and what was done, or why nothing can be.
pub fn apply(file: &[u8], edit: &Edit) -> Result<(Vec<u8>, String), String> {
    if edit.old_string.is_empty() {
        return Err("old_string is empty; Write creates a file".to_owned());
    }
    if edit.old_string == edit.new_string {
        return Err("old_string and new_string are the same".to_owned());
    }
    // Read shows no carriage returns, so a model that writes them means them. Otherwise the match ignores them.
    let literal = edit.old_string.contains('\r') && memmem::find(file, edit.old_string.as_bytes()).is_some();
    let (view, returns) = if literal { (file.to_vec(), Vec::new()) } else { without_returns(file) };
    let plain = |text: &str| if literal || returns.is_empty() { text.to_owned() } else { text.replace("\r\n", "\n") };
    let old = if literal { edit.old_string.clone() } else { edit.old_string.replace("\r\n", "\n") };
    let new = plain(&edit.new_string);
    let new_with_returns = new.replace('\n', "\r\n");

    let line_of = |at: usize| 1 + memchr::memchr_iter(b'\n', &view[..at]).count();
    let found: Vec<_> = memmem::find_iter(&view, &old).collect();
    let Some(&first) = found.first() else { return Err(why_not(&view, &old, &new)) };
    // A second match may overlap the first, as in three equal lines of which two are given.
    let second = memmem::find(&view[first + 1..], old.as_bytes()).map(|at| first + 1 + at);
    if let Some(second) = second.filter(|_| edit.replace_all != Some(true)) {
        return Err(format!(
            "old_string occurs {} times, first at lines {} and {}; add text around it, or set replace_all",
            found.len().max(2),
            line_of(first),
            line_of(second)
        ));
    }
    if found.len().saturating_mul(new.len()) as u64 > MAX_FILE {
        return Err(format!("the result would pass the limit of {MAX_FILE} bytes"));
    }

    let in_file = |at: usize| at + returns.partition_point(|newline| *newline < at);
    let newlines: Vec<_> = memchr::memchr_iter(b'\n', if returns.is_empty() { &[] } else { &view }).collect();
    let (mut edited, mut copied) = (Vec::with_capacity(file.len() + new.len()), 0);
    for &at in &found {
        // New lines end as the line that they go into does.
        let ending = newlines.get(newlines.partition_point(|newline| *newline < at)).or(newlines.last());
        let crlf = ending.is_some_and(|ending| returns.binary_search(ending).is_ok());
        edited.extend(&file[copied..in_file(at)]);
        edited.extend(if crlf { &new_with_returns } else { &new }.as_bytes());
        copied = in_file(at + old.len());
    }
    edited.extend(&file[copied..]);
    let report = match found.len() {
        1 => format!("replaced at line {}", line_of(first)),
        count => format!("replaced {count} times"),
    };
    Ok((edited, report))
}

/// The text with LF for each CRLF, and the places of those LFs in it.
fn without_returns(file: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut view, mut returns, mut copied) = (Vec::with_capacity(file.len()), Vec::new(), 0);
    for at in memmem::find_iter(file, b"\r\n") {
        view.extend(&file[copied..at]);
        returns.push(view.len());
        copied = at + 1;
    }
    view.extend(&file[copied..]);
    (view, returns)
}

fn why_not(file: &[u8], old: &str, new: &str) -> String {
    let file = output::text(file);
    let lines: Vec<_> = file.lines().collect();
    let wanted: Vec<_> = old.trim().lines().collect();
    let alike = |a: &str, b: &str| a.split_whitespace().eq(b.split_whitespace());
    let quote = |line: &str| format!("{:?}", output::line(line.as_bytes(), 200));
    let agreeing = |start: usize| lines[start..].iter().zip(&wanted).take_while(|(a, b)| alike(a, b)).count();
    let starts = (0..lines.len()).filter(|start| wanted.first().is_some_and(|first| alike(lines[*start], first)));
    let nearest = starts.take(200).map(|start| (agreeing(start), std::cmp::Reverse(start))).max();
    let numbered = |line: &&str| line.split_once('\t').is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok());
    let hint = match nearest.map(|(count, start)| (count, start.0)) {
        Some((count, start)) if count == wanted.len() => {
            let given = old.trim_start_matches('\n').lines();
            let differing = (start..lines.len()).zip(given).find(|(at, given)| lines[*at] != *given);
            let at = differing.map_or(start, |(at, _)| at);
            format!("It differs only in white space: line {} is {}.", at + 1, quote(lines[at]))
        }
        Some((count, start)) if start + count < lines.len() => {
            let (at, has, given) = (start + count + 1, quote(lines[start + count]), quote(wanted[count]));
            format!("It matches from line {}, but line {at} is {has}, not {given}.", start + 1)
        }
        _ if !wanted.is_empty() && wanted.iter().all(numbered) => "Leave out the line numbers.".to_owned(),
        _ if !new.trim().is_empty() && file.contains(new) => "The file already holds new_string.".to_owned(),
        _ => "Read the file again; it may have changed.".to_owned(),
    };
    format!("old_string was not found. {hint}")
}
