//! The reconcilers, and the loop that runs them.
//!
//! Each reads the [`Cluster`], decides with the pure stages, writes what differs and reports. One
//! that has to wait just returns: it runs again when something that it read changes. One that
//! fails runs again with backoff.

mod catalog;
mod condition;
mod csv;
mod flags;
mod group;
mod metrics;
mod olm_config;
mod operator;
pub mod preconditions;
mod rbac;
mod server;
mod stray_plan;
mod usage;
mod writer;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context as _;
use futures::FutureExt;
use parking_lot::Mutex;
use semver::Version;
use tokio::sync::Semaphore;
use tracing::Instrument;

pub use self::flags::Settings;
pub use self::operator::preview;
use crate::api::{Error, Result, Time};
use crate::cluster::certificates::Authority;
use crate::cluster::{Api, Cluster, Events, Lease, Task};
use crate::content::reference::Mirrors;
use crate::content::version::parse_kubernetes;
use crate::sources::registry::{self, Registry};

const WORKERS: usize = 16;
const HOUSEKEEPING: Duration = Duration::from_secs(60);
/// How long running reconciles get to end. Cutting them off is harmless, only untidy.
const GRACE: Duration = Duration::from_secs(2);

/// What the reconcilers share.
struct Context {
    cluster: Cluster,
    settings: Settings,
    registry_options: registry::Options,
    registry: Arc<Registry>,
    mirrors: Mirrors,
    catalogs: catalog::Catalogs,
    authority: Authority,
    events: Events,
    counters: metrics::Counters,
    operators: operator::Shared,
    kube_version: Mutex<Option<Version>>,
}

impl std::ops::Deref for Context {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// Why something is not as wanted: one word for programs, and the cause and remedy for people.
#[derive(Clone, Debug, PartialEq)]
struct Problem {
    reason: &'static str,
    message: String,
}

impl Problem {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// In whole seconds, as the API server keeps it, so that a status compares equal once read back.
fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}

fn age(since: &Time) -> Duration {
    Duration::try_from(jiff::Timestamp::now().duration_since(since.0)).unwrap_or_default()
}

fn is_younger(object: &kube::api::ObjectMeta, limit: Duration) -> bool {
    object.creation_timestamp.as_ref().is_some_and(|created| age(created) < limit)
}

/// The pause after so many failures in a row, with jitter.
fn backoff(failures: u32) -> Duration {
    let pause = Duration::from_millis(250 << failures.min(7)).min(Duration::from_secs(30));
    pause.mul_f64(0.75 + fastrand::f64() / 2.0)
}

/// Reconciles until `stop` completes.
pub async fn run(
    api: Api,
    settings: Settings,
    registry_options: registry::Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let serving = server::start(settings.listen).await;
    let serving = serving.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let mut stop = std::pin::pin!(stop);
    if !settings.leader_elect {
        return work(api, settings, registry_options, &serving, stop).await;
    }
    // A standby is as it should be, and a rollout must not wait for it to lead.
    serving.ready.store(true, Ordering::Relaxed);
    let mut lease = tokio::select! {
        lease = Lease::acquire(api.clone()) => lease,
        () = &mut stop => return Ok(()),
    };
    let api = api.fenced(lease.fence());
    let outcome = tokio::select! {
        outcome = work(api, settings, registry_options, &serving, stop) => outcome,
        () = lease.hold() => anyhow::bail!("lost the Lease, so another replica may be leading"),
    };
    lease.release().await;
    outcome
}

async fn work(
    api: Api,
    settings: Settings,
    registry_options: registry::Options,
    serving: &server::Serving,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let workers = Arc::new(Semaphore::new(WORKERS));
    let reconcile = async {
        let context = Arc::new(Context::start(api, settings, registry_options).await?);
        serving.context.get_or_init(|| context.clone());
        serving.ready.store(true, Ordering::Relaxed);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
        tokio::join!(dispatch(&context, &workers), keep_house(&context), operator::sweep(&context));
        anyhow::Ok(())
    };
    tokio::select! {
        outcome = reconcile => outcome?,
        () = stop => tracing::info!("stopping"),
    }
    drop(tokio::time::timeout(GRACE, workers.acquire_many(WORKERS as u32)).await);
    Ok(())
}

impl Context {
    async fn start(
        api: Api,
        settings: Settings,
        registry_options: registry::Options,
    ) -> anyhow::Result<Self> {
        let registry = Registry::new(&registry_options, settings.cache_dir.clone())?;
        let kube_version = parse_kubernetes(&api.server_version().await?);
        preconditions::await_crds(&api).await?;
        Ok(Self {
            events: Events::start(api.clone()),
            cluster: Cluster::observe(api).await?,
            authority: Authority::new(settings.certificate_lifetime),
            settings,
            registry: Arc::new(registry),
            mirrors: registry_options.mirrors(),
            registry_options,
            catalogs: catalog::Catalogs::default(),
            counters: metrics::Counters::default(),
            operators: operator::Shared::default(),
            kube_version: Mutex::new(kube_version),
        })
    }
}

async fn dispatch(context: &Arc<Context>, workers: &Arc<Semaphore>) {
    let failures = Arc::new(Mutex::new(HashMap::<Task, u32>::new()));
    context.tasks.wake(Task::Settings);
    while let Ok(permit) = workers.clone().acquire_owned().await {
        let task = context.tasks.next().await;
        preconditions::await_all_clear(context).await;
        let (context, failures) = (context.clone(), failures.clone());
        let span = tracing::info_span!("reconcile", %task);
        let attempt = async move {
            let work = AssertUnwindSafe(reconcile(&context, &task, permit)).catch_unwind();
            let outcome = context.tasks.run(&task, work).await;
            let mut failures = failures.lock();
            match outcome.unwrap_or_else(|_| Err(Error::other("the reconciler panicked"))) {
                Ok(()) => drop(failures.remove(&task)),
                Err(error) => {
                    tracing::warn!(%error, "failed; trying again");
                    let count = failures.entry(task.clone()).or_default();
                    context.tasks.schedule(task, backoff(*count));
                    *count += 1;
                }
            }
        };
        tokio::spawn(attempt.instrument(span));
    }
}

async fn reconcile(
    context: &Context,
    task: &Task,
    permit: tokio::sync::OwnedSemaphorePermit,
) -> Result<()> {
    match task {
        Task::Operator(key) => operator::reconcile(context, key).boxed().await,
        Task::Csv(namespace, name) => csv::reconcile(context, namespace, name).boxed().await,
        Task::Plan(namespace, name) => stray_plan::reconcile(context, namespace, name).await,
        Task::Catalog(namespace, name) => {
            // Registries that hang must not be able to take up all the workers.
            drop(permit);
            catalog::reconcile(context, namespace, name).boxed().await
        }
        Task::Packages(namespace) => catalog::publish_packages(context, namespace).boxed().await,
        Task::Groups(namespace) => group::reconcile(context, namespace).boxed().await,
        Task::Condition(namespace, name) => condition::reconcile(context, namespace, name).await,
        Task::Settings => olm_config::reconcile(context).await,
    }
}

async fn keep_house(context: &Context) {
    loop {
        tokio::time::sleep(HOUSEKEEPING).await;
        context.named.end_unused();
        let Ok(version) = context.api.server_version().await else {
            continue;
        };
        let version = parse_kubernetes(&version);
        if std::mem::replace(&mut *context.kube_version.lock(), version.clone()) != version {
            context.tasks.announce(KUBE_VERSION, "", "");
        }
    }
}

const KUBE_VERSION: &str = "kubernetes version";

impl Context {
    /// Reads the server's version, and wakes the calling task when it changes.
    fn kube_version(&self) -> Option<Version> {
        self.tasks.listen(crate::cluster::Topic::new(KUBE_VERSION, "", ""));
        self.kube_version.lock().clone()
    }

    /// Whether `namespace` exists and is not being deleted, so that objects can be made in it.
    fn is_open(&self, namespace: &str) -> bool {
        self.watched
            .namespaces
            .get("", namespace)
            .map_or_else(|| self.supposes_namespace(namespace), |found| !found.terminating)
    }
}
