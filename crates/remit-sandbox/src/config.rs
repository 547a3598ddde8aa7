//! The `[sandbox]` table of `remit.toml`.

use std::{collections::BTreeMap, path::PathBuf};

use remit_core::{Error, Result, input::in_range, isolation::Backend};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub backend: Backend,
    /// A container image, or the folder that holds a micro-VM's guest image.
    pub image: Option<String>,
    /// An OCI runtime such as `runsc`, or a RuntimeClass. For a micro-VM, `kvm` or `tcg` in place of trying one and then the other.
    pub runtime: Option<String>,
    /// A Linux build of this version of Remit to run in containers, where this binary cannot.
    pub helper: Option<PathBuf>,
    pub kubernetes: Option<KubernetesConfig>,
    pub limits: SandboxLimits,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesConfig {
    /// An image that has this version of Remit on its `PATH`.
    pub helper_image: String,
    /// Without these two, `kubectl` uses its current ones.
    pub namespace: Option<String>,
    pub context: Option<String>,
    pub image_pull_secrets: Vec<String>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxLimits {
    pub memory_mb: u64,
    /// Processes and threads at one time.
    pub processes: u64,
    /// Processors' worth of time for the whole sandbox.
    pub cpus: Option<u64>,
    /// Processor time for one process.
    pub cpu_seconds: u64,
    pub disk_mb: u64,
    /// Text in one tool result.
    pub output_bytes: u64,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        let backend = if cfg!(target_os = "linux") { Backend::Namespaces } else { Backend::Docker };
        Self { backend, image: None, runtime: None, helper: None, kubernetes: None, limits: SandboxLimits::default() }
    }
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self {
            memory_mb: 8192,
            processes: 4096,
            cpus: None,
            cpu_seconds: 14_400,
            disk_mb: 32_768,
            output_bytes: 40_000,
        }
    }
}

impl SandboxConfig {
    pub fn in_containers(&self) -> bool {
        matches!(self.backend, Backend::Docker | Backend::Podman | Backend::Kubernetes)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let in_pods = self.backend == Backend::Kubernetes;
        let unused = [
            ("sandbox.image", self.image.is_some() && self.backend == Backend::Namespaces),
            ("sandbox.runtime", self.runtime.is_some() && self.backend == Backend::Namespaces),
            ("sandbox.helper", self.helper.is_some() && (in_pods || !self.in_containers())),
            ("sandbox.kubernetes", self.kubernetes.is_some() && !in_pods),
        ];
        if let Some((field, _)) = unused.iter().find(|(_, unused)| *unused) {
            return Err(Error::invalid(field, format!("has no meaning for the {} back end", self.backend)));
        }
        if self.backend == Backend::MicroVm && !matches!(self.runtime.as_deref(), None | Some("kvm" | "tcg")) {
            return Err(Error::invalid("sandbox.runtime", "must be kvm or tcg for the microvm back end"));
        }
        if in_pods && self.kubernetes.as_ref().is_none_or(|cluster| cluster.helper_image.is_empty()) {
            return Err(Error::invalid(
                "sandbox.kubernetes.helper_image",
                "must name an image of this version of Remit",
            ));
        }
        let limits = &self.limits;
        let least_memory = if self.backend == Backend::MicroVm { 256 } else { 32 };
        in_range("sandbox.limits.memory_mb", limits.memory_mb, least_memory..=1 << 24)?;
        in_range("sandbox.limits.processes", limits.processes, 16..=1 << 20)?;
        in_range("sandbox.limits.cpus", limits.cpus.unwrap_or(1), 1..=1024)?;
        in_range("sandbox.limits.cpu_seconds", limits.cpu_seconds, 1..=1 << 30)?;
        in_range("sandbox.limits.disk_mb", limits.disk_mb, 1..=1 << 30)?;
        in_range("sandbox.limits.output_bytes", limits.output_bytes, 4000..=1_000_000)
    }
}

impl SandboxLimits {
    /// The size of the folders that live in memory, such as `/tmp`. Filling them must leave room to run `rm`.
    pub(crate) fn scratch_mb(&self) -> u64 {
        self.disk_mb.min(self.memory_mb / 2)
    }
}
