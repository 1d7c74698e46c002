//! The versions of a CRD with some fields closed: the API server keeps what those hold, and refuses a
//! new value.

use serde_json::{Value, json};

use super::crd::{self, SCHEMA};
use crate::json::Json;

/// The API server keeps these whatever the schema says.
const OWN_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The versions of `live`, with each field closed that `next` drops or retypes. None if no such field
/// is open. With `rewrites`, objects are to move to the storage version of `next`.
pub fn closed(live: &Value, next: &Value, rewrites: bool) -> Option<Value> {
    let storage = crd::storage_version(next);
    let moves_as_it_is = rewrites
        && storage != crd::storage_version(live)
        && !(crd::converts_by_webhook(live) || crd::converts_by_webhook(next));
    let mut versions = live.at("/spec/versions").clone();
    for version in versions.items_mut("").iter_mut().filter(|it| it["served"] == true) {
        let name = version["name"].clone();
        let comes_under =
            |it: &&Value| it["name"] == name || (moves_as_it_is && it["name"] == storage);
        for new in next.items("/spec/versions").iter().filter(comes_under) {
            version
                .pointer_mut(SCHEMA)
                .into_iter()
                .for_each(|old| close(old, new.at(SCHEMA), true));
        }
    }
    (versions != *live.at("/spec/versions")).then_some(versions)
}

/// The versions of `live` with every field open. None if they are.
pub fn reopened(live: &Value) -> Option<Value> {
    fn open(schema: &mut Value) {
        if schema.get("not") == Some(&ban(schema)) {
            schema.unset("/not");
        }
        members(schema).for_each(|(_, member)| open(member));
    }
    let mut versions = has_closed(live).then(|| live.at("/spec/versions").clone())?;
    versions.items_mut("").iter_mut().filter_map(|it| it.pointer_mut(SCHEMA)).for_each(open);
    Some(versions)
}

pub fn has_closed(crd: &Value) -> bool {
    fn is_closed(schema: &Value) -> bool {
        let fields = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
        let items = ["items", "additionalProperties"].into_iter().filter_map(|it| schema.get(it));
        schema.get("not").is_some_and(|it| *it == ban(schema)) || fields.chain(items).any(is_closed)
    }
    crd.items("/spec/versions").iter().any(|version| is_closed(version.at(SCHEMA)))
}

/// What must not hold of a closed field. A default is nobody's value, and has to stay valid.
fn ban(schema: &Value) -> Value {
    schema.get("default").map_or(json!({}), |default| json!({"not": {"enum": [default]}}))
}

/// The schemas within `schema`, each with the name of its field or else the keyword that holds it.
fn members(schema: &mut Value) -> impl Iterator<Item = (Result<&String, &String>, &mut Value)> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, member)| match &**keyword {
        "properties" => {
            let fields = member.as_object_mut().into_iter().flatten();
            Vec::from_iter(fields.map(|(name, field)| (Ok(name), field)))
        }
        "items" | "additionalProperties" if member.is_object() => vec![(Err(keyword), member)],
        _ => Vec::new(),
    })
}

/// `new` is null if the field goes.
fn close(old: &mut Value, new: &Value, is_root: bool) {
    let is_retyped =
        old["type"] != new["type"] && old["type"].is_string() && new["type"].is_string();
    let is_widened = old["type"] == "integer" && new["type"] == "number";
    let is_lost = new.is_null() || (is_retyped && !is_widened);
    let default = &old["default"];
    let is_plain = !(default.is_object() || default.is_array());
    if is_lost && is_plain && !is_root && old.is_object() && old.get("not").is_none() {
        return old.set("/not", ban(old));
    }
    // The API server refuses a CRD whose default has a value in a closed field.
    if !(is_plain || [json!({}), json!([])].contains(default)) {
        return;
    }
    let is_resource = is_root || old["x-kubernetes-embedded-resource"] == true;
    let keeps_unknown = !is_lost && new["x-kubernetes-preserve-unknown-fields"] == true;
    for (step, member) in members(old) {
        let next = match step {
            // Status is the operator's own report, which it writes afresh.
            Ok(name) if is_root && name == "status" => continue,
            Ok(name) if is_resource && OWN_FIELDS.contains(&&**name) => continue,
            Ok(name) => new["properties"].get(name).unwrap_or(&new["additionalProperties"]),
            Err(keyword) => &new[keyword],
        };
        match (is_lost, next) {
            (true, _) => close(member, &Value::Null, false),
            (false, Value::Null) if keeps_unknown => {}
            (false, Value::Bool(true)) => {}
            (false, next) => close(member, next, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(fields: Value) -> Value {
        let spec = json!({"type": "object", "properties": fields});
        let schema = json!({"type": "object", "properties": {"spec": spec}});
        let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}});
        json!({"spec": {"versions": [version]}})
    }

    #[test]
    fn exactly_the_fields_that_would_be_lost_are_closed_and_open_again() {
        let [text, number] = ["string", "number"].map(|it| json!({"type": it}));
        let list =
            |fields| json!({"type": "array", "items": {"type": "object", "properties": fields}});
        let fields = |shut: &dyn Fn(Value, Value) -> Value| {
            crd(json!({
                "same": text,
                "wider": {"type": "integer"},
                "gone": shut(text.clone(), json!({})),
                "retyped": shut(text.clone(), json!({})),
                "defaulted": shut(json!({"type": "string", "default": "a"}), json!({"not": {"enum": ["a"]}})),
                "preset": {"type": "object", "default": {"a": "b"}, "properties": {"a": text}},
                "list": list(json!({"same": text, "gone": shut(text.clone(), json!({}))})),
            }))
        };
        let old = fields(&|field, _| field);
        let shut = fields(&|mut field, ban| {
            field.set("/not", ban);
            field
        });
        let new = crd(json!({
            "same": text, "wider": number, "retyped": number, "list": list(json!({"same": text})),
        }));

        assert_eq!(closed(&old, &new, false).as_ref(), Some(shut.at("/spec/versions")));
        assert_eq!(reopened(&shut).as_ref(), Some(old.at("/spec/versions")));
        assert_eq!(
            [closed(&shut, &new, false), closed(&old, &old, false), reopened(&old)],
            [None, None, None]
        );
    }
}
