//! StatefulSets that have Kubernetes delete the claims of the pods that they no longer have.

use serde_json::Value;

use super::fields;
use crate::json::Json;
use crate::lifecycle::{Live, Overwrite};
use crate::render::Object;
use crate::render::chart::data;

pub fn deletes_claims(set: &Object) -> bool {
    data::deletes_claims(&set.body, "whenScaled")
}

/// How many pods applying `new` would take from the StatefulSet `live`.
pub fn dropped_pods(known: &Live, live: &Value, new: &Value) -> i64 {
    let start = |set: &Value| set.at("/spec/ordinals/start").as_i64().unwrap_or(0);
    let had = live["spec"]["replicas"].as_i64().unwrap_or(1);
    let [ours, others] = fields::by_writer(live).map(|it| !it["f:spec"]["f:replicas"].is_null());
    let will_have = match new["spec"]["replicas"].as_i64() {
        _ if known.is_scaled => had,
        Some(replicas) => replicas,
        // A field that its only owner leaves out goes back to its default.
        None if ours && !others => 1,
        None => had,
    };
    let end = start(live).saturating_add(had).min(start(new).saturating_add(will_have));
    had - end.saturating_sub(start(live).max(start(new))).max(0)
}

/// What lets the next write to `live` drop pods. Its status changes its resource version, and so its
/// generation stands for that.
pub fn leave(set: &Object, live: &Value) -> Overwrite {
    let version = live["metadata"]["generation"].to_string();
    Overwrite { object: set.id.clone(), version, keys: vec!["replicas".into()] }
}

/// Makes `set` keep the pods of `live`, unless a plan has leave to drop them.
pub fn spare(set: &mut Object, known: &Live, live: &Value, overwrites: &[Overwrite]) {
    if dropped_pods(known, live, &set.body) > 0 && !overwrites.contains(&leave(set, live)) {
        for field in ["/spec/replicas", "/spec/ordinals"] {
            match live.at(field) {
                Value::Null => drop(set.body.unset(field)),
                value => set.body.set(field, value.clone()),
            }
        }
    }
}
