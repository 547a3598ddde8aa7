//! Finding the toolchains and dependency folders that a project uses on its owner's machine.
//!
//! Nothing is run to find them, since a version manager's shim obeys files in the project. A project's files only
//! choose among real installations, so they cannot have an arbitrary folder shown.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use remit_core::workspace::{Access, Exposed};

use super::{exposure::show, folder::name_of, repository::small};
use crate::mounts::{HOME, WORKSPACE};

struct Language {
    /// A project with one of these files uses it.
    markers: &'static [&'static str],
    program: &'static str,
    /// Only a real installation has a name that starts so, in this folder.
    proof: (&'static str, &'static str),
    version_files: &'static [&'static str],
    /// Its names in asdf and mise.
    plugins: &'static [&'static str],
    /// Single programs that are often installed beside it.
    helpers: &'static [&'static str],
}

const PYTHON: Language = Language {
    markers: &[
        "pyproject.toml",
        "setup.py",
        "requirements.txt",
        "Pipfile",
        "tox.ini",
        "pytest.ini",
        "pyvenv.cfg",
        ".python-version",
    ],
    program: "python3",
    proof: ("lib", "python3"),
    version_files: &[".python-version"],
    plugins: &["python"],
    helpers: &["uv"],
};

const LANGUAGES: [Language; 5] = [
    PYTHON,
    Language {
        markers: &["package.json"],
        program: "node",
        proof: ("lib", "node_modules"),
        version_files: &[".nvmrc", ".node-version"],
        plugins: &["nodejs", "node"],
        helpers: &["bun", "deno"],
    },
    Language {
        markers: &["go.mod"],
        program: "go",
        proof: ("pkg", "tool"),
        version_files: &[".go-version"],
        plugins: &["golang", "go"],
        helpers: &[],
    },
    Language {
        markers: &["Gemfile"],
        program: "ruby",
        proof: ("lib", "ruby"),
        version_files: &[".ruby-version"],
        plugins: &["ruby"],
        helpers: &[],
    },
    Language {
        markers: &["pom.xml", "build.gradle", "build.gradle.kts"],
        program: "java",
        proof: ("lib", "modules"),
        version_files: &[".java-version"],
        plugins: &["java"],
        helpers: &[],
    },
];

/// Every sandbox has these already.
const SYSTEM: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/etc"];

/// Libraries often ignore their lockfile, and without it Cargo needs the network.
pub const ALSO_TAKEN: &str = "Cargo.lock";

/// Whether a file that was taken says what the project uses.
pub fn is_marker(path: &Path) -> bool {
    let name = name_of(path);
    name == "Cargo.toml" || LANGUAGES.iter().flat_map(|language| language.markers).any(|marker| name == *marker)
}

/// The folder of installed dependencies that an ignored path stands for.
pub fn dependencies<'a>(root: &Path, ignored: &'a Path) -> Option<&'a Path> {
    let (name, place) = (name_of(ignored), root.join(ignored));
    if name == "pyvenv.cfg" {
        return ignored.parent().filter(|venv| venv.file_name().is_some());
    }
    let by_name =
        (name == "node_modules" || name == "vendor") && place.symlink_metadata().is_ok_and(|found| found.is_dir());
    (by_name || !place.is_symlink() && place.join("pyvenv.cfg").is_file()).then_some(ignored)
}

/// What a walk of the project came across, by path within it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Signs {
    pub markers: Vec<String>,
    pub dependencies: Vec<String>,
}

pub struct Search<'a> {
    pub root: &'a Path,
    pub data: &'a Path,
    pub variables: &'a BTreeMap<String, String>,
    pub exposed: Exposed,
}

impl Search<'_> {
    pub fn run(mut self, signs: &Signs) -> Exposed {
        let has = |name: &str| signs.markers.iter().any(|marker| name_of(Path::new(marker)) == name);
        for folder in &signs.dependencies {
            self.show(&self.root.join(folder), Access::CopyOnWrite);
        }
        let taken = signs.markers.iter().filter_map(|marker| marker.strip_suffix("/pyvenv.cfg"));
        let mut venvs: Vec<_> =
            signs.dependencies.iter().map(|folder| &**folder).chain(taken).map(|venv| self.root.join(venv)).collect();
        venvs.sort_by_key(|venv| (venv.iter().count(), name_of(venv) != ".venv"));
        let active = self.variable("VIRTUAL_ENV").filter(|_| PYTHON.markers.iter().any(|marker| has(marker)));
        let venvs: Vec<_> = active.into_iter().chain(venvs).filter(|venv| venv.join("pyvenv.cfg").is_file()).collect();
        for venv in &venvs {
            self.interpreter(venv);
        }
        if let Some(venv) = venvs.first() {
            if !venv.starts_with(self.root) {
                self.show(venv, Access::CopyOnWrite);
            }
            self.set("VIRTUAL_ENV", venv);
            self.lead_path(&venv.join("bin"));
        }

        for language in LANGUAGES.iter().filter(|language| language.markers.iter().any(|marker| has(marker))) {
            if venvs.is_empty() || language.program != PYTHON.program {
                self.language(language);
            }
            for helper in language.helpers {
                if let Some(helper) = self.on_path(helper).filter(|helper| !is_shim(helper))
                    && self.show(&helper, Access::ReadOnly)
                {
                    self.lead_path(helper.parent().unwrap_or(&helper));
                }
            }
        }
        if has("Cargo.toml") {
            self.rust();
        }
        let modules = self.folder("GOMODCACHE", "go/pkg/mod");
        if has("go.mod") && self.show(&modules, Access::CopyOnWrite) {
            self.set("GOMODCACHE", &modules);
        }
        if has("pom.xml") {
            let (from, at) = (self.home().join(".m2/repository"), Path::new(HOME).join(".m2/repository"));
            show(&mut self.exposed, self.data, &from, &at, Access::CopyOnWrite);
        }
        // Scripts in a virtual environment, and an editable install, name the project by its real path.
        let free =
            !is_system(self.root) && !self.root.starts_with(WORKSPACE) && !Path::new(HOME).starts_with(self.root);
        if free && !(venvs.is_empty() && signs.dependencies.is_empty()) {
            self.exposed.aliases.push(self.root.to_string_lossy().into_owned());
        }
        self.exposed
    }

    fn variable(&self, name: &str) -> Option<PathBuf> {
        self.variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    fn home(&self) -> PathBuf {
        self.variable("HOME").unwrap_or_else(|| "/nonexistent".into())
    }

    fn folder(&self, variable: &str, in_home: &str) -> PathBuf {
        self.variable(variable).unwrap_or_else(|| self.home().join(in_home))
    }

    /// Where a path of the host is in the sandbox.
    fn inside(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root).map_or_else(|_| path.to_owned(), |rest| Path::new(WORKSPACE).join(rest))
    }

    fn show(&mut self, path: &Path, access: Access) -> bool {
        let at = self.inside(path);
        // A folder around the project would show what the copy leaves out.
        let apart =
            path.canonicalize().is_ok_and(|real| !self.root.starts_with(&real) && !self.home().starts_with(&real));
        apart
            && (access == Access::CopyOnWrite || !is_system(path))
            && show(&mut self.exposed, self.data, path, &at, access)
    }

    fn set(&mut self, name: &str, path: &Path) {
        let path = self.inside(path).to_string_lossy().into_owned();
        self.exposed.env.entry(name.to_owned()).or_insert(path);
    }

    fn lead_path(&mut self, folder: &Path) {
        let folder = self.inside(folder).to_string_lossy().into_owned();
        if !self.exposed.path.contains(&folder) {
            self.exposed.path.push(folder);
        }
    }

    fn on_path(&self, program: &str) -> Option<PathBuf> {
        let folders = std::env::split_paths(self.variables.get("PATH")?);
        folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(program)).find(|file| file.is_file())
    }

    /// Shows the installation that a program is part of, and returns its folder.
    fn installation(&mut self, program: &Path, language: &Language) -> Option<PathBuf> {
        let real = program.canonicalize().ok()?;
        let prefix = real.parent().filter(|bin| name_of(bin) == "bin")?.parent()?;
        let (folder, start) = language.proof;
        fs::read_dir(prefix.join(folder))
            .ok()?
            .flatten()
            .find(|entry| entry.file_name().to_string_lossy().starts_with(start))?;
        // Packages of these two link to each other.
        let store = ["/nix/store", "/home/linuxbrew/.linuxbrew"]
            .map(Path::new)
            .into_iter()
            .find(|store| prefix.starts_with(store));
        if name_of(prefix) == ".local" || !self.show(store.unwrap_or(prefix), Access::ReadOnly) {
            // Other things live here too.
            let _ = ["bin", "lib"].map(|part| self.show(&prefix.join(part), Access::ReadOnly));
        }
        Some(prefix.to_owned())
    }

    /// The Python that a virtual environment was made from, also under the name by which it links to it.
    fn interpreter(&mut self, venv: &Path) -> Option<bool> {
        let prefix = self.installation(&venv.join("bin/python"), &PYTHON)?;
        let settings = small(&venv.join("pyvenv.cfg"))?;
        let home = settings.lines().find_map(|line| line.strip_prefix("home")?.trim_start().strip_prefix('='))?;
        let named = Path::new(home.trim()).parent().filter(|named| named.is_absolute() && !home.contains(".."))?;
        (named.canonicalize().ok()? == prefix && name_of(&prefix) != ".local")
            .then(|| self.show(named, Access::ReadOnly))
    }

    fn language(&mut self, language: &Language) -> Option<()> {
        let found = self.on_path(language.program);
        let nvm = self.folder("NVM_DIR", ".nvm");
        let mut managers = vec![self.folder("PYENV_ROOT", ".pyenv"), nvm.clone()];
        managers.splice(
            ..0,
            found.iter().filter(|found| is_shim(found)).filter_map(|shim| Some(shim.parent()?.parent()?.to_owned())),
        );
        let installed = |version: String| {
            managers.iter().find_map(|manager| {
                let plugins = language.plugins.iter().map(|plugin| manager.join("installs").join(plugin));
                let mut shelves = plugins.chain([manager.join("versions"), manager.join("versions/node")]);
                shelves.find_map(|shelf| newest(&shelf, &version, language.program))
            })
        };
        let default = || small(&managers[0].join("version")).filter(|_| found.as_deref().is_some_and(is_shim));
        let program = (self.wanted_version(language).and_then(installed))
            .or_else(|| found.clone().filter(|found| !is_shim(found)))
            .or_else(|| installed(default().or_else(|| small(&nvm.join("alias/default")))?))?;
        let prefix = self.installation(&program, language).filter(|prefix| !is_system(prefix))?;
        self.lead_path(&prefix.join("bin"));
        if language.program == "java" {
            self.set("JAVA_HOME", &prefix);
        }
        Some(())
    }

    /// What the nearest version file asks for.
    fn wanted_version(&self, language: &Language) -> Option<String> {
        let chosen = self.variables.get("PYENV_VERSION").filter(|_| language.program == PYTHON.program).cloned();
        chosen.or_else(|| {
            self.root.ancestors().chain([&*self.home()]).find_map(|folder| {
                language.version_files.iter().find_map(|file| small(&folder.join(file))).or_else(|| {
                    let tools = small(&folder.join(".tool-versions"))?;
                    let mut tools = tools.lines().filter_map(|line| line.trim().split_once(' '));
                    tools.find(|(tool, _)| language.plugins.contains(tool)).map(|(_, version)| version.to_owned())
                })
            })
        })
    }

    fn rust(&mut self) {
        let (cargo, rustup) = (self.folder("CARGO_HOME", ".cargo"), self.folder("RUSTUP_HOME", ".rustup"));
        if rustup.join("toolchains").is_dir() && (is_system(&rustup) || self.show(&rustup, Access::ReadOnly)) {
            self.set("RUSTUP_HOME", &rustup);
        }
        if self.show(&cargo.join("bin"), Access::ReadOnly) || is_system(&cargo) {
            self.lead_path(&cargo.join("bin"));
        }
        // Cargo's home must be writable and holds tokens, so the sandbox has one of its own around the caches.
        let own = Path::new(HOME).join(".cargo");
        for cache in ["registry", "git"] {
            show(&mut self.exposed, self.data, &cargo.join(cache), &own.join(cache), Access::CopyOnWrite);
        }
        if let Some(sources) = small(&cargo.join("config.toml")).and_then(|text| cargo_sources(&text)) {
            self.exposed.files.insert(own.join("config.toml").to_string_lossy().into_owned(), sources);
        }
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

fn is_shim(program: &Path) -> bool {
    program.parent().is_some_and(|folder| name_of(folder) == "shims")
}

/// The program in the highest installed version that is, or starts with, the first one that `text` names.
fn newest(shelf: &Path, text: &str, program: &str) -> Option<PathBuf> {
    let line = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let wanted = line.split([' ', ':']).next()?.trim_start_matches(['v', 'V']);
    let any = wanted == "node" || wanted.starts_with("lts/");
    let versions = fs::read_dir(shelf).ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let version = name.trim_start_matches('v');
        let fits = any || version.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let numbers: Vec<u32> = version.split('.').filter_map(|number| number.parse().ok()).collect();
        Some((numbers, entry.path().join("bin").join(program))).filter(|(_, program)| fits && program.is_file())
    });
    versions.max().map(|(_, program)| program)
}

/// Cargo files its cache under the address of each registry, so it needs those addresses, and nothing else.
fn cargo_sources(config: &str) -> Option<String> {
    let mut config: toml::Table = config.parse().ok()?;
    config.retain(|section, _| section == "source" || section == "registries");
    let sources =
        config.iter_mut().filter_map(|(_, section)| section.as_table_mut()).flat_map(|section| section.iter_mut());
    for source in sources.filter_map(|(_, source)| source.as_table_mut()) {
        source.retain(|key, value| {
            ["replace-with", "registry", "index"].contains(&key)
                && value.as_str().is_some_and(|text| !text.contains(['@', '?']))
        });
    }
    (!config.is_empty()).then(|| config.to_string())
}
