//! One simple command: its assignments, words, redirects and here-documents.

use std::{mem, ops::Range};

use super::{
    Reader, Redirect, Word,
    effects::Call,
    ends_word,
    names::{assigned, changes_what_runs, is_reserved},
    word::{PIPE, hides_command},
};

/// Longest first.
const REDIRECTS: [&str; 12] = ["&>>", "<<<", "<<-", "&>", ">>", ">|", ">&", "<&", "<>", "<<", ">", "<"];

/// A here-document whose body starts after the next newline.
pub(super) struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    /// A shell reads it as a script.
    runs: bool,
}

impl Reader<'_> {
    /// Reads up to the operator or newline that ends the command.
    pub(super) fn simple(&mut self) {
        self.line.flow.start_command();
        let (start, heredocs) = (self.at, self.heredocs.len());
        let mut call = Call { fed: self.line.flow.piped(), ..Call::default() };
        let (mut words, mut strings, mut end) = (Vec::new(), Vec::new(), start);
        while self.line.spend(0) {
            self.blanks();
            let from = self.at;
            if let Some(operator) = self.redirect_operator() {
                call.fed |= operator.starts_with('<');
                strings.extend(self.redirect(operator, from));
            } else {
                let word = self.word();
                if self.at == from {
                    break;
                }
                self.place(word, from, &mut words, &mut call);
            }
            end = self.at;
        }
        call.span = self.span(start..end);
        if words.is_empty() {
            self.line.altered |= call.altered;
            self.line.fed |= call.fed;
        } else if self.line.command(words, &call) {
            self.heredocs.iter_mut().skip(heredocs).for_each(|heredoc| heredoc.runs = true);
            strings.iter().for_each(|string| self.line.subscript(&string.text, call.span.clone()));
        }
    }

    /// Sorts a word that was just read into an assignment, a descriptor's number or one of the command's words.
    fn place(&mut self, word: Word, from: usize, words: &mut Vec<Word>, call: &mut Call) {
        let mut written = &self.text[from..self.at];
        let joined;
        if written.contains("\\\n") {
            joined = written.replace("\\\n", "");
            written = &joined;
        }
        let names_descriptor = || {
            let variable = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            written.bytes().all(|b| b.is_ascii_digit())
                || variable.is_some_and(|name| assigned(&format!("{name}=")) == Some(name))
        };
        if matches!(self.peek(), Some(b'<' | b'>')) && names_descriptor() {
            self.line.altered |= changes_what_runs(written.trim_matches(['{', '}']));
            return;
        }
        let variable = assigned(written);
        if variable.is_some() && written.ends_with('=') && self.eat("(") {
            self.array();
        }
        match variable {
            Some(name) if words.is_empty() => {
                // The usual way to keep Git from waiting for a person.
                let is_inert = matches!(written, "PAGER=cat" | "GIT_PAGER=cat" | "EDITOR=true" | "GIT_EDITOR=true");
                call.altered |= changes_what_runs(name) && !is_inert;
                self.lost |= hides_command(&word);
            }
            _ if words.is_empty() && is_reserved(written) => {
                self.lost = true;
                // The name is no command, but what follows it may be.
                if written == "function" {
                    self.blanks();
                    self.word();
                }
            }
            _ => {
                // In `a[i + 1]=x` the word goes on past the blank.
                self.lost |= words.is_empty() && written.find('[').is_some_and(|at| at > 0);
                words.push(word);
            }
        }
    }

    fn array(&mut self) {
        loop {
            self.gap();
            let from = self.at;
            let element = self.word();
            self.lost |= hides_command(&element);
            if self.at == from {
                return self.lost |= !self.eat(")") || !self.peek().is_none_or(ends_word);
            }
        }
    }

    fn redirect_operator(&mut self) -> Option<&'static str> {
        if !matches!(self.peek(), Some(b'<' | b'>' | b'&')) || self.rest()[1..].starts_with('(') {
            return None;
        }
        REDIRECTS.into_iter().find(|operator| self.eat(operator))
    }

    /// Reads what follows a redirect's operator. Returns the text of a here-string.
    fn redirect(&mut self, operator: &str, start: usize) -> Option<Word> {
        self.blanks();
        // Bash takes the dash that closes a descriptor as a word of its own.
        if matches!(operator, ">&" | "<&") && self.eat("-") {
            return None;
        }
        let from = self.at;
        let target = self.word();
        let written = &self.text[from..self.at];
        self.lost |= written.is_empty();
        let descriptor = |text: &str| text.trim_end_matches('-').parse::<u16>().is_ok() && !text.starts_with('+');
        match operator {
            "<<<" => return Some(target),
            "<<" | "<<-" => {
                self.lost |= target.literal().is_none() || written.contains(['\n', '$']);
                let expands = !written.contains(['\'', '"', '\\']);
                self.heredocs.push(Heredoc {
                    delimiter: target.text,
                    expands,
                    strips_tabs: operator == "<<-",
                    runs: false,
                });
            }
            ">&" | "<&" if target.literal().is_some_and(descriptor) => {}
            _ if target.literal() == Some("/dev/null") => {}
            _ if target.literal() == Some(PIPE) && written.starts_with(['<', '>']) => {}
            _ => {
                // Bash expands the target of `>&` a second time.
                self.lost |=
                    operator == ">&" && target.text.contains(['$', '`', '\\', '\'', '"', '*', '?', '[', '{', '~', '(']);
                let (span, dirs) = (self.span(start..self.at), self.line.flow.here.clone());
                let redirects = &mut self.line.actions.redirects;
                let mut push = |writes, target| {
                    redirects.push(Redirect { target, span: span.clone(), dirs: dirs.clone(), writes });
                };
                if operator == "<>" {
                    push(false, target.clone());
                }
                push(operator.contains('>'), target);
            }
        }
        None
    }

    /// Skips blanks and a comment, up to the end of the line.
    pub(super) fn blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips blanks, comments and newlines, and reads the here-documents that start among them.
    pub(super) fn gap(&mut self) {
        self.blanks();
        while self.eat("\n") {
            for heredoc in mem::take(&mut self.heredocs) {
                self.heredoc(&heredoc);
            }
            self.blanks();
        }
    }

    fn heredoc(&mut self, heredoc: &Heredoc) {
        let body = self.heredoc_body(heredoc);
        let mut script = Word::default();
        if heredoc.expands {
            let (text, after) = (self.text, self.at);
            (self.text, self.at) = (&text[..body.end], body.start);
            let flow = self.line.flow.clone();
            self.line.flow.here = flow.reached.clone();
            self.expanding(&mut script, None);
            (self.text, self.at, self.line.flow) = (text, after, flow);
        }
        if heredoc.runs {
            let script = if heredoc.expands { &script.text } else { &self.text[body.clone()] };
            let span = self.span(body);
            self.line.subscript(script, span);
        }
    }

    /// Moves past the line that holds the delimiter, and returns what comes before it.
    fn heredoc_body(&mut self, heredoc: &Heredoc) -> Range<usize> {
        let (start, mut end, mut logical) = (self.at, self.at, String::new());
        for physical in self.rest().split_inclusive('\n') {
            self.at += physical.len();
            let physical = physical.strip_suffix('\n').unwrap_or(physical);
            logical.push_str(physical);
            if heredoc.expands && physical.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1 {
                logical.pop();
                continue;
            }
            let line = if heredoc.strips_tabs { logical.trim_start_matches('\t') } else { &logical };
            match line.strip_prefix(&heredoc.delimiter) {
                Some("") => return start..end,
                // Inside `$(…)`, Bash also ends the body at `EOF)`.
                Some(rest) => self.lost |= self.line.depth > 0 && rest.contains(')'),
                None => self.lost |= logical == heredoc.delimiter,
            }
            logical.clear();
            end = self.at;
        }
        start..self.at
    }
}
