//! The paths of fields, with the items of a list known by their names.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The paths of the fields that differ.
pub fn differing_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    let sides = [members(old), members(new)];
    if old == new || sides.iter().any(BTreeMap::is_empty) {
        return Vec::from_iter((old != new).then(|| path.trim_start_matches('.').into()));
    }
    let names = BTreeSet::from_iter(sides.iter().flat_map(BTreeMap::keys));
    Vec::from_iter(names.into_iter().flat_map(|name| {
        let [old, new] =
            sides.each_ref().map(|side| side.get(name).copied().unwrap_or(&Value::Null));
        differing_fields(&format!("{path}{name}"), old, new)
    }))
}

/// The members of a map or of a list of maps, by the step that leads to each.
pub fn members(value: &Value) -> BTreeMap<String, &Value> {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (format!(".{name}"), field)).collect()
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            // A name tells items apart unless it repeats, as that of a volume mounted twice does.
            let names = BTreeSet::from_iter(items.iter().filter_map(|item| item["name"].as_str()));
            let step = |index: usize, item: &Value| match item["name"].as_str() {
                Some(name) if names.len() == items.len() => format!("[{name}]"),
                _ => format!("[{index}]"),
            };
            items.iter().enumerate().map(|(index, item)| (step(index, item), item)).collect()
        }
        _ => BTreeMap::new(),
    }
}
