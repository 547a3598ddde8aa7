//! Sandboxes, the tools that run in them, and workspaces.
