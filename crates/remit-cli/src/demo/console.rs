//! Showing the demo's task in the console.

use std::{net::Ipv4Addr, path::Path};

use anyhow::Result;
use remit_core::id::TaskId;
use remit_runtime::Remit;
use tokio::net::TcpListener;

use crate::{settings::read_text, terminal::say};

/// Serves on a free loopback port until it is interrupted.
pub async fn show(remit: &Remit, data: &Path, task: TaskId) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (origin, token) = (format!("http://{}", listener.local_addr()?), read_text(&data.join("token"))?);
    let link = remit_console::sign_in_link(remit, token.trim(), &origin, &format!("/tasks/{task}")).await?;
    say!("\nOpen this link, and press Ctrl-C here when you have seen enough:\n  {link}");
    tokio::select! {
        served = axum::serve(listener, crate::serve::router(remit)) => Ok(served?),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}
