//! The limit on what a sandbox writes. Ordinary users have no quotas, so the server measures.

use std::{convert::Infallible, io, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{connection::Connection, wire::Request};

const TICK: Duration = Duration::from_millis(500);
/// Others who free space hide a writer from the cheap check, so the folders are walked this often anyway.
const WALK_EVERY: Duration = Duration::from_secs(60);
/// What is kept free for the server's own data.
const RESERVE: u64 = 128 << 20;

/// Kills the sandbox's processes whenever its folders are over the limit and still growing. Commands that free space
/// therefore run. Each tick costs one `statvfs`; the folders are walked only when that says they may be over.
pub async fn watch(connection: &Connection, folders: Vec<PathBuf>, limit_mb: u64) -> Infallible {
    let limit = limit_mb << 20;
    let free_space = || -> u64 {
        let free =
            |folder| rustix::fs::statvfs(folder).ok().map(|space| (space.f_fsid, space.f_bavail * space.f_frsize));
        let disks: std::collections::BTreeMap<_, _> = folders.iter().filter_map(free).collect();
        disks.values().sum()
    };
    let (mut free, mut taken) = (free_space(), 0);
    let mut measured: Option<(u64, Instant)> = None;
    loop {
        sleep(TICK).await;
        let before = std::mem::replace(&mut free, free_space());
        taken += before.saturating_sub(free);
        let suspect = |(used, at): (u64, Instant)| used + taken > limit || free < RESERVE || at.elapsed() > WALK_EVERY;
        if !measured.is_none_or(|measured| taken > 0 && suspect(measured)) {
            continue;
        }
        let walked = folders.clone();
        let (seen, whole) = tokio::task::spawn_blocking(move || used_by(walked)).await.unwrap_or_default();
        // A sandbox with a folder that cannot be measured answers for all that the disk has lost since.
        let used = if whole { seen } else { seen.max(measured.map_or(0, |(used, _)| used) + taken) };
        let grew = measured.is_some_and(|(before, _)| used > before);
        (measured, taken) = (Some((used, Instant::now())), 0);
        let reason = match grew {
            true if used > limit => format!("the sandbox's files passed the disk limit of {limit_mb} MB; delete some"),
            true if free < RESERVE => "the disk is nearly full; delete some files".to_owned(),
            _ => continue,
        };
        let _ = connection.send(0, &Request::Halt(reason), &[]).await;
    }
}

/// Returns the bytes in use, and whether every folder could be read. An empty file counts as one block, which bounds
/// their number too.
fn used_by(mut folders: Vec<PathBuf>) -> (u64, bool) {
    let (mut used, mut whole) = (0, true);
    let mut note = |cause: &io::Error| whole &= cause.kind() == io::ErrorKind::NotFound;
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).inspect_err(&mut note).into_iter().flatten().flatten() {
            let Ok(file) = entry.metadata().inspect_err(&mut note) else { continue };
            let names = if file.is_dir() { 1 } else { file.nlink().max(1) };
            used += (file.blocks() * 512 / names).max(4096);
            if file.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    (used, whole)
}
