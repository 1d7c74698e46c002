//! What is remembered of an object that Keelson applies: its marks, who owns which fields, and for
//! a few kinds its health. Never its content, so a large CRD costs no more than a small one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::api::FIELD_MANAGER;
use crate::api::labels;
use crate::content::property::Gvk;
use crate::json::Json;

/// The field managers of OLM v0.
pub const OLM_MANAGERS: [&str; 3] = ["olm", "catalog", "olm.install"];

/// The few parts of any object that are read. All else is skipped while parsing.
#[derive(Clone, Debug, Deserialize)]
pub struct Seen<const METADATA_ONLY: bool> {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Value,
    selector: Value,
    group: Value,
    names: Value,
    versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct CrdVersion {
    name: String,
    served: bool,
}

impl<const METADATA_ONLY: bool> Resource for Seen<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn metadata_api() -> bool {
        METADATA_ONLY
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Debug, PartialEq)]
pub struct Live {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    /// The [`labels::SOURCE`] annotation.
    pub source: Option<String>,
    pub deleting: bool,
    /// The fields that Keelson applied and still owns, as JSON.
    pub(super) fields: Option<Box<str>>,
    /// Whether OLM still owns some fields.
    pub written_by_olm: bool,
    /// The other manager that most recently set a field.
    pub other_writer: Option<String>,
    pub detail: Detail,
}

#[derive(Debug, PartialEq)]
pub enum Detail {
    None,
    Deployment(Rollout),
    Crd(CrdState),
    ApiService { available: bool },
}

#[derive(Debug, PartialEq)]
pub struct Rollout {
    /// What is still awaited, if the latest spec is not yet fully available.
    pub pending: Option<String>,
    pub selector: Value,
}

#[derive(Debug, PartialEq)]
pub struct CrdState {
    pub group: String,
    pub kind: String,
    pub served: Vec<String>,
    pub unserved: Vec<String>,
    /// Why it is not served yet.
    pub pending: Option<String>,
}

impl CrdState {
    pub fn apis(&self) -> impl Iterator<Item = Gvk> {
        let served = self.served.iter().filter(|_| self.pending.is_none());
        served.map(|version| Gvk {
            group: self.group.clone(),
            kind: self.kind.clone(),
            version: version.clone(),
        })
    }
}

impl Live {
    pub(super) fn plain<const M: bool>(seen: Seen<M>) -> Self {
        let meta = seen.metadata;
        let mut entries = meta.managed_fields.unwrap_or_default();
        entries.retain(|entry| entry.subresource.as_deref() != Some("status"));
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        let (ours, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
        let applied = ours.into_iter().find(|entry| entry.operation.as_deref() == Some("Apply"));
        let mut others: Vec<String> =
            others.into_iter().filter_map(|entry| entry.manager).collect();
        // It notes each rollout's number, and so would always seem to be the last writer.
        others.retain(|manager| manager != "kube-controller-manager");
        Self {
            namespace: meta.namespace.unwrap_or_default(),
            name: meta.name.unwrap_or_default(),
            uid: meta.uid.unwrap_or_default(),
            labels: meta.labels.unwrap_or_default(),
            source: meta.annotations.and_then(|mut all| all.remove(labels::SOURCE)),
            deleting: meta.deletion_timestamp.is_some(),
            fields: applied.and_then(|entry| entry.fields_v1).map(|set| set.0.to_string().into()),
            written_by_olm: others.iter().any(|manager| OLM_MANAGERS.contains(&manager.as_str())),
            other_writer: others.pop(),
            detail: Detail::None,
        }
    }

    pub(super) fn deployment(seen: Seen<false>) -> Self {
        let count = |field: &str| seen.status[field].as_i64().unwrap_or_default();
        let wanted = seen.spec.replicas.as_i64().unwrap_or(1);
        let failure = condition(&seen.status, "ReplicaFailure").filter(|c| c["status"] == "True");
        let is_seen = count("observedGeneration") >= seen.metadata.generation.unwrap_or(0);
        let updated = count("updatedReplicas");
        let is_rolled_out = is_seen && updated >= wanted && count("replicas") <= updated;
        // With no unavailability to spare, Kubernetes calls a lone unready pod available.
        let is_serving =
            holds(&seen.status, "Available") && count("availableReplicas") >= wanted.min(1);
        // One wording for every stage of a rollout, since each change is three writes of status.
        let pending = match failure.filter(|_| is_seen) {
            Some(failure) => Some(failure.text("/message").into()),
            None if is_rolled_out && is_serving => None,
            None => Some("too few of its pods are up to date and ready".into()),
        };
        let rollout = Rollout { pending, selector: seen.spec.selector.clone() };
        Self { detail: Detail::Deployment(rollout), ..Self::plain(seen) }
    }

    pub(super) fn crd(seen: Seen<false>) -> Self {
        let names = condition(&seen.status, "NamesAccepted").filter(|c| c["status"] == "False");
        let pending = match names {
            _ if seen.metadata.deletion_timestamp.is_some() => Some("it is being deleted".into()),
            Some(refused) => Some(refused.text("/message").into()),
            None => (!holds(&seen.status, "Established")).then(|| "it is not established".into()),
        };
        let versions = |served: bool| {
            let matching = seen.spec.versions.iter().filter(|version| version.served == served);
            matching.map(|version| version.name.clone()).collect()
        };
        let state = CrdState {
            group: seen.spec.group.text("").into(),
            kind: seen.spec.names.text("/kind").into(),
            served: versions(true),
            unserved: versions(false),
            pending,
        };
        Self { detail: Detail::Crd(state), ..Self::plain(seen) }
    }

    pub(super) fn api_service(seen: Seen<false>) -> Self {
        let available = holds(&seen.status, "Available");
        Self { detail: Detail::ApiService { available }, ..Self::plain(seen) }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Whether Keelson or OLM installed it.
    pub fn is_managed(&self) -> bool {
        self.label(labels::MANAGED) == Some("true")
    }

    pub fn is_borrowed(&self) -> bool {
        self.source.as_deref() == Some(labels::BORROWED)
    }

    /// Whether it is a ClusterRole that Kubernetes fills from others.
    pub fn gathers_roles(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.contains(r#""f:aggregationRule""#))
    }

    pub fn as_crd(&self) -> Option<&CrdState> {
        match &self.detail {
            Detail::Crd(state) => Some(state),
            _ => None,
        }
    }

    pub fn as_rollout(&self) -> Option<&Rollout> {
        match &self.detail {
            Detail::Deployment(rollout) => Some(rollout),
            _ => None,
        }
    }
}

fn condition<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    status.items("/conditions").iter().find(|condition| condition["type"] == kind)
}

fn holds(status: &Value, kind: &str) -> bool {
    condition(status, kind).is_some_and(|condition| condition["status"] == "True")
}
