//! Sandboxes and workspaces, tested with real ones.

mod backends;
mod contract;
mod dice;
mod kubernetes;
mod namespaces;
mod rig;
mod workspace;

remit_sandbox::run_helper_before_main!();
