//! Tells which of a release's values must stay out of Git.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::{Map, Value};

use crate::api::kind;
use crate::concealed::SECRET_NAME;

/// A key, an address with a login or a token in it, or a long random string.
static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"-----BEGIN|(?i:passw\w*|token|secret)\s*[=:]\s*\S|^[\w+/=]{32,}$",
        r"|://([^/\s]*:[^/\s]*@|\S*(hooks?[./b]|[?&](sig|key)|[/=]\w{20,}))",
    ))
    .expect("it is valid")
});

/// The plain values, and the secret ones if there are any. A value counts as secret if it looks so, or
/// if it has gone into a Secret among `manifests`.
pub fn set_apart(values: &Value, manifests: &[Value]) -> (Value, Option<Value>) {
    let secrets = manifests.iter().filter(|manifest| manifest["kind"] == kind::SECRET.1);
    let maps = secrets.flat_map(|secret| ["data", "stringData"].map(|map| secret[map].as_object()));
    let mut held = String::new();
    for text in maps.flatten().flat_map(Map::values).filter_map(Value::as_str) {
        let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
        held.extend([text, "\n", &String::from_utf8_lossy(&decoded), "\n"]);
    }
    let [plain, hidden] = split(values, false, &held);
    (plain.into(), (!hidden.is_empty()).then(|| hidden.into()))
}

fn split(values: &Value, is_named: bool, held: &str) -> [Map<String, Value>; 2] {
    let [mut plain, mut hidden] = [Map::new(), Map::new()];
    for (name, value) in values.as_object().into_iter().flatten() {
        let is_named = is_named || SECRET_NAME.is_match(name);
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                let parts = split(value, is_named, held).into_iter().zip([&mut plain, &mut hidden]);
                for (part, whole) in parts.filter(|(part, _)| !part.is_empty()) {
                    whole.insert(name.clone(), part.into());
                }
            }
            // Lists are not merged, so one goes as a whole.
            _ if is_secret(value, is_named, held) => {
                drop(hidden.insert(name.clone(), value.clone()))
            }
            _ => drop(plain.insert(name.clone(), value.clone())),
        }
    }
    [plain, hidden]
}

fn is_secret(value: &Value, is_named: bool, held: &str) -> bool {
    match value {
        Value::String(text) => {
            !text.trim().is_empty()
                && (is_named || held.contains(text.trim()) || SECRET_TEXT.is_match(text))
        }
        Value::Number(number) => is_named || held.lines().any(|line| line == number.to_string()),
        Value::Array(items) => items.iter().any(|item| is_secret(item, is_named, held)),
        Value::Object(fields) => {
            // As in a container's variables.
            let label =
                fields.get("name").and_then(Value::as_str).filter(|_| fields.contains_key("value"));
            let is_named = is_named || label.is_some_and(|label| SECRET_NAME.is_match(label));
            // A toleration or a selector has a key too.
            let is_secret_name = |name: &str| name != "key" && SECRET_NAME.is_match(name);
            fields
                .iter()
                .any(|(name, field)| is_secret(field, is_named || is_secret_name(name), held))
        }
        Value::Bool(_) | Value::Null => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::content::chart::values::merged;

    #[test]
    fn what_looks_secret_or_is_in_a_secret_is_set_apart_and_nothing_is_lost() {
        let plain = json!({
            "aws": {"region": "eu-west-1", "url": "https://s3.example.com/some-long-path/to"}, "gone": null, "empty": {},
            "tolerations": [{"key": "spot"}], "db": {"passwordRequired": true},
        });
        let hidden = json!({
            "db": {"password": 1234, "url": "postgres://app:pw@db/app"},
            "motto": "open sesame",
            "chat": "https://hooks.example.com/services/T0/B0/a6",
            "sink": "https://example.com/in/Zm9vYmFyYmF6cXV4MTIzNDU2",
            "env": [{"name": "API_TOKEN", "value": "x"}],
        });
        let values = merged(plain.clone(), &hidden);
        let secret =
            json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode("say open sesame")}});

        assert_eq!(set_apart(&values, &[secret]), (plain, Some(hidden)));
    }
}
