//! Closes fields in a CRD's schema: the API server keeps what those hold, and refuses a new value.

use serde_json::{Value, json};

use crate::json::Json;

/// The API server keeps these whatever the schema says.
const OWN_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub fn open(schema: &mut Value) {
    if schema.get("not").is_some_and(|it| *it == ban(schema)) {
        schema.unset("/not");
    }
    members(schema).for_each(|(_, member)| open(member));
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

/// Closes the fields of `old` that `new` drops or retypes. `new` is null if all of it goes.
pub fn close(old: &mut Value, new: &Value, is_root: bool) {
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

    fn spec(fields: Value) -> Value {
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}})
    }

    #[test]
    fn exactly_the_fields_that_would_be_lost_are_closed_and_open_again() {
        let [text, number] = ["string", "number"].map(|it| json!({"type": it}));
        let list =
            |fields| json!({"type": "array", "items": {"type": "object", "properties": fields}});
        let fields = |shut: &dyn Fn(Value, Value) -> Value| {
            spec(json!({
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
        let new = spec(json!({
            "same": text, "wider": number, "retyped": number, "list": list(json!({"same": text})),
        }));

        let mut schema = old.clone();
        close(&mut schema, &old, true);
        assert_eq!(schema, old);
        close(&mut schema, &new, true);
        assert_eq!(schema, shut);
        open(&mut schema);
        assert_eq!(schema, old);
    }
}
