//! The HTTP endpoint for probes and metrics.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use super::{Context, metrics};

/// Set once the controller has its picture of the cluster.
type Started = Arc<OnceLock<Arc<Context>>>;

pub async fn start(address: SocketAddr) -> std::io::Result<Started> {
    let started = Started::default();
    let ready = async |State(started): State<Started>| match started.get() {
        Some(_) => (StatusCode::OK, "ok\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    };
    let metrics = async |State(started): State<Started>| {
        started
            .get()
            .map(|context| metrics::render(context))
            .ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(started.clone());
    let listener = tokio::net::TcpListener::bind(address).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(started)
}
