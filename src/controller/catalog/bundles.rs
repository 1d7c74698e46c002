//! Fetches bundles in the background, so that a slow registry never holds up a repair.
//!
//! A bundle is fetched once for each snapshot. What was shown for approval is thus what gets
//! installed, even if its tag has moved since.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::load::{Access, Failure};
use super::{Snapshot, State};
use crate::bundle::Bundle;
use crate::catalog::{Entry, Requirement};
use crate::cluster::{Packed, Topic};
use crate::controller::{Context, Problem, backoff};
use crate::fetch;
use crate::registry::{self, Registry};
use crate::render::Content;

const TOPIC: &str = "bundle";
const FAILED: &str = "BundleUnpackFailed";
/// Most pulls end within this, and then no status has to be written about the wait.
const PATIENCE: Duration = Duration::from_secs(1);
/// Bounds the memory that bundles being unpacked take.
static UNPACKING: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);

#[derive(Clone)]
pub struct Fetched {
    pub packed: Packed,
    /// Of the image, or of the content where there is none.
    pub digest: String,
}

#[derive(Clone, Default)]
struct Slot {
    outcome: Option<Result<Fetched, Problem>>,
    under_way: bool,
    failures: u32,
    retry_at: Option<Instant>,
}

/// By package and CSV name.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<(Arc<str>, Arc<str>), Slot>>);

/// The bundle, or why it is not there yet. The calling task is woken when that changes.
pub async fn fetch(
    context: &Context,
    state: &State,
    snapshot: &Arc<Snapshot>,
    entry: &Entry,
) -> Result<Fetched, Problem> {
    let key = (entry.package.clone(), entry.name.clone());
    context
        .tasks
        .listen(Topic::new(TOPIC, &snapshot.digest, &entry.name));
    let is_due = {
        let mut slots = snapshot.bundles.0.lock();
        let slot = slots.entry(key.clone()).or_default();
        let is_due = !slot.under_way
            && (slot.outcome.is_none() || slot.retry_at.is_some_and(|at| at <= Instant::now()));
        slot.under_way |= is_due;
        is_due
    };
    if is_due {
        let (registry, access, tasks) = (
            context.registry.clone(),
            state.access.clone(),
            context.tasks.clone(),
        );
        let (snapshot, entry, key) = (snapshot.clone(), entry.clone(), key.clone());
        let job = tokio::spawn(async move {
            let outcome = obtain(&registry, &access, &entry).await;
            snapshot
                .bundles
                .0
                .lock()
                .entry(key)
                .or_default()
                .settle(outcome);
            tasks.announce(TOPIC, &snapshot.digest, &entry.name);
        });
        drop(tokio::time::timeout(PATIENCE, job).await);
    }
    let slot = snapshot
        .bundles
        .0
        .lock()
        .get(&key)
        .cloned()
        .unwrap_or_default();
    if let Some(at) = slot.retry_at.filter(|_| !slot.under_way) {
        context
            .tasks
            .again_in(at.saturating_duration_since(Instant::now()));
    }
    slot.outcome.unwrap_or_else(|| {
        Err(Problem::new(
            "UnpackingInProgress",
            format!("Pulling bundle {}.", entry.name),
        ))
    })
}

impl Slot {
    fn settle(&mut self, outcome: Result<Fetched, Failure>) {
        let pause = outcome
            .as_ref()
            .err()
            .map(|failure| backoff(self.failures).max(failure.pause.unwrap_or_default()));
        self.retry_at = pause.and_then(|pause| Instant::now().checked_add(pause));
        self.failures += 1;
        self.under_way = false;
        self.outcome =
            Some(outcome.map_err(|failure| Problem::new(FAILED, failure.problem.message)));
    }
}

async fn obtain(registry: &Registry, access: &Access, entry: &Entry) -> Result<Fetched, Failure> {
    let (name, image) = (entry.name.clone(), entry.image.clone());
    let unusable = move |why: String| {
        let message = format!("Bundle {name} {image} cannot be used: {why}").replace("  ", " ");
        Failure {
            problem: Problem::new(FAILED, message),
            pause: None,
        }
    };
    let entry = entry.clone();
    let mut pulled = None;
    if !entry.image.is_empty() {
        pulled = Some(
            pull(registry, access, &entry.image)
                .await
                .map_err(|error| access.failure(&error))?,
        );
    }
    let _turn = UNPACKING.acquire().await;
    let unpack = move || {
        let bundle = pulled
            .as_ref()
            .map_or_else(|| fetch::inline_bundle(&entry), fetch::bundle);
        let packed = pack(bundle.map_err(|error| error.to_string())?, &entry)?;
        Ok(Fetched {
            digest: pulled.map_or_else(|| packed.digest.clone(), |image| image.digest),
            packed,
        })
    };
    tokio::task::spawn_blocking(unpack)
        .await
        .unwrap_or_else(|error| Err(error.to_string()))
        .map_err(unusable)
}

async fn pull(
    registry: &Registry,
    access: &Access,
    reference: &str,
) -> Result<registry::Image, registry::Error> {
    // The catalog's signature covers a digest that it pins.
    let Some(keys) = access.keys.as_ref().filter(|_| !reference.contains('@')) else {
        return registry.pull(reference, &access.credentials).await;
    };
    let digest = registry.digest(reference, &access.credentials).await?;
    registry
        .verify(reference, &digest, keys, &access.credentials)
        .await?;
    registry
        .pull(&registry::pin(reference, &digest), &access.credentials)
        .await
}

fn pack(mut bundle: Bundle, entry: &Entry) -> Result<Packed, String> {
    if *bundle.name != *entry.name || bundle.version.cmp_precedence(&entry.version).is_ne() {
        return Err(format!(
            "it holds {} {}, which is not what the catalog says",
            bundle.name, bundle.version
        ));
    }
    // Catalogs may list a bundle under another package's name, and add requirements to it.
    bundle.package = entry.package.to_string();
    bundle.declare(
        entry
            .requires
            .iter()
            .map(Requirement::to_property)
            .chain(entry.properties.iter().cloned())
            .collect(),
    );
    Ok(Packed::of(&Content {
        bundle,
        adopted_grants: None,
    }))
}
