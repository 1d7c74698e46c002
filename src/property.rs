//! What bundles declare about themselves, in the vocabulary that catalogs and the resolver share.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PACKAGE: &str = "olm.package";
pub const PACKAGE_REQUIRED: &str = "olm.package.required";
pub const GVK: &str = "olm.gvk";
pub const GVK_REQUIRED: &str = "olm.gvk.required";
pub const LABEL: &str = "olm.label";
pub const LABEL_REQUIRED: &str = "olm.label.required";
pub const CONSTRAINT: &str = "olm.constraint";
pub const DEPRECATED: &str = "olm.deprecated";
pub const BUNDLE_OBJECT: &str = "olm.bundle.object";
pub const CSV_METADATA: &str = "olm.csv.metadata";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub value: Value,
}

/// One version of one API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Gvk {
    pub group: String,
    pub kind: String,
    pub version: String,
}

/// `Kind.version.group`, as kubectl and OLM write it.
impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.kind, self.version, self.group)
    }
}
