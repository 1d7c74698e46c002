//! The passwords that a chart's move would take from a Secret, and its leave to do so and to undo that.

use serde_json::Value;

use super::values::Losses;
use crate::json::Json;
use crate::lifecycle::hazards::Overwriting;
use crate::lifecycle::{Flow, Snapshot, edits, passwords, rotation};
use crate::render::Object;

/// For writing `new` over `live`, which the running revision has as `old`.
pub fn check(
    snapshot: &Snapshot,
    writing: &Overwriting,
    (old, live, new): (Option<&Object>, &Value, &Value),
    has_data: bool,
) -> Flow<Losses> {
    if edits::keeps_values(live) {
        return Ok(Losses::default());
    }
    let (undone, mut lost) = (undone(old, live), edits::lost_passwords(live, new));
    let is_unset = |secret: &Value, key: &String| secret["data"][key].text("").is_empty();
    // Even a version that fails may have set up a volume with one of these.
    let mut added = passwords::lost(new, &undone);
    added.retain(|key| is_unset(&undone, key));
    if !has_data {
        // A volume may be left of a version or of values that did have data.
        lost.retain(|key| is_unset(new, key));
        if (lost.is_empty() && added.is_empty()) || !snapshot.has_volume_beside(writing.object)? {
            (lost, added) = (Vec::new(), Vec::new());
        }
    }
    Ok(Losses {
        hazards: Vec::from_iter((!lost.is_empty()).then(|| writing.lost_passwords(&lost))),
        overwrites: Vec::from_iter(rotation::leave(writing.object, [&undone, new], &added)),
        kept: Vec::new(),
    })
}

/// What the Secret may go back to: Keelson's own values as they are now, and else the running revision's.
fn undone(old: Option<&Object>, live: &Value) -> Value {
    let (mut secret, edited) = (Value::Null, edits::edited_keys(live));
    let shipped = old.and_then(|old| old.body["data"].as_object()).into_iter().flatten();
    let own = live["data"].as_object().into_iter().flatten();
    let values = shipped.chain(own.filter(|(key, _)| !edited.contains(key.as_str())));
    secret["data"] = values.map(|(key, value)| (key.clone(), value.clone())).collect();
    secret
}
