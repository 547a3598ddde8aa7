//! Keeping the start and the end of any amount of output.

use std::collections::VecDeque;

pub struct Clipped {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Clipped {
    pub fn new(max_bytes: usize) -> Self {
        Self { half: max_bytes / 2, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(&rest[rest.len().saturating_sub(self.half)..]);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    pub fn into_text(self) -> String {
        let kept = [self.head, self.tail.into()].concat();
        let text = text(&kept);
        // Bytes that are not UTF-8 grow as text, so the text is what is cut.
        if self.total == kept.len() as u64 && text.len() <= 2 * self.half {
            return text;
        }
        let head = &text[..text.floor_char_boundary(self.half)];
        let tail = &text[text.ceil_char_boundary(text.len() - self.half)..];
        format!("{head}\n[The middle of {} bytes is left out.]\n{tail}", self.total)
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// One line without its ending, cut at `max` bytes.
pub fn line(bytes: &[u8], max: usize) -> String {
    let bytes = without_ending(bytes);
    let mut line = text(&bytes[..bytes.len().min(max + 4)]);
    if line.len() > max {
        line.truncate(line.floor_char_boundary(max));
        line.push_str(" [line cut]");
    }
    line
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
