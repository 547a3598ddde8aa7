//! A Linux virtual machine on QEMU.
//!
//! QEMU itself runs in a namespace sandbox and shares that sandbox's root with the guest. The guest therefore has the
//! same files as the default back end, overlays included, behind a kernel of its own, and a flaw in QEMU leads only
//! into another sandbox.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use remit_core::{Error, Result, error::Doing};

use super::{Launch, Program, namespaces::Namespaces};
use crate::{
    Mount, Mounts, Source,
    mounts::PATH,
    plan::{GUEST_ROOT, Machine},
    wire::Setup,
};

const QEMU: &str = "qemu-system-x86_64";
const IMAGE: &str = "/.remit/image";
const MODULES: &[&str] = &["virtio_mmio", "virtio_console", "9pnet_virtio", "9p"];
/// A working KVM boots in well under a second. Nested in some clouds it starts but crawls.
const KVM_PATIENCE: Duration = Duration::from_secs(10);
const EMULATION_PATIENCE: Duration = Duration::from_secs(300);

pub struct MicroVm {
    qemu: PathBuf,
    image: PathBuf,
    program: Program,
    /// The group of `/dev/kvm`, while KVM is believed to work.
    pub kvm_group: Option<u32>,
}

fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(PATH).map(|folder| folder.join(name)).find(|path| path.exists())
}

impl MicroVm {
    pub fn new(image: PathBuf, accelerator: Option<&str>) -> Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Error::unavailable("the microvm back end needs an x86-64 host"));
        }
        let qemu = on_path(QEMU).ok_or_else(|| Error::unavailable(format!("{QEMU} is missing; install QEMU")))?;
        if !image.join("initramfs").exists() {
            let problem = format!("{} holds no guest image; run `remit doctor --build-guest`", image.display());
            return Err(Error::unavailable(problem));
        }
        let kvm = || fs::File::options().read(true).write(true).open("/dev/kvm")?.metadata().map(|kvm| kvm.gid());
        let kvm_group = match accelerator {
            Some("tcg") => None,
            Some(_) => Some(kvm().doing("opening /dev/kvm")?),
            None => kvm().ok(),
        };
        Ok(Self { qemu, image, program: Program::find(None)?, kvm_group })
    }

    pub fn accelerator(&self) -> &'static str {
        if self.kvm_group.is_some() { "kvm" } else { "tcg" }
    }

    pub fn launch(&self, outer: &Namespaces, mounts: Mounts, setup: Setup) -> Launch {
        let (limits, kvm) = (setup.limits, self.kvm_group.is_some());
        // An emulated guest under load often fails to calibrate its clock, and hangs.
        let clock = host_khz().filter(|_| !kvm).map(|khz| format!("tsc_early_khz={khz}")).unwrap_or_default();
        let options = format!(
            "-M microvm,rtc=on -accel {} -cpu {} -m {} -smp {} -nodefaults -no-user-config -display none -no-reboot \
             -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny \
             -kernel {IMAGE}/kernel -initrd {IMAGE}/initramfs -serial stdio \
             -device virtio-serial-device -device virtserialport,chardev=stream \
             -fsdev local,id=root,path={GUEST_ROOT},security_model=none,multidevs=remap \
             -device virtio-9p-device,fsdev=root,mount_tag=root -append",
            // Each new process adds to the cache of translated code. At its default of 1 GiB, the guest comes to a halt.
            if kvm { "kvm" } else { "tcg,tb-size=64" },
            if kvm { "host" } else { "max,la57=off" },
            limits.memory_mb,
            limits.cpus.unwrap_or(cpus()),
        );
        let kernel = format!("console=ttyS0 loglevel=1 panic=-1 reboot=t {clock} -- {}", self.program.argv.join(" "));
        let args = options.split_whitespace().map(str::to_owned).chain([kernel]).collect();
        let mut plan = outer.plan(mounts, limits.scratch_mb());
        plan.system.extend(self.program.mounts.iter().cloned());
        plan.system.push(Mount { target: IMAGE.into(), source: Source::ReadOnly(self.image.clone()) });
        plan.machine = Some(Machine { program: self.qemu.clone(), args, kvm_group: self.kvm_group });
        outer.launch(plan, setup, if kvm { KVM_PATIENCE } else { EMULATION_PATIENCE })
    }
}

fn cpus() -> u64 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get().min(4) as u64)
}

fn host_khz() -> Option<u64> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let mhz: f64 = info.lines().find(|line| line.starts_with("cpu MHz"))?.split(':').nth(1)?.trim().parse().ok()?;
    Some((mhz * 1000.0) as u64)
}

/// Writes a guest image into `image`: a kernel, and an initramfs of BusyBox and a few modules. The kernel is the newest
/// with 9p under `system`, which is `/` or an unpacked kernel package. Returns its version.
///
/// The image holds no part of Remit, so it outlasts upgrades.
pub fn build_guest_image(system: &Path, image: &Path) -> Result<String> {
    let busybox = on_path("busybox").map(fs::read).transpose().doing("reading BusyBox")?;
    let busybox = busybox.filter(|program| memchr::memmem::find(program, b"/ld-linux").is_none());
    let busybox = busybox.ok_or_else(|| Error::unavailable("a static BusyBox is missing; install busybox-static"))?;
    let kernels = fs::read_dir(system.join("boot")).into_iter().flatten().flatten();
    let mut versions: Vec<_> =
        kernels.filter_map(|file| Some(file.file_name().to_str()?.strip_prefix("vmlinuz-")?.to_owned())).collect();
    versions
        .sort_by_key(|version| version.split(['.', '-']).map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>());
    let usable = versions.into_iter().rev().find_map(|version| Some((modules(system, &version)?, version)));
    let Some((modules, version)) = usable else {
        let problem = "holds no kernel with virtio and 9p; install your distribution's generic one";
        return Err(Error::unavailable(format!("{} {problem}", system.join("boot").display())));
    };
    let write = || -> io::Result<()> {
        let mut archive = Vec::new();
        cpio(&mut archive, "init", 0o100755, include_bytes!("init.sh"))?;
        cpio(&mut archive, "busybox", 0o100755, &busybox)?;
        cpio(&mut archive, "modules", 0o040755, &[])?;
        for (order, module) in modules.iter().enumerate() {
            let name = format!("modules/{order:02}-{}", module.file_name().unwrap_or_default().display());
            cpio(&mut archive, &name, 0o100644, &fs::read(module)?)?;
        }
        cpio(&mut archive, "TRAILER!!!", 0, &[])?;
        fs::create_dir_all(image)?;
        fs::write(image.join("kernel"), fs::read(system.join(format!("boot/vmlinuz-{version}")))?)?;
        fs::write(image.join("initramfs"), archive)?;
        // QEMU runs as another user when Remit is root.
        let public = [(image.to_owned(), 0o755), (image.join("kernel"), 0o644), (image.join("initramfs"), 0o644)];
        public
            .into_iter()
            .try_for_each(|(path, mode)| Ok(rustix::fs::chmod(path, rustix::fs::Mode::from_raw_mode(mode))?))
    };
    write().doing(format!("building a guest image from kernel {version}"))?;
    Ok(version)
}

/// The module files to load, in order, unless the kernel lacks one.
fn modules(system: &Path, version: &str) -> Option<Vec<PathBuf>> {
    let folder = ["lib", "usr/lib"].map(|lib| system.join(lib).join("modules").join(version));
    let folder = folder.into_iter().find(|folder| folder.exists())?;
    let name =
        |path: &str| path.rsplit('/').next().and_then(|file| file.split('.').next()).map(|it| it.replace('-', "_"));
    let built_in: Vec<_> = fs::read_to_string(folder.join("modules.builtin")).ok()?.lines().filter_map(name).collect();
    let listed = fs::read_to_string(folder.join("modules.dep")).ok()?;
    // Each line is a module and then all that it needs, of which the last loads first.
    let needs: HashMap<_, _> = listed.lines().filter_map(|line| Some((name(line.split(':').next()?)?, line))).collect();
    let mut files = Vec::new();
    for module in MODULES.iter().filter(|module| !built_in.iter().any(|name| name == *module)) {
        for file in needs.get(*module)?.split([':', ' ']).rev().filter(|file| !file.is_empty()) {
            if !files.contains(&folder.join(file)) {
                files.push(folder.join(file));
            }
        }
    }
    Some(files)
}

/// Appends an entry in the "newc" format, which is what the kernel unpacks.
fn cpio(archive: &mut Vec<u8>, name: &str, mode: usize, content: &[u8]) -> io::Result<()> {
    archive.extend(b"070701");
    for field in [archive.len(), mode, 0, 0, 1, 0, content.len(), 0, 0, 0, 0, name.len() + 1, 0] {
        write!(archive, "{field:08x}")?;
    }
    for part in [&[name.as_bytes(), b"\0"].concat(), content] {
        archive.extend(part);
        archive.resize(archive.len().next_multiple_of(4), 0);
    }
    Ok(())
}
