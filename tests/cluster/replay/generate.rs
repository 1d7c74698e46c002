//! A value for every field of a schema, as near to valid as can be had without solving its rules.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::support::*;

pub fn value(schema: &Value) -> Value {
    let allowed = schema["enum"].items();
    if let Some(last) = allowed.iter().rfind(|it| **it != schema["default"]).or(allowed.last()) {
        return last.clone();
    }
    match schema["type"].text() {
        _ if schema["x-kubernetes-int-or-string"] == true => json!(7),
        "array" => {
            let count = schema["minItems"].as_u64().unwrap_or(1).max(1);
            (0..count).map(|_| value(&schema["items"])).collect()
        }
        "boolean" => json!(schema["default"] != true),
        "integer" | "number" => {
            let [least, most] = [("minimum", 1), ("maximum", -1)].map(|(it, step)| {
                let is_exclusive = schema[format!("exclusiveM{}", &it[1..])] == true;
                Some(schema[it].as_f64()? as i64 + step * i64::from(is_exclusive))
            });
            json!(least.unwrap_or(7).max(7).min(most.unwrap_or(i64::MAX)))
        }
        "string" => json!(text(schema)),
        _ => object(schema),
    }
}

fn object(schema: &Value) -> Value {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let mut object = Value::from_iter(fields.map(|(name, field)| (name, value(field))));
    if schema["additionalProperties"].is_object() {
        object["key"] = value(&schema["additionalProperties"]);
    } else if schema["x-kubernetes-preserve-unknown-fields"] == true {
        object["unlisted"] = json!("kept");
    }
    if schema["x-kubernetes-embedded-resource"] == true {
        object["metadata"] = json!({"name": "inner"});
        object = merged(object, json!({"apiVersion": "v1", "kind": "Inner"}));
    }
    object
}

fn text(schema: &Value) -> String {
    let example = match schema["format"].text() {
        "byte" => "YWJj",
        "cidr" => "192.0.2.0/24",
        "date" => "2020-01-02",
        "date-time" | "datetime" => "2020-01-02T03:04:05Z",
        "duration" => "1h",
        "email" => "a@example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "uri" => "https://example.com/",
        "uuid" => "123e4567-e89b-12d3-a456-426614174000",
        _ => "abc",
    };
    let [least, most] =
        ["minLength", "maxLength"].map(|it| schema[it].as_u64().map(|it| it as usize));
    let plain =
        format!("{example:a<0$.1$}", least.unwrap_or(0).min(4096), most.unwrap_or(4096).min(4096));
    let Some(pattern) = schema["pattern"].as_str() else { return plain };
    matching(pattern, &plain).unwrap_or(plain)
}

/// `plain` if that matches, and else the simplest text that does.
fn matching(pattern: &str, plain: &str) -> Option<String> {
    let regex = regex::Regex::new(pattern).ok().filter(|regex| !regex.is_match(plain))?;
    let bare = pattern.replace("[^", "\0").replace(['^', '$'], "").replace('\0', "[^");
    let forms = [format!("(?-u){bare}"), bare];
    let strategy = forms.iter().find_map(|form| proptest::string::string_regex(form).ok())?;
    let mut tree = strategy.new_tree(&mut TestRunner::deterministic()).ok()?;
    (0..200).take_while(|_| tree.simplify()).count();
    Some(tree.current()).filter(|text| regex.is_match(text))
}

/// `schema` with its fields and types, and no rule about values.
pub fn lenient(schema: &Value) -> Value {
    let kept = [
        "type",
        "nullable",
        "default",
        "x-kubernetes-int-or-string",
        "x-kubernetes-preserve-unknown-fields",
        "x-kubernetes-embedded-resource",
    ];
    let members = schema.as_object().into_iter().flatten().filter_map(|(key, member)| {
        let member = match key.as_str() {
            "properties" => {
                member.as_object()?.iter().map(|(name, it)| (name, lenient(it))).collect()
            }
            "items" | "additionalProperties" if member.is_object() => lenient(member),
            "additionalProperties" => member.clone(),
            key => kept.contains(&key).then(|| member.clone())?,
        };
        Some((key, member))
    });
    members.collect()
}
