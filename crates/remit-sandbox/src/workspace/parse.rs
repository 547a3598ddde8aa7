//! Reading the patches that Remit writes.

use std::{
    io::Read,
    iter::Peekable,
    path::{Path, PathBuf},
};

use super::{
    diff::MAX_BYTES,
    folder::path_of,
    patch::{BASE85, FILE, LINK, NO_NEWLINE, PROGRAM, quoted},
};

#[derive(Default)]
pub struct FilePatch<'a> {
    pub path: PathBuf,
    pub created: bool,
    pub deleted: bool,
    pub old_mode: Option<u32>,
    pub new_mode: Option<u32>,
    /// The ids of the content before and after.
    pub ids: Option<(&'a str, &'a str)>,
    pub hunks: Vec<Hunk<'a>>,
    pub binary: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Hunk<'a> {
    /// How many lines come before it.
    pub start: usize,
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    /// It ends in a change, with no context, which means the end of the file.
    pub at_end: bool,
}

trait Lines<'a>: Iterator<Item = &'a [u8]> {}
impl<'a, I: Iterator<Item = &'a [u8]>> Lines<'a> for I {}

/// Fails with the number of the line that makes no sense.
pub fn parse(patch: &[u8]) -> Result<Vec<FilePatch<'_>>, usize> {
    let mut number = 0;
    let lines = patch.split_inclusive(|byte| *byte == b'\n').inspect(|_| number += 1);
    let files = files(&mut lines.peekable());
    files.ok_or(number)
}

fn files<'a>(lines: &mut Peekable<impl Lines<'a>>) -> Option<Vec<FilePatch<'a>>> {
    let mut files = Vec::new();
    let mut room = 4 * MAX_BYTES;
    while let Some(line) = lines.next() {
        let line = str::from_utf8(line).ok()?.strip_suffix('\n')?;
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(FilePatch { path: path(names)?, ..FilePatch::default() });
            continue;
        }
        let file = files.last_mut()?;
        let mode = |word| u32::from_str_radix(word, 8).ok().filter(|mode| [FILE, PROGRAM, LINK].contains(mode));
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["new", "file", "mode", word] => (file.created, file.new_mode) = (true, Some(mode(word)?)),
            ["deleted", "file", "mode", word] => (file.deleted, file.old_mode) = (true, Some(mode(word)?)),
            ["old", "mode", word] => file.old_mode = Some(mode(word)?),
            ["new", "mode", word] => file.new_mode = Some(mode(word)?),
            // Where a piece is lost, one file's lines would follow another's name.
            ["index", ..] if file.ids.is_some() => return None,
            ["---", ..] if is_side(&line[3..], "a/", &file.path) => {}
            ["+++", ..] if is_side(&line[3..], "b/", &file.path) => {}
            ["index", ids] => file.ids = Some(ids.split_once("..")?),
            ["index", ids, word] => (file.ids, file.old_mode) = (Some(ids.split_once("..")?), Some(mode(word)?)),
            ["GIT", "binary", "patch"] => {}
            ["@@", old, new, "@@", ..] => file.hunks.push(hunk(old, new, lines)?),
            ["literal", size] => {
                let size = size.parse().ok()?;
                room = room.checked_sub(size)?;
                file.binary = Some(binary(size, lines)?);
            }
            _ => return None,
        }
    }
    Some(files)
}

fn is_side(name: &str, prefix: &str, path: &Path) -> bool {
    name.trim_end_matches('\t')
        .strip_prefix(' ')
        .is_some_and(|name| name == "/dev/null" || name == quoted(prefix, path))
}

/// Both names are the same, so the first is the first half.
fn path(names: &str) -> Option<PathBuf> {
    let (a, b) = names.split_at_checked(names.len() / 2)?;
    if b.strip_prefix(' ')? != a.replacen("a/", "b/", 1) {
        return None;
    }
    let Some(escaped) = a.strip_prefix("\"a/") else { return a.strip_prefix("a/").map(PathBuf::from) };
    let (mut escaped, mut bytes) = (escaped.strip_suffix('"')?.as_bytes(), Vec::new());
    while !escaped.is_empty() {
        let (byte, rest) = match escaped {
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', rest @ ..] => (u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok()?, &rest[3..]),
            _ => (escaped[0], &escaped[1..]),
        };
        bytes.push(byte);
        escaped = rest;
    }
    Some(path_of(bytes))
}

fn hunk<'a>(old: &str, new: &str, lines: &mut Peekable<impl Lines<'a>>) -> Option<Hunk<'a>> {
    let range = |range: &str| {
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse::<usize>().ok()?, count.parse::<usize>().ok()?))
    };
    let ((start, old), (_, new)) = (range(old.strip_prefix('-')?)?, range(new.strip_prefix('+')?)?);
    let mut hunk = Hunk { start: start.checked_sub(usize::from(old > 0))?, ..Hunk::default() };
    while hunk.old.len() < old || hunk.new.len() < new {
        let (&sign, mut line) = lines.next().filter(|line| line.ends_with(b"\n"))?.split_first()?;
        if lines.next_if_eq(&NO_NEWLINE).is_some() {
            line = line.strip_suffix(b"\n")?;
        }
        hunk.old.extend(b" -".contains(&sign).then_some(line));
        hunk.new.extend(b" +".contains(&sign).then_some(line));
        hunk.at_end = b" -+".iter().position(|known| *known == sign)? > 0;
    }
    (hunk.old.len() == old && hunk.new.len() == new).then_some(hunk)
}

fn binary<'a>(size: u64, lines: &mut impl Lines<'a>) -> Option<Vec<u8>> {
    let mut values = [None; 256];
    for (value, digit) in (0u32..).zip(BASE85) {
        values[usize::from(*digit)] = Some(value);
    }
    let mut deflated = Vec::new();
    while let Some((count, digits)) = lines.next()?.strip_suffix(b"\n")?.split_first() {
        let end = deflated.len() + values[usize::from(*count)]?.checked_sub(9)? as usize;
        for group in digits.chunks(5) {
            let add = |word: u32, digit: &u8| word.checked_mul(85)?.checked_add(values[usize::from(*digit)]?);
            deflated.extend(group.iter().try_fold(0, add)?.to_be_bytes());
        }
        deflated.truncate(end);
    }
    let mut bytes = Vec::new();
    flate2::read::ZlibDecoder::new(&deflated[..]).take(size + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == size).then_some(bytes)
}
