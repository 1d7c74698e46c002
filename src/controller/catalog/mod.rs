//! Keeps each CatalogSource's index in memory. When a refresh fails, the last good one serves on.

mod bundles;
mod load;
mod packages;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use parking_lot::RwLock;
use serde_json::json;

pub use self::bundles::{Fetched, PULLING, UNPACK_FAILED, fetch};
use self::load::{Access, Place};
pub use self::packages::publish as publish_packages;
use super::{Context, Problem, backoff, now};
use crate::api::{
    CatalogSource, CatalogSourceStatus, Condition, ConnectionState, Parsed, Reference, Result,
    Severity, cap_message, parse_duration,
};
use crate::cluster::{Task, Topic};
use crate::content::catalog::{Catalog, Entry};
use crate::wording::some_of;

const TOPIC: &str = "catalog";
const FALLBACK_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// A server has no digest to ask for, and nothing tells when it changes.
const SERVER_INTERVAL: Duration = Duration::from_secs(5 * 60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// One reading of a catalog.
pub struct Snapshot {
    pub catalog: Catalog,
    pub digest: String,
    place: Place,
    bundles: bundles::Cache,
}

impl Snapshot {
    pub fn entry(&self, package: &str, csv: &str) -> Option<&Entry> {
        self.catalog.packages.get(package)?.bundles.iter().find(|entry| *entry.name == *csv)
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub snapshot: Option<Arc<Snapshot>>,
    /// Why the last attempt to read it failed.
    pub fault: Option<Problem>,
    pub loads: u64,
    interval: Option<Duration>,
    access: Arc<Access>,
    uid: Option<String>,
    /// A digest of all that the last attempt depended on, and when the next is due regardless.
    inputs: String,
    due: Option<Instant>,
    failures: u32,
}

#[derive(Default)]
pub struct Catalogs {
    states: RwLock<BTreeMap<(String, String), State>>,
    /// Indexing takes a core and some memory, so only one catalog does it at a time.
    indexing: tokio::sync::Mutex<()>,
}

impl Catalogs {
    /// None until the first attempt to read the catalog has ended.
    pub fn peek(&self, namespace: &str, name: &str) -> Option<State> {
        self.states.read().get(&(namespace.into(), name.into())).cloned()
    }
}

/// Changes when any catalog in `namespace` gets new content, or fails or recovers.
pub fn topic(namespace: &str) -> Topic {
    Topic::new(TOPIC, namespace, "")
}

pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<()> {
    let key = (namespace.to_owned(), name.to_owned());
    let announce = || {
        context.tasks.announce(TOPIC, namespace, name);
        context.tasks.wake(Task::Packages(namespace.into()));
    };
    let Some(source) = context.watched.catalogs.peek(namespace, name) else {
        context.catalogs.states.write().remove(&key);
        announce();
        return Ok(());
    };
    let before = context.catalogs.peek(namespace, name).filter(|state| state.uid == source.uid());
    let mut state = before.clone().unwrap_or_default();
    state.uid = source.uid();
    let (interval, interval_fault) = interval(&source);
    state.interval = interval;
    let located = load::locate(context, &source).await?;
    let inputs = match &located {
        Ok((place, access)) => {
            json!([source.metadata.generation, place.fingerprint(), access.fingerprint]).to_string()
        }
        Err(problem) => problem.message.clone(),
    };
    if inputs != state.inputs || state.due.is_some_and(|due| due <= Instant::now()) {
        state.inputs = inputs;
        refresh(context, &source, &mut state, located).await;
        let summary = |state: &State| {
            (state.snapshot.as_ref().map(Arc::as_ptr), state.fault.clone(), state.inputs.clone())
        };
        let changed = before.as_ref().map(summary) != Some(summary(&state));
        context.catalogs.states.write().insert(key, state.clone());
        if changed {
            announce();
        }
    }
    if let Some(due) = state.due {
        context.tasks.again_in(due.saturating_duration_since(Instant::now()));
    }
    report(context, &source, &state, interval_fault).await
}

/// Reads a catalog once, and reports nothing.
pub async fn read_once(context: &Context, source: &Parsed<CatalogSource>) -> Result<()> {
    let (id, mut state) = (source.id(), State::default());
    let located = load::locate(context, source).await?;
    refresh(context, source, &mut state, located).await;
    context.catalogs.states.write().insert((id.namespace, id.name), state);
    Ok(())
}

async fn refresh(
    context: &Context,
    source: &CatalogSource,
    state: &mut State,
    located: Result<(Place, Access), Problem>,
) {
    let interval = state.interval;
    // What was read under other keys has not been verified by these, nor have its bundles.
    if source.spec.verify.is_some() && source.spec.verify != state.access.signers {
        state.snapshot = None;
    }
    let pause = match located {
        // Each thing that could mend this is watched.
        Err(problem) => {
            state.fault = Some(problem);
            None
        }
        Ok((place, access)) => match load::read(context, place, &access, state).await {
            Ok(fresh) => {
                state.loads += u64::from(fresh.is_some());
                state.snapshot = fresh.map(Arc::new).or(state.snapshot.take());
                (state.fault, state.failures, state.access) = (None, 0, Arc::new(access));
                interval
            }
            Err(failure) => {
                let pause = backoff(state.failures).min(interval.unwrap_or(Duration::MAX));
                state.fault = Some(failure.problem);
                state.failures += 1;
                state.access = Arc::new(access);
                Some(pause.max(failure.pause.unwrap_or_default()))
            }
        },
    };
    state.due = pause.and_then(|pause| Instant::now().checked_add(pause));
}

fn interval(source: &CatalogSource) -> (Option<Duration>, Option<Problem>) {
    let poll =
        source.spec.update_strategy.as_ref().and_then(|strategy| strategy.registry_poll.as_ref());
    match poll.and_then(|poll| poll.interval.as_deref()).map(parse_duration) {
        Some(Ok(interval)) => (Some(interval.max(SHORTEST_INTERVAL)), None),
        Some(Err(fault)) => {
            let message = format!("spec.updateStrategy.registryPoll.interval: {fault}; using 15m");
            (Some(FALLBACK_INTERVAL), Some(Problem::new("InvalidIntervalError", message)))
        }
        None if poll.is_some() => (Some(FALLBACK_INTERVAL), None),
        None => {
            let is_server =
                load::given(&source.spec.image).is_none() && source.spec.address.is_some();
            (is_server.then_some(SERVER_INTERVAL), None)
        }
    }
}

async fn report(
    context: &Context,
    source: &Parsed<CatalogSource>,
    state: &State,
    lesser: Option<Problem>,
) -> Result<()> {
    let before = source.status.clone().unwrap_or_default();
    let snapshot = state.snapshot.as_deref();
    let problem = state.fault.clone().or(lesser);
    let mut conditions = conditions(state);
    Condition::stamp(&mut conditions, &before.conditions, source.metadata.generation, &now());
    let digest = snapshot.map(|snapshot| snapshot.digest.clone());
    let is_news = digest != before.digest || before.connection_state.is_none();
    let since = if is_news {
        Some(now())
    } else {
        before.connection_state.as_ref().and_then(|state| state.last_connect.clone())
    };
    let place = snapshot.map(|snapshot| &snapshot.place);
    let status = CatalogSourceStatus {
        connection_state: Some(ConnectionState {
            address: place.map(Place::to_string),
            last_observed_state: if snapshot.is_some() { "READY" } else { "TRANSIENT_FAILURE" }
                .into(),
            last_connect: since.clone(),
        }),
        packages: snapshot.map(|snapshot| snapshot.catalog.packages.len() as i64),
        latest_image_registry_poll: since.filter(|_| matches!(place, Some(Place::Image(_)))),
        config_map_reference: place.and_then(Place::config_map).map(Reference::from),
        registry_service: matches!(place, Some(Place::Server(_)))
            .then(|| json!({"protocol": "grpc"})),
        reason: problem.as_ref().map(|problem| problem.reason.into()),
        message: problem.as_ref().map(|problem| cap_message(&problem.message)),
        digest,
        conditions,
    };
    if status == before {
        return Ok(());
    }
    context.watched.catalogs.set_status(&context.api, source, &status).await?;
    let about = Reference::to(&source.object);
    match (problem, snapshot) {
        (Some(problem), _) if status.reason != before.reason => {
            context.events.publish(about, Severity::Warning, problem.reason, &problem.message)
        }
        (_, Some(snapshot)) if is_news => {
            context.events.publish(about, Severity::Normal, "CatalogRead", &serving(snapshot))
        }
        _ => {}
    }
    Ok(())
}

fn serving(snapshot: &Snapshot) -> String {
    format!("Serving {} packages from {}.", snapshot.catalog.packages.len(), snapshot.digest)
}

fn conditions(state: &State) -> Vec<Condition> {
    let Some(snapshot) = &state.snapshot else {
        return Vec::from_iter(
            state
                .fault
                .iter()
                .map(|fault| Condition::new("Ready", false, fault.reason, &fault.message)),
        );
    };
    let mut conditions = vec![Condition::new("Ready", true, "Serving", &serving(snapshot))];
    if let Some(fault) = &state.fault {
        let message =
            format!("The last good content serves on, as a refresh failed: {}", fault.message);
        conditions.push(Condition::new("Stale", true, fault.reason, &message));
    }
    let skipped = &snapshot.catalog.skipped;
    if !skipped.is_empty() {
        let faults =
            some_of(skipped.iter().map(|(package, fault)| format!("{package} ({fault})")), 5);
        let message =
            format!("Left out as invalid: {faults}. `keelson catalog validate` lists every fault.");
        conditions.push(Condition::new("PackagesSkipped", true, "InvalidPackages", &message));
    }
    conditions
}
