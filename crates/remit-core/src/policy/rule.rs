//! One compiled rule, and what it is held against.

use std::collections::HashMap;

use globset::{Candidate, GlobSet};

use super::{
    command::{Choice, Match, Pattern},
    condition::Condition,
    shell::Command,
};
use crate::{label::Label, verdict::Verdict};

/// In `tools`, every tool of a capability bundle. Their names do not tell them from those of a connection.
pub const BUNDLES: &str = "sandbox.mcp";

/// What an action is about.
pub enum Target<'a> {
    /// Nothing but its tool.
    Tool,
    Path(Candidate<'a>),
    UnknownPath,
    /// With the paths that its arguments may name, and whether those are all that they can name.
    Command(&'a Command, &'a dyn Fn() -> &'a (Vec<String>, bool)),
}

pub struct Rule {
    pub name: Label,
    pub reason: Option<Label>,
    pub verdict: Verdict,
    pub tools: Choice,
    /// Whether `tools` has [`BUNDLES`].
    pub bundles: bool,
    pub paths: Option<GlobSet>,
    pub commands: Option<Vec<Pattern>>,
    pub when: Option<Condition>,
}

impl Rule {
    pub fn is_strict(&self) -> bool {
        self.verdict != Verdict::Allow
    }

    /// Everything but `when`.
    pub fn matches(&self, tool: &str, bundled: bool, target: &Target) -> Match {
        if !(self.tools.is(tool) || bundled && self.bundles) {
            return Match::No;
        }
        let by_command = match (&self.commands, target) {
            (None, _) => Match::Yes,
            (Some(patterns), Target::Command(command, _)) => {
                patterns.iter().map(|pattern| pattern.matches(command)).max().unwrap_or(Match::No)
            }
            (Some(_), _) => Match::No,
        };
        let Some(paths) = self.paths.as_ref().filter(|_| by_command != Match::No) else { return by_command };
        by_command.min(match target {
            Target::Tool => Match::No,
            Target::Path(path) => paths.is_match_candidate(path).into(),
            Target::UnknownPath => Match::Maybe,
            Target::Command(command, operands) if self.is_strict() => {
                let unknown = if command.words[0].literal().is_none() { Match::Maybe } else { Match::No };
                unknown.max(operands().0.iter().any(|path| paths.is_match(path)).into())
            }
            Target::Command(_, operands) => {
                let (named, complete) = operands();
                (self.commands.is_some() && *complete && named.iter().all(|path| paths.is_match(path))).into()
            }
        })
    }
}

/// The rules that may match a command, in order, by the name of its program.
#[derive(Default)]
pub struct Index {
    by_program: HashMap<String, Vec<usize>>,
    others: Vec<usize>,
    pub all: Vec<usize>,
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        let mut index = Self { all: (0..rules.len()).collect(), ..Self::default() };
        for (at, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.tools.is("Bash")) {
            let names: Option<Vec<_>> =
                rule.commands.as_ref().and_then(|all| all.iter().map(Pattern::programs).collect());
            match names {
                Some(names) => {
                    for name in names.into_iter().flatten() {
                        let list = index.by_program.entry(name.clone()).or_insert_with(|| index.others.clone());
                        list.extend((list.last() != Some(&at)).then_some(at));
                    }
                }
                None => index.by_program.values_mut().chain([&mut index.others]).for_each(|list| list.push(at)),
            }
        }
        index
    }

    pub fn candidates(&self, target: &Target) -> &[usize] {
        match target {
            Target::Command(command, _) if command.words[0].literal().is_some() => {
                self.by_program.get(command.words[0].base_name()).unwrap_or(&self.others)
            }
            _ => &self.all,
        }
    }
}
