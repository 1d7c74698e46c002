//! Which of a chart's objects are data, and not parts of its operator.

use serde_json::Value;

use super::hooks;
use crate::api::{ObjectId, kind};
use crate::content::bundle::kinds;
use crate::json::Json;
use crate::render::{Object, pod};

/// A custom resource may be a database or a bucket, unless its kind is known only to serve pods.
pub fn is_resource(id: &ObjectId) -> bool {
    let (group, _) = id.group_and_version();
    id.is_custom() && group != "cert-manager.io" && kinds::lookup(group, &id.kind).is_none()
}

/// Whether a Secret beside it may have the only password for it.
pub fn may_be_locked(id: &ObjectId) -> bool {
    id.is(kind::VOLUME_CLAIM) || id.is(kind::STATEFUL_SET) || is_resource(id)
}

/// Whether `objects` have or mount data that may open only with one of their Secrets.
pub fn has_locked<'a>(objects: impl IntoIterator<Item = &'a Object>) -> bool {
    let mounts_a_claim = |it: &Object| {
        let volumes = pod::path_in(&it.id).map(|path| it.body.at(path).items("/volumes"));
        volumes.into_iter().flatten().any(|volume| volume["persistentVolumeClaim"].is_object())
    };
    objects.into_iter().any(|it| it.is_of_chart && (may_be_locked(&it.id) || mounts_a_claim(it)))
}

/// The objects that would show that `object` has had data before: itself, and its first pod's claims.
pub fn traces(object: &Object) -> impl Iterator<Item = ObjectId> {
    let Object { id, body, .. } = object;
    let first = body.at("/spec/ordinals/start").as_i64().unwrap_or(0);
    let templates =
        body.items("/spec/volumeClaimTemplates").iter().filter(|_| id.is(kind::STATEFUL_SET));
    let names =
        templates.map(move |it| format!("{}-{}-{first}", it.text("/metadata/name"), id.name));
    let claims = names.map(|name| kind::VOLUME_CLAIM.id(&id.namespace, &name));
    may_be_locked(id).then(|| id.clone()).into_iter().chain(claims)
}

/// Whether deleting the object may delete data too.
pub fn takes_data_along(id: &ObjectId, manifest: &Value) -> bool {
    is_resource(id) || deletes_claims(manifest, "whenDeleted")
}

/// Whether it is a StatefulSet that has Kubernetes delete its PersistentVolumeClaims at that `event`.
pub fn deletes_claims(manifest: &Value, event: &str) -> bool {
    manifest["kind"] == kind::STATEFUL_SET.1
        && manifest["spec"]["persistentVolumeClaimRetentionPolicy"][event] == "Delete"
        && !manifest.items("/spec/volumeClaimTemplates").is_empty()
}

/// A hook that is to go once it has run holds nothing.
pub fn is_lasting(manifest: &Value) -> bool {
    [true, false].into_iter().all(|has_failed| !hooks::is_deleted_after(manifest, has_failed))
}
