//! The files that a sandbox sees, beside the read-only system.

use std::path::PathBuf;

use remit_core::policy::path;
use serde::{Deserialize, Serialize};

/// Where the workspace appears in every sandbox, which is where policies take it to be.
pub const WORKSPACE: &str = path::WORKSPACE;
pub const HOME: &str = path::HOME;
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mounts {
    pub workspace: Layers,
    /// Mounted in order, after the workspace.
    pub extra: Vec<Mount>,
    /// Variables for every command. They replace defaults of the same name.
    pub env: Vec<(String, String)>,
    /// A container image in place of the configured one.
    pub image: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub target: PathBuf,
    pub source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    ReadOnly(PathBuf),
    CopyOnWrite(Layers),
    Writable(PathBuf),
    /// Covers whatever is at the target with an empty file or folder.
    Hidden,
    /// A symbolic link to this path in the sandbox.
    Link(PathBuf),
}

/// An overlay. With no `lower`, `upper` is a plain folder that is bound as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    /// Topmost first.
    pub lower: Vec<PathBuf>,
    pub upper: PathBuf,
    /// An empty folder on the file system of `upper`.
    pub work: PathBuf,
}

impl Layers {
    pub fn plain(folder: impl Into<PathBuf>) -> Self {
        Self { upper: folder.into(), ..Self::default() }
    }
}

impl Mounts {
    /// The host folders that a sandbox can fill.
    pub(crate) fn written(&self) -> Vec<PathBuf> {
        let extra = self.extra.iter().filter_map(|mount| match &mount.source {
            Source::CopyOnWrite(layers) => Some(&layers.upper),
            Source::Writable(folder) => Some(folder),
            _ => None,
        });
        extra.chain([&self.workspace.upper]).cloned().collect()
    }
}

/// The user and group that commands see themselves as.
#[cfg(target_os = "linux")]
pub(crate) const AGENT: u32 = 1000;

/// An id that neither distributions nor systemd give out, so no other service shares it, as many share `nobody`.
pub(crate) const UNPRIVILEGED: u32 = 65_530;

/// The host user and group that must own a sandbox's files when Remit runs as root. Otherwise Remit's own user does.
pub fn owner() -> Option<(u32, u32)> {
    rustix::process::geteuid().is_root().then_some((UNPRIVILEGED, UNPRIVILEGED))
}
