//! Paths as the gate sees them, and the patterns that rules hold them against.

use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::Work;

pub const WORKSPACE: &str = "/workspace";
/// Where `~` most likely is. Rules are tried there, but the path still counts as unknown.
pub const HOME: &str = "/home/agent";
pub const MAX_BYTES: usize = 4096;

/// An absolute path with no `.`, `..` or doubled slash.
pub fn normalise(dir: &str, path: &str) -> String {
    walk(dir, path, |_| {})
}

/// Normalises, and lets `leaving` see or change each directory that a `..` steps out of.
pub fn walk(dir: &str, path: &str, mut leaving: impl FnMut(&mut String)) -> String {
    let mut normal = String::with_capacity(dir.len() + path.len() + 1);
    if !path.starts_with('/') {
        normal.push_str(dir.trim_end_matches('/'));
    }
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if normal.is_empty() => {}
            ".." => {
                leaving(&mut normal);
                normal.truncate(normal.rfind('/').unwrap_or(0));
            }
            name => normal.extend(["/", name]),
        }
    }
    if normal.is_empty() { "/".to_owned() } else { normal }
}

/// The globs that one pattern stands for. A strict rule also takes a bare name at any depth, and all that is below.
pub fn globs(pattern: &str, strict: bool) -> Result<Vec<Glob>, String> {
    if pattern.split('/').any(|part| part == "..") || pattern.starts_with(['!', '$']) || pattern.contains('\\') {
        return Err(format!("{pattern:?} cannot match: a path pattern has no `..`, `\\`, variable or leading `!`"));
    }
    let rooted = match pattern.strip_prefix("~/") {
        Some(rest) => format!("{{/home/*,/Users/*,/root}}{}", normalise("/", rest)),
        None if pattern.starts_with("**") => normalise("/", pattern)[1..].to_owned(),
        None if strict && pattern != "." && !pattern.trim_end_matches('/').contains('/') => {
            format!("**{}", normalise("/", pattern))
        }
        None => normalise(WORKSPACE, pattern),
    };
    let folder = rooted.strip_suffix("/**");
    let mut all = vec![folder.unwrap_or(&rooted).to_owned()];
    if strict || folder.is_some() || pattern.ends_with('/') {
        all.push(format!("{}/**", all[0].trim_end_matches('/')));
    }
    let compile = |glob: &String| GlobBuilder::new(glob).literal_separator(true).build();
    all.iter().map(compile).collect::<Result<_, _>>().map_err(|error| format!("{pattern:?}: {}", error.kind()))
}

pub struct Globs {
    set: GlobSet,
    weight: usize,
}

impl Globs {
    pub fn new(globs: Vec<Glob>) -> Result<Self, String> {
        let weight = 1 + globs.iter().map(|glob| glob.glob().len()).sum::<usize>() / 128;
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            set.add(glob);
        }
        Ok(Self { set: set.build().map_err(|error| error.kind().to_string())?, weight })
    }

    pub fn has(&self, text: &str, work: &Work) -> bool {
        self.has_prepared(&Candidate::new(text), text.len(), work)
    }

    pub fn has_prepared(&self, text: &Candidate, bytes: usize, work: &Work) -> bool {
        work.spend(self.weight * (8 + bytes / 4)) && self.set.is_match_candidate(text)
    }
}
