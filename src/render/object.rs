//! An object to be written, and how it is marked as an operator's.

use serde_json::Value;

use super::names;
use crate::api::{LabelSet, ObjectId, kind, labels};
use crate::concealed::Concealed;
use crate::json::Json;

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
    /// For a chart, also a StatefulSet, DaemonSet or Job.
    Deployment,
    /// What a chart makes before or after a move, and nothing keeps in repair.
    Hook,
    Copy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub id: ObjectId,
    pub part: Part,
    pub body: Value,
    /// What nothing that is said of this object may quote.
    pub concealed: Concealed,
    /// Only then does Helm's resource policy count. Bundles that were made from charts have it too.
    pub is_of_chart: bool,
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
        Self { id, part, body, concealed: Concealed::default(), is_of_chart: false }
    }

    /// Whether it is a CRD in the passing form in which some fields take no new values.
    pub fn is_closing(&self) -> bool {
        self.part == Part::Crd && self.body["metadata"]["labels"][labels::CLOSING].is_string()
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

    pub fn owns(&self, object_labels: &impl LabelSet) -> bool {
        let label = |key| object_labels.value(key);
        // OLM labels a Role in a target namespace as the copied CSV's.
        let namespace = label(labels::COPIED_FROM).or(label(labels::OWNER_NAMESPACE));
        label(labels::OWNER) == Some(&self.name)
            && label(labels::OWNER_KIND) == Some(self.kind)
            && namespace == Some(&self.namespace)
    }
}
