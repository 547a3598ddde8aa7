//! Names for a sandbox's cgroup, container or pod.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::UNIX_EPOCH,
};

/// Starts with the server's process id.
pub fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("{}-{now:x}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed))
}
