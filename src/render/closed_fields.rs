//! Closes fields in a CRD's schema: the API server keeps what those hold, and refuses a new value.

use serde_json::{Value, json};

use crate::json::Json;

/// Marks Keelson's rules, and is what the API server's refusal then says.
const CLOSED: &str = "(none while Keelson removes or changes this field of the CRD)";
/// The API server keeps these whatever the schema says.
const OWN_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Closes the fields of the schema `old` that `new` drops or retypes.
pub fn close(old: &mut Value, new: &Value) {
    match stops_keeping_unknown(old, new) {
        // With a status subresource, the root may have no `allOf`.
        true => add_rule(old, "/required", CLOSED.into()),
        false => close_members(old, new, &[], true),
    }
}

pub fn open(schema: &mut Value) {
    for (keyword, mark) in [("/required", ""), ("/allOf", "/enum/0")] {
        let rules = schema.items(keyword);
        if rules.last().is_some_and(|rule| rule.at(mark) == CLOSED) {
            match rules.len() {
                1 => schema.unset(keyword),
                _ => schema.list_mut(keyword).pop(),
            };
        }
    }
    members(schema).for_each(|(_, member)| open(member));
}

/// `new` is null if the field goes. `defaults` are the values that defaults further up give it.
fn close_field(old: &mut Value, new: &Value, mut defaults: Vec<Value>) {
    defaults.extend(old.get("default").cloned());
    let is_retyped =
        old["type"] != new["type"] && old["type"].is_string() && new["type"].is_string();
    let is_widened = old["type"] == "integer" && new["type"] == "number";
    if !(new.is_null() || (is_retyped && !is_widened) || stops_keeping_unknown(old, new)) {
        let is_resource = old["x-kubernetes-embedded-resource"] == true;
        return close_members(old, new, &defaults, is_resource);
    }
    // A default is nobody's value, and has to stay valid: as written, and as objects get it.
    let mut allowed = vec![json!(CLOSED)];
    for mut default in defaults {
        allowed.push(default.clone());
        fill_in(old, &mut default);
        allowed.push(default);
    }
    allowed.dedup();
    add_rule(old, "/allOf", json!({"enum": allowed}));
}

fn add_rule(schema: &mut Value, keyword: &str, rule: Value) {
    let rules = schema.list_mut(keyword);
    if rules.last() != Some(&rule) {
        rules.push(rule);
    }
}

fn close_members(old: &mut Value, new: &Value, defaults: &[Value], is_resource: bool) {
    for (step, member) in members(old) {
        let next = match step {
            Step::Field(name) if is_resource && OWN_FIELDS.contains(&name) => continue,
            Step::Field(name) => {
                new["properties"].get(name).unwrap_or(&new["additionalProperties"])
            }
            Step::Each(keyword) => &new[keyword],
        };
        if !(*next == true || (next.is_null() && keeps_unknown(new))) {
            let defaults = defaults.iter().flat_map(|default| match (step, default) {
                (Step::Field(name), _) => Vec::from_iter(default.get(name)),
                (Step::Each(_), Value::Object(entries)) => entries.values().collect(),
                (Step::Each(_), _) => default.items("").iter().collect(),
            });
            close_field(member, next, defaults.cloned().collect());
        }
    }
}

fn keeps_unknown(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

/// No rule can name the fields that would then be lost, so the object that has them is closed.
fn stops_keeping_unknown(old: &Value, new: &Value) -> bool {
    keeps_unknown(old) && !keeps_unknown(new)
}

/// Gives `value` the defaults of the fields within it.
fn fill_in(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(&schema["items"], item)),
        Value::Object(fields) => {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert(default.clone());
                }
            }
            for (name, value) in fields {
                let field = schema["properties"].get(name);
                fill_in(field.unwrap_or(&schema["additionalProperties"]), value);
            }
        }
        _ => {}
    }
}

/// From a schema to one within it.
#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    /// To that of a list's items or a map's values, by its keyword.
    Each(&'a str),
}

fn members(schema: &mut Value) -> impl Iterator<Item = (Step<'_>, &mut Value)> {
    let keywords = schema.as_object_mut().into_iter().flatten();
    let members = keywords.flat_map(|(keyword, member)| match &**keyword {
        "properties" => {
            let fields = member.as_object_mut().into_iter().flatten();
            Vec::from_iter(fields.map(|(name, field)| (Step::Field(name), field)))
        }
        "items" | "additionalProperties" => vec![(Step::Each(keyword), member)],
        _ => Vec::new(),
    });
    members.filter(|(_, member)| member.is_object())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(fields: Value) -> Value {
        json!({"type": "object", "properties": fields})
    }

    #[test]
    fn exactly_the_fields_that_would_be_lost_are_closed_and_open_again() {
        let [text, number] = ["string", "number"].map(|it| json!({"type": it}));
        let list =
            |fields| json!({"type": "array", "items": object(fields), "default": [{"gone": "b"}]});
        let defaulted = json!({"type": "string", "default": "a"});
        let fields = |shut: &dyn Fn(&Value, Value) -> Value| {
            let preset = json!({"type": "object", "default": {}, "properties": {"a": defaulted}});
            object(json!({
                "metadata": {"type": "object"},
                "same": text,
                "wider": {"type": "integer"},
                "gone": shut(&json!({"type": "string", "allOf": [{"minLength": 1}]}), json!([CLOSED])),
                "retyped": shut(&text, json!([CLOSED])),
                "defaulted": shut(&defaulted, json!([CLOSED, "a"])),
                "preset": shut(&preset, json!([CLOSED, {}, {"a": "a"}])),
                "list": list(json!({"same": text, "gone": shut(&text, json!([CLOSED, "b"]))})),
            }))
        };
        let old = fields(&|field, _| field.clone());
        let shut = fields(&|field, allowed| {
            let mut field = field.clone();
            field.list_mut("/allOf").push(json!({"enum": allowed}));
            field
        });
        let new = object(json!({
            "same": text, "wider": number, "retyped": number, "list": list(json!({"same": text})),
        }));

        let mut schema = old.clone();
        close(&mut schema, &old);
        assert_eq!(schema, old);
        for _ in 0..2 {
            close(&mut schema, &new);
            assert_eq!(schema, shut);
        }
        open(&mut schema);
        assert_eq!(schema, old);
    }
}
