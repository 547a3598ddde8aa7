//! What a back end tells the launcher to build.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Mount, Mounts, cgroup::Cgroup};

/// Where QEMU finds the files that its guest sees as the root.
pub const GUEST_ROOT: &str = "/run/guest";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub system: Vec<Mount>,
    pub mounts: Mounts,
    pub scratch_mb: u64,
    pub cgroups: Vec<Cgroup>,
    /// A virtual machine to run in the helper's place.
    pub machine: Option<Machine>,
}

#[derive(Serialize, Deserialize)]
pub struct Machine {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The group of `/dev/kvm`, if the machine uses it.
    pub kvm_group: Option<u32>,
}
