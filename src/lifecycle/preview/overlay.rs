//! Lays manifests over the picture of a cluster, as if they had been applied.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::api::{ObjectId, Parsed, Subscription, kind};
use crate::json::Json;
use crate::lifecycle::{Changes, Feed, Key, Sight, Update, View};
use crate::render::{Object, Part};

/// Returns the manifests of the kinds that a view does not hold.
pub fn lay(view: &mut View, manifests: Vec<Value>) -> Vec<Object> {
    let mut others = Vec::new();
    for mut manifest in manifests {
        let id = ObjectId::of(&manifest);
        let (namespace, name) = (&id.namespace, &id.name);
        let live = match &id {
            id if id.is(kind::SUBSCRIPTION) => {
                view.subscriptions.get(namespace, name).map(|it| &it.metadata)
            }
            id if id.is(kind::CATALOG_SOURCE) => {
                view.sources.get(namespace, name).map(|it| &it.metadata)
            }
            id if id.is(kind::OPERATOR_GROUP) => {
                view.groups.get(namespace, name).map(|it| &it.metadata)
            }
            id if id.is(kind::NAMESPACE) && view.namespaces.get("", name).is_none() => None,
            _ => {
                others.push(Object::new(id, Part::Config, manifest));
                continue;
            }
        };
        // The object keeps its identity and the annotations that others gave it.
        let ObjectMeta { annotations, uid, .. } = live.cloned().unwrap_or_default();
        for (key, value) in annotations.into_iter().flatten() {
            manifest.map_mut("/metadata/annotations").entry(key).or_insert(json!(value));
        }
        manifest.set("/metadata/uid", uid.unwrap_or(id.to_string()));
        manifest.set("/metadata/resourceVersion", u64::MAX.to_string());
        view.absorb(&id, Sight::Whole(manifest), &mut Changes::default());
    }
    others
}

/// Makes `own` the only Subscription to its package, and returns those that would contend with it.
pub fn drop_twins(view: &mut View, key: &Key, own: &Parsed<Subscription>) -> Vec<ObjectId> {
    let twins = view.subscriptions_to(key).into_iter().filter(|other| other.name() != own.name());
    let twins = Vec::from_iter(twins.cloned());
    for twin in &twins {
        let update = Update::Deleted((key.namespace.clone(), twin.name_any()));
        view.take_in(&Feed::Own(kind::SUBSCRIPTION), update, &mut Changes::default());
    }
    twins.iter().filter(|twin| !twin.is_deleting()).map(|twin| twin.id()).collect()
}
