//! `keelson controller`.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use super::connection::Connection;
use crate::controller;
use crate::sources::registry;

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(after_help = "\
It uses the pod's ServiceAccount or, outside a cluster, KUBECONFIG. RUST_LOG sets the log level.

Examples:
  keelson controller --log-format json
  KUBECONFIG=./kubeconfig keelson controller --plain-http localhost:5000")]
pub struct Command {
    #[command(flatten)]
    settings: controller::Settings,

    /// How log lines are written to standard error
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,

    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> anyhow::Result<()> {
        // Failed requests are logged where they are handled, and many are expected.
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| {
            EnvFilter::new("warn,keelson=info,kube_client=off,kube_runtime=error")
        });
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        }
        let stop = stop_signal()?;
        controller::run(self.connection.open().await?, self.settings, registry, stop).await
    }
}

#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
