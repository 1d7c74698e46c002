//! An object that is let go stays in the cluster, and is no longer Keelson's.

use serde_json::{Value, json};

use super::fields::FIELD_MANAGER;
use crate::api::{DeletionPolicy, kind, labels};
use crate::json::Json;
use crate::lifecycle::{Key, Live, View};

const MARKS: [&str; 5] =
    [labels::MANAGED, labels::OWNER, labels::OWNER_KIND, labels::OWNER_NAMESPACE, labels::APPLIED];

/// Whether that is what becomes of all of an install's objects now.
pub fn is_asked_for(view: &View, key: &Key) -> bool {
    let leaving = view.subscription(key).filter(|subscription| subscription.is_deleting());
    leaving.is_some_and(|it| it.spec.deletion_policy == Some(DeletionPolicy::LetGo))
}

/// `found` is the whole of `live`.
pub fn patch(live: &Live, found: &Value) -> Value {
    let is_mark = |key: &&str| MARKS.contains(key) || key.starts_with(labels::OPERATOR_PREFIX);
    let marks = Value::from_iter(live.labels.keys().filter(is_mark).map(|key| (key, Value::Null)));
    let mut owners = found.items("/metadata/ownerReferences").to_vec();
    owners.retain(|owner| owner["kind"] != kind::CSV.1);
    json!({"metadata": {"uid": live.uid, "labels": marks, "ownerReferences": owners}})
}

/// It also makes Keelson's fields Helm's, or Helm could neither change nor remove them.
pub fn patch_for_helm(live: &Live, found: &Value) -> Value {
    let (mut patch, mut entries) =
        (patch(live, found), found.items("/metadata/managedFields").to_vec());
    entries
        .iter_mut()
        .filter(|it| it["manager"] == FIELD_MANAGER)
        .for_each(|it| it.set("/manager", "helm"));
    patch.set("/metadata/managedFields", entries);
    patch.set("/metadata/resourceVersion", found.text("/metadata/resourceVersion"));
    patch
}
