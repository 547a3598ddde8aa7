//! Splits a stream of server-sent events, keeping each event's own bytes for whoever passes it on.

use std::borrow::Cow;

use crate::Failure;

/// The last event of a Responses stream repeats the whole reply.
pub const MAX_EVENT: usize = 16 << 20;

#[derive(Default)]
pub struct Events {
    buffer: Vec<u8>,
    /// Where the next event begins.
    start: usize,
    /// Where its unfinished line begins.
    line: usize,
    /// How far the buffer has been searched for line ends.
    searched: usize,
    /// The last line ended in CR, so a following LF belongs to it.
    after_cr: bool,
}

pub struct Event<'a> {
    /// The event as it was sent, with its closing blank line.
    pub raw: &'a [u8],
}

impl Events {
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.buffer.drain(..self.start);
        self.line -= self.start;
        self.searched -= self.start;
        self.start = 0;
        if self.buffer.len() > MAX_EVENT {
            return Err(Failure::broken(format!("an event of the reply is longer than {MAX_EVENT} bytes")));
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// The next whole event. One that the stream never finishes is never returned.
    pub fn next_event(&mut self) -> Option<Event<'_>> {
        while let Some(offset) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) {
            let at = self.searched + offset;
            let (blank, is_cr) = (at == self.line, self.buffer[at] == b'\r');
            let ends_crlf = blank && !is_cr && self.after_cr;
            (self.line, self.searched, self.after_cr) = (at + 1, at + 1, is_cr);
            if blank && !ends_crlf {
                let start = std::mem::replace(&mut self.start, at + 1);
                return Some(Event { raw: &self.buffer[start..=at] });
            }
        }
        self.searched = self.buffer.len();
        None
    }
}

impl<'a> Event<'a> {
    /// Its `data` lines, joined. Empty for a comment.
    pub fn data(&self) -> Cow<'a, [u8]> {
        let raw = self.raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.raw);
        let mut start = 0;
        let lines =
            memchr::memchr2_iter(b'\n', b'\r', raw).map(|end| &raw[std::mem::replace(&mut start, end + 1)..end]);
        let mut values = lines.filter_map(|line| line.strip_prefix(b"data:")).map(<[u8]>::trim_ascii_start);
        let first = Cow::Borrowed(values.next().unwrap_or_default());
        values.fold(first, |mut joined, value| {
            joined.to_mut().push(b'\n');
            joined.to_mut().extend_from_slice(value);
            joined
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_bytes_are_cut() {
        let stream =
            "\u{feff}data: é\n\n: comment\n\nevent: x\r\ndata:a\r\ndata: b\r\n\r\ndata: c\r\rdata: never ends\n";
        for size in 1..=stream.len() {
            let (mut events, mut data, mut raw) = (Events::default(), Vec::new(), Vec::new());
            for chunk in stream.as_bytes().chunks(size) {
                events.feed(chunk).unwrap();
                while let Some(event) = events.next_event() {
                    data.push(String::from_utf8(event.data().into_owned()).unwrap());
                    raw.extend_from_slice(event.raw);
                }
            }
            assert_eq!(data, ["é", "", "a\nb", "c"], "chunks of {size}");
            assert_eq!(raw, stream.strip_suffix("data: never ends\n").unwrap().as_bytes());
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        let (mut events, chunk) = (Events::default(), vec![b'x'; MAX_EVENT + 1]);
        events.feed(&chunk).unwrap();
        assert!(events.feed(b"x").is_err());
    }
}
