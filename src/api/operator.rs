//! Operator.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Condition, Embedded};

/// Empty: there is nothing to set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1", kind = "Operator", category = "olm")]
#[kube(status = "OperatorStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "Lists the parts of one installed operator. Its name is PACKAGE.NAMESPACE.")]
pub struct OperatorSpec {}

/// The operator's parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorStatus {
    /// The objects that carry this operator's label.
    pub components: Components,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Components {
    /// Selects the objects.
    #[schemars(with = "Embedded")]
    pub label_selector: Value,
    /// The objects.
    pub refs: Vec<Component>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Component {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub conditions: Vec<Condition>,
}
