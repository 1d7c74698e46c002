//! StatefulSets that have Kubernetes delete the claims of the pods that they no longer have.

use std::ops::Range;

use serde_json::Value;

use super::fields;
use crate::json::Json;
use crate::lifecycle::{Overwrite, View};
use crate::render::Object;
use crate::render::chart::data;

const WHEN_SCALED: &str = "whenScaled";

pub fn deletes_claims(set: &Object) -> bool {
    data::deletes_claims(&set.body, WHEN_SCALED)
}

/// The numbers of the pods that applying `set` would take from the StatefulSet `live`.
pub fn dropped_pods(view: &View, set: &Object, live: &Value) -> Vec<Range<i64>> {
    let start = |set: &Value| set.at("/spec/ordinals/start").as_i64().unwrap_or(0);
    let asked = live["spec"]["replicas"].as_i64().unwrap_or(1);
    // The claims of pods that are still on their way out would go too.
    let running = live["status"]["replicas"].as_i64();
    let had = running.filter(|_| !data::deletes_claims(live, WHEN_SCALED)).unwrap_or(0).max(asked);
    let [ours, others] = fields::by_writer(live).map(|it| !it["f:spec"]["f:replicas"].is_null());
    let will_have = match set.body["spec"]["replicas"].as_i64() {
        _ if view.live(&set.id).is_some_and(|it| it.is_scaled) => asked,
        Some(replicas) => replicas,
        // A field that its only owner leaves out goes back to its default.
        None if ours && !others => 1,
        None => asked,
    };
    let [old, new] = [live, &set.body].map(start);
    let (old_end, new_end) = (old.saturating_add(had), new.saturating_add(will_have));
    let ends = [old..new.min(old_end), new_end.max(old)..old_end];
    ends.into_iter().filter(|pods| !pods.is_empty()).collect()
}

/// What lets the next write to `live` delete claims. Its status changes its resource version, and so
/// its generation stands for that.
pub fn leave(set: &Object, live: &Value) -> Overwrite {
    let version = live["metadata"]["generation"].to_string();
    Overwrite { object: set.id.clone(), version, keys: vec!["replicas".into()] }
}

/// Makes `set` retain the claims of the pods that it drops, unless a plan has leave to delete them.
pub fn spare(view: &View, set: &mut Object, live: &Value, overwrites: &[Overwrite]) {
    if !dropped_pods(view, set, live).is_empty() && !overwrites.contains(&leave(set, live)) {
        set.body
            .set(&format!("/spec/persistentVolumeClaimRetentionPolicy/{WHEN_SCALED}"), "Retain");
    }
}
