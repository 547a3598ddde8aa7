//! What a command does to the rest of its line: it may run other commands, move, set `PATH` or make a link.

use std::ops::Range;

use super::{
    Actions, Command, Line, Word,
    names::{assigned, changes_what_runs},
    word::hides_command,
    wrapper::{self, Inner},
};

const MAX_LINKS: usize = 64;
const ANYWHERE: &str = "/";

/// How a command is run.
#[derive(Clone, Default)]
pub(super) struct Call {
    pub span: Range<usize>,
    pub altered: bool,
    pub fed: bool,
    pub wrapped: bool,
}

impl Line {
    /// Records a command and those that it runs. Returns true if a shell among them reads a script from its input.
    pub(super) fn command(&mut self, words: Vec<Word>, call: &Call) -> bool {
        self.words += words.len();
        self.note_state(&words, call);
        let inner = wrapper::inner(&words);
        let (span, dirs) = (call.span.clone(), self.flow.here.clone());
        self.actions.commands.push(Command { words, span, dirs, altered: call.altered, fed: call.fed });
        self.depth += 1;
        let reads_script = inner.into_iter().fold(false, |reads, inner| self.run(inner, call) | reads);
        self.depth -= 1;
        reads_script
    }

    fn run(&mut self, inner: Inner, call: &Call) -> bool {
        match inner {
            Inner::Command { words, altered, elsewhere } => {
                if !self.spend(words.iter().map(|word| word.text.len() + 1).sum()) {
                    return false;
                }
                let here = self.flow.here.clone();
                self.flow.here.certain &= !elsewhere;
                let reads =
                    self.command(words, &Call { altered: call.altered || altered, wrapped: true, ..call.clone() });
                self.flow.here = here;
                return reads;
            }
            Inner::Script { text, same_shell } => {
                if text.literal().is_none() {
                    self.unreadable(call.span.clone());
                }
                self.altered |= call.altered;
                self.fed |= call.fed;
                let outer = self.flow.fork();
                self.script(&text.text, Some(call.span.clone()));
                let inner = std::mem::replace(&mut self.flow, outer);
                if same_shell {
                    self.flow.change_to(&inner.reached, false);
                }
            }
            Inner::Input => {
                self.unreadable(call.span.clone());
                return true;
            }
            Inner::Unreadable => self.unreadable(call.span.clone()),
        }
        false
    }

    /// Reads a script that runs in a subshell.
    pub(super) fn subscript(&mut self, text: &str, span: Range<usize>) {
        self.fed |= self.flow.piped();
        let outer = self.flow.fork();
        self.depth += 1;
        self.script(text, Some(span));
        self.depth -= 1;
        self.flow = outer;
    }

    fn note_state(&mut self, words: &[Word], call: &Call) {
        let arguments = &words[1..];
        match words[0].text.as_str() {
            "cd" | "pushd" => {
                let target = match arguments {
                    [to] if !to.text.starts_with(['-', '+']) => Some(to),
                    [dashes, to] if dashes.text == "--" && to.text != "-" => Some(to),
                    _ => None,
                };
                self.moved = true;
                self.altered |= call.altered;
                self.flow.change_to(&self.flow.here.enter(target), !call.wrapped);
            }
            "popd" | "source" | "." => {
                self.moved = true;
                self.flow.change_to(&self.flow.here.enter(None), false);
            }
            "exec" => self.fed |= call.fed,
            "trap" | "alias" => self.deferred = true,
            "hash" | "enable" | "shopt" => self.altered |= arguments.iter().any(redefines_commands),
            "printf" if arguments.first().is_some_and(|first| first.text.starts_with("-v")) => {
                self.note_variables(&[Word::known(&arguments[0].text[2..])], call);
                self.note_variables(&arguments[1..], call);
            }
            "export" | "declare" | "typeset" | "local" | "readonly" | "unset" | "read" | "mapfile" | "readarray"
            | "getopts" | "let" => self.note_variables(arguments, call),
            "test" | "[" | "set" | "wait" if arguments.iter().any(hides_command) => self.unreadable(call.span.clone()),
            _ => {}
        }
    }

    fn note_variables(&mut self, arguments: &[Word], call: &Call) {
        for word in arguments {
            let name = assigned(word.start()).or(word.literal()).map(|name| name.split('[').next().unwrap_or(name));
            // `declare -n` makes one name stand for another.
            self.altered |= name.is_none_or(changes_what_runs) || (word.text == "-n" && arguments.len() > 1);
            // `declare -a 'x=($(…))'` runs what is quoted.
            if hides_command(word) || (word.text.contains("=(") && word.text.contains(['$', '`'])) {
                self.unreadable(call.span.clone());
            }
        }
    }

    /// Applies what holds for the whole line. Loops, functions and `&` make the order of its parts no guide.
    pub(super) fn finish(self) -> Actions {
        let Actions { mut commands, mut redirects, .. } = self.actions;
        let followed = !(self.wanders || (self.moved && (self.deferred || self.altered)));
        for command in &mut commands {
            command.altered |= self.altered;
            command.fed |= self.fed;
            command.dirs.certain &= followed;
        }
        // Opening `/dev/stdout` opens anew whatever stands behind it, which could be a file that was opened to read.
        if redirects.iter().all(|redirect| redirect.writes) {
            redirects.retain(|redirect| !matches!(redirect.target.literal(), Some("/dev/stdout" | "/dev/stderr")));
        }
        let mut placed: Vec<_> = commands.iter().filter(|_| !redirects.is_empty()).flat_map(placed_links).collect();
        if placed.len() > MAX_LINKS {
            placed = vec![ANYWHERE.to_owned()];
        }
        for redirect in &mut redirects {
            redirect.dirs.certain &= followed;
        }
        Actions { commands, redirects, links: placed }
    }
}

fn redefines_commands(argument: &Word) -> bool {
    ["-p", "-f", "-n", "expand_aliases", "cdable_vars"].iter().any(|option| argument.might_be(option))
}

/// Where a command may make a link, or carry one to.
fn placed_links(command: &Command) -> Vec<String> {
    let arguments = &command.words[1..];
    let may_have = |letters: &[char]| {
        arguments.iter().any(|word| match word.literal() {
            Some(text) => text.starts_with("--") || (text.starts_with('-') && text.contains(letters)),
            None => word.might_be("-t"),
        })
    };
    let anywhere = vec![ANYWHERE.to_owned()];
    match command.words[0].base_name() {
        "ln" | "link" => return anywhere,
        "cp" if may_have(&['s', 'l', 'a', 'd', 'P', 'r', 'R']) => {}
        "mv" => {}
        _ => return Vec::new(),
    }
    let dirs =
        command.dirs.enter(arguments.last().filter(|last| !last.text.starts_with('-') && !may_have(&['t', 'S'])));
    if dirs.certain { dirs.paths.to_vec() } else { anywhere }
}
