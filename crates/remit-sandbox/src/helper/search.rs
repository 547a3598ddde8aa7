//! Glob and Grep.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
    sync::{Mutex, PoisonError},
    thread,
};

use globset::{GlobBuilder, GlobMatcher};
use regex::bytes::{Regex, RegexBuilder};

use super::{
    Allowance, BOM, output,
    paths::{self, Opener},
};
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
const MAX_THREADS: usize = 8;
/// How many files a thread takes from the walk at a time.
const SHARE: usize = 64;

pub fn glob(root: &str, input: &Glob, allowance: &Allowance) -> io::Result<Found> {
    let files = walk(root, Some(&input.pattern), input.include_ignored, allowance)?;
    Ok(gather(files, 1, allowance, || |_: &str| Some(Vec::new())))
}

pub fn grep(root: &str, input: &Grep, allowance: &Allowance) -> io::Result<Found> {
    let mut pattern = RegexBuilder::new(&input.pattern);
    pattern.case_insensitive(input.ignore_case == Some(true)).multi_line(true).crlf(true);
    let pattern = pattern.build().map_err(io::Error::other)?;
    let glob = input.glob.as_deref().filter(|glob| !glob.is_empty());
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    let searcher = || {
        let (pattern, mut opener) = (pattern.clone(), Opener::default());
        move |path: &str| opener.open(path).and_then(|file| matches(file, &pattern, input, allowance)).ok().flatten()
    };
    Ok(gather(walk(root, glob, input.include_ignored, allowance)?, threads, allowance, searcher))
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

/// The files under `root` that match `pattern`, in order.
fn walk(
    root: &str,
    pattern: Option<&str>,
    include_ignored: Option<bool>,
    allowance: &Allowance,
) -> io::Result<impl Iterator<Item = String> + Send> {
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

    let wanted = move |entry: &ignore::DirEntry| {
        let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
        entry.file_type().is_some_and(|kind| !kind.is_dir())
            && matcher.as_ref().is_none_or(|(_, matcher)| matcher.is_match(relative))
    };
    let entries = walk.build().flatten().take_while(|_| !allowance.spent());
    Ok(entries.filter(wanted).map(|entry| entry.path().to_string_lossy().into_owned()))
}

/// Each thread visits files with a visitor of its own. The result is the one that a single thread would give.
fn gather<V: FnMut(&str) -> Option<Vec<String>>>(
    files: impl Iterator<Item = String> + Send,
    threads: usize,
    allowance: &Allowance,
    visitor: impl Fn() -> V + Sync,
) -> Found {
    let size_of = |path: &str, lines: &[String]| path.len() + lines.iter().map(String::len).sum::<usize>();
    // What is left to visit, what has been found, and the size of that.
    let shared = Mutex::new((files.enumerate(), Vec::new(), 0));
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let mut visit = visitor();
        loop {
            let (share, mut size): (Vec<_>, _) = {
                let (files, _, size) = &mut *lock();
                (files.take(SHARE).collect(), *size)
            };
            if share.is_empty() {
                return;
            }
            for (at, path) in share {
                // `size` counts only files before this one, so nothing is skipped that would have been kept.
                if size > MAX_FOUND || allowance.spent() {
                    return;
                }
                if let Some(lines) = visit(&path) {
                    let (_, found, total) = &mut *lock();
                    let more = size_of(&path, &lines);
                    (size, *total) = (size + more, *total + more);
                    found.push((at, path, lines));
                }
            }
        }
    };
    thread::scope(|scope| {
        // A sandbox that is at its limit of processes searches with fewer threads.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    let (mut files, mut found, mut size) = (std::mem::take(&mut lock().1), Found::default(), 0);
    files.sort_unstable_by_key(|(at, ..)| *at);
    for (_, path, lines) in files {
        if size <= MAX_FOUND {
            size += size_of(&path, &lines);
            found.files.push((path, lines));
        }
    }
    found.stopped = size > MAX_FOUND || allowance.spent();
    found
}

/// Whether some line of a text file may match. It searches whole buffers, which is far quicker than line by line.
fn may_match(file: &mut BufReader<File>, pattern: &Regex, allowance: &Allowance) -> io::Result<bool> {
    // These tell the ends of a line from the ends of a buffer.
    if ["\\A", "\\z", "(?-", "-m"].iter().any(|anchor| pattern.as_str().contains(anchor)) {
        return Ok(true);
    }
    let mut line = Vec::new();
    while !allowance.spent() && !file.fill_buf()?.is_empty() {
        let whole = memchr::memrchr(b'\n', file.buffer()).map_or(0, |end| end + 1);
        if whole > 0 && pattern.is_match(output::without_ending(&file.buffer()[..whole])) {
            return Ok(true);
        }
        file.consume(whole);
        // The line that the buffer cuts.
        line.clear();
        if file.take(MAX_LINE).read_until(b'\n', &mut line)? > 0 && pattern.is_match(output::without_ending(&line)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The lines to show for one file, in grep's form, if any match.
fn matches(file: File, pattern: &Regex, input: &Grep, allowance: &Allowance) -> io::Result<Option<Vec<String>>> {
    let mut file = BufReader::with_capacity(CHUNK, file);
    let start = if file.fill_buf()?.starts_with(BOM) { BOM.len() } else { 0 };
    file.consume(start);
    if memchr::memchr(0, file.buffer()).is_some() || !may_match(&mut file, pattern, allowance)? {
        return Ok(None);
    }
    file.seek(SeekFrom::Start(start as u64))?;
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
