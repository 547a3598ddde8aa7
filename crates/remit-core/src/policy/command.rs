//! The patterns under `commands`, and the two ways in which they match.

use globset::Glob;

use super::{
    Work,
    path::{self, Globs},
    shell::{Command, Shape, Word},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on something that cannot be known before the call runs.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// One word of a pattern: `status`, `status|diff` or `python3*`.
pub struct Choice {
    names: Vec<String>,
    globs: Option<Globs>,
}

impl Choice {
    pub fn new<'a>(alternatives: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let (globs, names): (Vec<_>, Vec<_>) = alternatives.partition(|text| text.contains(['*', '?', '{']));
        let globs: Result<Vec<_>, _> = globs.into_iter().map(Glob::new).collect();
        let globs = globs.map_err(|error| error.to_string())?;
        let names = names.into_iter().map(str::to_owned).collect();
        Ok(Self { names, globs: (!globs.is_empty()).then(|| Globs::new(globs)).transpose()? })
    }

    pub fn is(&self, text: &str, work: &Work) -> bool {
        work.spend(1 + self.names.len())
            && (self.names.iter().any(|name| name == text)
                || self.globs.as_ref().is_some_and(|globs| globs.has(text, work)))
    }

    fn matches(&self, word: &Word, work: &Work) -> Match {
        match word.literal() {
            Some(text) => self.is(text, work).into(),
            None if self.globs.is_some() || self.names.iter().any(|name| word.might_be(name)) => Match::Maybe,
            None => Match::No,
        }
    }

    /// Whether an option is among the arguments, in any of the ways to spell it.
    fn is_given(&self, arguments: &[Word], work: &Work) -> Match {
        let spelled = |name: &String| match name.strip_prefix('-').filter(|letters| !letters.starts_with('-')) {
            Some(letters) => letters.chars().all(|letter| arguments.iter().any(|word| has_flag(word.start(), letter))),
            None => arguments.iter().any(|word| {
                let given = word.start().split('=').next().unwrap_or_default();
                given.len() > 2 && name.starts_with(given)
            }),
        };
        let exact = arguments.iter().map(|word| self.matches(word, work)).max().unwrap_or(Match::No);
        exact.max(self.names.iter().any(spelled).into())
    }
}

fn has_flag(argument: &str, letter: char) -> bool {
    argument.starts_with('-') && argument[1..].chars().take_while(char::is_ascii_alphanumeric).any(|c| c == letter)
}

pub struct Pattern {
    /// Programs by name.
    program: Choice,
    /// Programs that an allowing rule names by path.
    located: Option<Globs>,
    /// The words that must come in order.
    words: Vec<Choice>,
    /// The options of a strict rule, which may stand anywhere.
    options: Vec<Choice>,
    strict: bool,
    /// The steps that a strict rule takes over each argument.
    weight: usize,
}

impl Pattern {
    pub fn new(text: &str, strict: bool) -> Result<Self, String> {
        let mut parts: Vec<_> = text.split_whitespace().collect();
        if text.contains([';', '&', '<', '>', '"', '\'', '`', '$', '(', ')'])
            || parts.iter().any(|part| part.split('|').any(str::is_empty))
            || parts.first().is_none_or(|program| program.contains('=') || program.ends_with(','))
        {
            return Err(format!("{text:?} must be the first words of one command, with no quotes or shell syntax"));
        }
        // Every pattern takes further arguments.
        while parts.len() > 1 && parts.last() == Some(&"*") {
            parts.pop();
        }
        let (by_path, by_name): (Vec<_>, Vec<_>) = parts[0].split('|').partition(|name| !strict && name.contains('/'));
        let located: Vec<_> = by_path.into_iter().map(|name| path::globs(name, false)).collect::<Result<_, _>>()?;
        let (options, words): (Vec<&str>, _) = parts[1..].iter().partition(|part| strict && part.starts_with('-'));
        let choices =
            |parts: Vec<&str>| parts.iter().map(|part| Choice::new(part.split('|'))).collect::<Result<_, _>>();
        Ok(Self {
            program: Choice::new(by_name.into_iter().filter_map(|name| name.rsplit('/').next()))?,
            located: (!located.is_empty()).then(|| Globs::new(located.concat())).transpose()?,
            words: choices(words)?,
            options: choices(options)?,
            strict,
            weight: parts[1..].iter().map(|part| part.len() + 1).sum(),
        })
    }

    /// The only program names that can match, unless the pattern has a glob or a path there.
    pub fn programs(&self) -> Option<&[String]> {
        (self.located.is_none() && self.program.globs.is_none()).then_some(&self.program.names)
    }

    pub fn matches(&self, command: &Command, work: &Work) -> Match {
        if self.strict { self.generously(command, work) } else { self.exactly(command, work).into() }
    }

    fn exactly(&self, command: &Command, work: &Work) -> bool {
        let (Some(program), arguments) = (command.words[0].literal(), &command.words[1..]) else { return false };
        let named = if program.contains('/') {
            let dirs = &command.dirs;
            self.located.as_ref().is_some_and(|located| {
                (dirs.certain || program.starts_with('/'))
                    && dirs.paths.iter().all(|dir| located.has(&path::normalise(dir, program), work))
            })
        } else {
            self.program.is(program, work)
        };
        named
            && !command.altered
            && arguments.len() >= self.words.len()
            && self.words.iter().zip(arguments).all(|(choice, word)| choice.matches(word, work) == Match::Yes)
    }

    fn generously(&self, command: &Command, work: &Work) -> Match {
        let (program, arguments) = (&command.words[0], &command.words[1..]);
        let unknown = if program.literal().is_none() { Match::Maybe } else { Match::No };
        let size = || arguments.iter().map(|word| 1 + word.text.len() / 16).sum::<usize>();
        if !self.program.is(program.base_name(), work) || !work.spend((1 + self.weight) * size()) {
            return unknown;
        }
        let options = self.options.iter().map(|option| option.is_given(arguments, work));
        options.fold(self.in_order(arguments, work), Match::min).max(unknown)
    }

    /// Looks for the pattern's words among the arguments, past options and whatever may be an option's value.
    fn in_order(&self, arguments: &[Word], work: &Work) -> Match {
        // How surely the first `n` words have been found, with nothing but options since.
        let mut found = vec![Match::No; self.words.len() + 1];
        found[0] = Match::Yes;
        let mut is_value = Match::No;
        for word in arguments {
            let is_option = match word.start().starts_with(['-', '+']) {
                false if word.shape > Shape::One || word.might_be("-x") => Match::Maybe,
                sure => sure.into(),
            };
            for n in (0..self.words.len()).rev() {
                let matched = self.words[n].matches(word, work);
                found[n + 1] = found[n + 1].max(found[n].min(matched));
                if word.shape > Shape::One && matched != Match::No {
                    let floor = found[n].min(Match::Maybe);
                    found[n + 1..].iter_mut().for_each(|later| *later = floor.max(*later));
                }
                found[n] = found[n].min(is_option.max(is_value));
            }
            is_value = if word.start().contains('=') { Match::No } else { is_option };
        }
        found[self.words.len()]
    }
}
