//! Read and Write, and carrying whole files in and out.

use std::io::{self, BufRead, BufReader, Read as _};

use remit_core::transcript;

use super::{Allowance, BOM, edit, output, paths, search};
use crate::{
    tools::{FileTool, Read},
    wire::{CHUNK, Links, MAX_FILE, MediaType, Reply},
};

const DEFAULT_LINES: u64 = 2000;
const MAX_LINE: usize = 2000;

/// A reply with its raw bytes, or a reply that says why nothing was done.
pub type Outcome = Result<(Reply, Vec<u8>), Reply>;

fn failed(path: &str) -> impl Fn(io::Error) -> Reply {
    move |cause| Reply::Failed(format!("{path}: {cause}"))
}

pub fn run(tool: FileTool, links: &Links, allowance: &Allowance) -> Outcome {
    let given = tool.path();
    let path = paths::judged(&given, links)?;
    let reply = match tool {
        FileTool::Read(input) => return read(&path, &input, allowance).map_err(failed(&given)),
        FileTool::Write(input) => return put(&path, input.content.as_bytes()),
        FileTool::Edit(input) => whole(&path, MAX_FILE).and_then(|old| {
            let (new, report) = edit::apply(&old, &input).map_err(io::Error::other)?;
            paths::replace(&path, &new)?;
            Ok(Reply::Text(format!("Edited {given}: {report}.")))
        }),
        FileTool::Glob(input) => search::glob(&path, &input, allowance).map(Reply::Found),
        FileTool::Grep(input) => search::grep(&path, &input, allowance).map(Reply::Found),
    };
    Ok((reply.map_err(failed(&given))?, Vec::new()))
}

pub fn fetch(path: &str, max: u64, links: &Links) -> Outcome {
    Ok((Reply::Bytes, whole(&paths::judged(path, links)?, max).map_err(failed(path))?))
}

pub fn put(path: &str, bytes: &[u8]) -> Outcome {
    paths::replace(path, bytes).map_err(failed(path))?;
    Ok((Reply::Text(format!("Wrote {} bytes to {path}.", bytes.len())), Vec::new()))
}

fn whole(path: &str, max: u64) -> io::Result<Vec<u8>> {
    let file = paths::open(path)?;
    let size = file.metadata()?.len();
    if size > max {
        return Err(io::Error::other(format!("it has {size} bytes; the limit is {max}")));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn media_type(start: &[u8]) -> Option<MediaType> {
    use MediaType::{Gif, Jpeg, Pdf, Png, Webp};
    // Text can start as a GIF does.
    let name = transcript::media_type(start).filter(|name| *name != Gif.as_str() || start.contains(&0))?;
    [Png, Jpeg, Gif, Webp, Pdf].into_iter().find(|kind| kind.as_str() == name)
}

fn read(path: &str, input: &Read, allowance: &Allowance) -> io::Result<(Reply, Vec<u8>)> {
    let mut file = BufReader::with_capacity(CHUNK, paths::open(path)?);
    let start = file.fill_buf()?;
    if let Some(kind) = media_type(start) {
        return Ok((Reply::Media(kind), whole(path, kind.max_bytes())?));
    }
    if start.contains(&0) {
        return Err(io::Error::other("it is binary or UTF-16, not UTF-8 text; use Bash to look at it"));
    }
    if start.starts_with(BOM) {
        file.consume(BOM.len());
    }
    let first = input.offset.unwrap_or(1).max(1);
    let end = first.saturating_add(input.limit.filter(|lines| *lines > 0).unwrap_or(DEFAULT_LINES));
    let (mut text, mut line, mut number) = (String::new(), Vec::new(), 0);
    while next_line(&mut file, &mut line, MAX_LINE + 4)? {
        number += 1;
        if number >= first {
            let shown = format!("{number}\t{}\n", output::line(&line, MAX_LINE));
            if number >= end || text.len() + shown.len() > allowance.output_bytes {
                text.push_str(&format!("[There is more. Go on with offset {number}.]"));
                break;
            }
            text.push_str(&shown);
        } else if number % 4096 == 0 && allowance.spent() {
            return Err(io::Error::other(format!("time ran out before line {first}")));
        }
    }
    let reply = match number {
        0 => Reply::Text("(empty file)".to_owned()),
        _ if number < first => Reply::Failed(format!("{path} has only {number} lines")),
        _ => Reply::Text(text),
    };
    Ok((reply, Vec::new()))
}

/// Reads a line, keeping at most `max` bytes of it. Returns false at the end of the file.
fn next_line(file: &mut impl BufRead, line: &mut Vec<u8>, max: usize) -> io::Result<bool> {
    line.clear();
    if file.take(max as u64).read_until(b'\n', line)? == max && !line.ends_with(b"\n") {
        file.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}
