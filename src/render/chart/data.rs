//! Which of a chart's objects are data, and not parts of its operator.

use serde_json::Value;

use super::hooks;
use crate::api::{ObjectId, kind};
use crate::content::bundle::kinds;

/// A custom resource may be a database or a bucket, unless its kind is known only to serve pods.
pub fn is_resource(id: &ObjectId) -> bool {
    let (group, _) = id.group_and_version();
    id.is_custom() && group != "cert-manager.io" && kinds::lookup(group, &id.kind).is_none()
}

/// Whether a Secret beside it may have the only password for it.
pub fn may_be_locked(id: &ObjectId) -> bool {
    id.is(kind::VOLUME_CLAIM) || id.is(kind::STATEFUL_SET) || is_resource(id)
}

/// A hook that is to go once it has run holds nothing.
pub fn is_lasting(manifest: &Value) -> bool {
    [true, false].into_iter().all(|has_failed| !hooks::is_deleted_after(manifest, has_failed))
}
