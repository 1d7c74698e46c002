//! Lays manifests over the picture of a cluster, as if they had been applied.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::{ObjectId, OwnResource, Parsed, Result, kind};
use crate::cluster::Store;
use crate::controller::Context;
use crate::json::Json;
use crate::render::{Object, Part};

pub fn lay(context: &mut Context, manifests: Vec<Value>) {
    let (watched, mut others) = (&context.watched, Vec::new());
    for manifest in manifests {
        match ObjectId::of(&manifest) {
            id if id.is(kind::SUBSCRIPTION) => replace(&watched.subscriptions, &id, manifest),
            id if id.is(kind::CATALOG_SOURCE) => replace(&watched.catalogs, &id, manifest),
            id if id.is(kind::OPERATOR_GROUP) => replace(&watched.groups, &id, manifest),
            id => others.push(Object::new(id, Part::Config, manifest)),
        }
    }
    context.operators.supposed = Some(others);
}

/// The object keeps its identity and the annotations that others gave it.
fn replace<K: OwnResource>(store: &Store<Parsed<K>>, id: &ObjectId, mut manifest: Value) {
    let live = store.peek(&id.namespace, &id.name);
    let annotations = manifest.map_mut("/metadata/annotations");
    for (key, value) in live.iter().flat_map(|live| live.annotations()) {
        annotations.entry(key).or_insert_with(|| json!(value));
    }
    let uid = live.and_then(|live| live.uid()).unwrap_or(id.to_string());
    manifest.set("/metadata/uid", uid);
    // So that nothing that the watch delivers is newer.
    manifest.set("/metadata/resourceVersion", u64::MAX.to_string());
    store.absorb(manifest);
}

impl Context {
    pub fn is_preview(&self) -> bool {
        self.operators.supposed.is_some()
    }

    /// The ConfigMaps, Secrets and Namespaces that a preview takes to exist.
    pub fn supposed(&self) -> &[Object] {
        self.operators.supposed.as_deref().unwrap_or_default()
    }

    pub fn supposes_namespace(&self, name: &str) -> bool {
        self.supposed().iter().any(|object| object.id.is(kind::NAMESPACE) && object.id.name == name)
    }

    /// Reads a user's ConfigMap or Secret, and wakes the calling task when it changes.
    pub async fn users_object(&self, id: &ObjectId) -> Result<Option<Arc<Value>>> {
        match self.supposed().iter().find(|object| object.id == *id) {
            Some(object) => Ok(Some(Arc::new(object.body.clone()))),
            None => self.named.get(id).await,
        }
    }
}
