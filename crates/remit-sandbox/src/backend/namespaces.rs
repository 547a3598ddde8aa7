//! The default back end: the host's programs, read-only, in namespaces of their own.

use std::{path::Path, time::Duration};

use tokio::process::Command;

use super::{Launch, Plan, cgroup::Cgroup, unique_name};
use crate::{Mount, Mounts, Source, role, wire::Setup};

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// What programs need of `/etc`. The rest stays out: settings for pip, npm, git, Maven and services often hold
/// passwords, even in files that everyone may read.
#[rustfmt::skip]
const ETC: &[&str] = &[
    "alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "debian_version",
    "protocols", "services", "mime.types", "fonts", "terminfo", "perl", "php", "R", "java", "chromium.d",
    "maven/m2.conf", "maven/logging", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
    "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "crypto-policies",
];
/// Folders of `/etc` whose names go on with a version.
const VERSIONED_ETC: &[&str] = &["java-", "python3."];
/// The `/etc` of programs installed by hand.
const HIDDEN: &[&str] = &["/usr/etc", "/usr/local/etc"];

pub struct Namespaces {
    system: Vec<Mount>,
    pub cgroups: Vec<Cgroup>,
}

impl Namespaces {
    pub fn new(cgroups: Vec<Cgroup>) -> Self {
        let etc = Path::new("/etc");
        let versioned = etc.read_dir().into_iter().flatten().flatten().filter(|entry| {
            VERSIONED_ETC.iter().any(|start| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
        });
        let paths = SYSTEM.iter().chain(ETC).map(|name| etc.join(name)).chain(versioned.map(|entry| entry.path()));
        let shown = paths.filter_map(|target| {
            let real = target.canonicalize().ok()?;
            let source =
                if real != target && real.starts_with("/usr") { Source::Link(real) } else { Source::ReadOnly(real) };
            Some(Mount { target, source })
        });
        let hidden = HIDDEN.iter().map(|path| Mount { target: path.into(), source: Source::Hidden });
        Self { system: shown.chain(hidden).collect(), cgroups }
    }

    pub fn holds(&self, controller: &str) -> bool {
        self.cgroups.iter().any(|group| group.has(controller))
    }

    pub fn system(&self) -> &[Mount] {
        &self.system
    }

    pub fn plan(&self, mounts: Mounts, scratch_mb: u64) -> Plan {
        let name = unique_name();
        let cgroups = self.cgroups.iter().map(|parent| parent.child(&name)).collect();
        Plan { system: self.system.clone(), mounts, scratch_mb, cgroups, machine: None }
    }
}

pub fn launch(plan: Plan, setup: Setup, patience: Duration) -> Launch {
    // This name finds the running binary even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("remit-sandbox").arg(role::LAUNCHER).env_clear();
    Launch { command, plan: Some(plan), setup, patience, remove: None }
}
