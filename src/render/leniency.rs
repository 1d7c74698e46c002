//! Loosens a schema so that it accepts what another one does, for a CRD that two operators use.

use serde_json::{Value, json};

use crate::json::Json;

const LIST_TYPE: [&str; 2] = ["x-kubernetes-list-type", "x-kubernetes-list-map-keys"];
/// Of two different values of these, neither is known to be the looser.
const EXACT: [&str; 7] = ["pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not"];
const BOUNDS: [[&str; 2]; 4] = [
    ["minimum", "maximum"],
    ["minLength", "maxLength"],
    ["minItems", "maxItems"],
    ["minProperties", "maxProperties"],
];

/// Fields that only one of them has, or whose types differ, are left as they are.
pub fn admit(schema: &mut Value, other: &Value) {
    if !schema.is_object() || !other.is_object() || schema["type"] != other["type"] {
        return;
    }
    for member in ["items", "additionalProperties"] {
        schema.get_mut(member).into_iter().for_each(|it| admit(it, &other[member]));
    }
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, field) in fields.into_iter().flatten() {
        admit(field, &other["properties"][name]);
    }
    let looser = looser_keywords(schema, other);
    let keywords = schema.map_mut("");
    for (keyword, value) in looser {
        match value {
            Value::Null => keywords.remove(keyword),
            value => keywords.insert(keyword.into(), value),
        };
    }
}

/// Null for a keyword that has to go.
fn looser_keywords(ours: &Value, theirs: &Value) -> Vec<(&'static str, Value)> {
    let differs = |keyword: &&str| ours[keyword] != theirs[keyword];
    let mut looser = Vec::from_iter(EXACT.into_iter().filter(differs).map(|it| (it, Value::Null)));
    if LIST_TYPE.iter().any(differs) && ours[LIST_TYPE[0]] != "atomic" {
        looser.extend(LIST_TYPE.map(|it| (it, Value::Null)));
    }
    for [lower, upper] in BOUNDS {
        for (keyword, pick) in [(lower, f64::lt as fn(&f64, &f64) -> bool), (upper, f64::gt)] {
            match (ours[keyword].as_f64(), theirs[keyword].as_f64()) {
                (Some(own), Some(other)) if !pick(&other, &own) => {}
                (Some(_), _) => looser.push((keyword, theirs[keyword].clone())),
                (None, _) => {}
            }
        }
    }
    let flags = ["exclusiveMinimum", "exclusiveMaximum"].into_iter();
    looser.extend(flags.filter(|it| theirs[it] != true).map(|it| (it, Value::Null)));
    looser.extend((theirs["nullable"] == true).then_some(("nullable", json!(true))));

    let (allowed, also) = (ours.items("/enum"), theirs.items("/enum"));
    let both = allowed.iter().chain(also.iter().filter(|it| !allowed.contains(it)));
    looser.push(("enum", list(both.filter(|_| !allowed.is_empty() && !also.is_empty()))));

    // A required field with a default refuses nothing.
    let is_required = |name: &&Value| {
        theirs.items("/required").contains(name)
            || !ours["properties"][name.text("")]["default"].is_null()
    };
    looser.push(("required", list(ours.items("/required").iter().filter(is_required))));

    const RULES: &str = "/x-kubernetes-validations";
    let is_common = |it: &&Value| theirs.items(RULES).iter().any(|own| own["rule"] == it["rule"]);
    looser.push((&RULES[1..], list(ours.items(RULES).iter().filter(is_common))));
    looser
}

fn list<'a>(items: impl Iterator<Item = &'a Value>) -> Value {
    let items = Vec::from_iter(items.cloned());
    if items.is_empty() { Value::Null } else { items.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_keyword_ends_as_the_looser_of_the_two() {
        let object = |a: Value, mut schema: Value| {
            schema.set("/type", "object");
            schema.set("/properties/a", a);
            schema
        };
        let rule = |text: &str| json!({"rule": text});
        let fresh = json!({"type": "string", "maxLength": 1});
        let mut ours = object(
            json!({"type": "string", "minLength": 2, "maxLength": 5, "pattern": "x", "enum": ["xx"]}),
            json!({
                "required": ["a", "b"],
                "properties": {"b": fresh},
                "x-kubernetes-validations": [rule("true"), rule("has(self.b)")],
            }),
        );
        let theirs = object(
            json!({"type": "string", "maxLength": 9, "nullable": true, "enum": ["y", "xx"]}),
            json!({"required": ["a"], "x-kubernetes-validations": [rule("true")]}),
        );

        admit(&mut ours, &theirs);

        let expected = object(
            json!({"type": "string", "maxLength": 9, "nullable": true, "enum": ["xx", "y"]}),
            json!({
                "required": ["a"],
                "properties": {"b": fresh},
                "x-kubernetes-validations": [rule("true")],
            }),
        );
        assert_eq!(ours, expected);
        admit(&mut ours, &expected);
        assert_eq!(ours, expected);
    }
}
