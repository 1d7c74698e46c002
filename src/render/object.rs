//! An object to be written, and how it is identified and marked as an operator's.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names;
use crate::api::labels;
use crate::json::Json;

/// The kinds that Keelson knows by name.
pub mod kind {
    use super::ObjectId;

    #[derive(Clone, Copy, Debug, PartialEq)]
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
    pub const CSV: Kind = Kind(OLM, "ClusterServiceVersion");
    pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
    pub const EVENT: Kind = Kind("v1", "Event");
    pub const INSTALL_PLAN: Kind = Kind(OLM, "InstallPlan");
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
    pub const SUBSCRIPTION: Kind = Kind(OLM, "Subscription");
    pub const VALIDATING_WEBHOOK: Kind = Kind(ADMISSION, "ValidatingWebhookConfiguration");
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
        [kind::CRD, kind::SECRET, kind::CONFIG_MAP].iter().any(|kind| self.is(*kind))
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

/// What an object is for, in the order of writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Crd,
    Account,
    Shipped,
    /// A role or binding made from the CSV's permissions.
    Grant,
    /// A role that gives users access to an owned API.
    Aggregated,
    Config,
    /// The OperatorCondition and the right to write it.
    Condition,
    Serving,
    /// A webhook configuration or an APIService.
    Endpoint,
    /// After the endpoints, which must trust a certificate before it is served.
    Certificate,
    Deployment,
    Copy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub id: ObjectId,
    pub part: Part,
    pub body: Value,
}

impl Object {
    /// Of the metadata in `body`, only labels and annotations are kept, and none of Keelson's.
    pub fn new(id: ObjectId, part: Part, mut body: Value) -> Self {
        let mut metadata = body.unset("/metadata").unwrap_or_default();
        for field in ["labels", "annotations"] {
            let mut kept = std::mem::take(metadata.map_mut(&format!("/{field}")));
            kept.retain(|key, _| !is_bookkeeping(key));
            if !kept.is_empty() {
                body.set(&format!("/metadata/{field}"), kept);
            }
        }
        body.unset("/status");
        body.set("/apiVersion", id.api_version.as_str());
        body.set("/kind", id.kind.as_str());
        body.set("/metadata/name", id.name.as_str());
        if !id.namespace.is_empty() {
            body.set("/metadata/namespace", id.namespace.as_str());
        }
        Self { id, part, body }
    }

    pub fn label(&mut self, key: &str, value: &str) {
        self.body.map_mut("/metadata/labels").insert(key.into(), value.into());
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.body.map_mut("/metadata/annotations").insert(key.into(), value.into());
    }

    pub fn rename(&mut self, name: &str) {
        self.id.name = name.into();
        self.body.set("/metadata/name", name);
    }
}

/// Whether a label or annotation describes how an object was written and not what it is.
pub fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("keelson.dev/")
        || key == labels::COPIED_FROM
        || key == "kubectl.kubernetes.io/last-applied-configuration"
}

/// The object that another was made for, as OLM's owner labels say it.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    kind: &'static str,
    namespace: String,
    name: String,
}

impl Owner {
    pub fn new(kind: kind::Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.1, namespace: namespace.into(), name: names::label_value(name) }
    }

    pub fn mark(&self, object: &mut Object) {
        object.label(labels::MANAGED, "true");
        // A CRD outlives its operator, so it must never look like something to clean up.
        if object.part != Part::Crd {
            object.label(labels::OWNER, &self.name);
            object.label(labels::OWNER_KIND, self.kind);
            object.label(labels::OWNER_NAMESPACE, &self.namespace);
        }
    }

    pub fn owns(&self, object_labels: &BTreeMap<String, String>) -> bool {
        let label = |key| object_labels.get(key).map(String::as_str);
        // OLM labels a Role in a target namespace as the copied CSV's.
        let namespace = label(labels::COPIED_FROM).or(label(labels::OWNER_NAMESPACE));
        label(labels::OWNER) == Some(&self.name)
            && label(labels::OWNER_KIND) == Some(self.kind)
            && namespace == Some(&self.namespace)
    }
}

impl From<&ObjectId> for crate::api::Reference {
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
