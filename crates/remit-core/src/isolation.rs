//! What contains a task's commands, as a spec records it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Isolation {
    pub backend: Backend,
    /// Whether copy-on-write folders work. Without them a workspace is a plain copy.
    pub overlays: bool,
    /// Whether Landlock stands as a second guard behind the mounts.
    pub landlock: bool,
    /// A container's runtime, a pod's RuntimeClass, or a micro-VM's accelerator: `kvm` or `tcg`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    pub limits: Vec<HeldLimit>,
}

crate::keywords! {
    pub enum Backend {
        Namespaces = "namespaces",
        Docker = "docker",
        Podman = "podman",
        MicroVm = "microvm",
        Kubernetes = "kubernetes",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HeldLimit {
    /// The setting's name, which gives the unit.
    pub name: String,
    pub amount: u64,
    pub by: HeldBy,
}

crate::keywords! {
    pub enum HeldBy {
        /// The kernel, for the sandbox as a whole.
        Cgroup = "cgroup",
        /// The kernel. Memory and CPU time are then counted for each process by itself.
        Rlimit = "rlimit",
        /// The size of the virtual machine.
        Machine = "machine",
        /// Remit, which measures and steps in.
        Remit = "remit",
    }
}
