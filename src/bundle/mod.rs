//! Reads and validates registry+v1 bundles.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::property::Property;

/// A bundle's files by relative path, such as `manifests/etcd.clusterserviceversion.yaml`.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A valid bundle. Its JSON form is kept in clusters as a revision, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub package: String,
    /// The CSV's name.
    pub name: String,
    pub version: Version,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    /// With authors' quirks mended: the right `apiVersion`, keys in their proper case, no nulls,
    /// and strings for label and annotation values.
    pub csv: Value,
    /// Every other manifest, in file order, each with `apiVersion`, `kind` and `metadata.name`.
    pub objects: Vec<Value>,
    /// Declared and derived, without `olm.bundle.object` and `olm.csv.metadata`.
    pub properties: Vec<Property>,
}

/// Every fault of a bundle that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Bundle {
    pub fn read(files: &Files) -> Result<Self, Error> {
        let _ = files;
        todo!()
    }

    /// A bundle whose manifests come from a catalog or a cluster and not from files.
    pub fn from_objects(package: &str, objects: Vec<Value>) -> Result<Self, Error> {
        let _ = (package, objects);
        todo!()
    }
}
