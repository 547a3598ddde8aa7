//! One Kubernetes pod for each sandbox, through `kubectl`.
//!
//! ```text
//! server ─ pilot ─ kubectl exec ─ porter ─ helper
//! └─ this machine ──────────────┘ └─ the pod ───┘
//! ```
//!
//! A pod cannot mount the task's folders, so they are copied in, and changes are copied back ahead of each reply. The
//! folders here therefore stay the truth, as on every other back end. The pilot is a process of its own, so it still
//! saves the files and deletes the pod when the server is killed. The porter has a container of its own, beyond the
//! reach of commands and of their limits.

mod arrive;
mod files;
mod link;
mod manifest;
mod pilot;
mod porter;

use std::{path::PathBuf, time::Duration};

use remit_core::{Error, Result, error::Doing};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::process::Command;

use super::Launch;
use crate::{Layers, Mount, Mounts, SandboxConfig, Source, mounts::WORKSPACE, name::unique_name, wire::Setup};

/// A new node may have to start and download the image, and then the files are copied.
const PATIENCE: Duration = Duration::from_secs(1800);
/// Where the porter has the cargo, in one numbered folder for each piece.
const HOLD: &str = "/files";
/// The name, in its numbered folder, of a piece that is one file.
const SINGLE: &str = "file";

mod role {
    pub const PILOT: &str = "--remit-pod-pilot";
    pub const INSTALL: &str = "--remit-pod-install";
    pub const ANCHOR: &str = "--remit-pod-anchor";
    pub const PORTER: &str = "--remit-pod-porter";
    pub const POD_HELPER: &str = "--remit-pod-helper";
}

/// The program that this first argument names.
pub fn role(argument: &std::ffi::OsStr) -> Option<fn() -> Result<()>> {
    Some(match argument.to_str()? {
        role::PILOT => pilot::run,
        role::INSTALL => arrive::install,
        role::ANCHOR => arrive::anchor,
        role::PORTER => porter::run,
        role::POD_HELPER => arrive::helper,
        _ => return None,
    })
}

/// What the pilot is told.
#[derive(Serialize, Deserialize)]
struct Voyage {
    name: String,
    /// What selects the cluster and the namespace.
    options: Vec<String>,
    pod: Value,
    cargo: Vec<Piece>,
    disk_mb: u64,
}

/// A folder or file of this machine that the pod gets a copy of.
#[derive(Serialize, Deserialize)]
struct Piece {
    source: PathBuf,
    target: PathBuf,
    is_folder: bool,
    writable: bool,
    /// Paths in it that arrive empty.
    hidden: Vec<PathBuf>,
}

pub fn launch(config: &SandboxConfig, mounts: Mounts, setup: Setup) -> Result<Launch> {
    let (cluster, cargo) = (config.kubernetes.clone().unwrap_or_default(), cargo(&mounts)?);
    // Replicas share a namespace, and in containers they all have the same process id.
    let seed = format!("{}{}", rustix::system::uname().nodename().to_string_lossy(), unique_name());
    let name = format!("remit-{}", &blake3::hash(seed.as_bytes()).to_hex()[..20]);
    let pod = manifest::pod(&name, config, &cluster, mounts.image.as_deref(), &cargo);
    let options = [("namespace", cluster.namespace), ("context", cluster.context)];
    let options = options.into_iter().filter_map(|(option, value)| Some(format!("--{option}={}", value?))).collect();
    let voyage = Voyage { name, options, pod, cargo, disk_mb: config.limits.disk_mb };
    let mut command = Command::new("/proc/self/exe");
    command.arg0("remit-pod").process_group(0).arg(role::PILOT);
    command.arg(serde_json::to_string(&voyage).doing("describing the pod")?);
    Ok(Launch { origin: super::Origin::Program(command.into()), plan: None, setup, patience: PATIENCE, remove: None })
}

/// The workspace comes first.
fn cargo(mounts: &Mounts) -> Result<Vec<Piece>> {
    let workspace = Mount { target: WORKSPACE.into(), source: Source::CopyOnWrite(mounts.workspace.clone()) };
    let mut cargo: Vec<Piece> = Vec::new();
    for Mount { target, source } in [&workspace].into_iter().chain(&mounts.extra) {
        let (source, writable) = match source {
            Source::ReadOnly(path) => (path, false),
            Source::Writable(path) if path.is_dir() => (path, true),
            Source::CopyOnWrite(Layers { lower, upper, .. }) if lower.is_empty() => (upper, true),
            Source::Hidden => {
                if let Some(piece) = cargo.iter_mut().rev().find(|piece| target.starts_with(&piece.target)) {
                    piece.hidden.extend(target.strip_prefix(&piece.target).map(PathBuf::from));
                }
                continue;
            }
            _ => {
                let problem =
                    format!("a pod can have only a copied folder or a read-only file at {}", target.display());
                return Err(Error::invalid("workspace", problem));
            }
        };
        let source = source.canonicalize().doing(format_args!("opening what goes at {}", target.display()))?;
        cargo.push(Piece { is_folder: source.is_dir(), source, target: target.clone(), writable, hidden: Vec::new() });
    }
    Ok(cargo)
}

/// The most that a pod's folders may hold before the pod is ended. The usual watch steps in at `disk_mb`.
fn ceiling_mb(disk_mb: u64) -> u64 {
    2 * disk_mb + 64
}

/// The one argument after this process's role.
fn orders<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&std::env::args().nth(2).unwrap_or_default()).doing("reading the argument")
}
