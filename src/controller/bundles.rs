//! Pulls bundles in the background, so that a slow registry never holds up a repair.
//!
//! What was pulled is what a plan shows and installs. While a plan waits on a bundle that is named
//! by tag, the tag is checked as often as its catalog; if it has moved, a new plan asks again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::catalogs::{Catalogs, Failure, Logins};
use super::shares::Processors;
use crate::api::{Error, ObjectId, Problem, Reason};
use crate::backoff;
use crate::cluster::Picture;
use crate::content::bundle::Bundle;
use crate::content::catalog::{Entry, Requirement};
use crate::content::chart::Chart;
use crate::content::chart::repository::{OCI, parse_version};
use crate::content::document::printable;
use crate::interrupt::Interrupt;
use crate::json::Json;
use crate::lifecycle::{Attempt, Fetched, Index, Packed, Payload, Served, Topic, View};
use crate::render::Content;
use crate::sources::registry::{self, Registry};
use crate::sources::{charts, fetch};

/// Most pulls end within this, and then no status has to be written about the wait.
const PATIENCE: Duration = Duration::from_secs(1);
const SHORTEST_RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct Slot {
    outcome: Option<Result<Fetched, Problem>>,
    is_under_way: bool,
    failures: u32,
    due: Option<Instant>,
}

/// By package and CSV name.
type Slots = HashMap<(Arc<str>, Arc<str>), Arc<Mutex<Slot>>>;

pub struct Bundles {
    catalogs: Arc<Catalogs>,
    picture: Arc<Picture>,
    unpacking: Arc<Processors>,
    /// For each reading of a catalog.
    slots: Mutex<Vec<(Weak<Index>, Slots)>>,
}

impl Bundles {
    pub fn new(catalogs: &Arc<Catalogs>, picture: &Arc<Picture>) -> Self {
        Self {
            catalogs: catalogs.clone(),
            picture: picture.clone(),
            unpacking: Arc::new(Processors::new(2)),
            slots: Mutex::default(),
        }
    }

    pub fn drop_unused(&self) {
        self.slots.lock().retain(|(index, _)| index.strong_count() > 0);
    }

    fn slot(&self, index: &Arc<Index>, entry: &Entry) -> Arc<Mutex<Slot>> {
        self.drop_unused();
        let (mut all, index) = (self.slots.lock(), Arc::downgrade(index));
        let (_, slots) = match all.iter().position(|(known, _)| known.ptr_eq(&index)) {
            Some(position) => &mut all[position],
            None => all.push_mut((index, Slots::new())),
        };
        slots.entry((entry.package.clone(), entry.name.clone())).or_default().clone()
    }

    /// The end of a pull is announced.
    pub async fn pull(
        &self,
        catalog: &Arc<Served>,
        package: &str,
        csv: &str,
    ) -> Result<Attempt<Fetched>, Error> {
        let unlisted = || Error::other(format!("{} does not list {csv}", catalog.source));
        let entry = catalog.entry(package, csv).ok_or_else(unlisted)?.clone();
        let slot = self.slot(&catalog.index.0, &entry);
        let is_due = {
            let slot = &mut *slot.lock();
            let is_due = slot.outcome.is_none() || slot.due.is_some_and(|at| at <= Instant::now());
            is_due && !std::mem::replace(&mut slot.is_under_way, true)
        };
        if is_due {
            let (catalogs, picture) = (self.catalogs.clone(), self.picture.clone());
            let (catalog, slot, unpacking) =
                (catalog.clone(), slot.clone(), self.unpacking.clone());
            let job = tokio::spawn(async move {
                let ObjectId { namespace, name, .. } = &catalog.source;
                let has_source = |view: &View| view.sources.get(namespace, name).is_some();
                // A preview may only suppose the CatalogSource, and then it has not been deleted.
                let is_real = has_source(&picture.view());
                tokio::select! {
                    () = refresh((&catalogs.registry, &unpacking), &catalog, &entry, &slot) => {}
                    () = picture.pointless(|view| !has_source(view)), if is_real => {
                        slot.lock().is_under_way = false;
                    }
                }
                let topic = Topic::bundle(&catalog.index.digest, &entry.name);
                picture.change(|_, changes| changes.topics.push(topic));
            });
            drop(tokio::time::timeout(PATIENCE, job).await);
        }
        let Slot { outcome, is_under_way, due, .. } = slot.lock().clone();
        let pulling = || Err(Reason::UnpackingInProgress.because(format!("Pulling bundle {csv}.")));
        let again_in =
            due.filter(|_| !is_under_way).map(|at| at.saturating_duration_since(Instant::now()));
        Ok(Attempt { outcome: outcome.unwrap_or_else(pulling), again_in })
    }
}

async fn refresh(
    (registry, unpacking): (&Registry, &Processors),
    catalog: &Served,
    entry: &Entry,
    slot: &Mutex<Slot>,
) {
    let Slot { outcome: known, failures, .. } = slot.lock().clone();
    let outcome = async {
        let logins = Logins::of(&catalog.access).map_err(|problem| (problem, Duration::ZERO))?;
        if let Some(Ok(known)) = known {
            let reference = entry.image.trim_start_matches(OCI);
            let digest = registry.digest(reference, &logins.credentials).await;
            if digest.ok().is_none_or(|digest| digest == known.digest) {
                return Ok(known);
            }
        }
        let unpacking = (unpacking, &*catalog.source.namespace);
        match entry.is_chart() {
            true => obtain_chart(registry, &logins, entry.clone(), unpacking).await,
            false => obtain(registry, &logins, entry.clone(), unpacking).await,
        }
    };
    let (outcome, is_tag) = (outcome.await, entry.is_named_by_tag());
    let pause = match &outcome {
        Ok(_) => catalog.interval.filter(|_| is_tag).map(|interval| interval.max(SHORTEST_RECHECK)),
        Err((_, least)) => Some(backoff::pause(failures).max(*least)),
    };
    *slot.lock() = Slot {
        is_under_way: false,
        failures: if outcome.is_ok() { 0 } else { failures + 1 },
        due: pause.and_then(|pause| Instant::now().checked_add(pause)),
        outcome: Some(outcome.map_err(|(it, _)| Reason::BundleUnpackFailed.because(it.message))),
    };
}

async fn obtain(
    registry: &Registry,
    logins: &Logins,
    entry: Entry,
    (unpacking, namespace): (&Processors, &str),
) -> Result<Fetched, Failure> {
    let lead = format!("Bundle {} {} cannot be used", entry.name, entry.image).replace("  ", " ");
    let pulled = match entry.image.is_empty() {
        true => None,
        false => {
            Some(pull(registry, logins, &entry.image).await.map_err(|it| logins.failure(&it))?)
        }
    };
    let unpack = move |interrupt: &Interrupt| {
        let pulled = pulled.map(|image| image.until(interrupt));
        let bundle = pulled.as_ref().map_or_else(|| fetch::inline_bundle(&entry), fetch::bundle);
        let packed = pack(bundle.map_err(|error| error.to_string())?, &entry)?;
        Ok(Fetched {
            digest: pulled.map_or_else(|| packed.digest.clone(), |image| image.digest),
            payload: Payload::Bundle(packed),
        })
    };
    let outcome = unpacking.run(namespace, unpack).await.unwrap_or_else(|it| Err(it.message));
    outcome.map_err(|why| {
        (Reason::BundleUnpackFailed.because(format!("{lead}: {why}")), Duration::ZERO)
    })
}

async fn obtain_chart(
    registry: &Registry,
    logins: &Logins,
    entry: Entry,
    (unpacking, namespace): (&Processors, &str),
) -> Result<Fetched, Failure> {
    let lead = format!("Chart {} {} cannot be used", entry.package, entry.version);
    let unusable =
        |why| (Reason::BundleUnpackFailed.because(format!("{lead}: {why}")), Duration::ZERO);
    let pulled = charts::pull(registry, &entry.image, &logins.credentials, logins.keys.as_ref());
    let (digest, archive) = pulled.await.map_err(|error| match error {
        fetch::Error::Registry(error) => logins.failure(&error),
        other => unusable(other.to_string()),
    })?;
    let read = move |_: &Interrupt| {
        let chart = Chart::read(&archive)?;
        let (name, version) = (chart.metadata.text("/name"), &chart.metadata["version"]);
        let found =
            parse_version(&version.as_str().map_or_else(|| version.to_string(), Into::into));
        match *name == *entry.package
            && found.is_some_and(|it| it.cmp_precedence(&entry.version).is_eq())
        {
            true => Ok(Fetched { digest, payload: Payload::Chart(chart.into()) }),
            false => Err(printable(&format!("it holds {name:.100} {version:.100}"))),
        }
    };
    unpacking.run(namespace, read).await.unwrap_or_else(|it| Err(it.message)).map_err(unusable)
}

async fn pull(
    registry: &Registry,
    logins: &Logins,
    reference: &str,
) -> Result<registry::Image, registry::Error> {
    let credentials = &logins.credentials;
    // The catalog's signature covers a digest that it pins.
    let Some(keys) = logins.keys.as_ref().filter(|_| !reference.contains('@')) else {
        return registry.pull(reference, credentials).await;
    };
    let digest = registry.digest(reference, credentials).await?;
    registry.verify(reference, &digest, keys, credentials).await?;
    registry.pull(&registry::pin(reference, &digest), credentials).await
}

fn pack(mut bundle: Bundle, entry: &Entry) -> Result<Packed, String> {
    let Bundle { name, version, .. } = &bundle;
    if **name != *entry.name || version.cmp_precedence(&entry.version).is_ne() {
        return Err(format!("it holds {name} {version}, which is not what the catalog says"));
    }
    // Catalogs may list a bundle under another package's name, and add requirements to it.
    bundle.package = entry.package.to_string();
    let requirements = entry.requires.iter().map(Requirement::to_property);
    bundle.declare(requirements.chain(entry.properties.iter().cloned()).collect());
    Ok(Packed::of(&Content::of(bundle)))
}
