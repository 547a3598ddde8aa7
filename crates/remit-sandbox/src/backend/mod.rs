//! The ways to start a helper in isolation. Each comes down to a process whose standard input and output are the stream.

pub mod container;
#[cfg(all(feature = "kubernetes", target_os = "linux"))]
pub mod kubernetes;
pub mod microvm;
pub mod namespaces;
pub mod nursery;

use std::{path::Path, sync::Arc, time::Duration};

use remit_core::{Result, error::Doing};
use tokio::process::Command;

use crate::{Mount, Source, plan::Plan, wire::Setup};

/// Stands in for the back end in a build without it.
#[cfg(not(all(feature = "kubernetes", target_os = "linux")))]
pub mod kubernetes {
    pub fn launch(_: &crate::SandboxConfig, _: crate::Mounts, _: super::Setup) -> super::Result<super::Launch> {
        Err(remit_core::Error::invalid("sandbox.backend", "needs a Linux build with the `kubernetes` feature"))
    }
}

/// The first arguments that start this binary as the nursery and as the helper.
pub const NURSERY: &str = "--remit-sandbox-nursery";
pub const HELPER: &str = "--remit-sandbox-helper";
/// Where the helper's program appears in a container or guest.
const PROGRAM: &str = "/.remit";
const DEFAULT_IMAGE: &str = "docker.io/library/debian:stable-slim";

pub enum Origin {
    Program(Box<Command>),
    Nursery(Arc<nursery::Nursery>),
}

pub struct Launch {
    pub origin: Origin,
    pub plan: Option<Plan>,
    pub setup: Setup,
    /// How long the start may take.
    pub patience: Duration,
    /// Ends the sandbox, if closing the stream has not.
    pub remove: Option<Command>,
}

/// The helper as files to mount and a command line. It brings its own loader and libraries, so any image can run it.
#[derive(Clone)]
pub struct Program {
    mounts: Vec<Mount>,
    argv: Vec<String>,
}

impl Program {
    pub fn find(configured: Option<&Path>) -> Result<Self> {
        let binary = configured.map_or_else(std::env::current_exe, Path::canonicalize).doing("finding the helper")?;
        let at = |name: &str| format!("{PROGRAM}/{name}");
        let mount = |name: &str, path: &Path| Mount { target: at(name).into(), source: Source::ReadOnly(path.into()) };
        let mut mounts = vec![mount("remit", &binary)];
        let mut argv = vec![at("remit"), HELPER.to_owned()];
        if configured.is_none() {
            let maps = std::fs::read_to_string("/proc/self/maps").doing("listing the helper's libraries")?;
            let files: std::collections::BTreeSet<_> =
                maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
            for path in files.into_iter().map(|path| Path::new(path.trim_end_matches(" (deleted)"))) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if name.starts_with("ld-") {
                    argv.splice(..0, [at(&name), "--library-path".to_owned(), PROGRAM.to_owned()]);
                }
                if name.contains(".so") {
                    mounts.push(mount(&name, path));
                }
            }
        }
        Ok(Self { mounts, argv })
    }
}
