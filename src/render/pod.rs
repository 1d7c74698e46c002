//! Where a Deployment describes its pods.

use serde_json::Value;

use crate::json::Json;

pub const POD: &str = "/spec/template/spec";
pub const CONTAINERS: &str = "/spec/template/spec/containers";
pub const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";
/// Tells an operator the name of its OperatorCondition, which is that of its CSV.
pub const CONDITION_VARIABLE: &str = "OPERATOR_CONDITION_NAME";

/// A Deployment's containers in the order in which they start, so init containers first.
pub fn containers(deployment: &Value) -> impl Iterator<Item = &Value> {
    deployment.at(POD).items("/initContainers").iter().chain(deployment.items(CONTAINERS))
}
