//! What a chart is rendered from, and what is kept of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MadeUp;
use crate::concealed::Concealed;
use crate::content::chart::Chart;
use crate::content::property::Gvk;
use crate::digest;

/// All that goes into one rendering, but for what the cluster tells the templates.
#[derive(Clone, PartialEq)]
pub struct Order {
    pub chart: Arc<Chart>,
    pub package: String,
    pub version: Version,
    pub namespace: String,
    /// The ServiceAccount as which the templates look objects up.
    pub account: Option<String>,
    pub values: Value,
    /// Those of them that no Secret has given.
    pub open_values: Value,
    pub concealed: Concealed,
    pub is_upgrade: bool,
    /// The minor and patch version of Kubernetes to suppose, in place of the cluster's.
    pub kubernetes: Option<[u64; 2]>,
    /// The manifests of Helm's release, which stand in for what the templates would give.
    pub adopted: Option<String>,
    pub rendition: Rendition,
}

impl Order {
    pub fn has_secrets(&self) -> bool {
        !self.concealed.is_empty() || self.values != self.open_values
    }
}

/// What tells one rendering of a chart from another. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rendition {
    pub release: String,
    /// Digests of the chart's archive and of the values.
    pub chart: String,
    pub values: String,
    /// A digest of those, the namespace, the cluster's capabilities and the revision before.
    pub inputs: String,
    /// Whether the revision before has the same chart.
    pub reconfigures: bool,
    /// Whether its objects are those that Helm had installed.
    pub is_adopted: bool,
    /// Whether a template has made a CRD, in which values then have a say.
    pub has_templated_crds: bool,
}

impl Rendition {
    /// A digest of what a Subscription chooses besides the version.
    pub fn settings(&self) -> String {
        digest::short(json!([self.release, self.values]).to_string())
    }

    /// What a rejection is of. No other values or random strings lead round that of a version.
    pub fn substance(&self) -> String {
        match self.reconfigures {
            true => digest::sha256(json!([self.chart, self.settings()]).to_string()),
            false => self.chart.clone(),
        }
    }
}

/// What a stored revision keeps of its chart. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub rendition: Rendition,
    pub namespace: String,
    /// In base64, so that other values need no registry.
    pub archive: String,
    pub concealed: Concealed,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "MadeUp::is_empty")]
    pub made_up: MadeUp,
    /// As in [`Manifests`](super::Manifests).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub looked_up: BTreeMap<String, bool>,
}

impl Source {
    pub fn chart(&self) -> Result<Chart, String> {
        Chart::read(&BASE64_STANDARD.decode(&self.archive).map_err(|error| error.to_string())?)
    }
}

/// Why an order has no rendering.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// Of the chart or its values, with nothing concealed in it.
    Fault(String),
    /// The chart has objects of these kinds, and the cluster does not serve them.
    Lacks(Vec<Gvk>),
}
