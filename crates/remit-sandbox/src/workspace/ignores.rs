//! What a project ignores.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Kind, any_path};

pub const MAX_RULE_BYTES: u64 = 1 << 20;

/// An ignore file from outside the workspace: the user's, the repository's, or that of a folder above.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OuterRules {
    /// The way from where the rules apply down to the workspace.
    #[serde(with = "any_path")]
    pub way: PathBuf,
    pub text: String,
}

/// The rules in force at one point of a walk, weakest first.
pub struct Ignores {
    outer: Vec<(PathBuf, Gitignore)>,
    inner: Vec<(PathBuf, Gitignore)>,
}

pub fn compile<'a>(lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut rules = GitignoreBuilder::new(".");
    for line in lines {
        // Git too passes over a pattern that it cannot read.
        let _ = rules.add_line(None, line.trim_start_matches('\u{feff}'));
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

impl Ignores {
    pub fn new(outer: &[OuterRules]) -> Self {
        let outer = outer.iter().map(|rules| (rules.way.clone(), compile(rules.text.lines())));
        Self { outer: outer.collect(), inner: Vec::new() }
    }

    /// Takes up the rules of the folder at `path`, and drops those of folders that the walk has left.
    pub fn enter(&mut self, folder: &Folder, path: &Path) -> io::Result<()> {
        self.inner.retain(|(base, _)| path.starts_with(base));
        let name = OsStr::new(".gitignore");
        if folder.node(name)?.is_some_and(|node| node.kind == Kind::File) {
            let text = folder.read(name, MAX_RULE_BYTES)?;
            self.inner.push((path.to_owned(), compile(String::from_utf8_lossy(&text).lines())));
        }
        Ok(())
    }

    pub fn ignores(&self, path: &Path, kind: Kind) -> bool {
        let folder = kind == Kind::Folder;
        let inner = self.inner.iter().rev();
        let inner = inner.filter_map(|(base, rules)| Some(rules.matched(path.strip_prefix(base).ok()?, folder)));
        let outer = self.outer.iter().rev().map(|(way, rules)| rules.matched(way.join(path), folder));
        inner.chain(outer).find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}

/// Whether git would take this name for `.git` on any system, and so refuse it in a patch.
pub fn is_git(name: &OsStr) -> bool {
    let unseen = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name: String = name.to_string_lossy().chars().filter(|c| !unseen(c)).collect();
    name.split(['\\', ':']).any(|part| {
        let part = part.trim_end_matches(['.', ' ']);
        part.eq_ignore_ascii_case(".git") || part.eq_ignore_ascii_case("git~1")
    })
}
