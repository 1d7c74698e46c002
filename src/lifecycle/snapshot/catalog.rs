//! What is known of a catalog once it has been read.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::api::{ChartRepository, ObjectId, Problem, Verify};
use crate::content::catalog::{Catalog, Entry};
use crate::digest;
use crate::lifecycle::Same;

#[derive(Clone, PartialEq)]
pub enum Location {
    Image(String),
    /// One bundle's image, which stands in for a catalog.
    Bundle(String),
    Server(String),
    Charts(ChartRepository),
    ConfigMap(ObjectId, Arc<BTreeMap<String, String>>),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(text) | Self::Bundle(text) | Self::Server(text) => f.write_str(text),
            Self::Charts(charts) => f.write_str(&charts.repository),
            Self::ConfigMap(id, _) => id.fmt(f),
        }
    }
}

impl Location {
    pub fn fingerprint(&self) -> String {
        match self {
            Self::ConfigMap(_, data) => digest::sha256(serde_json::json!(data).to_string()),
            other => other.to_string(),
        }
    }
}

/// What it takes to pull a catalog and its bundles.
#[derive(Clone, Default, PartialEq)]
pub struct Access {
    /// Each pull Secret, with its Docker config if it exists.
    pub pull_secrets: Vec<(ObjectId, Option<Vec<u8>>)>,
    pub uses_aws_identity: bool,
    pub signers: Option<Verify>,
}

/// One reading of a catalog.
pub struct Index {
    pub catalog: Arc<Catalog>,
    pub digest: String,
    pub location: Location,
    /// A fingerprint of how its PackageManifests were last written, for whoever writes them.
    pub listed_as: AtomicU64,
}

impl Index {
    pub fn new(catalog: Arc<Catalog>, digest: String, location: &Location) -> Arc<Self> {
        Arc::new(Self { catalog, digest, location: location.clone(), listed_as: AtomicU64::new(0) })
    }
}

/// A catalog that Subscriptions can draw on.
#[derive(PartialEq)]
pub struct Served {
    pub source: ObjectId,
    pub priority: i64,
    pub index: Same<Index>,
    pub access: Access,
    /// How often it is checked for news.
    pub interval: Option<Duration>,
}

impl Served {
    pub fn entry(&self, package: &str, csv: &str) -> Option<&Entry> {
        self.index.catalog.packages.get(package)?.bundles.iter().find(|entry| *entry.name == *csv)
    }
}

/// When a refresh fails, the last good reading serves on.
#[derive(Clone, Default, PartialEq)]
pub struct CatalogState {
    pub uid: Option<String>,
    pub served: Option<Arc<Served>>,
    /// Why the last attempt to read it failed.
    pub fault: Option<Problem>,
    pub loads: u64,
}

impl CatalogState {
    /// The packages that differ from those of `before`, if nothing else does.
    pub fn changed_packages<'a>(
        &'a self,
        before: &'a Self,
    ) -> Option<impl Iterator<Item = &'a String>> {
        let [new, old] = [self.served.as_ref()?, before.served.as_ref()?];
        let is_alike = (&self.uid, &self.fault) == (&before.uid, &before.fault)
            && (new.priority, &new.access, new.interval)
                == (old.priority, &old.access, old.interval);
        let [new, old] = [new, old].map(|served| &served.index.catalog.packages);
        let changed = new.iter().filter(|(name, package)| old.get(*name) != Some(package));
        let gone = old.iter().filter(|(name, _)| !new.contains_key(*name));
        is_alike.then(|| changed.chain(gone).map(|(name, _)| name))
    }
}
