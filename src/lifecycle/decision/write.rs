//! Every change that Keelson can make to a cluster.

use std::sync::Arc;

use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{ObjectId, OwnResource, Parsed, Problem, Reference, labels};
use crate::digest;
use crate::json::{Json, compact};
use crate::lifecycle::fields::Predecessor;
use crate::lifecycle::{CatalogState, Notice, Packed, Record, fingerprint};
use crate::render::{Object, Owner, Part};

/// What is wanted. Only the guard can make of it a permit, which is what gets carried out.
pub struct Write {
    pub id: ObjectId,
    pub operation: Operation,
    /// Neighbours of one stage may be written at once. Without one, it is written alone.
    pub stage: Option<Part>,
    /// Given once it has succeeded.
    pub notices: Vec<Notice>,
}

pub enum Operation {
    Apply {
        marked: Marked,
        is_repair: bool,
        /// The API server would take it, but not end where a new object would.
        anew: bool,
    },
    Create(Value),
    Patch(Value),
    /// Replaces the whole status.
    Status {
        uid: String,
        status: Value,
        /// If given, it fails unless the object has this resource version.
        version: Option<String>,
    },
    Delete {
        uid: Option<String>,
    },
    /// Makes the fields that another tool owns Keelson's. Until then, applying could not remove them.
    TakeOver(Predecessor),
    /// Makes the fields that nobody owns Keelson's, so that the next apply has them defaulted anew.
    ClaimDefaults,
    /// A record, in place of the one with this resource version.
    Save {
        record: Box<Record>,
        replacing: Option<String>,
    },
    /// Writes over what is there, which may be damaged.
    Store {
        packed: Packed,
        is_missing: bool,
    },
    /// Rewrites a page of a CRD's objects in its storage version. After the last, it says that no
    /// other is stored.
    Migrate {
        crd: Arc<Value>,
        /// The versions that are to stay. No object's managed fields may go on naming another.
        keeping: Vec<String>,
        /// None for the first.
        page: Option<String>,
    },
    /// Deletes the objects of a collection that were created up to this second.
    Purge {
        created_until: i64,
    },
    /// Offers a catalog to the other tasks. Nothing is sent to the cluster.
    Serve(Option<CatalogState>),
}

impl Operation {
    pub fn on(self, id: ObjectId) -> Write {
        Write { id, operation: self, stage: None, notices: Vec::new() }
    }

    /// Tells two operations of one kind on one object apart.
    pub fn gist(&self) -> u64 {
        match self {
            Self::Apply { marked, .. } => fingerprint(&marked.digest),
            Self::Create(body) | Self::Patch(body) => fingerprint(body),
            Self::Status { uid, status, .. } => fingerprint((uid, status)),
            Self::Delete { uid } => fingerprint(uid),
            Self::Store { is_missing, .. } => fingerprint(is_missing),
            Self::Migrate { crd, page, .. } => fingerprint((crd.at("/metadata/generation"), page)),
            Self::Purge { created_until } => fingerprint(created_until),
            Self::TakeOver(_) | Self::ClaimDefaults | Self::Save { .. } | Self::Serve(_) => 0,
        }
    }

    /// Whether nothing is amiss if the object turns out to be gone.
    pub fn is_moot_if_gone(&self) -> bool {
        matches!(
            self,
            Self::Patch(_) | Self::Status { .. } | Self::TakeOver(_) | Self::ClaimDefaults
        )
    }
}

impl Write {
    /// Applies `object` as it is, with no digest by which to find drift.
    pub fn apply(object: Object) -> Self {
        let (id, object) = (object.id.clone(), Arc::new(object));
        let marked = Marked { object, marks: Marks::default(), digest: None };
        Operation::Apply { marked, is_repair: false, anew: false }.on(id)
    }

    pub fn create(object: Object) -> Self {
        Operation::Create(object.body).on(object.id)
    }

    pub fn delete<K: OwnResource>(object: &Parsed<K>) -> Self {
        Operation::Delete { uid: object.uid() }.on(object.id())
    }

    pub fn status<K: OwnResource>(object: &Parsed<K>, status: &impl Serialize) -> Self {
        let uid = object.uid().unwrap_or_default();
        Operation::Status { uid, status: compact(json!(status)), version: None }.on(object.id())
    }

    pub fn store(packed: &Packed, is_missing: bool) -> Self {
        let id = Packed::part_id(&packed.digest, 0);
        Operation::Store { packed: packed.clone(), is_missing }.on(id)
    }

    /// Adds or removes a finalizer, unless that is so already.
    pub fn finalizer<K: OwnResource>(object: &Parsed<K>, name: &str, on: bool) -> Option<Self> {
        if object.finalizers().iter().any(|finalizer| finalizer == name) == on {
            return None;
        }
        let others = object.finalizers().iter().map(String::as_str).filter(|it| *it != name);
        let finalizers = Vec::from_iter(others.chain(on.then_some(name)));
        Some(Self::patch_as_seen(object, json!({"metadata": {"finalizers": finalizers}})))
    }

    /// A patch to what users write too. It fails if they have changed the object since.
    pub fn patch_as_seen<K: OwnResource>(object: &Parsed<K>, mut patch: Value) -> Self {
        patch.set("/metadata/resourceVersion", object.resource_version());
        Operation::Patch(patch).on(object.id())
    }

    pub fn in_stage(self, stage: Part) -> Self {
        Self { stage: Some(stage), ..self }
    }

    pub fn announcing(mut self, about: Reference, news: impl IntoIterator<Item = Problem>) -> Self {
        self.notices.extend(news.into_iter().map(|news| Notice::Event(about.clone(), news)));
        self
    }
}

/// What says whose a rendered object is.
#[derive(Clone, Default, PartialEq)]
pub struct Marks {
    pub owner: Option<Owner>,
    /// These have empty values.
    pub labels: Vec<String>,
    pub annotations: Vec<(String, String)>,
    pub references: Vec<Value>,
}

impl Marks {
    pub fn put_on(&self, object: &Object) -> Object {
        let mut object = object.clone();
        self.owner.iter().for_each(|owner| owner.mark(&mut object));
        self.labels.iter().for_each(|label| object.label(label, ""));
        self.annotations.iter().for_each(|(key, value)| object.annotate(key, value));
        if !self.references.is_empty() {
            object.body.set("/metadata/ownerReferences", self.references.clone());
        }
        object
    }

    pub fn digest_with(&self, object: &Object) -> String {
        digest::short(serde_json::to_vec(&self.put_on(object).body).unwrap_or_default())
    }
}

/// The two stay apart until they are sent, so that a large CRD is in memory only once.
#[derive(Clone)]
pub struct Marked {
    pub object: Arc<Object>,
    pub marks: Marks,
    /// For the label [`labels::APPLIED`].
    pub digest: Option<String>,
}

impl Marked {
    pub fn body(&self) -> Value {
        let mut object = self.marks.put_on(&self.object);
        self.digest.iter().for_each(|digest| object.label(labels::APPLIED, digest));
        object.body
    }
}

/// Neither controlling nor blocking, as OLM's are.
pub fn owner_reference<K: OwnResource>(owner: &Parsed<K>) -> Value {
    json!({
        "apiVersion": K::api_version(&()),
        "kind": K::kind(&()),
        "name": owner.name(),
        "uid": owner.meta().uid,
        "controller": false,
        "blockOwnerDeletion": false,
    })
}
