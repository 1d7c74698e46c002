//! The operator behind the sample bundles in `bundles/`.
//!
//! As `greeter` it answers each Greeting, in a language from a Phrasebook. As `phrasebook` it
//! lists the languages of each Phrasebook. It learns its namespaces and version from the
//! environment, as operators written for OLM do.

mod gauges;
mod reconcile;
mod webhook;

use axum::Router;
use axum::routing::get;
use clap::{Parser, ValueEnum};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
struct Options {
    role: Role,
    /// The API group of Greetings and Phrasebooks.
    #[arg(long, default_value = "samples.keelson.dev")]
    group: String,
    /// The namespaces to serve, as a comma list. Empty means all.
    #[arg(long, env = "WATCH_NAMESPACE", default_value = "")]
    namespaces: String,
    /// The name under which it signs its work.
    #[arg(long, env = "OPERATOR_CONDITION_NAME", default_value = "sample-operator")]
    identity: String,
    /// Also write each greeting to a ConfigMap.
    #[arg(long)]
    config_maps: bool,
    /// Be ready, and yet fail every object, as a faulty version might.
    #[arg(long)]
    fail_objects: bool,
    /// Serve /validate, /convert and an aggregated API on port 9443.
    #[arg(long)]
    webhooks: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    Greeter,
    Phrasebook,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    let client = kube::Client::try_default().await?;
    if options.webhooks {
        // Bound before the probes, so that a ready pod is one whose webhooks answer.
        tokio::spawn(webhook::serve(TcpListener::bind("0.0.0.0:9443").await?));
    }
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get("ok"));
    tokio::select! {
        served = axum::serve(TcpListener::bind("0.0.0.0:8081").await?, probes) => served?,
        () = reconcile::run(client, options) => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
