//! Writing git's patch format.

use std::{
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use flate2::{Compression, write::ZlibEncoder};
use imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};
use sha1::{Digest, Sha1};

pub const FILE: u32 = 0o100_644;
pub const PROGRAM: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;

pub const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
pub const NO_NEWLINE: &[u8] = b"\\ No newline at end of file\n";
const CONTEXT: u32 = 3;
/// The most lines that are compared in a way whose time can grow with their square.
const FEW_LINES: usize = 10_000;

/// A file or link as git sees it.
#[derive(PartialEq)]
pub struct Blob {
    pub mode: u32,
    pub bytes: Vec<u8>,
}

pub fn blob_id(bytes: &[u8]) -> String {
    let hash = Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A path as git prints it: in quotes, with escapes, unless it is plain ASCII.
pub fn quoted(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let escaped: String = (bytes.iter())
        .map(|&byte| match byte {
            b'"' | b'\\' => format!("\\{}", byte as char),
            b' '..=b'~' => (byte as char).to_string(),
            _ => format!("\\{byte:03o}"),
        })
        .collect();
    if escaped.len() == bytes.len() { format!("{prefix}{escaped}") } else { format!("\"{prefix}{escaped}\"") }
}

pub fn write(out: &mut Vec<u8>, path: &Path, old: Option<&Blob>, new: Option<&Blob>) -> io::Result<()> {
    if old == new {
        return Ok(());
    }
    if old.zip(new).is_some_and(|(old, new)| (old.mode == LINK) != (new.mode == LINK)) {
        write(out, path, old, None)?;
        return write(out, path, None, new);
    }
    let (a, b) = (quoted("a/", path), quoted("b/", path));
    writeln!(out, "diff --git {a} {b}")?;
    let mut same_mode = String::new();
    match (old.map(|old| old.mode), new.map(|new| new.mode)) {
        (Some(old), Some(new)) if old == new => same_mode = format!(" {old:o}"),
        (Some(old), Some(new)) => writeln!(out, "old mode {old:o}\nnew mode {new:o}")?,
        (Some(old), None) => writeln!(out, "deleted file mode {old:o}")?,
        (None, new) => writeln!(out, "new file mode {:o}", new.unwrap_or(FILE))?,
    }
    let (before, after) = (old.map(|old| &old.bytes[..]), new.map(|new| &new.bytes[..]));
    if before == after {
        return Ok(());
    }
    let id = |bytes: Option<&[u8]>| bytes.map_or_else(|| "0".repeat(40), blob_id);
    writeln!(out, "index {}..{}{same_mode}", id(before), id(after))?;
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    if before.contains(&0) || after.contains(&0) {
        return binary(out, after);
    }
    if before != after {
        // A tab marks the end of a name that holds a space.
        let end = if a.contains(' ') && !a.starts_with('"') { "\t" } else { "" };
        let side =
            |blob: Option<&Blob>, name: &str| blob.map_or_else(|| "/dev/null".into(), |_| format!("{name}{end}"));
        writeln!(out, "--- {}\n+++ {}", side(old, &a), side(new, &b))?;
        hunks(out, before, after)?;
    }
    Ok(())
}

/// The histogram reads best. Myers' is near linear, except over a long stretch of lines that all repeat.
fn changes(input: &InternedInput<&[u8]>) -> Vec<Hunk> {
    let (before, after, kinds) = (&input.before[..], &input.after[..], input.interner.num_tokens());
    let start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    let end = before[start..].iter().rev().zip(after[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let [before, after] = [before, after].map(|side| &side[start..side.len() - end]);
    let lines = before.len().max(after.len());
    if lines <= FEW_LINES || !(is_repetitive(before, after, kinds) || is_repetitive(after, before, kinds)) {
        let mut diff = Diff::compute(if lines <= FEW_LINES { Algorithm::Histogram } else { Algorithm::Myers }, input);
        diff.postprocess_lines(input);
        return diff.hunks().collect();
    }
    // Piece by piece, the patch may be longer than it need be, and is as true.
    let (pieces, mut diff, mut changes) = (lines.div_ceil(FEW_LINES), Diff::default(), Vec::new());
    for piece in 0..pieces {
        let [old, new] = [before, after].map(|side| side.len() * piece / pieces..side.len() * (piece + 1) / pieces);
        let [a, b] = [&old, &new].map(|range| (start + range.start) as u32);
        diff.compute_with(Algorithm::Myers, &before[old], &after[new], kinds);
        changes.extend(diff.hunks().map(|Hunk { before, after }| Hunk {
            before: a + before.start..a + before.end,
            after: b + after.start..b + after.end,
        }));
    }
    changes
}

/// Whether `side` has a long stretch in which many lines are common in `other`, and none is rare in it.
fn is_repetitive(side: &[Token], other: &[Token], kinds: u32) -> bool {
    const COMMON: u8 = 64;
    let mut counts = vec![0_u8; kinds as usize];
    other.iter().for_each(|line| counts[line.0 as usize] = COMMON.min(counts[line.0 as usize] + 1));
    let count = |line: &Token| counts[line.0 as usize];
    let work = |stretch: &[Token]| stretch.len() * stretch.iter().filter(|line| count(line) == COMMON).count();
    side.split(|line| (1..COMMON).contains(&count(line))).any(|stretch| work(stretch) > FEW_LINES * FEW_LINES)
}

fn hunks(out: &mut Vec<u8>, before: &[u8], after: &[u8]) -> io::Result<()> {
    let input = InternedInput::new(before, after);
    let changes = changes(&input);
    for near in changes.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&near[0], &near[near.len() - 1]);
        let lead = first.before.start.min(CONTEXT);
        let tail = (input.before.len() as u32 - last.before.end).min(CONTEXT);
        let range = |start: u32, end: u32| {
            let count = end + tail - (start - lead);
            format!("{},{count}", start - lead + u32::from(count > 0))
        };
        writeln!(
            out,
            "@@ -{} +{} @@",
            range(first.before.start, last.before.end),
            range(first.after.start, last.after.end)
        )?;
        let mut print = |sign: u8, start: u32, end: u32| {
            let side = if sign == b'+' { &input.after } else { &input.before };
            for line in side[start as usize..end as usize].iter().map(|token| input.interner[*token]) {
                out.push(sign);
                out.extend(line);
                if !line.ends_with(b"\n") {
                    out.push(b'\n');
                    out.extend(NO_NEWLINE);
                }
            }
        };
        let mut at = first.before.start - lead;
        for change in near {
            print(b' ', at, change.before.start);
            print(b'-', change.before.start, change.before.end);
            print(b'+', change.after.start, change.after.end);
            at = change.before.end;
        }
        print(b' ', at, at + tail);
    }
    Ok(())
}

fn binary(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    writeln!(out, "GIT binary patch\nliteral {}", bytes.len())?;
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(bytes)?;
    for line in deflated.finish()?.chunks(52) {
        let count = line.len() as u8;
        out.push(if count <= 26 { b'A' + count - 1 } else { b'a' + count - 27 });
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            out.extend([4, 3, 2, 1, 0].map(|place| BASE85[(word / 85u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    out.push(b'\n');
    Ok(())
}
