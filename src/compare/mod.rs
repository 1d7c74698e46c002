//! What an upgrade changes, by meaning and not by text: CRD schemas, RBAC rules and the APIs of
//! Kubernetes.

pub mod changes;
pub mod crd;
pub mod kubernetes;
pub mod permissions;

use serde_json::Value;

/// The items of a list. Anything else, such as the `null` that Go writes for an empty one, has none.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn strings(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}
