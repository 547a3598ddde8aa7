//! One word, read by Bash's rules for quoting and expansion.

use std::mem;

use super::{Reader, ends_word, names::changes_what_runs};
use crate::policy::path::HOME;

/// What stands for the pipe that a process substitution opens.
pub(super) const PIPE: &str = "/dev/fd/63";

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Shape {
    #[default]
    Literal,
    /// One word, with a part that is not known.
    One,
    /// Several words that share their known ends, as from a glob.
    Several,
    /// Any words at all.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Word {
    /// With quoting removed. Globs and variables stand as written.
    pub text: String,
    pub shape: Shape,
    /// Where in `text` the unknown part starts and ends.
    unknown: (usize, usize),
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub fn unknown() -> Self {
        Self { shape: Shape::Any, ..Self::default() }
    }

    pub fn literal(&self) -> Option<&str> {
        (self.shape == Shape::Literal).then_some(&self.text)
    }

    /// The text that the word surely starts with.
    pub fn start(&self) -> &str {
        if self.shape == Shape::Literal { &self.text } else { &self.text[..self.unknown.0] }
    }

    pub fn might_be(&self, text: &str) -> bool {
        match self.shape {
            Shape::Literal => self.text == text,
            Shape::Any => true,
            _ => text.starts_with(self.start()) && text.ends_with(&self.text[self.unknown.1..]),
        }
    }

    /// The last part of the word as a path.
    pub fn base_name(&self) -> &str {
        self.text.rfind('/').map_or(&self.text, |slash| &self.text[slash + 1..])
    }

    /// A program such as `xargs` puts something else where `marker` stands.
    pub(super) fn replace_marker(&mut self, marker: &str) {
        if let (Some(first), Some(last)) = (self.text.find(marker), self.text.rfind(marker)) {
            self.blur(first, last + marker.len(), Shape::One);
        }
    }

    fn blur(&mut self, from: usize, to: usize, shape: Shape) {
        self.unknown =
            if self.shape == Shape::Literal { (from, to) } else { (self.unknown.0.min(from), self.unknown.1.max(to)) };
        if shape > self.shape {
            self.shape = shape;
        }
    }

    fn push_unknown(&mut self, shown: &str, shape: Shape) {
        self.text.push_str(shown);
        self.blur(self.text.len() - shown.len(), self.text.len(), shape);
    }
}

impl Reader<'_> {
    /// Reads a word and whatever runs inside it. It reads nothing at an operator.
    pub(super) fn word(&mut self) -> Word {
        let mut word = Word::default();
        let (mut bracket, mut brace) = (None, None);
        while let Some(byte) = self.peek() {
            if self.eat("<(") || self.eat(">(") {
                self.substitution();
                word.text.push_str(PIPE);
                continue;
            }
            if ends_word(byte) {
                break;
            }
            let length = word.text.len();
            match self.next().unwrap_or_default() {
                '\\' if self.eat("\n") => {}
                '\\' => word.text.push(self.next().unwrap_or('\\')),
                '\'' => word.text.push_str(self.single_quoted()),
                '"' => self.expanding(&mut word, Some('"')),
                '$' if self.eat("'") => self.ansi_c_quoted(&mut word),
                '$' if self.eat("\"") => self.expanding(&mut word, Some('"')),
                '$' => self.dollar(&mut word, Shape::Any),
                '`' => self.backquoted(&mut word, Shape::Any),
                '~' if length == 0 => {
                    word.text.push('/');
                    word.push_unknown(&HOME[1..], Shape::One);
                }
                '*' => word.push_unknown("*", Shape::Several),
                '?' => word.push_unknown("?", Shape::Several),
                other => {
                    word.text.push(other);
                    match (other, bracket, brace) {
                        ('[', None, _) => bracket = Some(length),
                        ('{', _, None) => brace = Some((length, false)),
                        (',', _, Some((from, _))) => brace = Some((from, true)),
                        ('.', _, Some((from, _))) if word.text.ends_with("..") => brace = Some((from, true)),
                        (']', Some(from), _) | ('}', _, Some((from, true))) => {
                            word.blur(from, length + 1, Shape::Several);
                        }
                        _ => {}
                    }
                }
            }
        }
        word
    }

    fn single_quoted(&mut self) -> &str {
        let rest = self.rest();
        let inside = rest.split('\'').next().unwrap_or(rest);
        self.at += inside.len();
        self.lost |= !self.eat("'");
        inside
    }

    /// Reads the inside of double quotes or, with no closing mark, the body of a here-document.
    pub(super) fn expanding(&mut self, word: &mut Word, close: Option<char>) {
        loop {
            match self.next() {
                mark if mark == close => return,
                None => return self.lost = true,
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest().starts_with(|c| matches!(c, '$' | '`' | '\\') || Some(c) == close) => {
                    word.text.extend(self.next());
                }
                Some('$') => self.dollar(word, Shape::One),
                Some('`') => self.backquoted(word, Shape::One),
                Some(other) => word.text.push(other),
            }
        }
    }

    fn ansi_c_quoted(&mut self, word: &mut Word) {
        loop {
            match self.next() {
                None => return self.lost = true,
                Some('\'') => return,
                Some('\\') => match self.ansi_c_escape() {
                    Some(byte @ 1..=127) => word.text.push(byte.into()),
                    // A NUL cuts the string short, and the rest depends on the locale.
                    _ => return self.skip_ansi_c(word),
                },
                Some(other) => word.text.push(other),
            }
        }
    }

    fn skip_ansi_c(&mut self, word: &mut Word) {
        word.push_unknown("$_", Shape::One);
        while !self.eat("'") {
            self.eat("\\");
            if self.next().is_none() {
                return self.lost = true;
            }
        }
    }

    fn ansi_c_escape(&mut self) -> Option<u8> {
        let (radix, most) = match self.peek()? {
            b'0'..=b'7' => (8, 3),
            _ => match self.next()? {
                'x' => (16, 2),
                'u' => (16, 4),
                'U' => (16, 8),
                letter => return "abefnrtv\\'\"?".find(letter).map(|i| b"\x07\x08\x1b\x0c\n\r\t\x0b\\'\"?"[i]),
            },
        };
        let digits = &self.rest()[..self.rest().chars().take(most).take_while(|c| c.is_digit(radix)).count()];
        self.at += digits.len();
        u8::from_str_radix(digits, radix).ok()
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, word: &mut Word, shape: Shape) {
        let start = self.at - 1;
        let name = self.rest().bytes().take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count();
        if self.eat("((") {
            self.deeper(Self::arithmetic);
            return word.push_unknown("$_", Shape::One);
        } else if self.eat("(") {
            self.substitution();
            return word.push_unknown("$_", shape);
        } else if self.eat("{") {
            self.deeper(Self::parameter);
        } else if name > 0 {
            self.at += name;
        } else if self.rest().starts_with(['@', '*', '#', '?', '-', '$', '!']) {
            self.at += 1;
        } else {
            self.lost |= self.rest().starts_with('[') || self.rest().starts_with("\\\n");
            return word.text.push('$');
        }
        let written = &self.text[start..self.at];
        word.push_unknown(written, if written.contains('@') { Shape::Any } else { shape });
    }

    /// Reads to the end of `${…}`.
    fn parameter(&mut self) {
        let mut inner = Word::default();
        // Newer versions of Bash run `${ command; }`.
        self.lost |= self.peek().is_none_or(ends_word);
        loop {
            if self.eat("<(") || self.eat(">(") {
                self.substitution();
            }
            match self.next() {
                None => return self.lost = true,
                Some('}') => break,
                Some('\\') if self.eat("\n") => {}
                Some('\\') => inner.text.extend(self.next()),
                // Whether these quote depends on the operator and on the quotes outside.
                Some('\'') => self.lost |= self.single_quoted().contains(['$', '`', '}', '"', '\\']),
                Some('"') => self.expanding(&mut inner, Some('"')),
                Some('$') => self.dollar(&mut inner, Shape::One),
                Some('`') => self.backquoted(&mut inner, Shape::Any),
                Some(other) => inner.text.push(other),
            }
        }
        // `@P` expands the value as a prompt, which runs the commands in it.
        self.lost |= inner.text.ends_with("@P") || hides_command(&inner);
    }

    /// Reads to the end of `((…))`.
    pub(super) fn arithmetic(&mut self) {
        let (mut inner, mut open) = (Word::default(), 0);
        loop {
            match self.next() {
                // A lone `)` makes it a subshell after all.
                Some(')') if open == 0 => break self.lost |= !self.eat(")"),
                Some(')') => open -= 1,
                Some('(') => (open, inner.text) = (open + 1, inner.text + " "),
                Some('$') => self.dollar(&mut inner, Shape::One),
                Some('`') => self.backquoted(&mut inner, Shape::Any),
                Some('\'' | '"' | '\\') => self.lost = true,
                Some('#') => self.lost |= !self.text[..self.at - 1].ends_with(|c: char| c.is_ascii_digit()),
                Some(other) => inner.text.push(other),
                None => return self.lost = true,
            }
        }
        self.line.altered |= inner.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(changes_what_runs);
    }

    fn backquoted(&mut self, word: &mut Word, shape: Shape) {
        let (start, mut script) = (self.at - 1, String::new());
        loop {
            match self.next() {
                None => return self.lost = true,
                Some('`') => break,
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest().starts_with(['$', '`', '\\']) => script.extend(self.next()),
                Some(other) => script.push(other),
            }
        }
        // Whether `\"` is a quote inside depends on the quotes outside.
        self.lost |= script.contains("\\\"");
        let span = self.span(start..self.at);
        self.line.subscript(&script, span);
        word.push_unknown("$_", shape);
    }

    /// Reads to the end of `$(…)` or `<(…)`, which only the parser can find.
    fn substitution(&mut self) {
        let node = self.substitutions.as_ref().and_then(|all| all.get(&self.at)).copied();
        let Some(node) = node.filter(|node| node.end_byte() <= self.text.len()) else {
            self.lost = true;
            if self.substitutions.is_some() {
                self.deeper(Self::salvage_brackets);
            }
            return;
        };
        self.line.fed |= self.line.flow.piped();
        let (flow, heredocs) = (self.line.flow.fork(), mem::take(&mut self.heredocs));
        self.deeper(|reader| reader.walk(node));
        self.lost |= self.at != node.end_byte() || !self.heredocs.is_empty();
        (self.line.flow, self.heredocs) = (flow, heredocs);
    }
}

/// Bash runs a command that stands, even quoted, in the subscript of a name that it evaluates: `'a[$(…)]'`.
pub(super) fn hides_command(word: &Word) -> bool {
    word.text.split_once('[').is_some_and(|(_, subscript)| subscript.contains("$(") || subscript.contains('`'))
}
