//! Walks tree-sitter's syntax tree, and holds it to account for every byte of the script.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    iter,
    ops::ControlFlow,
};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::{
    Dirs, Excess, Reader, ends_word,
    flow::Flow,
    names::{changes_what_runs, is_reserved},
    word::hides_command,
};

/// The parser reports once in 100 steps. Recovery from errors can take far more steps than the text has bytes.
const MAX_REPORTS: usize = 5_000;
/// One step can scan all the rest of the text, so the parser gets it in pieces, and those are counted too.
const PIECE: usize = 128;
const MAX_PIECES: usize = 32_000;

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar matches the parser's version");
        parser
    });
}

pub(super) fn parse(text: &str) -> Result<Tree, Excess> {
    // To Bash these bytes are letters like any other. The grammar takes some for blanks, and passes the rest to C's
    // `isdigit`, which is undefined for them.
    let is_plain = |byte: u8| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\t' | b'\n');
    let text: Vec<_> = text.bytes().map(|byte| if is_plain(byte) { byte } else { b'x' }).collect();
    PARSER.with_borrow_mut(|parser| {
        let (mut reports, pieces) = (0, Cell::new(0));
        let overread = || pieces.get() > MAX_PIECES;
        let mut progress = |_: &_| {
            reports += 1;
            if reports > MAX_REPORTS || overread() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut read = |at: usize, _| {
            pieces.update(|count| count + 1);
            text.get(at..text.len().min(at + PIECE)).filter(|_| !overread()).unwrap_or_default()
        };
        parser.reset();
        let options = ParseOptions::new().progress_callback(&mut progress);
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        tree.filter(|_| !overread()).ok_or("the command takes too long to parse")
    })
}

/// A chain of `&&` nests as deep as it is long, so the walk keeps its own stack.
enum Step<'a> {
    Enter(Node<'a>),
    LeaveSubshell(Flow),
    LeaveLoop(Dirs),
}

impl<'a> Reader<'a> {
    pub(super) fn program(&mut self, root: Node<'a>) {
        self.substitutions = Some(substitutions(root));
        if root.has_error() {
            self.salvage(self.text.len());
        } else {
            self.walk(root);
            self.reach(self.text.len());
        }
        if self.lost {
            let span = self.span(0..self.text.len());
            self.line.unreadable(span);
        }
    }

    pub(super) fn walk(&mut self, root: Node<'a>) {
        let mut steps = vec![Step::Enter(root)];
        while let Some(step) = steps.pop().filter(|_| self.line.spend(0)) {
            match step {
                Step::Enter(node) if node.end_byte() <= self.at => {}
                Step::Enter(node) => {
                    if self.enter(node, &mut steps) {
                        let first = steps.len();
                        steps.extend(node.children(&mut node.walk()).map(Step::Enter));
                        steps[first..].reverse();
                    }
                }
                Step::LeaveSubshell(flow) => self.line.flow = flow,
                Step::LeaveLoop(reached) => self.line.wanders |= reached != self.line.flow.reached,
            }
        }
    }

    /// Reads a node, or returns true to have its children read.
    fn enter(&mut self, node: Node<'a>, steps: &mut Vec<Step<'a>>) -> bool {
        let (start, end) = (node.start_byte(), node.end_byte());
        if matches!(node.kind(), "command_substitution" | "process_substitution") && start < self.at {
            return true;
        }
        self.reach(start);
        if end <= self.at || self.line.excess.is_some() {
            return false;
        }
        self.line.fed |= self.line.flow.pipe_ahead() && (node.kind() == "subshell" || !node.is_named());
        match node.kind() {
            "program"
            | "list"
            | "pipeline"
            | "redirected_statement"
            | "negated_command"
            | "compound_statement"
            | "do_group"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "case_statement"
            | "case_item" => {
                return true;
            }
            "subshell" => {
                self.line.flow.start_command();
                steps.push(Step::LeaveSubshell(self.line.flow.fork()));
                return true;
            }
            "for_statement" | "c_style_for_statement" | "while_statement" => {
                steps.push(Step::LeaveLoop(self.line.flow.reached.clone()));
                return true;
            }
            "function_definition" => {
                self.line.deferred = true;
                return true;
            }
            "heredoc_redirect" => {
                if self.at == start {
                    self.simple();
                }
                return true;
            }
            _ if start < self.at => {}
            "test_command" if self.rest().starts_with("[[ ") => self.condition(),
            "command"
            | "declaration_command"
            | "unset_command"
            | "test_command"
            | "variable_assignment"
            | "variable_assignments"
            | "file_redirect"
            | "herestring_redirect" => {
                self.simple();
                // `time (…)`
                if self.peek() == Some(b'(') && self.text[start..self.at].trim_end() == "time" {
                    return true;
                }
            }
            "((" => {
                self.at = end;
                self.line.flow.token("((");
                self.arithmetic();
            }
            token if !node.is_named() => {
                self.at = end;
                self.lost |= is_reserved(token) && !self.peek().is_none_or(ends_word);
                self.line.flow.token(token);
            }
            // The name of a function or a loop's variable, a loop's values, or the words of a `case`.
            kind => {
                let word = self.word();
                self.lost |= hides_command(&word);
                self.line.altered |= kind == "variable_name" && changes_what_runs(&word.text);
            }
        }
        if self.at < end {
            self.salvage(end);
        }
        false
    }

    /// Moves to where the parser sees the next thing. Nothing that Bash would act on may lie between.
    fn reach(&mut self, start: usize) {
        if self.at <= start {
            self.gap();
        }
        if self.at < start {
            self.salvage(start);
        }
    }

    /// Reads `[[ … ]]`, where `<`, `&&` and brackets are no shell operators.
    fn condition(&mut self) {
        self.line.flow.start_command();
        loop {
            self.gap();
            let from = self.at;
            let word = self.word();
            self.lost |= hides_command(&word);
            if &self.text[from..self.at] == "]]" {
                return;
            }
            if self.at == from && self.next().is_none_or(|operator| operator == ';') {
                return self.lost = true;
            }
        }
    }

    /// Gives up on the text before `end`, but still looks there for commands that a rule denies.
    fn salvage(&mut self, end: usize) {
        self.lost = true;
        while self.at < end.min(self.text.len()) && self.line.spend(0) {
            self.command_or_operator();
        }
    }

    /// The same, up to the bracket that closes a substitution.
    pub(super) fn salvage_brackets(&mut self) {
        let mut open = 1;
        while open > 0 && self.at < self.text.len() && self.line.spend(0) {
            match self.command_or_operator() {
                Some('(') => open += 1,
                Some(')') => open -= 1,
                _ => {}
            }
        }
    }

    /// Reads a command, or else returns the next character.
    fn command_or_operator(&mut self) -> Option<char> {
        self.gap();
        let from = self.at;
        self.simple();
        if self.at == from { self.next() } else { None }
    }
}

fn substitutions(root: Node<'_>) -> HashMap<usize, Node<'_>> {
    let mut cursor = root.walk();
    let nodes = iter::from_fn(|| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    });
    nodes
        .filter(|node| matches!(node.kind(), "command_substitution" | "process_substitution") && !node.has_error())
        .filter_map(|node| Some((node.child(0)?.end_byte(), node)))
        .collect()
}
