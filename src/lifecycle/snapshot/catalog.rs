//! What is known of a catalog once it has been read.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::api::{ObjectId, Problem, Verify};
use crate::content::catalog::{Catalog, Entry};
use crate::digest;
use crate::lifecycle::Same;

#[derive(Clone, PartialEq)]
pub enum Location {
    Image(String),
    /// One bundle's image, which stands in for a catalog.
    Bundle(String),
    Server(String),
    ConfigMap(ObjectId, Arc<BTreeMap<String, String>>),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(text) | Self::Bundle(text) | Self::Server(text) => f.write_str(text),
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
    pub catalog: Catalog,
    pub digest: String,
    pub location: Location,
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
