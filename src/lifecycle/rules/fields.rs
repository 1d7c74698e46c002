//! Reasoning about server-side apply's record of who owns which field.

use serde_json::{Value, json};

use crate::json::Json;

pub const FIELD_MANAGER: &str = "keelson";
/// The field managers of OLM v0.
pub const OLM_MANAGERS: [&str; 3] = ["olm", "catalog", "olm.install"];

/// A tool that has installed an operator before Keelson.
#[derive(Clone, Copy)]
pub enum Predecessor {
    Olm,
    Helm,
}

impl Predecessor {
    fn is(self, manager: &str) -> bool {
        match self {
            Self::Olm => OLM_MANAGERS.contains(&manager),
            // Programs that have Helm built in write under their own name, such as helm-controller.
            Self::Helm => manager.contains("helm"),
        }
    }
}

/// Whether the field set `owned` still has every field of `applied`.
///
/// Whoever changes or removes a field takes it out of the set. So this finds drift from metadata
/// alone, with no need to know how the server defaults and normalises values.
pub fn all_owned(owned: &Value, applied: &Value) -> bool {
    let all_but = |set: &Value, fields: &Value, untracked: &[&str]| {
        let mut fields = fields.as_object().into_iter().flatten();
        fields
            .all(|(name, field)| untracked.contains(&name.as_str()) || has_field(set, name, field))
    };
    all_but(owned, applied, &["apiVersion", "kind", "metadata"])
        && all_but(&owned["f:metadata"], &applied["metadata"], &["name", "namespace"])
}

fn has_field(set: &Value, name: &str, value: &Value) -> bool {
    match set.get(format!("f:{name}")) {
        Some(child) => covers(child, value),
        None => is_hollow(value),
    }
}

/// Such a value leaves no trace in a field set.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_hollow),
        _ => false,
    }
}

fn covers(set: &Value, value: &Value) -> bool {
    // A set without members stands for a value that is owned as a whole.
    let Some(members) = set.as_object().filter(|members| !members.is_empty()) else {
        return true;
    };
    match value {
        Value::Object(fields) => fields.iter().all(|(name, field)| has_field(set, name, field)),
        Value::Array(items) => items.iter().all(|item| {
            members.iter().any(|(member, child)| identifies(member, item) && covers(child, item))
        }),
        _ => true,
    }
}

fn identifies(member: &str, item: &Value) -> bool {
    let parsed = member.split_once(':').map(|(form, json)| (form, serde_json::from_str(json)));
    match parsed {
        Some(("v", Ok(value))) => *item == value,
        // A key field that the item lacks has been defaulted, as a port's protocol is.
        Some(("k", Ok(Value::Object(keys)))) => {
            keys.iter().all(|(name, key)| item.get(name).is_none_or(|value| value == key))
        }
        _ => false,
    }
}

/// The paths in `spec` at which applying `new` would replace a value that only others have set.
pub fn overridden(new: &Value, live: &Value) -> Vec<String> {
    fn walk(path: String, [new, live, ours, others]: [&Value; 4], found: &mut Vec<String>) {
        let Some(members) = others.as_object().filter(|_| new != live && !new.is_null()) else {
            return;
        };
        if members.is_empty() && ours.is_null() {
            return found.push(path);
        }
        for (member, others) in members {
            let (path, [new, live]) = match member.strip_prefix("f:") {
                Some(name) => (format!("{path}.{name}"), [&new[name], &live[name]]),
                None => {
                    let items = [new, live].map(|list| {
                        let item = list.items("").iter().find(|it| identifies(member, it));
                        item.unwrap_or(&Value::Null)
                    });
                    (format!("{path}[]"), items)
                }
            };
            walk(path, [new, live, &ours[member], others], found);
        }
    }
    let ([ours, others], mut found) = (by_writer(live), Vec::new());
    walk(
        "spec".into(),
        [&new["spec"], &live["spec"], &ours["f:spec"], &others["f:spec"]],
        &mut found,
    );
    found
}

/// The fields that OLM or Keelson set, and the entries of all other managers.
fn split_managers(object: &Value) -> (Value, Vec<Value>) {
    split_with(object, Predecessor::Olm)
}

fn split_with(object: &Value, predecessor: Predecessor) -> (Value, Vec<Value>) {
    let (mut ours, mut others) = (json!({}), Vec::new());
    for entry in object.items("/metadata/managedFields") {
        let manager = entry.text("/manager");
        let applied = manager == FIELD_MANAGER && entry["operation"] == "Apply";
        if entry.get("subresource").is_none() && (applied || predecessor.is(manager)) {
            unite(&mut ours, &entry["fieldsV1"]);
        } else {
            others.push(entry.clone());
        }
    }
    (ours, others)
}

/// The fields that OLM or Keelson set, and those that anyone else did.
pub fn by_writer(object: &Value) -> [Value; 2] {
    let ((ours, entries), mut others) = (split_managers(object), json!({}));
    entries.iter().for_each(|entry| unite(&mut others, &entry["fieldsV1"]));
    [ours, others]
}

/// The labels and annotations that others have put on `object`, each after the path of its map.
pub fn others_marks(object: &Value) -> Vec<(&'static str, &str, &Value)> {
    let ((ours, mut entries), mut marks) = (split_managers(object), Vec::new());
    // What comes with a status is a controller's note on this very object.
    entries.retain(|entry| entry.get("subresource").is_none());
    for map in ["/metadata/labels", "/metadata/annotations"] {
        for (key, value) in object.at(map).as_object().into_iter().flatten() {
            let has = |set: &Value| !set.at(&map.replace('/', "/f:"))[format!("f:{key}")].is_null();
            if !has(&ours) && entries.iter().any(|entry| has(&entry["fieldsV1"])) {
                marks.push((map, key.as_str(), value));
            }
        }
    }
    marks
}

/// Whether Keelson has ever applied the object with this `metadata`, and still owns a field.
pub fn has_keelsons(metadata: &Value) -> bool {
    let mut entries = metadata.items("/managedFields").iter();
    entries.any(|entry| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply")
}

/// `object`'s managed fields with those of its spec that nobody owns made Keelson's, if there are
/// any. Those are defaults, which an apply would leave as they were under the old spec.
pub fn with_defaults_claimed(object: &Value) -> Option<Vec<Value>> {
    let [_, others] = by_writer(object);
    let mut entries = object.items("/metadata/managedFields").to_vec();
    let is_own = |it: &&mut Value| it["manager"] == FIELD_MANAGER && it["operation"] == "Apply";
    let own = entries.iter_mut().find(is_own)?.pointer_mut("/fieldsV1/f:spec")?;
    claim(own, &others["f:spec"], &object["spec"]).then_some(entries)
}

/// Returns whether it has added anything to `set`.
fn claim(set: &mut Value, others: &Value, value: &Value) -> bool {
    // The API server hands these out, and keeps them when they are left out.
    const ALLOCATED: [&str; 6] = [
        "clusterIP",
        "clusterIPs",
        "healthCheckNodePort",
        "ipFamilies",
        "ipFamilyPolicy",
        "nodePort",
    ];
    let mut has_grown = false;
    for (name, field) in value.as_object().into_iter().flatten() {
        let member = format!("f:{name}");
        let (theirs, is_new) = (&others[&member], set.get(&member).is_none());
        let is_theirs = theirs.as_object().is_some_and(|it| it.is_empty() || !field.is_object());
        if !(is_new && (is_theirs || ALLOCATED.contains(&name.as_str()))) {
            let child = set.map_mut("").entry(member).or_insert_with(|| json!({}));
            has_grown |= claim(child, theirs, field) | is_new;
        }
    }
    for item in value.items("") {
        let members = set.as_object_mut().into_iter().flatten();
        for (member, child) in members.filter(|(member, _)| identifies(member, item)) {
            has_grown |= claim(child, &others[member], item);
        }
    }
    has_grown
}

/// The part of `object` that OLM or Keelson wrote, without what the server or others added.
pub fn installed_part(object: &Value) -> Value {
    extract(&split_managers(object).0, object)
}

fn extract(set: &Value, value: &Value) -> Value {
    let Some(members) = set.as_object().filter(|set| set.keys().any(|member| member != ".")) else {
        return value.clone();
    };
    match value {
        Value::Object(fields) => (fields.iter())
            .filter_map(|(name, field)| {
                Some((name, extract(members.get(&format!("f:{name}"))?, field)))
            })
            .collect(),
        Value::Array(items) => (items.iter())
            .filter_map(|item| {
                Some(extract(members.iter().find(|(member, _)| identifies(member, item))?.1, item))
            })
            .collect(),
        other => other.clone(),
    }
}

/// `object`'s managed fields with those of a predecessor made Keelson's, if it has any. Until then,
/// applying could not remove them.
pub fn taken_over(object: &Value, api_version: &str, from: Predecessor) -> Option<Vec<Value>> {
    object.items("/metadata/managedFields").iter().find(|it| from.is(it.text("/manager")))?;
    let (ours, mut others) = split_with(object, from);
    others.push(json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": ours,
    }));
    Some(others)
}

/// An update also owns the maps and lists that it made. Were that kept, dropping one of them from
/// an apply would remove what others have put in it.
fn unite(set: &mut Value, other: &Value) {
    for (member, child) in other.as_object().into_iter().flatten() {
        let united = set.map_mut("").entry(member).or_insert_with(|| json!({}));
        unite(united, child);
        if member.starts_with("f:") {
            united.unset("/.");
        }
    }
}

/// Removes the fields that `refusal` names as unknown, and returns their paths. OLM drops them
/// silently, so real bundles have some; server-side apply refuses the whole object for one.
pub fn drop_unknown(object: &mut Value, refusal: &str) -> Vec<String> {
    let lines =
        refusal.lines().filter_map(|line| line.strip_suffix(": field not declared in schema"));
    let paths = lines.filter_map(|line| line.rsplit_once(" .").map(|(_, path)| path));
    let mut dropped = Vec::new();
    for path in paths {
        // Without its list selectors, a path applies to every item.
        let outside =
            path.split('[').map(|piece| piece.rsplit_once(']').map_or(piece, |(_, rest)| rest));
        let plain: String = outside.collect();
        if remove(object, &plain.split('.').collect::<Vec<_>>()) {
            dropped.push(plain);
        }
    }
    dropped
}

fn remove(value: &mut Value, path: &[&str]) -> bool {
    match (value, path) {
        (Value::Array(items), _) => {
            items.iter_mut().filter_map(|item| remove(item, path).then_some(())).count() > 0
        }
        (Value::Object(fields), [first, rest @ ..]) => {
            fields.remove(&path.join(".")).is_some()
                || fields.get_mut(*first).is_some_and(|field| remove(field, rest))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service() -> Value {
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "a", "namespace": "b", "labels": {"app": "a"}, "annotations": {}},
            "spec": {"selector": {"app": "a"}, "ports": [{"port": 80, "name": "http"}]},
        })
    }

    fn owned() -> Value {
        json!({
            "f:metadata": {"f:labels": {"f:app": {}}},
            "f:spec": {"f:selector": {}, "f:ports": {
                r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:name": {}},
            }},
        })
    }

    #[test]
    fn an_object_whose_fields_are_all_still_owned_has_not_drifted() {
        assert!(all_owned(&owned(), &service()));
    }

    #[test]
    fn any_field_that_another_took_is_drift() {
        let port = r#"/f:spec/f:ports/k:{"port":80,"protocol":"TCP"}"#;
        for taken in ["/f:metadata/f:labels", "/f:spec/f:selector", &format!("{port}/f:name")] {
            let mut owned = owned();
            assert!(owned.unset(taken).is_some());
            assert!(!all_owned(&owned, &service()), "{taken}");
        }
    }

    #[test]
    fn unknown_fields_are_dropped_wherever_they_are() {
        let mut object = json!({"spec": {"x": 1, "containers": [{"name": "a.b", "typo": 1}]}});
        let refusal = "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): errors:\n  \
            .spec.containers[name=\"a.b\"].typo: field not declared in schema\n  \
            .spec.x: field not declared in schema";
        assert_eq!(drop_unknown(&mut object, refusal), ["spec.containers.typo", "spec.x"]);
        assert_eq!(object, json!({"spec": {"containers": [{"name": "a.b"}]}}));
    }
}
