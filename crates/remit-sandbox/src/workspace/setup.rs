//! Keeping what a `setup` command made, for later tasks with the same lockfiles.

use std::{collections::BTreeMap, ffi::OsString, io, path::Path};

use remit_core::{Result, digest::Digest};

use super::{
    Failing, Tree, disk,
    folder::{Folder, Kind, hash, name_of},
    shelf,
    tree::{Base, Setup},
};
use crate::mounts::WORKSPACE;

/// Files that say what a project depends on, beside those that end in `.lock` or `.lockfile`.
const LOCKFILES: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml \
    bun.lockb .npmrc .nvmrc pyproject.toml setup.py setup.cfg pylock.toml environment.yml .python-version Cargo.toml \
    rust-toolchain rust-toolchain.toml go.mod go.sum Gemfile composer.json pom.xml build.gradle build.gradle.kts \
    libs.versions.toml packages.lock.json Package.resolved .tool-versions";

fn is_lockfile(path: &Path) -> bool {
    let (name, whole) = (name_of(path).to_string_lossy(), path.to_string_lossy());
    let pip = whole.contains("requirements") || whole.contains("constraints");
    name.ends_with(".lock")
        || name.ends_with(".lockfile")
        || pip && (name.ends_with(".txt") || name.ends_with(".in"))
        || LOCKFILES.split(' ').any(|known| known == name)
}

impl Tree {
    /// The `setup` command, if it has yet to run for this task and no earlier run fits. Run it in a new sandbox,
    /// stop that, and call [`Self::keep_setup`]. Only tasks with the same `scope` share what it makes.
    pub fn pending_setup(&self, scope: &str) -> Result<Option<String>> {
        let Some(command) = &self.spec.source.setup else { return Ok(None) };
        let pending = || {
            let (_hold, (_lock, mut base)) = (self.shelf.hold()?, self.begin()?);
            if base.setup.is_some() {
                return Ok(None);
            }
            // These are the remains of a run that was cut off.
            self.stacks(&base).values().try_for_each(|stack| disk::remove(&stack.folder))?;
            for key in self.setup_keys(&base, scope)? {
                let record = self.shelf.at("setups", key);
                if shelf::touch(&record)? {
                    base.setup = disk::read(&record)?;
                    return disk::write(&self.folder.join("base"), &base).map(|()| None);
                }
            }
            Ok(Some(command.clone()))
        };
        pending().failing("looking for an earlier setup")
    }

    /// Turns all that the task has changed so far into layers below it, which no diff shows.
    pub fn keep_setup(&self, scope: &str) -> Result<()> {
        let keep = || {
            let (_hold, (_lock, mut base)) = (self.shelf.hold()?, self.begin()?);
            let (stacks, mut setup) = (self.stacks(&base), Setup::default());
            for (at, stack) in &stacks {
                let mut layer = self.shelf.new_layer()?;
                let skipped = stack.copy_changes(&mut layer, &mut |change| {
                    if *at != WORKSPACE {
                        return Ok(true);
                    }
                    let wanted = change.path != Path::new(".git") && !change.is_only_touched()?;
                    let folders =
                        [change.was, change.now].iter().all(|node| node.is_some_and(|node| node.kind == Kind::Folder));
                    setup.above |= wanted && change.was.is_some() && !folders;
                    Ok(wanted)
                })?;
                if !skipped.is_empty() {
                    tracing::warn!(count = skipped.len(), "unreadable or too deep files of a setup were not kept");
                }
                setup.layers.insert(name_of(&stack.folder).to_string_lossy().into_owned(), self.shelf.keep(layer)?);
            }
            let [exact, by_lockfiles] = self.setup_keys(&base, scope)?;
            disk::write(&self.shelf.at("setups", if setup.above { exact } else { by_lockfiles }), &setup)?;
            stacks.values().try_for_each(|stack| disk::remove(&stack.folder))?;
            base.setup = Some(setup);
            disk::write(&self.folder.join("base"), &base)
        };
        keep().failing("keeping the setup")
    }

    /// Whether the snapshot has a lockfile, and the hashes of those and of the files that the command names.
    fn setup_inputs(&self, base: &Base, command: &str) -> io::Result<(bool, BTreeMap<OsString, [u8; 32]>)> {
        // Layers never change, so one walk serves every task that has them.
        let record = self.shelf.at("lockfiles", shelf::digest_of(&(command, &base.snapshot.layers)));
        if let Ok(Some(known)) = disk::read(&record) {
            return Ok(known);
        }
        let words = command.split(|c: char| c.is_whitespace() || ";&|<>()='\"".contains(c));
        let named: Vec<_> =
            words.map(|word| Path::new(word.trim_start_matches("/workspace/").trim_start_matches("./"))).collect();
        let (mut files, mut locked) = (BTreeMap::new(), false);
        Folder::open(self.shelf.paths(&base.snapshot.layers))?.each(Path::new(""), &mut |folder, path, node| {
            if node.kind == Kind::File && (is_lockfile(path) || named.contains(&path)) {
                locked |= is_lockfile(path);
                files.insert(path.as_os_str().to_owned(), hash(folder, path)?);
            }
            Ok(())
        })?;
        disk::write_cache(&record, &(locked, &files), false)?;
        Ok((locked, files))
    }

    /// One key that fits only this snapshot, and one that fits any with the same lockfiles and the same files
    /// that the command names.
    fn setup_keys(&self, base: &Base, scope: &str) -> io::Result<[Digest; 2]> {
        let source = &self.spec.source;
        let command = source.setup.as_deref().unwrap_or_default();
        let (locked, files) = self.setup_inputs(base, command)?;
        let exposed = serde_json::to_string(&self.spec.exposed)?;
        let common = (scope, command, &source.env, &source.image, &source.path, &source.url, exposed);
        let exact = shelf::digest_of(&(&common, 0, &base.snapshot.layers));
        Ok([exact, if locked { shelf::digest_of(&(&common, 1, files)) } else { exact }])
    }
}
