//! The few parts of any object that are read. All else is skipped while parsing.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{ObjectId, kind};
use crate::json::Json;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Summary {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: Spec,
    #[serde(default)]
    pub(super) status: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Spec {
    pub replicas: Value,
    pub selector: Value,
    pub update_strategy: Value,
    pub group: Value,
    pub names: Value,
    pub scope: Value,
    pub versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CrdVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
}

impl Summary {
    /// Whether more than the metadata of `id`'s kind is read. In another, a spec may have any shape.
    pub fn has_detail(id: &ObjectId) -> bool {
        id.is_service_workload() || id.is_run() || id.is(kind::CRD) || id.is(kind::API_SERVICE)
    }

    pub fn of(metadata: ObjectMeta) -> Self {
        Self { metadata, ..Self::default() }
    }
}

pub(super) fn condition<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    status.items("/conditions").iter().find(|condition| condition["type"] == kind)
}

pub(super) fn holds(status: &Value, kind: &str) -> bool {
    condition(status, kind).is_some_and(|condition| condition["status"] == "True")
}
