//! Choosing a back end, proving that it works, and starting sandboxes on it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use remit_core::{
    Code, Error, Result,
    error::Doing,
    isolation::{Backend, HeldBy, HeldLimit, Isolation},
};
use rustix::{
    fs::{StatVfs, statvfs},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::{
    Answer, Call, Checked, Doors, Layers, Mount, Mounts, Sandbox, SandboxConfig, Source,
    backend::{Program, container, kubernetes, microvm::MicroVm, namespaces::Namespaces},
    cgroup::Cgroup,
    doctor, doors,
    mounts::{HOME, PATH, WORKSPACE},
    owner,
    wire::{Setup, VERSION},
};

const PATIENCE: Duration = Duration::from_secs(120);
const STARTS: u32 = 5;
const RESTART: Duration = Duration::from_millis(200);
const TRIAL: &str = "probe-";

pub struct Sandboxes {
    config: SandboxConfig,
    data: PathBuf,
    proven: OnceCell<(Starter, Isolation)>,
    system_covers: OnceLock<Vec<Mount>>,
}

enum Starter {
    Namespaces(Namespaces),
    /// With the controllers that the engine was seen to apply.
    Container(Program, Vec<String>),
    /// With those that the kubelet was.
    Pod(Vec<String>),
    MicroVm(MicroVm, Namespaces),
}

impl Starter {
    fn holder(&self, controller: &str) -> HeldBy {
        match self {
            Self::Namespaces(namespaces) if namespaces.holds(controller) => HeldBy::Cgroup,
            Self::Container(_, applied) | Self::Pod(applied) if applied.iter().any(|name| name == controller) => {
                HeldBy::Cgroup
            }
            Self::MicroVm(..) if controller != "pids" => HeldBy::Machine,
            _ => HeldBy::Rlimit,
        }
    }
}

/// Prints the controllers for which a container's cgroup has a limit. Engines drop those that they cannot apply.
const APPLIED_LIMITS: &str = "cd /sys/fs/cgroup 2>/dev/null
    limited() { name=$1; shift; for file; do
        read -r value rest 2>/dev/null <$file && [ $value != max ] && [ $value != -1 ] && [ ${#value} -lt 18 ] && echo $name
    done; }
    limited memory memory.max memory/memory.limit_in_bytes; limited pids pids.max pids/pids.max
    limited cpu cpu.max cpu/cpu.cfs_quota_us; true";

impl Sandboxes {
    /// Checks the settings, and starts nothing. No sandbox sees the folder `data`, apart from what it is given.
    pub fn new(config: SandboxConfig, data: &Path) -> Result<Self> {
        config.check()?;
        // Each sandbox takes up to three descriptors, and the usual soft limit is 1,024.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let data = fs::create_dir_all(data).and_then(|()| data.canonicalize()).doing("opening the data folder")?;
        Ok(Self { config, data, proven: OnceCell::new(), system_covers: OnceLock::new() })
    }

    /// The folder that holds the micro-VM's guest image.
    pub fn guest_image(&self) -> PathBuf {
        self.config.image.as_ref().map_or_else(|| self.data.join("guest"), PathBuf::from)
    }

    /// Starts a sandbox, the first time, to learn what holds here. An error says how to fix it.
    pub async fn probe(&self) -> Result<Isolation> {
        Ok(self.proven().await?.1.clone())
    }

    /// Fails while the disk is too full for the first trial, which would then say that no sandbox can start here.
    pub fn check_room(&self) -> Result<()> {
        let is_full =
            |disk: StatVfs| disk.f_bavail * disk.f_frsize < 1 << 20 || (disk.f_files > 0 && disk.f_favail < 64);
        if !self.proven.initialized() && statvfs(&self.data).is_ok_and(is_full) {
            return Err(Error::unavailable("the data folder's disk is full"));
        }
        Ok(())
    }

    /// One that dies as it starts has run nothing, so another takes its place.
    pub async fn start(&self, mounts: Mounts, doors: Option<Arc<dyn Doors>>) -> Result<Sandbox> {
        let (starter, began) = (&self.proven().await?.0, Instant::now());
        for _ in 1..STARTS {
            match self.start_with(starter, mounts.clone(), doors.clone()).await {
                Err(error) if error.code == Code::Unavailable && began.elapsed() < PATIENCE => {
                    tokio::time::sleep(RESTART).await;
                }
                started => return started,
            }
        }
        self.start_with(starter, mounts, doors).await
    }

    async fn proven(&self) -> Result<&(Starter, Isolation)> {
        let advised = |cause: Error| {
            let advice = doctor::diagnose(self.config.backend).advice;
            Error::unavailable(format!("No sandbox can start, and Remit runs nothing without one: {cause}\n{advice}"))
        };
        self.proven.get_or_try_init(|| Box::pin(async { self.prove().await.map_err(advised) })).await
    }

    async fn prove(&self) -> Result<(Starter, Isolation)> {
        let SandboxConfig { backend, limits, helper, runtime, .. } = &self.config;
        if !cfg!(target_os = "linux") && (helper.is_none() || !self.config.in_containers()) {
            let problem =
                "this system needs the docker or podman back end, and a static Linux build of Remit as helper";
            return Err(Error::invalid("sandbox", problem));
        }
        let mut starter = match backend {
            Backend::Namespaces => Starter::Namespaces(Namespaces::new(Cgroup::delegated(*limits))),
            Backend::Docker | Backend::Podman => {
                Starter::Container(Program::find(helper.as_deref())?, vec!["pids".to_owned()])
            }
            Backend::Kubernetes => Starter::Pod(Vec::new()),
            Backend::MicroVm => {
                Starter::MicroVm(MicroVm::new(self.guest_image(), runtime.as_deref())?, Namespaces::new(Vec::new()))
            }
        };
        self.sweep_trials();
        let mut overlays = !self.config.in_containers();
        let (landlock, said) = loop {
            match (self.trial(&starter, overlays).await, &mut starter) {
                (Ok(seen), _) => break seen,
                (Err(error), _) if overlays => {
                    tracing::info!(%error, "no sandbox started with an overlay; trying plain copies");
                    overlays = false;
                }
                (Err(error), Starter::MicroVm(machine, _)) if machine.kvm_group.is_some() && runtime.is_none() => {
                    tracing::warn!(%error, "no virtual machine started with KVM; trying emulation");
                    (machine.kvm_group, overlays) = (None, true);
                }
                (Err(cause), _) => return Err(cause),
            }
        };
        let mut runtime = runtime.clone();
        match &mut starter {
            Starter::Container(_, applied) => *applied = said.lines().map(str::to_owned).collect(),
            // A pod cannot ask for a limit on processes, so one that shows is the node's and not ours.
            Starter::Pod(applied) => {
                *applied = said.lines().filter(|name| *name != "pids").map(str::to_owned).collect()
            }
            Starter::MicroVm(machine, _) => runtime = Some(machine.accelerator().to_owned()),
            Starter::Namespaces(_) => {}
        }
        if limits.cpus.is_some() && starter.holder("cpu") == HeldBy::Rlimit {
            return Err(Error::invalid("sandbox.limits.cpus", "needs a delegated cgroup with the cpu controller"));
        }
        let held = [
            ("memory_mb", Some(limits.memory_mb), starter.holder("memory")),
            ("processes", Some(limits.processes), starter.holder("pids")),
            ("cpus", limits.cpus, starter.holder("cpu")),
            ("cpu_seconds", Some(limits.cpu_seconds), HeldBy::Rlimit),
            ("disk_mb", Some(limits.disk_mb), HeldBy::Remit),
            ("output_bytes", Some(limits.output_bytes), HeldBy::Remit),
        ];
        let held = held
            .into_iter()
            .filter_map(|(name, amount, by)| Some(HeldLimit { name: name.into(), amount: amount?, by }));
        Ok((starter, Isolation { backend: *backend, overlays, landlock, runtime, limits: held.collect() }))
    }

    /// Removes the trial workspaces of processes that were killed. No trial takes an hour.
    fn sweep_trials(&self) {
        for entry in fs::read_dir(&self.data).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|made| made.elapsed().ok());
            if entry.file_name().to_string_lossy().starts_with(TRIAL) && age > Some(Duration::from_secs(3600)) {
                let _ = fs::remove_dir(entry.path().join("work/work"));
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Runs a command that writes to a workspace in the data folder. Returns whether Landlock held, and the output.
    async fn trial(&self, starter: &Starter, overlay: bool) -> Result<(bool, String)> {
        let folder = tempfile::Builder::new().prefix(TRIAL).tempdir_in(&self.data).doing("making a trial workspace")?;
        let at = |name: &str| folder.path().join(name);
        for name in ["lower", "lower/old", "upper", "work"] {
            let (uid, gid) = owner().unzip();
            let made = fs::create_dir(at(name)).and_then(|()| std::os::unix::fs::chown(at(name), uid, gid));
            made.doing("making a trial workspace")?;
        }
        let workspace = match overlay {
            true => Layers { lower: vec![at("lower")], upper: at("upper"), work: at("work") },
            false => Layers::plain(at("lower")),
        };
        let sandbox = self.start_with(starter, Mounts { workspace, ..Mounts::default() }, None).await?;
        // Replacing a lower folder needs extended attributes, which some file systems lack.
        let check = if overlay { "rmdir old && mkdir old" } else { ": >new" };
        let report = if self.config.in_containers() { APPLIED_LIMITS } else { "true" };
        let input = json!({ "command": format!("{check} || exit; {report}") });
        let checked = Checked::default();
        let answer = sandbox
            .call(Call { tool: "Bash", input: &input, timeout: PATIENCE, background_max: PATIENCE, checked })
            .await;
        sandbox.stop().await;
        // The kernel leaves this folder with no permissions.
        let _ = fs::remove_dir(at("work/work"));
        match answer? {
            Answer::Done(output) if !output.is_error => Ok((sandbox.landlock, output.text())),
            Answer::Done(output) => Err(Error::unavailable(format!("a trial command failed: {}", output.text()))),
            _ => Err(Error::unavailable("a trial command did not run")),
        }
    }

    async fn start_with(
        &self,
        starter: &Starter,
        mut mounts: Mounts,
        doors: Option<Arc<dyn Doors>>,
    ) -> Result<Sandbox> {
        if mounts.image.is_some() && !self.config.in_containers() {
            let problem = format!("needs the docker, podman or kubernetes back end, not {}", self.config.backend);
            return Err(Error::invalid("workspace.image", problem));
        }
        let system = match starter {
            Starter::Namespaces(namespaces) | Starter::MicroVm(_, namespaces) => namespaces.system(),
            Starter::Container(..) | Starter::Pod(_) => &[],
        };
        let cover = |mounts: &[Mount]| Vec::from_iter(mounts.iter().filter_map(|mount| self.cover_data(mount)));
        let covers = [self.system_covers.get_or_init(|| cover(system)).clone(), cover(&mounts.extra)];
        mounts.extra.extend(covers.into_iter().flatten());
        let (setup, written) = (self.setup(starter, &mounts, doors.is_some()), mounts.written());
        let launch = match starter {
            Starter::Namespaces(namespaces) => {
                namespaces.launch(namespaces.plan(mounts, self.config.limits.scratch_mb()), setup, PATIENCE)
            }
            Starter::Container(program, _) => container::launch(&self.config, program, mounts, setup)?,
            Starter::Pod(_) => kubernetes::launch(&self.config, mounts, setup)?,
            Starter::MicroVm(machine, outer) => machine.launch(outer, mounts, setup),
        };
        Sandbox::start(launch, written, doors).await
    }

    /// Hides the data folder, if it lies in a folder that this mount shows.
    fn cover_data(&self, mount: &Mount) -> Option<Mount> {
        let shown = match &mount.source {
            Source::ReadOnly(path) | Source::Writable(path) => std::slice::from_ref(path),
            Source::CopyOnWrite(layers) => &layers.lower,
            Source::Hidden | Source::Link(_) => &[],
        };
        let inside = shown.iter().find_map(|folder| self.data.strip_prefix(folder.canonicalize().ok()?).ok())?;
        Some(Mount { target: mount.target.join(inside), source: Source::Hidden })
    }

    fn setup(&self, starter: &Starter, mounts: &Mounts, doors: bool) -> Setup {
        let inherit_env = self.config.in_containers();
        let fixed = [("HOME", HOME), ("USER", "agent"), ("LANG", "C.UTF-8"), ("TERM", "dumb"), ("PAGER", "cat")];
        let fixed =
            fixed.into_iter().chain([("GIT_TERMINAL_PROMPT", "0")]).chain((!inherit_env).then_some(("PATH", PATH)));
        let mut env: Vec<_> = fixed.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        env.extend(doors.then(doors::proxy_variables).unwrap_or_default());
        env.extend(mounts.env.iter().cloned());

        let mut writable =
            [WORKSPACE, "/tmp", "/var/tmp", "/run", "/dev", "/proc", "/home"].map(PathBuf::from).to_vec();
        for Mount { target, source } in &mounts.extra {
            // Tools keep lock files beside what is mounted for them, in parents that exist only in the sandbox.
            let top: PathBuf = target.components().take(2).collect();
            if !["/usr", "/etc"].iter().any(|system| top == Path::new(system)) {
                writable.push(top);
            } else if matches!(source, Source::Writable(_) | Source::CopyOnWrite(_)) {
                writable.push(target.clone());
            }
        }
        // Landlock cannot follow files over 9p. A guest's read-only mounts hold on the host, beyond its reach.
        let writable = (!matches!(starter, Starter::MicroVm(..))).then_some(writable);
        let [memory_rlimit, process_rlimit] = ["memory", "pids"].map(|name| starter.holder(name) == HeldBy::Rlimit);
        let limits = self.config.limits;
        Setup { version: VERSION.to_owned(), env, inherit_env, doors, writable, limits, memory_rlimit, process_rlimit }
    }
}
