//! Finding the user's own Claude Code or Codex, and showing it to a task's sandbox.

use std::path::{Path, PathBuf};

use remit_core::{
    Error, Result,
    harness::{Harness, KnownHarness},
    input,
    isolation::Backend,
    spec::RunSpec,
    task::Trust,
    workspace::{Access, Exposure},
};

/// Linux takes no longer variable.
pub(crate) const MAX_VARIABLE: usize = 128_000;
const FOLDER: &str = "/opt/remit";

fn name(harness: &Harness) -> &'static str {
    if harness.is(KnownHarness::Codex) { "codex" } else { "claude" }
}

/// How the sandbox runs the program: as it was shown from the host, or by its name in the image.
pub(crate) fn path(spec: &RunSpec) -> String {
    let (name, shown) = (name(&spec.harness), &spec.workspace.exposed.folders);
    let at = format!("{FOLDER}/{name}/bin/{name}");
    if shown.iter().any(|shown| shown.at == at) { at } else { name.to_owned() }
}

/// Checks that a new task's harness can run, and freezes where it is.
pub(crate) fn provide(spec: &mut RunSpec, text: &str) -> Result<()> {
    if !spec.harness.is_outside() {
        return Ok(());
    }
    // It may run what the workspace's own settings name, where the gate cannot see.
    if spec.trust == Trust::ReadOnly {
        return Err(Error::invalid("harness", "must be builtin for a task with read-only trust"));
    }
    if spec.forked_at.is_some() {
        return Err(Error::invalid("turn", "an outside harness keeps its own history, which cannot be cut at a turn"));
    }
    let isolation = spec.isolation.as_ref();
    let backend =
        isolation.ok_or_else(|| Error::invalid("harness", "needs a sandbox, and this task has none"))?.backend;
    spec.harness.check_dialect(spec.model.dialect)?;
    if let Harness::Own(_) = spec.harness {
        return input::at_most("text", text.len(), MAX_VARIABLE, "bytes for REMIT_TASK");
    }
    if !matches!(backend, Backend::Namespaces | Backend::MicroVm) {
        return Ok(());
    }
    let name = name(&spec.harness);
    let problem = format!("Remit's PATH has no `{name}` that is a native program, as npm and its makers install it");
    let program = find(name).ok_or_else(|| Error::invalid("harness", problem))?;
    // Codex brings its own ripgrep, and looks for it by its own place.
    let beside =
        ["codex-package.json", "codex-path"].map(|part| (program.with_file_name("..").join(part), part.to_owned()));
    let folders = &mut spec.workspace.exposed.folders;
    folders.retain(|shown| !shown.at.starts_with(FOLDER));
    for (path, at) in beside.into_iter().chain([(program, format!("bin/{name}"))]) {
        folders.extend(path.canonicalize().ok().map(|path| Exposure {
            path: path.to_string_lossy().into_owned(),
            at: format!("{FOLDER}/{name}/{at}"),
            access: Access::ReadOnly,
            hidden: Vec::new(),
        }));
    }
    Ok(())
}

fn find(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
    found.filter_map(|link| link.canonicalize().ok()).find_map(|file| {
        // npm installs a script that starts the program in a package for this platform, within its own or beside it.
        let package = file.parent()?.parent()?;
        let scopes = [package.join("node_modules/@openai"), package.join("..")];
        let packages = scopes.into_iter().filter(|_| file.ends_with("bin/codex.js")).flat_map(children);
        let native =
            packages.flat_map(|package| children(package.join("vendor"))).map(|target| target.join("bin/codex"));
        [file.clone()].into_iter().chain(native).find(|file| is_native(file))
    })
}

fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_native(file: &Path) -> bool {
    let mut start = [0; 4];
    std::fs::File::open(file).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start)).is_ok()
        && start == *b"\x7fELF"
}
