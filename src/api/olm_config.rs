//! OLMConfig.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;

/// The settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1", kind = "OLMConfig", root = "OlmConfig")]
#[kube(category = "olm", status = "OlmConfigStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "Settings for the whole cluster. Only the one named cluster counts.")]
#[serde(default)]
pub struct OlmConfigSpec {
    /// Behaviour that can be switched.
    pub features: Features,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Features {
    /// Set this to false to have operators that watch all namespaces show a CSV in each.
    #[serde(rename = "disableCopiedCSVs")]
    pub disable_copied_csvs: Option<bool>,
    /// Has no effect: PackageManifests follow their catalogs at once.
    pub package_server_sync_interval: Option<String>,
}

/// The settings in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OlmConfigStatus {
    /// DisabledCopiedCSVs.
    pub conditions: Vec<Condition>,
}

impl OlmConfig {
    pub const NAME: &str = "cluster";

    pub fn copies_everywhere(&self) -> bool {
        self.spec.features.disable_copied_csvs == Some(false)
    }
}
