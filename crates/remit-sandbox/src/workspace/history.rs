//! The `.git` folder that a sandbox gets. It is made new, so it has none of the user's configuration, hooks,
//! remotes' addresses, stashes or unreachable objects, and it needs nothing from the host.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    disk,
    folder::{Folder, Kind},
    git::Git,
    patch,
    repository::{Repository, small},
    source::{Item, Watched, still},
};

/// How many commits are taken behind `HEAD`, and again behind the other branches and tags.
const MAX_COMMITS: &str = "--max-count=1000";

/// Each update adds a pack and its index. Past this many files, they are packed anew.
const MAX_PACK_FILES: usize = 64;

/// Copies have new inodes and keep their times, so git is to go by time and size.
const CONFIG: &str = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n\
                      [maintenance]\n\tauto = false\n[user]\n\tname = Remit agent\n\temail = agent@remit.invalid\n";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub commit: Option<String>,
    made: Option<(SystemTime, Vec<Watched>)>,
}

impl History {
    pub fn is_made(&self) -> bool {
        self.made.is_some()
    }

    pub fn holds(&self) -> bool {
        self.made.as_ref().is_none_or(|(at, watched)| still(watched, *at))
    }

    /// Brings `cache/.git` up to date with the repository. With `head_only`, it has only what lies behind `HEAD`.
    pub fn update(repository: &Repository, head_only: bool, cache: &Path, last: Option<&Self>) -> io::Result<Self> {
        let at = SystemTime::now();
        let (git, common) = (&repository.git, &repository.common);
        let files = [git.join("HEAD"), git.join("index"), git.join("reftable"), common.join("reftable")];
        let mut watched: Vec<_> = files.into_iter().chain([common.join("packed-refs")]).map(Watched::new).collect();
        // Git replaces a ref by renaming, which shows in its folder.
        let mut pending = vec![common.join("refs")];
        while let Some(folder) = pending.pop() {
            watched.push(Watched::new(folder.clone()));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            pending.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        if let Some(last) = last.filter(|last| last.holds() && last.made.as_ref().is_some_and(|made| made.1 == watched))
        {
            return Ok(last.clone());
        }
        let commit =
            Copy { from: repository, head_only, to: cache.join(".git"), packed: cache.join("objects") }.make()?;
        Ok(Self { commit, made: Some((at, watched)) })
    }

    pub fn items(cache: &Path) -> io::Result<Vec<Item>> {
        let (cache, top) = (Folder::open([cache])?, Path::new(".git"));
        let node =
            cache.node(top.as_os_str())?.filter(|node| node.kind == Kind::Folder).ok_or(io::ErrorKind::NotFound)?;
        let mut items = vec![Item { path: top.to_owned(), node, hash: None }];
        cache.enter(top.as_os_str())?.each(top, &mut |_, path, node| {
            items.push(Item { path: path.to_owned(), node, hash: None });
            Ok(())
        })?;
        Ok(items)
    }
}

struct Copy<'a> {
    from: &'a Repository,
    head_only: bool,
    to: PathBuf,
    /// Where [`Packed`] is kept.
    packed: PathBuf,
}

/// The objects that the copy has, by what justifies them.
#[derive(Default, Serialize, Deserialize)]
struct Packed {
    tips: HashSet<String>,
    /// Reached from the tips.
    committed: HashSet<String>,
    /// Reached only from the index.
    staged: HashSet<String>,
}

#[derive(Default)]
struct Refs {
    branch: Option<String>,
    head: Option<String>,
    named: BTreeMap<String, String>,
    /// Each with its parents.
    commits: BTreeMap<String, Vec<String>>,
}

impl Refs {
    /// The commits and tags from which all the rest is reached.
    fn tips(&self) -> HashSet<String> {
        let parents: HashSet<_> = self.commits.values().flatten().collect();
        self.commits.keys().chain(self.named.values()).filter(|id| !parents.contains(id)).cloned().collect()
    }
}

impl Copy<'_> {
    /// Git in the copy, able to read the source's objects.
    fn command(&self) -> Git {
        let objects = patch::quoted("", &self.from.common.join("objects"));
        let objects = if objects.starts_with('"') { objects } else { format!("\"{objects}\"") };
        Git::new(&self.to).env("GIT_DIR", &self.to).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects)
    }

    fn make(&self) -> io::Result<Option<String>> {
        let packs = self.to.join("objects/pack");
        let last = disk::read::<Packed>(&self.packed).ok().flatten();
        let last = last.filter(|_| fs::read_dir(&packs).is_ok_and(|packs| packs.count() < MAX_PACK_FILES));
        // The record is away while the copy changes, so that one which is cut off is made anew.
        disk::if_found(fs::remove_file(&self.packed))?;
        if last.is_none() {
            disk::remove(&self.to)?;
        }
        for folder in ["objects/pack", "refs/heads", "refs/tags", "info"] {
            fs::create_dir_all(self.to.join(folder))?;
        }
        for entry in fs::read_dir(&self.to)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
        let format = match self.from.command().ask(&["config", "extensions.objectFormat"])?.as_deref() {
            Some("sha256") => "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectFormat = sha256\n",
            _ => "[core]\n\trepositoryformatversion = 0\n",
        };
        fs::write(self.to.join("config"), [format, CONFIG].concat())?;
        fs::write(self.to.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(self.to.join("info/exclude"), self.excludes())?;

        let commit = self.from.command().ask(&["rev-parse", "--verify", "--quiet", "HEAD"])?;
        let branch = self.from.command().ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        let mut refs = Refs { branch, head: commit.clone(), ..Refs::default() };
        if self.from.way.as_os_str().is_empty() {
            self.whole(&mut refs)?
        } else {
            self.part(&mut refs)?
        }

        let Packed { tips: old_tips, mut committed, staged: old_staged } = last.unwrap_or_default();
        let (tips, mut staged) = (refs.tips(), self.objects(&["--indexed-objects"], "")?);
        let unseen = lines(refs.commits.keys().chain(refs.named.values()).filter(|id| !committed.contains(*id)));
        let mut new = if unseen.is_empty() { Vec::new() } else { self.objects(&[], &unseen)? };
        new.retain(|id| committed.insert(id.clone()));
        staged.retain(|id| !committed.contains(id));
        let new = lines(new.iter().chain(&staged).filter(|id| !old_staged.contains(*id)));
        let packed = Packed { tips, committed, staged: staged.into_iter().collect() };
        // What the user has taken back may be a secret, and nothing can be taken out of a pack.
        let is_wanted = |id| packed.committed.contains(id) || packed.staged.contains(id);
        if !old_staged.iter().all(is_wanted) || !self.reaches(&packed.tips, &old_tips) {
            return self.make();
        }
        if !new.is_empty() {
            let git = self.command().set("pack.writeReverseIndex", "false");
            git.run(
                &["pack-objects", "--quiet", "--window=0", "--compression=1", "objects/pack/pack"],
                new.as_bytes(),
            )?;
        }
        self.write(refs)?;
        disk::write_cache(&self.packed, &packed, false)?;
        Ok(commit)
    }

    /// The objects that these commits and tags hold, without their parents'.
    fn objects(&self, options: &[&str], ids: &str) -> io::Result<Vec<String>> {
        let list = ["rev-list", "--objects", "--no-walk", "--missing=allow-any", "--stdin"];
        let listed = self.command().run(&[&list, options].concat(), ids.as_bytes())?;
        Ok(String::from_utf8_lossy(&listed).lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect())
    }

    /// Whether all of `old` lies behind `tips` in the source, however far. Git fails on one that the source lacks.
    fn reaches(&self, tips: &HashSet<String>, old: &HashSet<String>) -> bool {
        let range = || lines(old.difference(tips).cloned().chain(tips.iter().map(|tip| format!("^{tip}"))));
        let list = ["rev-list", "--objects", "--max-count=1", "--stdin"];
        old.is_subset(tips) || self.from.command().run(&list, range().as_bytes()).is_ok_and(|beyond| beyond.is_empty())
    }

    /// The outer rules that mean the same inside the source.
    fn excludes(&self) -> String {
        lines(self.from.rules.iter().flat_map(|rules| {
            let anywhere = |line: &str| line.starts_with("**/") || !line.trim_end_matches('/').contains('/');
            rules.text.lines().filter(move |line| rules.way.as_os_str().is_empty() || anywhere(line))
        }))
    }

    fn whole(&self, refs: &mut Refs) -> io::Result<()> {
        let others = (!self.head_only).then_some(&["--branches", "--remotes", "--tags"][..]);
        for tips in [&["--ignore-missing", "HEAD"][..]].into_iter().chain(others) {
            for line in
                self.from.command().text(&[&["rev-list", "--parents", MAX_COMMITS], tips, &["--"]].concat())?.lines()
            {
                let mut ids = line.split(' ').map(str::to_owned);
                refs.commits.extend(ids.next().map(|commit| (commit, ids.collect())));
            }
        }
        let format = "--format=%(refname) %(objectname) %(*objectname)";
        for line in
            self.from.command().text(&["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"])?.lines()
        {
            let words: Vec<_> = line.split_whitespace().collect();
            if words.last().is_some_and(|commit| refs.commits.contains_key(*commit)) {
                refs.named.insert(words[0].to_owned(), words[1].to_owned());
            }
        }
        // The index keeps its time, by which git tells which of its entries are too new to trust.
        for entry in fs::read_dir(&self.from.git)? {
            let (entry, to) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if to == "index" || to.to_string_lossy().starts_with("sharedindex.") {
                let (mut from, mut to) = (File::open(entry)?, File::create(self.to.join(to))?);
                io::copy(&mut from, &mut to)?;
                to.set_modified(from.metadata()?.modified()?)?;
            }
        }
        Ok(())
    }

    /// A subfolder gets one commit of its own, since the real ones hold the rest of the repository.
    fn part(&self, refs: &mut Refs) -> io::Result<()> {
        let staged = self.from.command().run(&["ls-files", "--stage", "-z"], b"")?;
        self.command().run(&["update-index", "-z", "--index-info"], &staged)?;
        let tree = self.from.command().ask(&["rev-parse", "--verify", "--quiet", "HEAD:./"])?;
        let (Some(tree), Some(commit)) = (tree, refs.head.take()) else { return Ok(()) };
        let date = self.from.command().text(&["rev-list", "--timestamp", "--max-count=1", &commit])?;
        let date = format!("@{} +0000", date.split(' ').next().unwrap_or("0"));
        let git = self.command().env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date);
        let own = git.text(&["commit-tree", &tree, "-m", &format!("{} as of {commit}", self.from.way.display())])?;
        refs.commits.insert(own.clone(), Vec::new());
        refs.named.extend(refs.branch.clone().map(|branch| (branch, own.clone())));
        refs.head = Some(own);
        Ok(())
    }

    fn write(&self, refs: Refs) -> io::Result<()> {
        let cut = small(&self.from.common.join("shallow")).unwrap_or_default();
        let cut: HashSet<_> = cut.lines().collect();
        let shallow = lines(refs.commits.iter().filter_map(|(commit, parents)| {
            (cut.contains(commit.as_str()) || parents.iter().any(|id| !refs.commits.contains_key(id))).then_some(commit)
        }));
        if !shallow.is_empty() {
            fs::write(self.to.join("shallow"), shallow)?;
        }
        fs::write(self.to.join("packed-refs"), lines(refs.named.iter().map(|(name, id)| format!("{id} {name}"))))?;
        match refs.branch.map(|branch| format!("ref: {branch}")).or(refs.head) {
            Some(head) => writeln!(File::create(self.to.join("HEAD"))?, "{head}"),
            None => Ok(()),
        }
    }
}

fn lines(lines: impl Iterator<Item = impl AsRef<str>>) -> String {
    lines.fold(String::new(), |text, line| text + line.as_ref() + "\n")
}
