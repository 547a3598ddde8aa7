//! Sandboxes, the tools that run in them, and workspaces.
//!
//! Every back end starts the same helper inside its isolation and hands over one byte stream. The tools, the doors
//! to the network and piped processes all travel on that stream, so each is written once.

mod backend;
pub mod browser;
mod call;
mod cgroup;
mod config;
mod connection;
mod disk;
pub mod doctor;
mod doors;
mod found;
#[cfg(target_os = "linux")]
mod helper;
#[cfg(target_os = "linux")]
mod launcher;
pub mod mounts;
mod name;
mod plan;
mod role;
mod sandbox;
mod sandboxes;
mod supervisor;
mod tools;
mod wire;
pub mod workspace;

pub use backend::microvm::build_guest_image;
pub use call::{Call, Checked};
pub use config::{KubernetesConfig, SandboxConfig, SandboxLimits};
pub use doors::{Door, Doors};
pub use found::Found;
pub use mounts::{Layers, Mount, Mounts, Source, owner};
pub use role::run_helper_if_asked;
pub use sandbox::{Answer, Exit, Jobs, Process, Sandbox};
pub use sandboxes::Sandboxes;
pub use supervisor::last_words;
pub use tools::tools;
