//! `remit doctor`: whether this machine can run tasks, and what to do if not.

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Result;
use remit_core::isolation::{Backend, Isolation};
use remit_runtime::{Config, Duty, Remit};
use remit_sandbox::{Sandboxes, build_guest_image, doctor};

use crate::{
    exit::Exit,
    settings::Settings,
    terminal::{Colour, clean, confirm, note, paint, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// Install the AppArmor profile that lets this binary make sandboxes. It uses sudo
    #[arg(long)]
    fix: bool,
    /// Build the micro-VM's guest image from the newest kernel under ROOT, which may be an unpacked kernel package
    #[arg(long, value_name = "ROOT", num_args = 0..=1, default_missing_value = "/")]
    build_guest: Option<PathBuf>,
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit> {
    let (config, data) = (settings.config()?, settings.data()?);
    // With a container back end, `image` names no folder to build in.
    if args.build_guest.is_some() && config.sandbox.backend != Backend::MicroVm && config.sandbox.image.is_some() {
        anyhow::bail!("`image` is a container's; set `backend = \"microvm\"` under [sandbox] to build a guest");
    }
    let line = |good: bool, name: &str, text: String| {
        say!(
            "{} {name:<8} {}",
            if good { paint(Colour::Green, "ok  ") } else { paint(Colour::Red, "FAIL") },
            clean(&text)
        );
        good
    };
    let database = if config.database.is_some() { "PostgreSQL" } else { "SQLite" };
    let opened = Remit::open(&data, config.clone(), Duty::Client).await;
    let stores = line(
        opened.is_ok(),
        "store",
        opened.as_ref().map_or_else(ToString::to_string, |_| format!("{database}, with keys in {}", data.display())),
    );

    let sandboxes = Sandboxes::new(config.sandbox.clone(), &data)?;
    if let Some(root) = &args.build_guest {
        let image = sandboxes.guest_image();
        let kernel = build_guest_image(root, &image)?;
        line(true, "guest", format!("built in {} from kernel {kernel}", image.display()));
    }
    let mut probed = sandboxes.probe().await;
    if probed.is_err() && args.fix && doctor::diagnose(config.sandbox.backend).fixable {
        say!("Installed {}.", doctor::fix()?.path);
        probed = sandboxes.probe().await;
    }
    let isolates = line(probed.is_ok(), "sandbox", probed.map_or_else(|error| error.message, describe));
    match opened.ok().and_then(|remit| remit.default_model()) {
        Some(model) => say!("{} model    `remit run` would use {model}", paint(Colour::Green, "ok  ")),
        None => {
            say!("note model    none is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model ollama/NAME")
        }
    }
    Ok(if stores && isolates { Exit::Done } else { Exit::Failed })
}

fn describe(isolation: Isolation) -> String {
    let limits: Vec<_> =
        isolation.limits.iter().map(|limit| format!("{} {} ({})", limit.name, limit.amount, limit.by)).collect();
    let files = if isolation.overlays { "copy-on-write workspaces" } else { "plain copies of workspaces" };
    format!(
        "{}{}, {files}; {}",
        isolation.backend,
        if isolation.landlock { " with Landlock" } else { "" },
        limits.join(", ")
    )
}

/// Before a task, offers the one fix that Remit can apply itself. If it is declined, the task is refused as usual.
pub async fn offer_fix(config: &Config) -> Result<()> {
    if !std::io::stdin().is_terminal() || !doctor::diagnose(config.sandbox.backend).fixable {
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    if Sandboxes::new(config.sandbox.clone(), scratch.path())?.probe().await.is_err() {
        note!("AppArmor keeps this binary from making sandboxes, and Remit runs nothing without one.");
        if confirm("Install a profile that allows it, with sudo?").await {
            say!("Installed {}.", doctor::fix()?.path);
        }
    }
    Ok(())
}
