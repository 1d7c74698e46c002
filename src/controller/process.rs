//! The controller from its start to its end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::RwLock;

use super::reader::{Reader, note_kube_version};
use super::server::{self, Serving};
use super::worker::Controller;
use super::{Settings, preconditions};
use crate::cluster::{Api, Lease, watch_for_restores};
use crate::lifecycle::Task;
use crate::sources::registry;

const HOUSEKEEPING: Duration = Duration::from_secs(60);
const PULSE: Duration = Duration::from_secs(10);
/// How long running passes get to end. Cutting them off is harmless, only untidy.
const GRACE: Duration = Duration::from_secs(2);

/// Reconciles until `stop` completes.
pub async fn run(
    api: Api,
    settings: Settings,
    registry: registry::Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let serving = server::start(settings.listen).await;
    let serving = serving.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let mut stop = std::pin::pin!(stop);
    if !settings.leader_elect {
        return work(api, settings, registry, &serving, stop).await;
    }
    // A standby is as it should be, and a rollout must not wait for it to lead.
    serving.ready.store(true, Ordering::Relaxed);
    let mut lease = tokio::select! {
        lease = Lease::acquire(api.clone()) => lease,
        () = &mut stop => return Ok(()),
    };
    let api = api.fenced(lease.fence());
    let outcome = tokio::select! {
        outcome = work(api, settings, registry, &serving, stop) => outcome,
        () = lease.hold() => anyhow::bail!("lost the Lease, so another replica may be leading"),
    };
    lease.release().await;
    outcome
}

async fn work(
    api: Api,
    settings: Settings,
    registry: registry::Options,
    serving: &Serving,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    // Each pass has it for reading.
    let running = Arc::new(RwLock::new(()));
    let reconcile = async {
        let options = settings.options(&registry);
        let reader = Arc::new(Reader::start(&api, &settings, registry).await?);
        serving.reader.get_or_init(|| reader.clone());
        serving.ready.store(true, Ordering::Relaxed);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
        let controller = Arc::new(Controller::new(api, reader.clone(), options));
        tokio::join!(
            dispatch(&controller, &reader, &running),
            beat(&reader),
            keep_house(&reader),
            watch_for_restores(&reader.api, &reader.picture)
        );
        anyhow::Ok(())
    };
    tokio::select! {
        outcome = reconcile => outcome?,
        () = stop => tracing::info!("stopping"),
    }
    drop(tokio::time::timeout(GRACE, running.write()).await);
    Ok(())
}

async fn dispatch(controller: &Arc<Controller>, reader: &Reader, running: &Arc<RwLock<()>>) {
    reader.picture.change(|_, changes| changes.tasks.extend([Task::Settings, Task::Sweep]));
    loop {
        let pass = reader.picture.next_pass().await;
        preconditions::await_all_clear(reader).await;
        let (controller, worker) = (controller.clone(), running.clone().read_owned().await);
        tokio::spawn(async move {
            controller.run(pass).await;
            drop(worker);
        });
    }
}

async fn beat(reader: &Reader) {
    loop {
        tokio::time::sleep(PULSE).await;
        reader.picture.change(|_, changes| changes.tasks.push(Task::Pulse));
    }
}

async fn keep_house(reader: &Reader) {
    loop {
        tokio::time::sleep(HOUSEKEEPING).await;
        reader.named.end_unused();
        reader.bundles.drop_unused();
        reader.catalogs.indexes.drop_unused();
        reader.catalogs.servers.drop_unused();
        drop(note_kube_version(&reader.api, &reader.picture).await);
    }
}
