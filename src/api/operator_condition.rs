//! OperatorCondition.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;

/// What the operator reports, and what an admin says instead.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v2", kind = "OperatorCondition")]
#[kube(namespaced, shortname = "condition", category = "olm", status = "OperatorConditionStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "Lets a running operator say that it must not be upgraded just now.")]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorConditionSpec {
    /// The accounts that may update this object.
    pub service_accounts: Vec<String>,
    /// The Deployments that are told this object's name.
    pub deployments: Vec<String>,
    /// Written by the operator. Upgradeable with status False holds every plan that would move it.
    pub conditions: Vec<Condition>,
    /// Written by an admin. Each one counts in place of the operator's own of that type.
    pub overrides: Vec<Condition>,
}

/// The operator's conditions, as last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OperatorConditionStatus {
    /// A copy of spec.conditions.
    pub conditions: Vec<Condition>,
}

impl OperatorCondition {
    /// Why the operator must not be upgraded now, if it must not.
    pub fn forbids_upgrade(&self) -> Option<String> {
        let upgradeable = |conditions| Condition::find(conditions, "Upgradeable");
        let why = |c: &Condition| c.message.clone().or(c.reason.clone()).unwrap_or_default();
        if let Some(overriding) = upgradeable(&self.spec.overrides) {
            return (!overriding.holds()).then(|| why(overriding));
        }
        // Operators written for v1 report straight into the status.
        let reported = self.status.as_ref().map_or(&[][..], |s| &s.conditions);
        let own = upgradeable(&self.spec.conditions).or_else(|| upgradeable(reported))?;
        (own.status == "False").then(|| why(own))
    }
}
