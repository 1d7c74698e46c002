//! How objects are named and pointed to.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Json;

/// The kinds that Keelson knows by name.
pub mod kind {
    use super::ObjectId;

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Kind(pub &'static str, pub &'static str);

    impl Kind {
        pub fn id(self, namespace: &str, name: &str) -> ObjectId {
            ObjectId {
                api_version: self.0.into(),
                kind: self.1.into(),
                namespace: namespace.into(),
                name: name.into(),
            }
        }
    }

    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    const ADMISSION: &str = "admissionregistration.k8s.io/v1";
    const OLM: &str = "operators.coreos.com/v1alpha1";

    pub const API_SERVICE: Kind = Kind("apiregistration.k8s.io/v1", "APIService");
    pub const CATALOG_SOURCE: Kind = Kind(OLM, "CatalogSource");
    pub const CLUSTER_ROLE: Kind = Kind(RBAC, "ClusterRole");
    pub const CLUSTER_ROLE_BINDING: Kind = Kind(RBAC, "ClusterRoleBinding");
    pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
    pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    pub const CRON_JOB: Kind = Kind("batch/v1", "CronJob");
    pub const CSV: Kind = Kind(OLM, "ClusterServiceVersion");
    pub const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
    pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
    pub const ENDPOINT_SLICE: Kind = Kind("discovery.k8s.io/v1", "EndpointSlice");
    pub const EVENT: Kind = Kind("v1", "Event");
    pub const INSTALL_PLAN: Kind = Kind(OLM, "InstallPlan");
    pub const JOB: Kind = Kind("batch/v1", "Job");
    pub const MUTATING_WEBHOOK: Kind = Kind(ADMISSION, "MutatingWebhookConfiguration");
    pub const NAMESPACE: Kind = Kind("v1", "Namespace");
    pub const OLM_CONFIG: Kind = Kind("operators.coreos.com/v1", "OLMConfig");
    pub const OPERATOR: Kind = Kind("operators.coreos.com/v1", "Operator");
    pub const OPERATOR_CONDITION: Kind = Kind("operators.coreos.com/v2", "OperatorCondition");
    pub const OPERATOR_GROUP: Kind = Kind("operators.coreos.com/v1", "OperatorGroup");
    pub const PACKAGE_MANIFEST: Kind = Kind("packages.operators.coreos.com/v1", "PackageManifest");
    pub const POD: Kind = Kind("v1", "Pod");
    pub const ROLE: Kind = Kind(RBAC, "Role");
    pub const ROLE_BINDING: Kind = Kind(RBAC, "RoleBinding");
    pub const SECRET: Kind = Kind("v1", "Secret");
    pub const SERVICE: Kind = Kind("v1", "Service");
    pub const SERVICE_ACCOUNT: Kind = Kind("v1", "ServiceAccount");
    pub const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet");
    pub const SUBSCRIPTION: Kind = Kind(OLM, "Subscription");
    pub const VALIDATING_WEBHOOK: Kind = Kind(ADMISSION, "ValidatingWebhookConfiguration");
    pub const VOLUME: Kind = Kind("v1", "PersistentVolume");
    pub const VOLUME_CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");

    /// The groups with a dot in their name that the API server implements.
    const KUBERNETES_GROUPS: &[&str] = &[
        "admissionregistration.k8s.io",
        "apiextensions.k8s.io",
        "apiregistration.k8s.io",
        "authentication.k8s.io",
        "authorization.k8s.io",
        "certificates.k8s.io",
        "coordination.k8s.io",
        "discovery.k8s.io",
        "events.k8s.io",
        "flowcontrol.apiserver.k8s.io",
        "internal.apiserver.k8s.io",
        "networking.k8s.io",
        "node.k8s.io",
        "rbac.authorization.k8s.io",
        "resource.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
        "storagemigration.k8s.io",
    ];

    pub fn is_built_in(group: &str) -> bool {
        !group.contains('.') || KUBERNETES_GROUPS.contains(&group)
    }
}

/// Names an object. With an empty name it names a collection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Value) -> Self {
        Self {
            api_version: object.text("/apiVersion").into(),
            kind: object.text("/kind").into(),
            namespace: object.text("/metadata/namespace").into(),
            name: object.text("/metadata/name").into(),
        }
    }

    pub fn is(&self, kind: kind::Kind) -> bool {
        self.kind == kind.1 && self.api_version == kind.0
    }

    pub fn is_webhook(&self) -> bool {
        self.is(kind::VALIDATING_WEBHOOK) || self.is(kind::MUTATING_WEBHOOK)
    }

    /// Whether deleting the object would lose something that cannot be rendered again.
    pub fn holds_data(&self) -> bool {
        self.is(kind::CRD)
            || self.is(kind::STATEFUL_SET)
            || self.is_storage()
            || self.holds_values()
            || self.is_custom()
    }

    /// Whether it holds what was never an install's to render.
    pub fn is_storage(&self) -> bool {
        [kind::NAMESPACE, kind::VOLUME, kind::VOLUME_CLAIM].into_iter().any(|kind| self.is(kind))
    }

    /// Whether it is an operator's custom resource.
    pub fn is_custom(&self) -> bool {
        let (group, _) = self.group_and_version();
        !kind::is_built_in(group) && group != "operators.coreos.com"
    }

    /// Whether it keeps pods running.
    pub fn is_service_workload(&self) -> bool {
        [kind::DEPLOYMENT, kind::STATEFUL_SET, kind::DAEMON_SET].into_iter().any(|it| self.is(it))
    }

    /// Whether it runs once, and then ends.
    pub fn is_run(&self) -> bool {
        self.is(kind::JOB) || self.is(kind::POD)
    }

    /// Whether both name one object, perhaps through different versions of its API.
    pub fn is_same_object(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.namespace) == (&other.name, &other.kind, &other.namespace)
            && self.group_and_version().0 == other.group_and_version().0
    }

    pub fn holds_values(&self) -> bool {
        self.is(kind::SECRET) || self.is(kind::CONFIG_MAP)
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    /// Another object of the same kind.
    pub fn sibling(&self, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..self.clone() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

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

impl From<&ObjectId> for Reference {
    fn from(id: &ObjectId) -> Self {
        Self {
            api_version: Some(id.api_version.clone()),
            kind: Some(id.kind.clone()),
            namespace: Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: Some(id.name.clone()),
            uid: None,
        }
    }
}
