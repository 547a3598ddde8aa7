//! Cargo and uv write a registry's address into their lockfiles, and the address that a sandbox has works nowhere else.
//! So a lockfile leaves a task with the real one.

use remit_connect::{registry::restore_links, web_url};
use remit_core::{Result, connection::ConnectionKind, spec::RunSpec};

/// A changed file's bytes, as they should be outside the sandbox.
pub(crate) fn in_file(spec: &RunSpec, path: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    if is_lockfile(path) { restore(spec, bytes) } else { Ok(bytes) }
}

/// The same for a patch. Its old lines change too, since an earlier task's patch has put the real address there.
pub(crate) fn in_patch(spec: &RunSpec, patch: Vec<u8>) -> Result<Vec<u8>> {
    if spec.connections.iter().all(|binding| binding.kind != ConnectionKind::Registry) {
        return Ok(patch);
    }
    let (mut restored, mut locks) = (Vec::with_capacity(patch.len()), false);
    for line in patch.split_inclusive(|byte| *byte == b'\n') {
        if line.starts_with(b"diff --git ") {
            locks = is_lockfile(&String::from_utf8_lossy(line));
        }
        restored.extend(if locks { restore(spec, line.to_vec())? } else { line.to_vec() });
    }
    Ok(restored)
}

fn is_lockfile(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    [".lock", "-lock.", "pylock."].iter().any(|mark| name.contains(mark))
}

fn restore(spec: &RunSpec, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(binary) => return Ok(binary.into_bytes()),
    };
    for binding in spec.connections.iter().filter(|binding| binding.kind == ConnectionKind::Registry) {
        text = restore_links(&text, &binding.name, &web_url("url", &binding.url)?);
    }
    Ok(text.into_bytes())
}
