//! What no task needs leaves blob storage.
