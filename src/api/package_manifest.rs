//! PackageManifest.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Embedded;

/// Empty: there is nothing to set.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "packages.operators.coreos.com", version = "v1", kind = "PackageManifest")]
#[kube(namespaced, status = "PackageManifestStatus")]
#[kube(doc = "One package of a catalog, for browsing. Keelson writes it beside the CatalogSource.")]
pub struct PackageManifestSpec {}

/// What the catalog says of the package.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PackageManifestStatus {
    /// The name to give in a Subscription's spec.name.
    pub package_name: String,
    /// The name to give in a Subscription's spec.source.
    pub catalog_source: String,
    /// The name to give in a Subscription's spec.sourceNamespace.
    pub catalog_source_namespace: String,
    /// The catalog's display name.
    pub catalog_source_display_name: String,
    /// Who maintains the catalog.
    pub catalog_source_publisher: String,
    /// Who makes the operator: name and url.
    #[schemars(with = "Option<Embedded>")]
    pub provider: Option<Value>,
    /// The channel that a Subscription follows if it names none.
    pub default_channel: String,
    /// Why the package should no longer be used, as a message.
    #[schemars(with = "Option<Embedded>")]
    pub deprecation: Option<Value>,
    /// Each channel's name, its head (currentCSV, currentCSVDesc) and its newest entries.
    #[schemars(with = "Vec<Embedded>")]
    pub channels: Vec<Value>,
}
