//! How a Subscription asks for an upgrade to be verified, and what its status says of that.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// The type of the condition that has the verdict.
pub const VERIFIED: &str = "Verified";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct VerifyPolicy {
    /// How long a new version runs before it is judged. The default is 2m, and 0s turns it off.
    #[serde(rename = "for")]
    pub period: Option<String>,
    /// What follows a regression. The default is Hold.
    pub on_regression: Option<OnRegression>,
    /// How to tell that objects are healthy, for kinds that do not follow the usual conventions.
    pub healthy: Vec<HealthRule>,
    /// A CronJob in this namespace, from which one Job is run and must succeed.
    pub cron_job: Option<String>,
    /// Run a chart's test hooks, which must succeed.
    pub chart_tests: bool,
    /// A version that needs no verdict, or whose regression is accepted.
    pub waive: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnRegression {
    Hold,
    Rollback,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HealthRule {
    /// The kind, such as Bucket.
    pub kind: String,
    /// In CEL, and true for a healthy object, such as self.status.phase == 'Up'.
    pub expression: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct VerificationStatus {
    /// The version that the verdict is about.
    pub version: String,
    /// The digest of its bundle.
    pub digest: Option<String>,
    /// When that version became healthy.
    pub since: Option<Time>,
    /// When it passed, if it has.
    pub verified_at: Option<Time>,
    /// How many objects were healthy before the upgrade, and so were watched.
    pub watched: u64,
    /// Once it has passed: how many of those were edited or deleted, and so were no evidence.
    pub excluded: u64,
    /// Once it has passed: how many failed then, and had not been healthy before the upgrade either.
    pub already_failing: u64,
    /// How many of the watched objects have regressed.
    pub regressed: u64,
    /// The first ten of those, in the operator's own namespace and its targets.
    pub objects: Vec<RegressedObject>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegressedObject {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// What its own status says.
    pub message: String,
}

impl std::fmt::Display for RegressedObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { kind, namespace, name, message } = self;
        let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        write!(f, "{kind} {namespace}{name} ({message})")
    }
}
