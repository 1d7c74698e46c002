//! Subscription.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Condition, Config, Embedded, Hazard, Reference, Time, VerificationStatus, VerifyPolicy,
    WaitsFor,
};

/// Which operator to run and how to upgrade it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "Subscription")]
#[kube(namespaced, shortname = "sub", shortname = "subs", category = "olm")]
#[kube(status = "SubscriptionStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "Installs one package from a catalog and keeps it up to date.")]
#[serde(rename_all = "camelCase", default)]
pub struct SubscriptionSpec {
    /// The package to install.
    #[serde(rename = "name")]
    pub package: String,
    /// The CatalogSource that has the package.
    pub source: String,
    /// The CatalogSource's namespace: this one, or olm.
    pub source_namespace: String,
    /// The channel to follow. The default is the package's own.
    pub channel: Option<String>,
    /// The CSV to install first. It has no effect once something is installed.
    #[serde(rename = "startingCSV")]
    pub starting_csv: Option<String>,
    /// Manual makes every plan wait for approval. The default is Automatic.
    pub install_plan_approval: Option<String>,
    /// For a chart, the name of its release. The default is the Subscription's name.
    pub release_name: Option<String>,
    /// Changes to the operator's Deployments and ServiceAccounts, and a chart's values.
    pub config: Option<Config>,
    /// An exact version or a range, such as 1.2.3, 1.x or ^1.2.0. Naming a kept earlier version
    /// rolls back to it.
    pub version: Option<String>,
    /// When and how upgrades happen.
    pub upgrade: Option<UpgradePolicy>,
    /// Required packages that are supplied by other means and must not be installed.
    pub provided: Vec<String>,
    /// Leave the operator alone: no upgrades and no repairs.
    pub suspend: bool,
    /// What deleting this Subscription does. Orphan, the default, leaves the operator running.
    /// Uninstall removes it and keeps its CRDs and their data. Purge removes those too, after a
    /// confirmation if there is any data. LetGo leaves a chart's objects in place for Helm.
    pub deletion_policy: Option<DeletionPolicy>,
    /// A ConfigMap in this namespace whose key config is merged beneath this Subscription's own.
    pub preset: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Orphan,
    Uninstall,
    Purge,
    LetGo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpgradePolicy {
    /// Approves every hop up to a version, so that approval can live in Git.
    pub approve: Option<ApprovedVersion>,
    /// Approves upgrades up to this size that gain no permission and have no hazard. On 0.x, a
    /// minor step counts as major.
    pub auto_approve: Option<StepSize>,
    /// EachVersion, the default, takes every hop. Direct jumps to the end of the path.
    pub path: Option<UpgradePath>,
    /// How long a version must have run before the next hop starts, such as 24h.
    pub soak: Option<String>,
    /// Upgrades start only inside one of these. With none, they start at any time.
    pub windows: Vec<Window>,
    /// What to do with an upgrade that is not healthy in time. The default is Rollback.
    pub on_failure: Option<OnFailure>,
    /// How long a new version has to become healthy. The default is 10m.
    pub timeout: Option<String>,
    /// Any new value tries failed versions again.
    pub retry: Option<String>,
    /// Lets spec.version name an older version that is not among the kept ones.
    pub allow_downgrade: bool,
    /// The ids of hazards that shall not hold a plan.
    pub accept_hazards: Vec<String>,
    /// How a new version is judged by what becomes of its custom resources.
    pub verify: Option<VerifyPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApprovedVersion {
    /// The highest approved version.
    pub version: String,
    /// If given, the digest that this version's bundle must have.
    pub digest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StepSize {
    Patch,
    Minor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradePath {
    EachVersion,
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Rollback,
    Stay,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Window {
    /// The days on which the window opens, such as Sat or Sunday. The default is every day.
    pub days: Vec<String>,
    /// The local time at which it opens, as HH:MM.
    pub start: String,
    /// How long it stays open, such as 4h.
    pub duration: String,
    /// An IANA time zone, such as Europe/Berlin. The default is UTC.
    pub time_zone: Option<String>,
}

/// What runs, what is on offer and what stands in the way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SubscriptionStatus {
    /// The generation of the spec that this status speaks of.
    pub observed_generation: Option<i64>,
    /// UpgradePending until currentCSV exists, then AtLatestKnown. UpgradeAvailable if newer
    /// versions exist but no upgrade leads to them, and UpgradeFailed if none can be looked for.
    pub state: Option<String>,
    /// Not set by Keelson.
    pub reason: Option<String>,
    /// The CSV that was last chosen.
    #[serde(rename = "currentCSV")]
    pub current_csv: Option<String>,
    /// The CSV that is installed.
    #[serde(rename = "installedCSV")]
    pub installed_csv: Option<String>,
    /// The version that last became healthy.
    pub installed_version: Option<String>,
    /// The version at the head of the channel, if that is not the installed one.
    pub available_version: Option<String>,
    /// Earlier versions that are kept in the cluster for a rollback, newest first.
    pub kept_versions: Vec<String>,
    /// The config before the last change, or the one in force while a new one is held. `keelson
    /// rollback --config` puts it back.
    #[schemars(with = "Option<Embedded>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_config: Option<serde_json::Value>,
    /// The hazards that hold a change of config, which has no plan.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub config_hazards: Vec<Hazard>,
    /// The latest InstallPlan.
    pub install_plan_ref: Option<Reference>,
    /// The same plan, in an older form.
    pub installplan: Option<LegacyPlanReference>,
    /// The latest plan's spec.generation.
    pub install_plan_generation: Option<i64>,
    /// The health of the catalog that this Subscription names.
    pub catalog_health: Vec<CatalogHealth>,
    /// Ready says whether the operator runs as the spec demands. The others give detail.
    pub conditions: Vec<Condition>,
    /// What it takes for Ready to become true: Nothing, Work (under way), Object (missing),
    /// Decision (a person's, the operator's or the clock's), or Remedy (for a fault).
    #[schemars(with = "Option<String>")]
    pub waits_for: Option<WaitsFor>,
    /// The latest installs, upgrades, failures and rollbacks, oldest first.
    pub history: Vec<HistoryEntry>,
    /// What the condition Verified rests on.
    pub verification: Option<VerificationStatus>,
    /// Present while a purge waits for its confirmation.
    pub purge: Option<PendingPurge>,
    /// When this status last changed.
    pub last_updated: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PendingPurge {
    /// How many custom resources it would delete.
    pub resources: u64,
    /// The value of the annotation keelson.dev/confirm-purge that confirms it.
    pub token: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LegacyPlanReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uuid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CatalogHealth {
    pub catalog_source_ref: Reference,
    pub healthy: bool,
    pub last_updated: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// When it happened.
    pub time: Time,
    /// Installed, Upgraded, RolledBack, Failed, Untried, Rejected, Superseded, Adopted,
    /// Reconfigured, Verified, Regressed or Waived.
    #[schemars(with = "String")]
    pub event: Outcome,
    /// The version that it happened to.
    pub version: String,
    /// The digest of that version's bundle.
    pub digest: Option<String>,
    /// The InstallPlan that brought it about.
    pub plan: Option<String>,
    /// The user or the policy that approved the plan, or unattributed.
    pub approved_by: Option<String>,
    /// When the plan's approval was seen.
    pub approved_at: Option<Time>,
    /// The user, or else the program, that had last changed the spec or set the pin.
    pub changed_by: Option<String>,
    /// Set if the version passed its verification with this event: how many objects were evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified_objects: Option<u64>,
    /// Detail, such as why it failed.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Installed,
    Upgraded,
    RolledBack,
    Failed,
    Superseded,
    Adopted,
    Reconfigured,
    Rejected,
    Untried,
    Verified,
    Regressed,
    Waived,
}

impl SubscriptionSpec {
    /// Whoever writes `manual` does not want unattended upgrades, so the case is ignored.
    pub fn is_manual(&self) -> bool {
        let approval = self.install_plan_approval.as_deref().unwrap_or_default();
        approval.trim().eq_ignore_ascii_case("Manual")
    }
}

impl Subscription {
    /// The name of the InstallPlan that the status points to.
    pub fn latest_plan(&self) -> Option<&str> {
        self.status.as_ref()?.install_plan_ref.as_ref()?.name.as_deref()
    }
}
