//! The catalogs that have been indexed. Each digest is indexed, or refused, once, and all together stay
//! within a bound.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::api::HOME_NAMESPACE;
use crate::content::catalog::Catalog;

/// In MiB, by estimate.
const ALL_INDEXES: usize = 192;
const TENANTS_INDEXES: usize = 96;
const INDEXES_PER_TENANT: usize = 48;
/// A catalog that is refused is asked for again much sooner than this, for as long as it exists.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// What is known of one content. Whoever finds out has it locked meanwhile.
#[derive(Default)]
pub struct Reading {
    index: Weak<Catalog>,
    weight: usize,
    pub refusal: Option<String>,
}

type SharedReading = Arc<tokio::sync::Mutex<Reading>>;

#[derive(Default)]
pub struct Indexes {
    /// With when each was last asked for.
    readings: Mutex<HashMap<String, (SharedReading, Instant)>>,
    /// With the namespace that first asked for each.
    held: Mutex<Vec<(String, Weak<Catalog>)>>,
}

impl Indexes {
    /// `content` must say where it is from, so that only those who may read it there get it.
    pub fn reading(&self, content: String) -> SharedReading {
        let mut all = self.readings.lock();
        let (reading, asked) = all.entry(content).or_insert((Arc::default(), Instant::now()));
        *asked = Instant::now();
        reading.clone()
    }

    pub fn drop_unused(&self) {
        self.readings.lock().retain(|_, (reading, asked)| {
            let is_held = reading.try_lock().map_or(true, |it| it.index.strong_count() > 0);
            is_held || asked.elapsed() < FORGOTTEN_AFTER
        });
    }

    /// The outcome for `namespace`, unless it takes a new index. That would replace `old`.
    pub fn recall(
        &self,
        reading: &Reading,
        (namespace, old): (&str, Option<&Arc<Catalog>>),
    ) -> Option<Result<Arc<Catalog>, String>> {
        let refusal =
            || reading.refusal.clone().or(self.check(reading.weight, namespace, old).err());
        reading.index.upgrade().map(Ok).or_else(|| refusal().map(Err))
    }

    pub fn keep(
        &self,
        reading: &mut Reading,
        catalog: Catalog,
        (namespace, old): (&str, Option<&Arc<Catalog>>),
    ) -> Result<Arc<Catalog>, String> {
        reading.weight = catalog.weight;
        self.check(catalog.weight, namespace, old)?;
        let catalog = Arc::new(catalog);
        reading.index = Arc::downgrade(&catalog);
        self.held.lock().push((namespace.into(), reading.index.clone()));
        Ok(catalog)
    }

    fn check(&self, weight: usize, own: &str, old: Option<&Arc<Catalog>>) -> Result<(), String> {
        let mut held = self.held.lock();
        held.retain(|(_, index)| index.strong_count() > 0);
        let total = |counts: &dyn Fn(&str) -> bool| {
            let indexes = held.iter().filter(|it| counts(&it.0)).filter_map(|it| it.1.upgrade());
            let others = indexes.filter(|index| old.is_none_or(|old| !Arc::ptr_eq(old, index)));
            (weight + others.map(|index| index.weight).sum::<usize>()) >> 20
        };
        let (limit, whose) = match own != HOME_NAMESPACE {
            true if total(&|it| it == own) >= INDEXES_PER_TENANT => {
                (INDEXES_PER_TENANT, "one namespace's catalogs")
            }
            true if total(&|it| it != HOME_NAMESPACE) >= TENANTS_INDEXES => {
                (TENANTS_INDEXES, "the catalogs that are not global")
            }
            _ if total(&|_| true) >= ALL_INDEXES => (ALL_INDEXES, "all catalogs"),
            _ => return Ok(()),
        };
        Err(format!(
            "its index would pass the limit of {limit} MiB for {whose}; remove or prune one"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(mebibytes: usize) -> Catalog {
        let mut catalog = Catalog::default();
        catalog.weight = mebibytes << 20;
        catalog
    }

    #[test]
    fn tenants_cannot_take_the_memory_of_others_and_get_theirs_back() {
        let (indexes, mut refused) = (Indexes::default(), Reading::default());
        let keep = |namespace, size| {
            indexes.keep(&mut Reading::default(), catalog(size), (namespace, None))
        };
        let first = keep("a", 40).unwrap();

        assert!(indexes.keep(&mut refused, catalog(40), ("a", None)).is_err());
        assert!(matches!(indexes.recall(&refused, ("a", None)), Some(Err(_))));
        assert!(indexes.recall(&refused, ("a", Some(&first))).is_none());
        let others = ["b", "c", "d"].map(|namespace| keep(namespace, 40));
        assert_eq!(others.each_ref().map(Result::is_ok), [true, false, false]);
        assert!(keep(HOME_NAMESPACE, 96).is_ok());
    }
}
