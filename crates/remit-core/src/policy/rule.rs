//! One compiled rule, and what it is held against.

use std::collections::HashMap;

use globset::Candidate;

use super::{
    Work,
    command::{Choice, Match, Pattern},
    condition::Condition,
    path::Globs,
    shell::Command,
};
use crate::{label::Label, verdict::Verdict};

/// In `tools`, every tool of a capability bundle. Their names do not tell them from those of a connection.
pub const BUNDLES: &str = "sandbox.mcp";

/// What an action is about.
pub enum Target<'a> {
    /// Nothing but its tool.
    Tool,
    /// With its length.
    Path(Candidate<'a>, usize),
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
    pub paths: Option<Globs>,
    pub commands: Option<Vec<Pattern>>,
    pub when: Option<Condition>,
}

impl Rule {
    pub fn is_strict(&self) -> bool {
        self.verdict != Verdict::Allow
    }

    /// Everything but `when`.
    pub fn matches(&self, tool: &str, bundled: bool, target: &Target, work: &Work) -> Match {
        if !(self.tools.is(tool, work) || bundled && self.bundles) {
            return Match::No;
        }
        let by_command = match (&self.commands, target) {
            (None, _) => Match::Yes,
            (Some(patterns), Target::Command(command, _)) => {
                // Each pattern reads the program's name.
                let tried = patterns.iter().take_while(|_| work.spend(1 + command.words[0].text.len() / 16));
                tried.map(|pattern| pattern.matches(command, work)).max().unwrap_or(Match::No)
            }
            (Some(_), _) => Match::No,
        };
        let Some(paths) = self.paths.as_ref().filter(|_| by_command != Match::No) else { return by_command };
        by_command.min(match target {
            Target::Tool => Match::No,
            Target::Path(path, bytes) => paths.has_prepared(path, *bytes, work).into(),
            Target::UnknownPath => Match::Maybe,
            Target::Command(command, operands) if self.is_strict() => {
                let unknown = if command.words[0].literal().is_none() { Match::Maybe } else { Match::No };
                unknown.max(operands().0.iter().any(|path| paths.has(path, work)).into())
            }
            Target::Command(_, operands) => {
                let (named, complete) = operands();
                (self.commands.is_some() && *complete && named.iter().all(|path| paths.has(path, work))).into()
            }
        })
    }
}

/// The rules that may match a command, in order, by the name of its program.
#[derive(Default)]
pub struct Index {
    by_program: HashMap<String, Vec<usize>>,
    /// Those that may match any program.
    general: Vec<usize>,
    all: Vec<usize>,
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        let mut index = Self { all: (0..rules.len()).collect(), ..Self::default() };
        for (at, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.tools.is("Bash", &Work::default())) {
            let names: Option<Vec<_>> =
                rule.commands.as_ref().and_then(|all| all.iter().map(Pattern::programs).collect());
            match names {
                Some(names) => {
                    for name in names.into_iter().flatten() {
                        let list = index.by_program.entry(name.clone()).or_default();
                        list.extend((list.last() != Some(&at)).then_some(at));
                    }
                }
                None => index.general.push(at),
            }
        }
        index
    }

    pub fn candidates(&self, target: &Target) -> impl Iterator<Item = usize> + use<'_> {
        let (mut named, mut general): (&[usize], &[usize]) = match target {
            Target::Command(command, _) if command.words[0].literal().is_some() => {
                (self.by_program.get(command.words[0].base_name()).map_or(&[], Vec::as_slice), &self.general)
            }
            _ => (&[], &self.all),
        };
        std::iter::from_fn(move || {
            let is_next = named.first().is_some_and(|at| general.first().is_none_or(|other| at < other));
            if is_next { &mut named } else { &mut general }.split_off_first().copied()
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::policy::Policy;

    #[test]
    fn the_index_holds_a_general_rule_once() {
        let pair =
            |n| format!("- {{ tools: Bash, verdict: deny }}\n- {{ tools: Bash, commands: p{n}, verdict: allow }}\n");
        let index = Policy::parse(&format!("rules:\n{}", (0..50).map(pair).collect::<String>())).unwrap().index;
        assert_eq!(index.by_program.values().flatten().count() + index.general.len(), 100);
    }
}
