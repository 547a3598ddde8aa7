//! Why sandboxes cannot start on this machine, and the one fix that Remit can apply itself.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use remit_core::{Error, Result, error::Doing, isolation::Backend};

#[derive(Debug)]
pub struct Diagnosis {
    /// What to do, in words for a person.
    pub advice: String,
    /// Whether [`fix`] does it.
    pub fixable: bool,
}

/// The likeliest reason that a probe failed.
pub fn diagnose(backend: Backend) -> Diagnosis {
    diagnose_system(backend, Path::new("/"), crate::owner().is_some())
}

/// Diagnoses the system whose `/proc` is under `root`.
pub fn diagnose_system(backend: Backend, root: &Path, as_root: bool) -> Diagnosis {
    let setting = |name: &str| std::fs::read_to_string(root.join("proc/sys").join(name)).unwrap_or_default();
    let is = |name: &str, value: &str| setting(name).trim() == value;
    let kernel: Vec<u32> = setting("kernel/osrelease").split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    let engine = matches!(backend, Backend::Docker | Backend::Podman | Backend::Kubernetes);
    let fixable = !engine && !as_root && is("kernel/apparmor_restrict_unprivileged_userns", "1");
    let advice = if backend == Backend::Kubernetes {
        "Check that `kubectl` may create, get, list, delete and exec in pods, that the nodes allow user namespaces, and \
         that the image has /bin/sh."
    } else if engine {
        &format!("Check that `{backend} run` works for this user, and that the image has /bin/sh.")
    } else if fixable {
        "AppArmor keeps programs without a profile from using user namespaces. Run `remit doctor --fix`, which installs \
         a profile for this binary with sudo."
    } else if is("user/max_user_namespaces", "0") {
        "User namespaces are switched off. Run `sudo sysctl user.max_user_namespaces=30000`."
    } else if !as_root && is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are for root only. Run `sudo sysctl kernel.unprivileged_userns_clone=1`."
    } else if !kernel.is_empty() && kernel[..] < [5, 14][..] {
        "This back end needs Linux 5.14 or later. Set `backend = \"docker\"` under [sandbox] in remit.toml."
    } else if backend == Backend::MicroVm {
        "The microvm back end needs QEMU, a guest image and user namespaces."
    } else if root.join(".dockerenv").exists() || root.join("run/.containerenv").exists() {
        "A container forbids namespaces by default. Start it with `--security-opt seccomp=unconfined --security-opt \
         apparmor=unconfined --security-opt systempaths=unconfined`."
    } else {
        "If user namespaces cannot be had here, set `backend = \"docker\"` under [sandbox] in remit.toml."
    };
    Diagnosis { advice: advice.to_owned(), fixable }
}

/// An AppArmor profile that lets one binary use user namespaces, and changes nothing else about it.
#[derive(Debug)]
pub struct Profile {
    /// The file that it is installed as.
    pub path: String,
    pub text: String,
}

impl Profile {
    pub fn for_this_binary() -> Result<Self> {
        Self::new(&std::env::current_exe().doing("finding this binary")?)
    }

    pub fn new(binary: &Path) -> Result<Self> {
        // AppArmor reads these as patterns, which would extend the profile to other programs.
        let plain =
            binary.to_str().filter(|path| !path.contains(|c: char| c.is_control() || "\"\\*?[]{}^@".contains(c)));
        let binary = plain.ok_or_else(|| {
            Error::unavailable(format!("AppArmor cannot name {binary:?}; move the binary to a plainer path"))
        })?;
        let name = format!("remit-{}", &blake3::hash(binary.as_bytes()).to_hex()[..12]);
        let text = format!("abi <abi/4.0>,\n\nprofile {name} \"{binary}\" flags=(unconfined) {{\n  userns,\n}}\n");
        Ok(Self { path: format!("/etc/apparmor.d/{name}"), text })
    }
}

/// Installs and loads the profile through `sudo`, which may ask for a password at the terminal. Sandboxes start at
/// once afterwards, since each launcher is a new run of the binary.
pub fn fix() -> Result<Profile> {
    let profile = Profile::for_this_binary()?;
    let script = r#"cat >"$0" && apparmor_parser --replace "$0" || { rm -f "$0"; exit 1; }"#;
    let install = || -> std::io::Result<_> {
        let mut sudo = Command::new("sudo").args(["sh", "-c", script, &profile.path]).stdin(Stdio::piped()).spawn()?;
        sudo.stdin.take().map(|mut stdin| stdin.write_all(profile.text.as_bytes())).transpose()?;
        sudo.wait()
    };
    if install().is_ok_and(|status| status.success()) {
        return Ok(profile);
    }
    let Profile { path, text } = profile;
    Err(Error::unavailable(format!(
        "The profile could not be installed. As root, save this as {path} and run `apparmor_parser -r {path}`:\n\n{text}"
    )))
}
