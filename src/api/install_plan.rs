//! InstallPlan. Nothing is added to its spec: approvers written in Go would drop it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Condition, Hazard, PackageMove, PermissionDetails, Reference, Time};

/// What the plan installs, and whether it may.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "InstallPlan")]
#[kube(namespaced, shortname = "ip", category = "olm", status = "InstallPlanStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "One install or upgrade of a Subscription, with the dependencies that move with it.")]
#[serde(rename_all = "camelCase", default)]
pub struct InstallPlanSpec {
    /// The CSVs to install: the Subscription's own, then its dependencies.
    pub cluster_service_version_names: Vec<String>,
    /// Automatic or Manual.
    pub approval: String,
    /// Set this to true to let the plan go ahead.
    pub approved: bool,
    /// The plan's position among its Subscription's plans.
    pub generation: Option<i64>,
    /// Not set by Keelson.
    pub source: Option<String>,
    /// Not set by Keelson.
    pub source_namespace: Option<String>,
}

impl InstallPlan {
    pub fn has_started(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.start_time.is_some())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PlanPhase {
    RequiresApproval,
    Installing,
    Complete,
    Failed,
    #[default]
    #[serde(other)]
    Planning,
}

impl PlanPhase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// What the plan will change and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallPlanStatus {
    /// RequiresApproval; Planning while it is approved and held; Installing; then Complete once the
    /// operator is healthy, or Failed.
    #[schemars(with = "String")]
    pub phase: PlanPhase,
    /// Where the plan stands, in words.
    pub message: Option<String>,
    /// Installed; and Held while something other than approval keeps the plan from starting.
    pub conditions: Vec<Condition>,
    /// When the plan started.
    pub start_time: Option<Time>,
    /// The catalogs that the bundles come from.
    pub catalog_sources: Vec<String>,
    /// The account that the install is done as.
    pub attenuated_service_account_ref: Option<Reference>,
    /// The bundles, dependencies first. An approval covers exactly these digests.
    pub bundle_lookups: Vec<BundleLookup>,
    /// The objects to write, in order.
    pub plan: Vec<PlanStep>,
    /// The packages that move, dependencies first.
    pub moves: Vec<PackageMove>,
    /// What will be different afterwards, a line each.
    pub changes: Vec<String>,
    /// The lines of changes as data, in the same order.
    pub change_details: Vec<Change>,
    /// Permissions that the operators gain and lose.
    pub permission_changes: PermissionChanges,
    /// The lines of permissionChanges as data, in the same order.
    pub permission_details: PermissionDetails,
    /// Harm that the plan could do. Each holds the plan until it is gone or accepted.
    pub hazards: Vec<Hazard>,
    /// When a check last found these hazards. While the findings stay the same, it is renewed
    /// only every ten minutes.
    pub checked_at: Option<Time>,
    /// Things to know that do not hold the plan.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BundleLookup {
    /// The CSV's name.
    pub identifier: String,
    /// The bundle's image, as the catalog names it.
    pub path: String,
    /// The digest of that image.
    pub digest: Option<String>,
    /// The CSV that it replaces.
    pub replaces: String,
    /// The catalog that it comes from.
    pub catalog_source_ref: Reference,
    /// The bundle's properties, as JSON.
    pub properties: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanStep {
    /// The CSV that the object belongs to.
    pub resolving: String,
    /// The object. Its content is not kept here.
    pub resource: StepResource,
    /// Unknown until the plan is approved. Then NotPresent, Present or, once the plan is complete, Created. NotCreated if it is skipped.
    pub status: String,
    /// Whether the install can do without it.
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StepResource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub source_name: String,
    pub source_namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PermissionChanges {
    /// What will be allowed that is not now. Far-reaching ones are flagged in brackets.
    pub gained: Vec<String>,
    /// What is allowed now and will not be.
    pub lost: Vec<String>,
}
