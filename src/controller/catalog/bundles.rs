//! Fetches bundles in the background, so that a slow registry never holds up a repair.
//!
//! What was fetched is what a plan shows and installs. While a plan waits on a bundle that is named
//! by tag, the tag is checked as often as its catalog; if it has moved, a new plan asks again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::load::{Access, Failure};
use super::{Snapshot, State};
use crate::cluster::{Packed, Tasks, Topic};
use crate::content::bundle::Bundle;
use crate::content::catalog::{Entry, Requirement};
use crate::controller::{Context, Problem, backoff};
use crate::render::Content;
use crate::sources::fetch;
use crate::sources::registry::{self, Registry};

const TOPIC: &str = "bundle";
pub const PULLING: &str = "UnpackingInProgress";
pub const UNPACK_FAILED: &str = "BundleUnpackFailed";
/// Most pulls end within this, and then no status has to be written about the wait.
const PATIENCE: Duration = Duration::from_secs(1);
const SHORTEST_RECHECK: Duration = Duration::from_secs(5);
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
    due: Option<Instant>,
}

/// A package and a CSV name.
type Name = (Arc<str>, Arc<str>);

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Name, Slot>>);

/// The bundle, or why it is not there yet. The calling task is woken when that changes.
pub async fn fetch(
    context: &Context,
    state: &State,
    snapshot: &Arc<Snapshot>,
    entry: &Entry,
) -> Result<Fetched, Problem> {
    context.tasks.listen(Topic::new(TOPIC, &snapshot.digest, &entry.name));
    let is_due = snapshot.bundles.with(entry, |slot| {
        let is_due = !slot.under_way
            && (slot.outcome.is_none() || slot.due.is_some_and(|at| at <= Instant::now()));
        slot.under_way |= is_due;
        is_due
    });
    if is_due {
        let job = refresh(
            context.registry.clone(),
            context.tasks.clone(),
            state.clone(),
            snapshot.clone(),
            entry.clone(),
        );
        drop(tokio::time::timeout(PATIENCE, tokio::spawn(job)).await);
    }
    let slot = snapshot.bundles.with(entry, |slot| slot.clone());
    if let Some(at) = slot.due.filter(|_| !slot.under_way) {
        context.tasks.again_in(at.saturating_duration_since(Instant::now()));
    }
    slot.outcome
        .unwrap_or_else(|| Err(Problem::new(PULLING, format!("Pulling bundle {}.", entry.name))))
}

async fn refresh(
    registry: Arc<Registry>,
    tasks: Arc<Tasks>,
    state: State,
    snapshot: Arc<Snapshot>,
    entry: Entry,
) {
    let known = snapshot.bundles.with(&entry, |slot| slot.outcome.clone()).and_then(Result::ok);
    let has_moved = async |known: &Fetched| {
        let digest = registry.digest(&entry.image, &state.access.credentials).await;
        digest.is_ok_and(|digest| digest != known.digest)
    };
    let outcome = match known {
        Some(known) if !has_moved(&known).await => Ok(known),
        _ => obtain(&registry, &state.access, &entry).await,
    };
    let is_tag = !entry.image.is_empty() && !entry.image.contains('@');
    snapshot.bundles.with(&entry, |slot| {
        let pause = match &outcome {
            Ok(_) => {
                state.interval.filter(|_| is_tag).map(|interval| interval.max(SHORTEST_RECHECK))
            }
            Err(failure) => Some(backoff(slot.failures).max(failure.pause.unwrap_or_default())),
        };
        *slot = Slot {
            under_way: false,
            failures: if outcome.is_ok() { 0 } else { slot.failures + 1 },
            due: pause.and_then(|pause| Instant::now().checked_add(pause)),
            outcome: Some(
                outcome.map_err(|failure| Problem::new(UNPACK_FAILED, failure.problem.message)),
            ),
        };
    });
    tasks.announce(TOPIC, &snapshot.digest, &entry.name);
}

impl Cache {
    fn with<T>(&self, entry: &Entry, access: impl FnOnce(&mut Slot) -> T) -> T {
        access(self.0.lock().entry((entry.package.clone(), entry.name.clone())).or_default())
    }
}

async fn obtain(registry: &Registry, access: &Access, entry: &Entry) -> Result<Fetched, Failure> {
    let (name, image) = (entry.name.clone(), entry.image.clone());
    let unusable = move |why: String| {
        let message = format!("Bundle {name} {image} cannot be used: {why}").replace("  ", " ");
        Failure { problem: Problem::new(UNPACK_FAILED, message), pause: None }
    };
    let entry = entry.clone();
    let mut pulled = None;
    if !entry.image.is_empty() {
        pulled = Some(
            pull(registry, access, &entry.image).await.map_err(|error| access.failure(&error))?,
        );
    }
    let _turn = UNPACKING.acquire().await;
    let unpack = move || {
        let bundle = pulled.as_ref().map_or_else(|| fetch::inline_bundle(&entry), fetch::bundle);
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
    registry.verify(reference, &digest, keys, &access.credentials).await?;
    registry.pull(&registry::pin(reference, &digest), &access.credentials).await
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
    Ok(Packed::of(&Content { bundle, adopted_grants: None }))
}
