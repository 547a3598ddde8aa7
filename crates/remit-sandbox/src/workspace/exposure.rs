//! Showing folders of the host in sandboxes.

use std::{collections::BTreeMap, path::Path};

use remit_core::{
    Error, Result,
    workspace::{Access, Exposed, Exposure},
};
use serde::Deserialize;

use super::Workspaces;

/// Where package managers keep credentials, inside a folder that is otherwise safe to show.
const CREDENTIALS: &str = "credentials credentials.toml config.toml .npmrc etc/npmrc .yarnrc.yml pip.conf .pypirc .condarc \
    .netrc .git-credentials .env auth.json settings.xml gradle.properties cache/vcs .ssh .aws .gnupg .docker .kube .config \
    .cargo/credentials .cargo/credentials.toml .cargo/config.toml";

/// `[toolchains]` in remit.toml: what every sandbox is shown.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Toolchains {
    pub read_only: Vec<String>,
    pub copy_on_write: Vec<String>,
    /// Folders put ahead of the system's on `PATH`.
    pub path: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Workspaces {
    /// Shows what the operator has listed to every task.
    pub fn showing(mut self, listed: &Toolchains) -> Result<Self> {
        if let Some(path) = listed.copy_on_write.iter().find(|path| listed.read_only.contains(path)) {
            return Err(Error::invalid("toolchains.copy_on_write", format!("{path:?} is also in read_only")));
        }
        if listed.env.contains_key("PATH") && !listed.path.is_empty() {
            return Err(Error::invalid("toolchains.env.PATH", "give it or toolchains.path, and not both"));
        }
        if let Some(name) = ["no_proxy", "NO_PROXY"].iter().find(|name| listed.env.contains_key(**name)) {
            return Err(Error::invalid(&format!("toolchains.env.{name}"), "is set for each task, from its policy"));
        }
        let lists = [(&listed.read_only, Access::ReadOnly), (&listed.copy_on_write, Access::CopyOnWrite)];
        for (paths, access) in lists {
            for path in paths.iter().map(Path::new) {
                let fits = path.is_absolute() && (access == Access::ReadOnly || path.is_dir());
                if !fits || !show(&mut self.listed, &self.data, path, path, access) {
                    let problem = format!("{path:?} must be the absolute path of a folder, apart from the data folder");
                    return Err(Error::invalid(&format!("toolchains.{access}"), problem));
                }
            }
        }
        self.listed.path.clone_from(&listed.path);
        self.listed.env.clone_from(&listed.env);
        Ok(self)
    }

    /// Also shows each local copy the toolchains that it uses, found by a user's variables. This is for a user's own
    /// run: on a server, whoever wrote a project would choose among the operator's folders.
    pub fn detecting(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: Some(variables.into_iter().collect()), ..self }
    }

    pub(super) fn listed(&self) -> Exposed {
        self.listed.clone()
    }
}

/// Adds a folder or file with its credentials covered. False if it is missing or not apart from the data folder.
pub fn show(exposed: &mut Exposed, data: &Path, path: &Path, at: &Path, access: Access) -> bool {
    let real = path.canonicalize().ok().filter(|real| !real.starts_with(data) && !data.starts_with(real));
    let Some((path, at)) = real.as_deref().and_then(Path::to_str).zip(at.to_str()) else { return false };
    if !exposed.folders.iter().any(|shown| shown.at == at) {
        let present =
            |name: &&str| Path::new(path).join(name).symlink_metadata().is_ok_and(|found| !found.is_symlink());
        let hidden = CREDENTIALS.split(' ').filter(present).map(str::to_owned).collect();
        exposed.folders.push(Exposure { path: path.to_owned(), at: at.to_owned(), access, hidden });
        // A folder is mounted before any inside it.
        exposed.folders.sort_by(|a, b| a.at.cmp(&b.at));
    }
    true
}
