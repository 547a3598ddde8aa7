//! The default back end: the host's programs, read-only, in namespaces of their own.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::{Launch, Origin, nursery::Nursery};
use crate::{Mount, Mounts, Source, cgroup::Cgroup, name::unique_name, plan::Plan, wire::Setup};

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// What programs need of `/etc`. The rest stays out: settings for pip, npm, git, Maven and services often hold
/// passwords, even in files that everyone may read.
/// A `*` stands for a version.
#[rustfmt::skip]
const ETC: &[&str] = &[
    "alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "debian_version",
    "protocols", "services", "mime.types", "fonts", "terminfo", "chromium.d", "python3.*", "java*", "maven/m2.conf",
    "maven/logging", "php/*/mods-available", "php/*/cli/conf.d", "R/Renviron", "R/ldpaths", "R/Makeconf", "ssl/certs",
    "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "pki/ca-trust", "pki/tls/cert.pem",
    "pki/tls/certs/ca-bundle.crt", "pki/tls/openssl.cnf", "crypto-policies",
];
/// The `/etc` of programs installed by hand.
const HIDDEN: &[&str] = &["/usr/etc", "/usr/local/etc"];

pub struct Namespaces {
    system: Vec<Mount>,
    pub cgroups: Vec<Cgroup>,
    nursery: Arc<Nursery>,
}

impl Namespaces {
    pub fn new(cgroups: Vec<Cgroup>) -> Self {
        let paths = SYSTEM.iter().map(PathBuf::from).chain(ETC.iter().flat_map(|name| expand(&format!("/etc/{name}"))));
        let shown = paths.filter_map(|target| {
            let real = target.canonicalize().ok()?;
            let source =
                if real != target && real.starts_with("/usr") { Source::Link(real) } else { Source::ReadOnly(real) };
            Some(Mount { target, source })
        });
        let hidden = HIDDEN.iter().map(|path| Mount { target: path.into(), source: Source::Hidden });
        Self { system: shown.chain(hidden).collect(), cgroups, nursery: Arc::new(Nursery::new()) }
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

    pub fn launch(&self, plan: Plan, setup: Setup, patience: Duration) -> Launch {
        Launch { origin: Origin::Nursery(self.nursery.clone()), plan: Some(plan), setup, patience, remove: None }
    }
}

fn expand(pattern: &str) -> Vec<PathBuf> {
    let Some((start, rest)) = pattern.split_once('*') else { return vec![pattern.into()] };
    let siblings = std::fs::read_dir(start.rsplit_once('/').unwrap_or_default().0).into_iter().flatten().flatten();
    let siblings = siblings.filter_map(|entry| entry.path().into_os_string().into_string().ok());
    siblings.filter(|path| path.starts_with(start)).map(|path| (path + rest).into()).collect()
}
