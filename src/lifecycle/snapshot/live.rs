//! What is remembered of an object that Keelson applies: its marks, who owns which fields, and for
//! a few kinds its health. Never its content, so a large CRD costs no more than a small one.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde_json::Value;

use super::summary::{condition, holds};
use crate::api::{LabelSet, ObjectId, PackedLabels, kind, labels};
use crate::content::property::Gvk;
use crate::json::Json;
use crate::lifecycle::fields::{FIELD_MANAGER, OLM_MANAGERS};
use crate::lifecycle::{Summary, WorkloadState, fingerprint};

#[derive(Debug, PartialEq)]
pub struct Live {
    pub id: Arc<ObjectId>,
    pub uid: String,
    pub generation: Option<i64>,
    pub labels: PackedLabels,
    /// The [`labels::SOURCE`] annotation.
    pub source: Option<String>,
    pub deleting: bool,
    /// See [`owned_fields`].
    pub fields: Option<Box<str>>,
    /// See [`ownership`].
    pub fields_fingerprint: u64,
    /// Whether OLM still owns some fields.
    pub written_by_olm: bool,
    pub is_in_a_helm_release: bool,
    /// Whether it has Helm's policy `keep`.
    pub is_kept: bool,
    /// Whether someone has set its replicas through `scale`.
    pub is_scaled: bool,
    /// The other manager that most recently set a field.
    pub other_writer: Option<String>,
    pub detail: Detail,
}

#[derive(Debug, PartialEq)]
pub enum Detail {
    None,
    Workload(Box<WorkloadState>),
    Crd(Box<CrdState>),
    ApiService {
        available: bool,
    },
    /// A Secret that others write to. Only its resource version shows that one of them has done so again.
    Edited {
        version: u64,
    },
}

#[derive(Debug, PartialEq)]
pub struct CrdState {
    pub group: String,
    pub kind: String,
    pub is_namespaced: bool,
    pub served: Vec<String>,
    /// The served version that needs the least conversion.
    pub cheapest: Option<String>,
    pub unserved: Vec<String>,
    /// The versions that objects may be stored in.
    pub stored: Vec<String>,
    /// Why it is not served yet.
    pub pending: Option<String>,
}

impl CrdState {
    fn of(Summary { metadata, spec, status }: &Summary) -> Self {
        // A CRD that is served stays so if a new short name is refused, even for being its own singular.
        let is_harmless = |refusal: &Value| {
            refusal["reason"] == "ShortNamesConflict" && holds(status, "Established")
        };
        let refusal = condition(status, "NamesAccepted").filter(|it| it["status"] == "False");
        let pending = match refusal.filter(|it| !is_harmless(it)) {
            _ if metadata.deletion_timestamp.is_some() => Some("it is being deleted".into()),
            Some(refused) => Some(refused.text("/message").into()),
            None => (!holds(status, "Established")).then(|| "it is not established".into()),
        };
        let versions = |served: bool| {
            let matching = spec.versions.iter().filter(|version| version.served == served);
            matching.map(|version| version.name.clone()).collect()
        };
        let cheapest = spec.versions.iter().filter(|it| it.served).max_by_key(|it| it.storage);
        Self {
            group: spec.group.text("").into(),
            kind: spec.names.text("/kind").into(),
            is_namespaced: spec.scope == "Namespaced",
            served: versions(true),
            cheapest: cheapest.map(|version| version.name.clone()),
            unserved: versions(false),
            stored: status.items("/storedVersions").iter().map(|it| it.text("").into()).collect(),
            pending,
        }
    }

    pub fn lists(&self, version: &str) -> bool {
        self.served.iter().chain(&self.unserved).any(|listed| listed == version)
    }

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
    pub(super) fn of(collection: &ObjectId, summary: Summary) -> Self {
        let mut detail = match collection {
            id if id.is_service_workload() || id.is_run() => {
                Detail::Workload(WorkloadState::of(id, &summary).into())
            }
            id if id.is(kind::CRD) => Detail::Crd(CrdState::of(&summary).into()),
            id if id.is(kind::API_SERVICE) => {
                Detail::ApiService { available: holds(&summary.status, "Available") }
            }
            _ => Detail::None,
        };
        let meta = summary.metadata;
        let (fields, fields_fingerprint) = (owned_fields(&meta), ownership(&meta));
        let is_in_a_helm_release =
            meta.annotations.iter().any(|it| it.contains_key(labels::HELM_RELEASE));
        let mut policy =
            meta.annotations.iter().filter_map(|it| it.get(labels::HELM_RESOURCE_POLICY));
        let is_kept = policy.any(|policy| labels::is_keep_policy(policy));
        let mut entries = meta.managed_fields.unwrap_or_default();
        entries.retain(|entry| entry.subresource.as_deref() != Some("status"));
        let is_scaled = entries.iter().any(|entry| entry.subresource.as_deref() == Some("scale"));
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        let mut others = Vec::from_iter(entries.into_iter().filter_map(|entry| entry.manager));
        // The second notes each rollout's number, and so would always seem to be the last writer.
        others.retain(|manager| manager != FIELD_MANAGER && manager != "kube-controller-manager");
        if collection.is(kind::SECRET) && !others.is_empty() {
            detail = Detail::Edited { version: fingerprint(&meta.resource_version) };
        }
        let (namespace, name) = (meta.namespace.unwrap_or_default(), meta.name.unwrap_or_default());
        Self {
            id: Arc::new(collection.sibling(&namespace, &name)),
            uid: meta.uid.unwrap_or_default(),
            generation: meta.generation,
            labels: PackedLabels::of(&meta.labels.unwrap_or_default()),
            source: meta.annotations.and_then(|mut all| all.remove(labels::SOURCE)),
            deleting: meta.deletion_timestamp.is_some(),
            fields_fingerprint,
            is_in_a_helm_release,
            is_kept,
            is_scaled,
            fields,
            written_by_olm: others.iter().any(|manager| OLM_MANAGERS.contains(&manager.as_str())),
            other_writer: others.pop(),
            detail,
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.value(key)
    }

    /// Whether Keelson or OLM installed it.
    pub fn is_managed(&self) -> bool {
        self.label(labels::MANAGED) == Some("true")
    }

    /// Whether the API server has Keelson or OLM down as a writer. A copy has only the labels.
    pub fn is_written_by_an_installer(&self) -> bool {
        self.fields.is_some() || self.written_by_olm
    }

    /// Whether it was made as a chart's hook.
    pub fn is_hook(&self) -> bool {
        self.label(labels::HOOK_RUN).is_some()
    }

    pub fn is_borrowed(&self) -> bool {
        self.source.as_deref() == Some(labels::BORROWED)
    }

    /// The namespace of the OperatorGroup that this role was made for, if it was.
    pub fn group_namespace(&self) -> Option<&str> {
        let is_groups = self.label(labels::OWNER_KIND) == Some(kind::OPERATOR_GROUP.1);
        self.label(labels::OWNER_NAMESPACE).filter(|_| is_groups && self.id.is(kind::CLUSTER_ROLE))
    }

    /// Whether it is a copy of a CSV. OLM gives those no owner labels.
    pub fn is_copy_of(&self, namespace: &str, csv: &str) -> bool {
        self.id.name == csv && self.label(labels::COPIED_FROM) == Some(namespace)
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

    pub fn as_workload(&self) -> Option<&WorkloadState> {
        match &self.detail {
            Detail::Workload(state) => Some(state),
            _ => None,
        }
    }
}

/// A fingerprint of who owns which field, the status aside.
pub fn ownership(metadata: &ObjectMeta) -> u64 {
    let entries = metadata.managed_fields.iter().flatten();
    let entries = entries.filter(|entry| entry.subresource.as_deref() != Some("status"));
    // Their order is by time, which says nothing.
    entries
        .fold(0, |sum, it| sum ^ fingerprint((&it.manager, it.fields_v1.as_ref().map(|it| &it.0))))
}

/// The fields that Keelson applied and still owns, as JSON.
fn owned_fields(metadata: &ObjectMeta) -> Option<Box<str>> {
    let applied = metadata.managed_fields.iter().flatten().find(|entry| {
        entry.manager.as_deref() == Some(FIELD_MANAGER)
            && entry.operation.as_deref() == Some("Apply")
            && entry.subresource.as_deref() != Some("status")
    })?;
    serde_json::to_string(&applied.fields_v1.as_ref()?.0).ok().map(Into::into)
}
