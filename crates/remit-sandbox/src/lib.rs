//! Sandboxes, the tools that run in them, and workspaces.

pub mod mounts;
pub mod workspace;

pub use mounts::{Layers, Mount, Mounts, Source, owner};
