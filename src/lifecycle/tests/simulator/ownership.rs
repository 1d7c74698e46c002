//! Server-side apply's record of who owns which field. Lists count as single values.

use serde_json::{Map, Value, json};

use crate::json::Json;

const UNTRACKED: [&str; 3] = ["apiVersion", "kind", "status"];
const TRACKED_METADATA: [&str; 4] = ["labels", "annotations", "ownerReferences", "finalizers"];

/// The fields of `object` that differ from `before`.
fn changed(before: &Value, object: &Value) -> Value {
    let mut set = differences(before, object);
    set.retain(|key, _| !UNTRACKED.contains(&&key[2..]));
    if let Some(Value::Object(metadata)) = set.get_mut("f:metadata") {
        metadata.retain(|key, _| TRACKED_METADATA.contains(&&key[2..]));
    }
    set.retain(|key, set| key != "f:metadata" || *set != json!({}));
    set.into()
}

fn differences(before: &Value, after: &Value) -> Map<String, Value> {
    let fields = after.as_object().into_iter().flatten().filter(|(key, _)| *key != "managedFields");
    let differing =
        fields.filter(|(key, value)| before[key] != **value).filter_map(|(key, value)| {
            let below = differences(&before[key], value);
            (!value.is_object() || !below.is_empty()).then(|| (format!("f:{key}"), below.into()))
        });
    differing.collect()
}

fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(Map::is_empty)
}

/// Drops from `set` the fields for which `keep` is false. It is given their value in `guide`.
fn retain(set: &mut Value, guide: &Value, prefix: usize, keep: &impl Fn(&Value) -> bool) {
    set.map_mut("").retain(|key, below| {
        let guide = &guide[&key[prefix..]];
        if is_leaf(below) {
            return keep(guide);
        }
        retain(below, guide, prefix, keep);
        !is_leaf(below)
    });
}

fn subtract(set: &mut Value, other: &Value) {
    retain(set, other, 0, &Value::is_null);
}

fn remove(object: &mut Value, set: &Value) {
    for (key, below) in set.as_object().into_iter().flatten() {
        let field = object.get_mut(&key[2..]);
        let is_spent = is_leaf(below)
            || field.is_some_and(|it| {
                remove(it, below);
                is_leaf(it)
            });
        is_spent.then(|| object.as_object_mut().map(|fields| fields.remove(&key[2..])));
    }
}

/// A JSON merge patch.
pub fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else { return *object = patch.clone() };
    for (key, value) in fields {
        match value.is_null() {
            true => drop(object.map_mut("").remove(key)),
            false => merge(object.map_mut("").entry(key).or_insert(Value::Null), value),
        }
    }
    object.map_mut("");
}

fn take_entries(object: &mut Value, manager: &str, operation: &str) -> (Value, Vec<Value>) {
    let mut others = std::mem::take(object.list_mut("/metadata/managedFields"));
    let own = others.iter().position(|it| it["manager"] == manager && it["operation"] == operation);
    (own.map_or(json!({}), |position| others.remove(position)["fieldsV1"].take()), others)
}

fn put_entries(
    object: &mut Value,
    mut entries: Vec<Value>,
    (manager, operation): (&str, &str),
    own: Value,
) {
    entries.push(json!({"manager": manager, "operation": operation, "fieldsV1": own}));
    entries.retain(|entry| !is_leaf(&entry["fieldsV1"]));
    entries.sort_by(|a, b| {
        (a.text("/manager"), a.text("/operation")).cmp(&(b.text("/manager"), b.text("/operation")))
    });
    object.set("/metadata/managedFields", entries);
}

/// `before` after a forced apply of `body`.
pub fn applied(before: &Value, body: &Value, manager: &str) -> Value {
    let (mut object, own) = (before.clone(), changed(&Value::Null, body));
    let (mut dropped, mut others) = take_entries(&mut object, manager, "Apply");
    subtract(&mut dropped, &own);
    let taken = if others.is_empty() { Value::Null } else { changed(before, body) };
    for entry in &mut others {
        subtract(&mut dropped, &entry["fieldsV1"]);
        subtract(&mut entry["fieldsV1"], &taken);
    }
    remove(&mut object, &dropped);
    merge(&mut object, body);
    put_entries(&mut object, others, (manager, "Apply"), own);
    object
}

/// Gives `manager` the fields that it has changed, and takes those that are gone from everyone.
pub fn note_update(before: &Value, object: &mut Value, manager: &str) {
    let (taken, (mut own, mut others)) =
        (changed(before, object), take_entries(object, manager, "Update"));
    for set in others.iter_mut().map(|entry| &mut entry["fieldsV1"]).chain([&mut own]) {
        subtract(set, &taken);
        retain(set, object, 2, &|value| !value.is_null());
    }
    merge(&mut own, &taken);
    put_entries(object, others, (manager, "Update"), own);
}
