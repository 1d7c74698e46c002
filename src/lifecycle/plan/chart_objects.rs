//! What a chart's move writes, and what it finds in the cluster.

use std::sync::Arc;

use serde_json::{Value, json};

use super::foreign;
use super::proposal::Move;
use crate::api::ObjectId;
use crate::json::Json;
use crate::lifecycle::{Flow, Snapshot, edits, fields};
use crate::render::chart::data;
use crate::render::chart::hooks::{self, Event};
use crate::render::{Object, Part};

/// The chart's objects that the move writes, and that are then to stay.
pub fn written(moving: &Move) -> impl Iterator<Item = &Object> {
    let events = Event::around(moving.from().is_some(), moving.rollback);
    let runs = move |hook: &Object| {
        !moving.adopts() && hooks::events(&hook.body).any(|it| events.contains(&it))
    };
    let objects =
        moving.rendered.objects.iter().filter(|it| it.is_of_chart && data::is_lasting(&it.body));
    objects.filter(move |it| it.part != Part::Hook || runs(it))
}

/// Whether the move starts from a version that a preview has only supposed.
pub fn is_supposed(snapshot: &Snapshot, moving: &Move) -> bool {
    let is_absent = |csv| snapshot.csvs.get(&moving.key().namespace, csv).is_none();
    snapshot.is_preview() && moving.from().is_some_and(|from| is_absent(from.csv()))
}

/// The object as the move would find it. A preview has only supposed the hops `before`.
pub fn present(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
    id: &ObjectId,
) -> Flow<Option<Arc<Value>>> {
    let is_served = foreign::is_served(snapshot, moving, id);
    let live = is_served.then(|| snapshot.object(id)).transpose()?.flatten().cloned();
    let is_supposed = is_supposed(snapshot, moving);
    let old = before.iter().find(|old| is_supposed && old.id == *id && !id.is_custom());
    let on_upgrade = |hook: &Object| {
        hooks::events(&hook.body).any(|it| Event::around(true, false).contains(&it))
    };
    let Some(old) = old.filter(|old| old.part != Part::Hook || on_upgrade(old)) else {
        return Ok(live);
    };
    let mut supposed = old.body.clone();
    let keys = old.body["data"].as_object().into_iter().flat_map(|data| data.keys());
    let own = Value::from_iter(keys.map(|key| (format!("f:{key}"), json!({}))));
    let own = json!({"manager": fields::FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:data": own}});
    supposed.set("/metadata/managedFields", json!([own]));
    if let Some(live) = &live {
        for field in ["annotations", "uid"] {
            supposed["metadata"][field] = live["metadata"][field].clone();
        }
        for entry in edits::edited(live) {
            supposed.map_mut("/data").remove(entry.key);
        }
    }
    Ok(Some(supposed.into()))
}
