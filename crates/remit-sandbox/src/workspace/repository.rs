//! The git repository that a source folder is part of.

use std::{
    collections::HashSet,
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    disk,
    folder::{Kind, path_of},
    git::{self, Git},
    ignores::{Ignores, MAX_RULE_BYTES, OuterRules},
    source::Watched,
};

pub struct Repository {
    /// The top of the work tree.
    top: PathBuf,
    /// The way from there down to the source.
    pub way: PathBuf,
    /// Holds `HEAD` and the index.
    pub git: PathBuf,
    /// Holds objects, refs and configuration. It differs from `git` in a linked work tree.
    pub common: PathBuf,
    pub rules: Vec<OuterRules>,
}

impl Repository {
    /// The nearest repository at or above `folder`.
    pub fn find(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|top| {
            let pointer = |file: PathBuf, prefix: &str| {
                let text = small(&file)?;
                Some(file.parent()?.join(text.strip_prefix(prefix)?.trim()))
            };
            let git = pointer(top.join(".git"), "gitdir:").unwrap_or_else(|| top.join(".git"));
            let git = git.canonicalize().ok().filter(|git| git.join("HEAD").exists())?;
            let common = pointer(git.join("commondir"), "").unwrap_or_else(|| git.clone()).canonicalize().ok()?;
            Some(Self {
                top: top.to_owned(),
                way: folder.strip_prefix(top).ok()?.to_owned(),
                git,
                common,
                rules: Vec::new(),
            })
        })
    }

    /// The repository with its ignore rules, and the paths on which that answer depends. A folder that the
    /// repository around it ignores is no part of it.
    pub fn around(folder: &Path, data: &Path) -> io::Result<(Option<Self>, Vec<Watched>)> {
        let mut watched: Vec<_> = folder.ancestors().map(|top| Watched::new(top.join(".git/HEAD"))).collect();
        let reachable = |found: &Self| found.top.starts_with(data) || !found.common.starts_with(data);
        let Some(mut repository) = Self::find(folder).filter(reachable) else { return Ok((None, watched)) };

        let home = env::home_dir().unwrap_or_default();
        let config = env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from).join("git");
        let settings = [home.join(".gitconfig"), config.join("config"), repository.common.join("config")];
        watched.extend(settings.map(Watched::new));
        let git =
            repository.command().inherit(&["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"]);
        let chosen = disk::if_found(git.ask(&["config", "--type=path", "core.excludesFile"]))?.flatten();
        let users = chosen.map_or_else(|| config.join("ignore"), |chosen| repository.top.join(chosen));

        let mut files = vec![(users, PathBuf::new()), (repository.common.join("info/exclude"), PathBuf::new())];
        let mut above: Vec<_> = repository.way.ancestors().skip(1).collect();
        above.reverse();
        files.extend(above.into_iter().map(|base| (repository.top.join(base).join(".gitignore"), base.to_owned())));
        let mut ignored = false;
        for (file, base) in files {
            watched.push(Watched::new(file.clone()));
            let (Some(text), Ok(way)) = (small(&file), repository.way.strip_prefix(base)) else { continue };
            if !way.as_os_str().is_empty() {
                let rules = Ignores::new(&[OuterRules { way: PathBuf::new(), text: text.clone() }]);
                ignored |= way.ancestors().any(|step| step.file_name().is_some() && rules.ignores(step, Kind::Folder));
            }
            repository.rules.push(OuterRules { way: way.to_owned(), text });
        }
        if ignored && repository.tracked()?.is_none_or(|tracked| tracked.is_empty()) {
            return Ok((None, watched));
        }
        Ok((Some(repository), watched))
    }

    /// Whether the history is another folder's, outside the `roots`, to which a `.git` inside them merely points.
    /// A linked work tree and a submodule are named by their repository in turn.
    pub fn is_borrowed(&self, roots: &[PathBuf]) -> bool {
        let under = |path: &Path| roots.iter().any(|root| path.starts_with(root));
        let objects = self.common.join("objects").canonicalize();
        if !under(&self.top) || roots.contains(&self.top) || objects.is_ok_and(|objects| under(&objects)) {
            return false;
        }
        let real = |path: &str| self.git.join(path.trim()).canonicalize().ok();
        let linked = small(&self.git.join("gitdir")).and_then(|path| real(&path)) == Some(self.top.join(".git"));
        let submodule = || self.command().ask(&["config", "core.worktree"]).ok().flatten().and_then(|path| real(&path));
        under(&self.git) || !(linked || submodule().as_ref() == Some(&self.top))
    }

    /// Git, in the source folder. Naming the repository lets it read one that another user owns.
    pub fn command(&self) -> Git {
        Git::new(&self.top.join(&self.way)).env("GIT_DIR", &self.git).env("GIT_WORK_TREE", &self.top)
    }

    /// The tracked files of the source folder and the folders above them, or nothing on a machine without git.
    pub fn tracked(&self) -> io::Result<Option<HashSet<PathBuf>>> {
        let listing = disk::if_found(self.command().run(&["ls-files", "-z", "--recurse-submodules"], b""))?;
        let Some(listing) = listing else { return Ok(None) };
        let mut tracked = HashSet::new();
        for file in git::records(&listing).map(path_of) {
            for path in file.ancestors().filter(|path| path.file_name().is_some()) {
                if !tracked.insert(path.to_owned()) {
                    break;
                }
            }
        }
        Ok(Some(tracked))
    }
}

/// The start of a text file on the host, if there is one.
pub fn small(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = fs::File::open(Some(file).filter(|file| file.is_file())?).ok()?;
    file.take(MAX_RULE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy_owned(bytes))
}
