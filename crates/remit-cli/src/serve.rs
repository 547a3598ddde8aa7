//! `remit serve`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::Router;
use remit_runtime::{Duty, Remit};
use tokio::{
    net::{TcpListener, TcpSocket, lookup_host},
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    exit::Exit,
    settings::{Settings, read_text},
    terminal::say,
};

const BACKLOG: u32 = 4096;
/// How long requests in flight have to finish, once the tasks have drained.
const LAST_REQUESTS: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", env = "REMIT_LISTEN")]
    listen: String,
    /// Also serve /metrics on this address, with no token
    #[arg(long, value_name = "ADDR", env = "REMIT_METRICS_LISTEN")]
    metrics_listen: Option<String>,
    /// With json, each line of the log is one object
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "REMIT_LOG_FORMAT", ignore_case = true)]
    log_format: LogFormat,
    /// error, warn, info, or debug for a line about each request
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "REMIT_LOG_LEVEL")]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit> {
    log(args.log_level, args.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let listen = async {
        let address = lookup_host(&args.listen).await?.next().context("it names no address")?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        anyhow::Ok(socket.listen(BACKLOG)?)
    };
    let listener =
        listen.await.with_context(|| format!("cannot listen on {}; choose another with --listen", args.listen))?;
    let data = settings.data()?;
    let mut config = settings.config()?;
    config.listening_url = Some(format!("http://{}", listener.local_addr()?));
    let remit = Remit::open(&data, config, Duty::Serve).await.map_err(|error| settings.place(error.into()))?;
    let link = sign_in_link(&remit, &data, listener.local_addr()?).await;
    if let Some(address) = &args.metrics_listen {
        let metrics = TcpListener::bind(address).await.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!(address = %metrics.local_addr()?, "serving metrics");
        tokio::spawn(remit_api::serve(metrics, remit_api::metrics_router(remit.clone()), std::future::pending()));
    }
    say!("Remit is listening on http://{}", listener.local_addr()?);
    match link {
        Ok(link) => say!("Open the console (the link works once, for 15 minutes): {link}"),
        Err(_) => say!("Sign in to the console there with a personal token"),
    }
    if data.join("token").exists() {
        say!("The owner's token is in {}", data.join("token").display());
    }
    if remit.stop().await?.is_some() {
        tracing::warn!("everything is stopped, and no task runs until `remit admin resume`");
    }

    let (stop, stopped) = oneshot::channel::<()>();
    let server = tokio::spawn(remit_api::serve(listener, router(&remit), async { drop(stopped.await) }));
    let mut asked_to_stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    asked_to_stop().await;
    tracing::info!("finishing the calls in flight; a second signal stops at once");
    let drained = tokio::select! {
        drained = remit.drain() => drained,
        () = asked_to_stop() => false,
    };
    if !drained {
        tracing::warn!("some calls were cut off; their tasks resume at the next start");
    }
    drop(stop);
    let _ = tokio::time::timeout(LAST_REQUESTS, server).await;
    Ok(Exit::Done)
}

pub fn router(remit: &Remit) -> Router {
    remit_api::router(remit.clone()).merge(remit_console::router(remit.clone()))
}

/// Signs the owner in. It fails where the data folder has no token that is still good.
async fn sign_in_link(remit: &Remit, data: &Path, mut address: SocketAddr) -> Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let origin = remit.config().public_url.clone().unwrap_or_else(|| format!("http://{address}"));
    Ok(remit_console::sign_in_link(remit, read_text(&data.join("token"))?.trim(), &origin, "/").await?)
}

pub fn log_from(level: Level) {
    log(level, LogFormat::Text);
}

/// Only Remit's own crates log. Libraries may quote the bodies that they carry.
fn log(level: Level, format: LogFormat) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing_subscriber::registry().with(lines).with(Targets::new().with_target("remit", level)).try_init();
}
