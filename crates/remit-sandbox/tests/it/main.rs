//! Sandboxes and workspaces, tested with real ones.

mod workspace;
