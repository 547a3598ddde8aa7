//! Follows `cd` through a line, so that a relative path is judged in every directory that it may be used in.

use std::{mem, rc::Rc};

use super::Word;
use crate::policy::path::{self, WORKSPACE};

const MAX_DIRS: usize = 8;
const MAX_DIR_BYTES: usize = 512;

/// The directories that the shell may be in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dirs {
    pub paths: Rc<[String]>,
    /// It is in one of them, and nowhere else.
    pub certain: bool,
}

impl Default for Dirs {
    fn default() -> Self {
        Self { paths: Rc::new([WORKSPACE.to_owned()]), certain: true }
    }
}

impl Dirs {
    fn of(all: impl Iterator<Item = String>, certain: bool) -> Self {
        let mut paths = Vec::new();
        for path in all {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        let certain = certain && paths.len() <= MAX_DIRS;
        paths.truncate(MAX_DIRS);
        Self { paths: paths.into(), certain }
    }

    fn or(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        Self::of(self.paths.iter().chain(other.paths.iter()).cloned(), self.certain && other.certain)
    }

    /// The directories after a change to `target`.
    pub(super) fn enter(&self, target: Option<&Word>) -> Self {
        let fits = |to: &&str| self.paths.iter().all(|from| from.len() + to.len() <= MAX_DIR_BYTES);
        match target.and_then(Word::literal).filter(fits) {
            Some(to) => {
                Self::of(self.paths.iter().map(|from| path::normalise(from, to)), self.certain || to.starts_with('/'))
            }
            None => Self { paths: self.paths.clone(), certain: false },
        }
    }
}

/// What stands between a command and the one before it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Joint {
    #[default]
    Sequence,
    And,
    Pipe,
    /// After `||` or `!`, success does not show that a `cd` took place.
    Doubt,
}

#[derive(Clone)]
pub(super) struct Flow {
    /// Where the current command runs.
    pub here: Dirs,
    /// Where the shell is if that command succeeds.
    on_success: Dirs,
    /// Where the shell may be, whatever failed.
    pub reached: Dirs,
    before: Joint,
    after: Joint,
}

impl Default for Flow {
    fn default() -> Self {
        Self::starting_in(Dirs::default())
    }
}

impl Flow {
    fn starting_in(here: Dirs) -> Self {
        Self { on_success: here.clone(), reached: here.clone(), here, before: Joint::Sequence, after: Joint::Sequence }
    }

    /// Notes an operator or a reserved word.
    pub fn token(&mut self, token: &str) {
        self.after = match token {
            "&&" => Joint::And,
            "|" | "|&" => Joint::Pipe,
            "||" | "!" => Joint::Doubt,
            _ => Joint::Sequence,
        };
        if !matches!(self.after, Joint::And | Joint::Pipe) {
            self.here = self.reached.clone();
            self.on_success = self.reached.clone();
        }
    }

    pub fn start_command(&mut self) {
        self.before = mem::take(&mut self.after);
        match self.before {
            Joint::And => self.here = self.on_success.clone(),
            Joint::Pipe => {}
            Joint::Sequence | Joint::Doubt => self.here = self.reached.clone(),
        }
        self.on_success = self.here.clone();
    }

    pub fn pipe_ahead(&self) -> bool {
        self.after == Joint::Pipe
    }

    pub fn piped(&self) -> bool {
        self.before == Joint::Pipe
    }

    /// The current command moves the shell to `dirs`: `surely` if it succeeds, or else perhaps.
    pub fn change_to(&mut self, dirs: &Dirs, surely: bool) {
        self.reached = self.reached.or(dirs);
        let surely = surely && matches!(self.before, Joint::Sequence | Joint::And);
        self.on_success = if surely { dirs.clone() } else { self.on_success.or(dirs) };
    }

    /// Starts a subshell, and returns the outer flow to put back after it.
    pub fn fork(&mut self) -> Self {
        mem::replace(self, Self::starting_in(self.here.clone()))
    }
}
