//! A write takes a password from a chart's Secret only with leave from a plan, which has weighed the loss.
//! The leave names both values, so that it covers undoing that very change and nothing else.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{ObjectId, kind};
use crate::digest;
use crate::lifecycle::Overwrite;
use crate::render::Object;
use crate::render::chart::data;

pub fn applies_to(object: &Object) -> bool {
    object.is_of_chart && object.id.is(kind::SECRET) && data::is_lasting(&object.body)
}

/// Lets `secret` go back and forth between two `states`, in all but the keys `except`.
pub fn leave(secret: &ObjectId, states: [&Value; 2], except: &[String]) -> Option<Overwrite> {
    let all = states.iter().flat_map(|it| it["data"].as_object()).flat_map(|it| it.keys());
    let changed =
        BTreeSet::from_iter(all.filter(|key| {
            states[0]["data"][key] != states[1]["data"][key] && !except.contains(key)
        }));
    let keys = Vec::from_iter(changed.into_iter().flat_map(|key| states.map(|it| mark(key, it))));
    (!keys.is_empty()).then(|| Overwrite { object: secret.clone(), version: String::new(), keys })
}

/// Whether [`leave`] has made it. It holds until a move arrives, since a plan may take another's place.
pub fn is_leave(overwrite: &Overwrite) -> bool {
    overwrite.version.is_empty()
}

/// Those of the `keys` that may not go from one of the `states` to the other.
pub fn without_leave(
    secret: &ObjectId,
    states: [&Value; 2],
    mut keys: Vec<String>,
    overwrites: &[Overwrite],
) -> Vec<String> {
    let granted = overwrites.iter().filter(|it| it.object == *secret && is_leave(it));
    let granted = BTreeSet::from_iter(granted.flat_map(|it| &it.keys));
    keys.retain(|key| !states.iter().all(|it| granted.contains(&mark(key, it))));
    keys
}

fn mark(key: &str, state: &Value) -> String {
    digest::short(json!([key, state["data"][key]]).to_string())
}
