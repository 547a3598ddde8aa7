//! Docker and Podman, through their command-line clients.

use std::{path::Path, time::Duration};

use remit_core::{Error, Result, isolation::Backend};
use tokio::process::Command;

use super::{DEFAULT_IMAGE, Launch, Program};
use crate::{
    Layers, Mount, Mounts, SandboxConfig, Source,
    mounts::{HOME, WORKSPACE},
    name::unique_name,
    owner,
    wire::Setup,
};

/// The first start may have to download the image.
const PATIENCE: Duration = Duration::from_secs(900);

pub fn launch(config: &SandboxConfig, program: &Program, mounts: Mounts, setup: Setup) -> Result<Launch> {
    let (client, limits) = (config.backend.as_str(), &config.limits);
    let name = format!("remit-{}", unique_name());
    let (uid, gid) = owner().unwrap_or((rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()));
    let mut command = Command::new(client);
    // In a group of its own, Ctrl-C at the terminal reaches only the server.
    command.process_group(0);
    command.args(["run", "--interactive", "--rm", "--network=none", "--read-only", "--cap-drop=ALL", "--init=false"]);
    // The stream carries the workspace's files, which must not land in the daemon's logs.
    command.args(["--log-driver=none", "--security-opt=no-new-privileges", "--no-healthcheck", "--hostname=sandbox"]);
    command.args([
        format!("--name={name}"),
        "--label=remit=sandbox".to_owned(),
        format!("--user={uid}:{gid}"),
        format!("--memory={}m", limits.memory_mb),
        format!("--memory-swap={}m", limits.memory_mb),
        format!("--pids-limit={}", limits.processes),
    ]);
    command.args(limits.cpus.map(|cpus| format!("--cpus={cpus}")));
    command.args(config.runtime.as_ref().map(|runtime| format!("--runtime={runtime}")));
    if config.backend == Backend::Podman {
        command.arg("--http-proxy=false").args(owner().is_none().then_some("--userns=keep-id"));
    }
    let taken = |folder: &&str| mounts.extra.iter().any(|mount| mount.target == Path::new(folder));
    for folder in ["/tmp", "/var/tmp", HOME].into_iter().filter(|folder| !taken(folder)) {
        command.arg(format!("--tmpfs={folder}:rw,exec,nosuid,nodev,mode=1777,size={}m", limits.scratch_mb()));
    }
    let workspace = Mount { target: WORKSPACE.into(), source: Source::CopyOnWrite(mounts.workspace) };
    let all: Vec<_> = program.mounts.iter().chain([&workspace]).chain(&mounts.extra).collect();
    for (index, mount) in all.iter().enumerate() {
        command.args(mount_option(mount, &all[..index])?);
    }
    let image = mounts.image.as_deref().or(config.image.as_deref()).unwrap_or(DEFAULT_IMAGE);
    command.arg(format!("--entrypoint={}", program.argv[0])).args(["--", image]).args(&program.argv[1..]);

    let mut remove = Command::new(client);
    remove.args(["rm", "--force", &name]);
    Ok(Launch {
        origin: super::Origin::Program(command.into()),
        plan: None,
        setup,
        patience: PATIENCE,
        remove: Some(remove),
    })
}

/// The host path that a mount shows as it is.
fn bound(mount: &Mount) -> Option<&Path> {
    match &mount.source {
        Source::ReadOnly(path) | Source::Writable(path) => Some(path),
        Source::CopyOnWrite(Layers { lower, upper, .. }) if lower.is_empty() => Some(upper),
        _ => None,
    }
}

fn mount_option(mount: &Mount, earlier: &[&Mount]) -> Result<Option<String>> {
    // The option is a line of CSV.
    let field = |name: &str, path: &Path| format!("\"{name}={}\"", path.to_string_lossy().replace('"', "\"\""));
    let target = field("target", &mount.target);
    let bind = |path: &Path, mode: &str| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        format!("--mount=type=bind,{},{target}{mode}", field("source", &path))
    };
    match (&mount.source, bound(mount)) {
        (Source::ReadOnly(path), _) => Ok(Some(bind(path, ",readonly"))),
        (_, Some(path)) => Ok(Some(bind(path, ""))),
        (Source::Hidden, _) => {
            let on_host = |under: &&Mount| Some(bound(under)?.join(mount.target.strip_prefix(&under.target).ok()?));
            let covered = earlier.iter().rev().find_map(on_host).and_then(|path| path.metadata().ok());
            Ok(covered.map(|covered| match covered.is_dir() {
                true => format!("--mount=type=tmpfs,{target},readonly"),
                false => bind(Path::new("/dev/null"), ",readonly"),
            }))
        }
        _ => {
            let problem =
                format!("a container cannot have a link or a copy-on-write folder at {}", mount.target.display());
            Err(Error::invalid("workspace", problem))
        }
    }
}
