//! Sandboxes and workspaces, tested with real ones.
