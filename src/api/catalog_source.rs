//! CatalogSource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Condition, Embedded, Reference, Time};

/// Where the catalog is and how it is read.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "CatalogSource")]
#[kube(namespaced, shortname = "catsrc", category = "olm", status = "CatalogSourceStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "A catalog of operators. One in the olm namespace serves the whole cluster.")]
#[serde(rename_all = "camelCase", default)]
pub struct CatalogSourceSpec {
    /// grpc for an image or an address; configmap (or internal) for a ConfigMap; bundle for the
    /// image of a single bundle; helm for a repository of charts.
    pub source_type: String,
    /// The image of a file-based catalog, or of a bundle. It is pulled and read, never run.
    pub image: Option<String>,
    /// HOST:PORT of a gRPC registry server. Used only if there is no image.
    pub address: Option<String>,
    /// A ConfigMap in this namespace that holds the catalog.
    pub config_map: Option<String>,
    /// Where the charts are, for sourceType helm.
    pub helm: Option<ChartRepository>,
    /// A dependency is sought in catalogs of higher priority first. The default is 0.
    pub priority: Option<i64>,
    /// Pull Secrets in this namespace, for the catalog and its bundles.
    pub secrets: Vec<String>,
    /// How the catalog is kept fresh. Without this, an image is read once, and charts every 15m.
    pub update_strategy: Option<UpdateStrategy>,
    /// Signatures that the catalog and its bundles must carry.
    pub verify: Option<Verify>,
    /// Settings for a catalog pod. There is none, so they have no effect.
    #[schemars(with = "Option<Embedded>")]
    pub grpc_pod_config: Option<Value>,
    /// The name that consoles show.
    pub display_name: Option<String>,
    /// What the catalog offers.
    pub description: Option<String>,
    /// Who maintains the catalog.
    pub publisher: Option<String>,
    /// A picture for consoles: base64data and mediatype.
    #[schemars(with = "Option<Embedded>")]
    pub icon: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChartRepository {
    /// oci://HOST/PATH for a registry, or https://HOST/PATH for a repository with an index.yaml.
    pub repository: String,
    /// The charts to offer. A registry needs them named; of an index, the default is all.
    pub charts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdateStrategy {
    /// Ask the registry at intervals whether the tag has moved.
    pub registry_poll: Option<RegistryPoll>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegistryPoll {
    /// The time between two checks, such as 10m.
    pub interval: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Verify {
    /// Cosign public keys in PEM form. A signature by any one of them is enough.
    pub public_keys: Vec<String>,
}

/// What was last read, and what went wrong if anything did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CatalogSourceStatus {
    /// Whether the catalog can be used.
    pub connection_state: Option<ConnectionState>,
    /// The digest of the content that is being served.
    pub digest: Option<String>,
    /// How many packages are being served.
    pub packages: Option<i64>,
    /// When a check last found new content.
    pub latest_image_registry_poll: Option<Time>,
    /// The ConfigMap that was read.
    pub config_map_reference: Option<ConfigMapReference>,
    /// The protocol of a catalog that is read from an address.
    #[schemars(with = "Option<Embedded>")]
    pub registry_service: Option<Value>,
    /// Ready; Stale while older content is served; PackagesSkipped and PackagesFlawed if some are invalid.
    pub conditions: Vec<Condition>,
    /// The kind of fault, if there is one.
    pub reason: Option<String>,
    /// The fault in words.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigMapReference {
    #[serde(flatten)]
    pub object: Reference,
    /// The version that was read.
    pub resource_version: Option<String>,
    /// When that version was first seen.
    pub last_update_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConnectionState {
    /// The image, address or ConfigMap that was read.
    pub address: Option<String>,
    /// READY while there is content to serve, else TRANSIENT_FAILURE.
    pub last_observed_state: String,
    /// When the state or the content last changed.
    pub last_connect: Option<Time>,
}

impl ChartRepository {
    /// Without what people add in typing it. The error starts with the name of the field.
    pub fn tidied(&self) -> Result<Self, &'static str> {
        let repository =
            self.repository.trim().trim_end_matches("/index.yaml").trim_end_matches('/');
        let mut charts = Vec::from_iter(self.charts.iter().map(|name| name.trim().to_owned()));
        charts.sort();
        charts.dedup();
        match repository.split_once("://") {
            Some((_, place)) if place.split('/').next().is_some_and(|host| host.contains('@')) => {
                Err("repository: a login does not belong in the address")
            }
            Some(("oci", _)) if charts.is_empty() => {
                Err("charts: a registry lists none, so name them")
            }
            Some(("oci" | "https" | "http", _)) => {
                Ok(Self { repository: repository.into(), charts })
            }
            _ => Err("repository: it must start with oci:// or https://"),
        }
    }
}
