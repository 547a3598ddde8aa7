//! Splits a Bash line into what it would do: the commands that it runs and the files that it redirects.
//!
//! tree-sitter finds the structure (`tree`). It differs from Bash on words, quoting and here-documents, so those are
//! read by Bash's own rules (`word`, `simple`). Text that the two do not account for alike is unreadable, never
//! skipped. A line with no structure does without the parser (`plain`).

mod effects;
mod flow;
mod names;
mod plain;
mod simple;
mod tree;
mod word;
mod wrapper;

use std::{collections::HashMap, ops::Range};

pub(crate) use flow::Dirs;
use flow::Flow;
pub(crate) use word::{Shape, Word};

const MAX_BYTES: usize = 128 * 1024;
const MAX_ACTIONS: usize = 2_000;
const MAX_WORDS: usize = 10_000;
const MAX_DEPTH: usize = 32;
/// Scripts and wrapped commands are read again at each level. This bounds the total, in bytes.
const MAX_WORK: usize = 8 * MAX_BYTES;

/// One simple command. A wrapper and the command that it runs are two.
#[derive(Debug, PartialEq)]
pub(crate) struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    pub span: Range<usize>,
    pub dirs: Dirs,
    /// It runs under an assignment that changes what runs, such as `PATH`.
    pub altered: bool,
    /// Its input is a pipe or a redirect, so its words do not tell all that it does.
    pub fed: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Redirect {
    pub target: Word,
    pub span: Range<usize>,
    pub dirs: Dirs,
    pub writes: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Actions {
    pub commands: Vec<Command>,
    pub redirects: Vec<Redirect>,
    /// The line itself may put a link at or below these paths, after the sandbox has looked.
    pub links: Vec<String>,
}

/// The limit that a line exceeds.
pub(crate) type Excess = &'static str;

pub(crate) fn split(text: &str) -> Result<Actions, Excess> {
    Line::default().split(text)
}

/// What is known of the whole line, scripts within it included.
#[derive(Default)]
struct Line {
    actions: Actions,
    flow: Flow,
    /// An assignment that changes what runs outlasts its command.
    altered: bool,
    /// Some code runs later than where it stands: a function, a trap or an alias.
    deferred: bool,
    /// Some command changes directory.
    moved: bool,
    /// Some input may reach commands other than the one that it is written on.
    fed: bool,
    /// A loop changes directory.
    wanders: bool,
    depth: usize,
    work: usize,
    words: usize,
    excess: Option<Excess>,
    /// Lets a test compare the two ways of reading.
    always_parse: bool,
}

/// A cursor in one script: the line, or a string that the line hands to a shell.
struct Reader<'a> {
    line: &'a mut Line,
    text: &'a str,
    at: usize,
    /// Where an inner script stands in the line.
    origin: Option<Range<usize>>,
    /// The parser's substitutions, by where their contents start. None while reading without the parser.
    substitutions: Option<HashMap<usize, tree_sitter::Node<'a>>>,
    heredocs: Vec<simple::Heredoc>,
    /// Some of this script could not be read.
    lost: bool,
}

impl Line {
    fn split(mut self, text: &str) -> Result<Actions, Excess> {
        if text.len() > MAX_BYTES {
            return Err("the command is longer than 128 KiB");
        }
        if text.contains('\0') {
            return Err("the command holds a NUL byte");
        }
        self.script(text, None);
        self.spend(0);
        self.excess.map_or(Ok(()), Err)?;
        Ok(self.finish())
    }

    fn script(&mut self, text: &str, origin: Option<Range<usize>>) {
        let words = self.words;
        let (commands, redirects, flow) =
            (self.actions.commands.len(), self.actions.redirects.len(), self.flow.clone());
        if !self.spend(text.len()) || (!self.always_parse && Reader::new(self, text, origin.clone()).plain()) {
            return;
        }
        self.actions.commands.truncate(commands);
        self.actions.redirects.truncate(redirects);
        (self.flow, self.words) = (flow, words);
        match tree::parse(text) {
            Ok(tree) => Reader::new(self, text, origin).program(tree.root_node()),
            Err(excess) => self.excess = Some(excess),
        }
    }

    /// Code that cannot be read may run anything and write anywhere.
    fn unreadable(&mut self, span: Range<usize>) {
        let dirs = self.flow.here.clone();
        let (target, words) = (Word::unknown(), vec![Word::unknown()]);
        self.actions.commands.push(Command {
            words,
            span: span.clone(),
            dirs: dirs.clone(),
            altered: false,
            fed: true,
        });
        self.actions.redirects.push(Redirect { target, span, dirs, writes: true });
    }

    /// Whether the line is still within its limits after this much more reading.
    fn spend(&mut self, bytes: usize) -> bool {
        self.work += bytes;
        if self.depth > MAX_DEPTH || self.work > MAX_WORK {
            self.excess = Some("the command is nested too deeply");
        } else if self.actions.commands.len() + self.actions.redirects.len() > MAX_ACTIONS {
            self.excess = Some("the command has more than 2,000 parts");
        } else if self.words > MAX_WORDS {
            self.excess = Some("the command has more than 10,000 words");
        }
        self.excess.is_none()
    }
}

impl<'a> Reader<'a> {
    fn new(line: &'a mut Line, text: &'a str, origin: Option<Range<usize>>) -> Self {
        Self { line, text, at: 0, origin, substitutions: None, heredocs: Vec::new(), lost: false }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn next(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn span(&self, range: Range<usize>) -> Range<usize> {
        self.origin.clone().unwrap_or(range)
    }

    /// Reads one level further in, or gives up the script past the limit.
    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        self.line.depth += 1;
        if self.line.spend(0) {
            read(self);
        } else {
            self.at = self.text.len();
        }
        self.line.depth -= 1;
    }
}

/// Whether an unquoted byte ends a word.
fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')')
}
