//! Access to JSON of unknown shape that never panics. Paths are JSON pointers.

use std::sync::Arc;

use serde_json::{Map, Value};

/// JSON as text, for keeping: a schema takes a twentieth of the memory so.
#[derive(Clone, Debug, PartialEq)]
pub struct Compact(Arc<[u8]>);

impl Compact {
    pub fn of(value: &Value) -> Self {
        Self(serde_json::to_vec(value).unwrap_or_default().into())
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.0).unwrap_or_default()
    }
}

pub trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;
    /// The string at `path`, or the empty string.
    fn text(&self, path: &str) -> &str;
    /// The list at `path`, or the empty list.
    fn items(&self, path: &str) -> &[Value];
    /// The items of the list at `path`, if there is one.
    fn items_mut(&mut self, path: &str) -> &mut [Value];
    /// The map at `path`. Whatever on the way there is missing or not a map becomes one.
    fn map_mut(&mut self, path: &str) -> &mut Map<String, Value>;
    /// The list at `path`, made in the same way.
    fn list_mut(&mut self, path: &str) -> &mut Vec<Value>;
    fn set(&mut self, path: &str, value: impl Into<Value>);
    fn unset(&mut self, path: &str) -> Option<Value>;
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        self.pointer(path).unwrap_or(&Value::Null)
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        match self.pointer_mut(path) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        }
    }

    fn map_mut(&mut self, path: &str) -> &mut Map<String, Value> {
        as_map(slot(self, path))
    }

    fn list_mut(&mut self, path: &str) -> &mut Vec<Value> {
        match slot(self, path) {
            Value::Array(items) => items,
            other => {
                *other = Value::Array(Vec::new());
                other.list_mut("")
            }
        }
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *slot(self, path) = value.into();
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        let (parent, key) = path.rsplit_once('/')?;
        self.pointer_mut(parent)?.as_object_mut()?.remove(key)
    }
}

fn as_map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Value::Object(Map::new());
            as_map(other)
        }
    }
}

fn slot<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    let keys = path.split('/').skip(1);
    keys.fold(root, |value, key| as_map(value).entry(key).or_insert(Value::Null))
}

/// `value` without the nulls and empty lists that stand for absent fields.
pub fn compact(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.retain(|_, v| !v.is_null() && v.as_array().is_none_or(|a| !a.is_empty()));
                map.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut value);
    value
}

/// Reads `value` as a `T`. The error names the field, below `root`.
pub fn typed<T: serde::de::DeserializeOwned>(root: &str, value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let joint = if path.starts_with('[') { "" } else { "." };
        let field = format!("{root}{joint}{path}");
        format!("{}: {}", field.trim_matches('.'), error.inner())
    })
}

/// The JSON `text` with the `unwanted` characters, which may only be in its strings, as escapes.
pub fn escaping(text: &str, unwanted: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match unwanted(character) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => escaped.push(character),
        }
    }
    escaped
}
