//! ClusterServiceVersion.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Embedded, Reason, Time};
use crate::content::property::Gvk;

pub type Csv = ClusterServiceVersion;

/// What the operator is made of and what it needs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operators.coreos.com", version = "v1alpha1", kind = "ClusterServiceVersion")]
#[kube(namespaced, shortname = "csv", shortname = "csvs", category = "olm", status = "CsvStatus")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "One version of an operator. An edit to it holds until the next upgrade.")]
#[serde(rename_all = "camelCase", default)]
pub struct CsvSpec {
    /// The name that consoles show.
    pub display_name: String,
    /// The operator's semantic version.
    pub version: Option<String>,
    /// The CSV that this one takes over from.
    pub replaces: Option<String>,
    /// The oldest Kubernetes that the operator runs on.
    pub min_kube_version: Option<String>,
    /// The operator's Deployments and permissions.
    pub install: Install,
    /// The kinds of OperatorGroup that the operator can work under.
    pub install_modes: Vec<InstallMode>,
    /// The CRDs that the operator owns and requires.
    #[serde(rename = "customresourcedefinitions")]
    pub crds: ApiDescriptions,
    /// The aggregated APIs that the operator serves and requires.
    #[serde(rename = "apiservicedefinitions")]
    pub api_services: ApiDescriptions,
    /// Admission and conversion webhooks. Keelson issues their certificates.
    #[serde(rename = "webhookdefinitions")]
    pub webhooks: Vec<Webhook>,
    /// Built-in APIs that must be served, each as group, version and kind.
    #[serde(rename = "nativeAPIs")]
    pub native_apis: Vec<ApiDescription>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Install {
    /// Always deployment.
    pub strategy: String,
    /// The Deployments and permissions.
    pub spec: InstallSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallSpec {
    /// The Deployments to run.
    pub deployments: Vec<NamedDeployment>,
    /// What the operator needs in its own namespace and in those it watches. Only an approved
    /// InstallPlan grants it.
    pub permissions: Vec<Permission>,
    /// What the operator needs across the cluster. Only an approved InstallPlan grants it.
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamedDeployment {
    /// The Deployment's name.
    pub name: String,
    /// The Deployment's labels.
    pub label: BTreeMap<String, String>,
    /// The Deployment's spec.
    #[schemars(with = "Embedded")]
    pub spec: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Permission {
    /// The account that needs the rules.
    pub service_account_name: String,
    /// Rules, as in a Role.
    #[schemars(with = "Vec<Embedded>")]
    pub rules: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InstallMode {
    /// OwnNamespace, SingleNamespace, MultiNamespace or AllNamespaces.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether the operator can work that way.
    pub supported: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApiDescriptions {
    /// APIs that this operator implements. Nobody else may own them for the same namespaces.
    pub owned: Vec<ApiDescription>,
    /// APIs that must be served before this operator starts.
    pub required: Vec<ApiDescription>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiDescription {
    /// A CRD's full name, or an aggregated API's plural.
    pub name: String,
    /// The API group. A CRD's is part of its name.
    pub group: Option<String>,
    /// The API version.
    pub version: String,
    /// The kind of object.
    pub kind: String,
    /// The Deployment that serves an aggregated API.
    pub deployment_name: Option<String>,
    /// The port that it is served on. The default is 443.
    pub container_port: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Webhook {
    /// ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook.
    #[serde(rename = "type")]
    pub kind: String,
    /// The webhook's name, and the start of its configuration's.
    pub generate_name: String,
    /// The Deployment that serves it.
    pub deployment_name: String,
    /// The port of the Service. The default is 443.
    pub container_port: Option<i32>,
    /// The URL path that it is served at.
    pub webhook_path: Option<String>,
    /// The CRDs that a conversion webhook converts.
    #[serde(rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
    /// The versions of the review object that it understands.
    pub admission_review_versions: Vec<String>,
    /// `targetPort`, and the fields that pass straight into a webhook configuration.
    #[serde(flatten)]
    #[schemars(skip)]
    pub rest: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum CsvPhase {
    Pending,
    InstallReady,
    Installing,
    Succeeded,
    Replacing,
    Deleting,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

/// Whether the operator runs, and why not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CsvStatus {
    /// Pending, Installing, Succeeded, Replacing or Failed. Failed is not final.
    #[schemars(with = "String")]
    pub phase: CsvPhase,
    /// The cause of the phase in one word.
    pub reason: Option<String>,
    /// The cause of the phase in a sentence.
    pub message: Option<String>,
    /// When this status last changed.
    pub last_update_time: Option<Time>,
    /// When the phase last changed.
    pub last_transition_time: Option<Time>,
    /// The last 20 changes of phase or reason, oldest first.
    pub conditions: Vec<CsvTransition>,
    /// Each thing that the operator needs, and whether it is there.
    pub requirement_status: Vec<RequirementStatus>,
    /// When the serving certificates were issued.
    pub certs_last_updated: Option<Time>,
    /// When they will be renewed.
    pub certs_rotate_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CsvTransition {
    #[schemars(with = "String")]
    pub phase: CsvPhase,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_update_time: Option<Time>,
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequirementStatus {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    /// Present, NotPresent, PresentNotSatisfied or PresentNotAvailable.
    pub status: String,
    pub message: String,
}

impl ApiDescription {
    /// The resource's plural and its group.
    pub fn resource(&self) -> (&str, &str) {
        let (plural, group) = self.name.split_once('.').unwrap_or((&self.name, ""));
        (plural, self.group.as_deref().unwrap_or(group))
    }

    pub fn gvk(&self) -> Gvk {
        Gvk {
            group: self.resource().1.into(),
            kind: self.kind.clone(),
            version: self.version.clone(),
        }
    }

    /// The name of the APIService that serves an aggregated API.
    pub fn api_service(&self) -> String {
        format!("{}.{}", self.version, self.resource().1)
    }
}

impl CsvSpec {
    pub fn owned_apis(&self) -> impl Iterator<Item = &ApiDescription> {
        self.crds.owned.iter().chain(&self.api_services.owned)
    }

    pub fn supports(&self, mode: &str) -> bool {
        self.install_modes.iter().any(|m| m.supported && m.kind == mode)
    }
}

impl Webhook {
    pub fn converts(&self) -> bool {
        self.kind == "ConversionWebhook"
    }
}

impl Csv {
    /// The reason that its status gives.
    pub fn reason(&self) -> Option<Reason> {
        Reason::parse(self.status.as_ref()?.reason.as_deref()?)
    }

    /// Whether it has been refused its APIs, and so provides none.
    pub fn is_shut_out(&self) -> bool {
        let refusals = [
            Reason::OwnerConflict,
            Reason::InterOperatorGroupOwnerConflict,
            Reason::CannotModifyStaticOperatorGroupProvidedAPIs,
            Reason::UnsupportedOperatorGroup,
            Reason::NoTargetNamespaces,
        ];
        self.phase() != CsvPhase::Succeeded
            && self.reason().is_some_and(|it| refusals.contains(&it))
    }

    /// Whether it is shut out whatever other operators there are.
    pub fn is_unfit(&self) -> bool {
        let causes = [Reason::UnsupportedOperatorGroup, Reason::NoTargetNamespaces];
        self.is_shut_out() && self.reason().is_some_and(|it| causes.contains(&it))
    }

    pub fn phase(&self) -> CsvPhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }
}
