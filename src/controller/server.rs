//! The HTTP endpoint for probes and metrics.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use super::reader::Reader;
use super::{metrics, usage};

#[derive(Default)]
pub struct Serving {
    pub ready: AtomicBool,
    /// Set once the controller has its picture of the cluster. A standby has none.
    pub reader: OnceLock<Arc<Reader>>,
    usage: usage::Meter,
}

pub async fn start(address: SocketAddr) -> std::io::Result<Arc<Serving>> {
    let serving = Arc::<Serving>::default();
    let ready =
        async |State(serving): State<Arc<Serving>>| match serving.ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        };
    let alive = async |State(serving): State<Arc<Serving>>| match serving
        .reader
        .get()
        .is_some_and(|reader| reader.counters.is_stuck())
    {
        true => (StatusCode::SERVICE_UNAVAILABLE, "no task has ended for minutes\n"),
        false => (StatusCode::OK, "ok\n"),
    };
    let metrics = async |State(serving): State<Arc<Serving>>| {
        let render = |reader: &Arc<Reader>| {
            let view = reader.picture.view();
            let count = serving.usage.read(&reader.api, &view);
            let load = reader.picture.with(|_, queue, _| queue.load());
            metrics::render(&view, &reader.counters, load, count.as_deref())
        };
        serving.reader.get().map(render).unwrap_or_default()
    };
    let routes = Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(serving.clone());
    let listener = match TcpListener::bind(address).await {
        // A kernel may be without IPv6.
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await?
        }
        outcome => outcome?,
    };
    tracing::info!(address = %listener.local_addr()?, "listening");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(serving)
}
