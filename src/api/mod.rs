//! The custom resource types. The CRDs in `manifests/` are generated from them, and their doc
//! comments are what `kubectl explain` shows.

mod catalog_source;
mod condition;
mod config;
pub mod crds;
mod csv;
mod install_plan;
pub mod labels;
mod olm_config;
mod operator;
mod operator_condition;
mod operator_group;
mod package_manifest;
mod subscription;

use std::borrow::Cow;
use std::time::Duration;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::{
    catalog_source::*, condition::*, config::*, csv::*, install_plan::*, olm_config::*,
    operator::*, operator_condition::*, operator_group::*, package_manifest::*, subscription::*,
};

/// Where the controller runs, its records are kept and global catalogs live.
pub const HOME_NAMESPACE: &str = "olm";

/// Points to another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub uid: Option<String>,
}

impl Reference {
    pub fn to<K: kube::Resource<DynamicType = ()>>(object: &K) -> Self {
        let meta = object.meta();
        Self {
            api_version: Some(K::api_version(&()).into()),
            kind: Some(K::kind(&()).into()),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        }
    }
}

/// The schema of a Kubernetes type inside one of ours. Left open, it keeps the CRDs small and
/// prunes no field of a newer Kubernetes.
struct Embedded;

impl JsonSchema for Embedded {
    fn schema_name() -> Cow<'static, str> {
        "Embedded".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// Reads a positive duration as Go writes it, such as `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let signed = text.trim().parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| format!("{text:?} is not a duration such as 90s, 10m or 1h30m"))
}
