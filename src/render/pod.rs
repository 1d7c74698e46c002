//! Where a workload describes its pods.

use serde_json::Value;

use crate::api::{ObjectId, kind};
use crate::json::Json;

pub const POD: &str = "/spec/template/spec";
pub const CONTAINERS: &str = "/spec/template/spec/containers";
pub const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";
/// Tells an operator the name of its OperatorCondition, which is that of its CSV.
pub const CONDITION_VARIABLE: &str = "OPERATOR_CONDITION_NAME";

/// Where an object of `id`'s kind has a pod's spec, if it has one.
pub fn path_in(id: &ObjectId) -> Option<&'static str> {
    match id {
        id if id.is(kind::POD) => Some("/spec"),
        id if id.kind == "CronJob" && !id.is_custom() => {
            Some("/spec/jobTemplate/spec/template/spec")
        }
        id => (id.is_service_workload() || id.is(kind::JOB)).then_some(POD),
    }
}

/// A Deployment's containers in the order in which they start, so init containers first.
pub fn containers(deployment: &Value) -> impl Iterator<Item = &Value> {
    deployment.at(POD).items("/initContainers").iter().chain(deployment.items(CONTAINERS))
}
