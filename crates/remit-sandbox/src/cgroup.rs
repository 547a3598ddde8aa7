//! Control groups, where this process may make them. A sandbox's group lies below the server's own, so limits on the
//! server cover its sandboxes too.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use remit_core::{Result, error::Doing};
use serde::{Deserialize, Serialize};

use crate::{SandboxLimits, name::unique_name};

const PREFIX: &str = "remit-sandbox-";
/// Under cgroup v2 a group with limited children can hold no process, so the server moves down into this one.
const SERVER: &str = "remit-server";
const CPU_PERIOD: u64 = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    pub folder: PathBuf,
    controllers: Vec<String>,
    unified: bool,
    limits: SandboxLimits,
}

impl Cgroup {
    /// The groups below which a sandbox's can be made, found by making one.
    pub fn delegated(limits: SandboxLimits) -> Vec<Self> {
        let wanted = ["memory", "pids"].into_iter().chain(limits.cpus.map(|_| "cpu"));
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let mut parents = Vec::new();
        for line in own.lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (names, path) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
            let mut folder = Path::new("/sys/fs/cgroup").join(names).join(path.trim_start_matches('/'));
            let unified = names.is_empty();
            if unified && folder.ends_with(SERVER) {
                folder.pop();
            }
            let offered = if unified { read(&folder, "cgroup.controllers") } else { names.replace(',', " ") };
            let has = |name: &&str| offered.split_whitespace().any(|offered| offered == *name);
            let controllers = wanted.clone().filter(has).map(str::to_owned).collect();
            let parent = Self { folder, controllers, unified, limits };
            if !parent.controllers.is_empty() && (!unified || parent.hand_down().is_ok()) && parent.works() {
                parent.sweep();
                parents.push(parent);
            }
        }
        parents
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.iter().any(|name| name == controller)
    }

    pub fn child(&self, name: &str) -> Self {
        Self { folder: self.folder.join(format!("{PREFIX}{name}")), ..self.clone() }
    }

    /// Makes the group, and opens the file through which a process with one thread joins it.
    pub fn create(&self) -> Result<File> {
        let step = || format!("making the cgroup {}", self.folder.display());
        fs::create_dir(&self.folder).doing(step())?;
        let set = |file: &str, value: &str| fs::write(self.folder.join(file), value).doing(step());
        let memory = (self.limits.memory_mb << 20).to_string();
        let quota = self.limits.cpus.unwrap_or_default() * CPU_PERIOD;
        for controller in &self.controllers {
            match (controller.as_str(), self.unified) {
                // The files for swap exist only where the kernel counts it.
                ("memory", true) => set("memory.max", &memory).map(|()| _ = set("memory.swap.max", "0"))?,
                ("memory", false) => {
                    set("memory.limit_in_bytes", &memory).map(|()| _ = set("memory.memsw.limit_in_bytes", &memory))?;
                }
                ("cpu", true) => set("cpu.max", &format!("{quota} {CPU_PERIOD}"))?,
                ("cpu", false) => set("cpu.cfs_quota_us", &quota.to_string())?,
                _ => set("pids.max", &self.limits.processes.to_string())?,
            }
        }
        // Moving one thread skips a machine-wide lock that costs milliseconds.
        let members = if self.unified { "cgroup.procs" } else { "tasks" };
        File::options().write(true).open(self.folder.join(members)).doing(step())
    }

    fn hand_down(&self) -> std::io::Result<()> {
        if read(&self.folder, "cgroup.procs").trim() == std::process::id().to_string() {
            fs::create_dir_all(self.folder.join(SERVER))?;
            fs::write(self.folder.join(SERVER).join("cgroup.procs"), "0")?;
        }
        let enable: Vec<_> = self.controllers.iter().map(|name| format!("+{name}")).collect();
        File::options()
            .write(true)
            .open(self.folder.join("cgroup.subtree_control"))
            .and_then(|mut control| std::io::Write::write_all(&mut control, enable.join(" ").as_bytes()))
    }

    fn works(&self) -> bool {
        let trial = self.child(&unique_name());
        let works = trial.create().is_ok();
        let _ = fs::remove_dir(trial.folder);
        works
    }

    /// Removes groups whose launcher was killed along with its server. The kernel refuses to remove one in use.
    fn sweep(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let server = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split('-').next());
            if server.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default()
}
