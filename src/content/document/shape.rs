//! Mends a hand-written document to the shape that its readers expect.
//!
//! Go's readers match keys in any letter case and take null for an empty value, so published
//! files do both. The API server and typed Rust readers forgive neither.

use std::collections::BTreeMap;
use std::fmt::Write;

use schemars::JsonSchema;
use serde_json::{Map, Value};

use super::{Document, Fault, Location};

#[derive(Clone, Debug)]
pub enum Shape {
    /// Left exactly as it is.
    Any,
    Text,
    Integer,
    /// As a port is. Kubernetes takes no name that is all digits.
    IntegerOrText,
    Boolean,
    List(Box<Shape>),
    /// Free keys, as in labels.
    Map(Box<Shape>),
    /// Known keys. Others are kept: they may come from a newer Kubernetes.
    Object(Vec<(Box<str>, Shape)>),
}

impl Shape {
    pub fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    pub fn map(self) -> Self {
        Self::Map(Box::new(self))
    }

    pub fn object<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::Object(Vec::new()).with(fields)
    }

    /// An object whose fields all hold strings.
    pub fn texts(keys: &[&str]) -> Self {
        Self::Object(keys.iter().map(|&key| (key.into(), Self::Text)).collect())
    }

    /// This object with more fields.
    pub fn with<const N: usize>(mut self, more: [(&str, Self); N]) -> Self {
        if let Self::Object(fields) = &mut self {
            fields.extend(more.map(|(key, shape)| (key.into(), shape)));
        }
        self
    }

    /// The shape of a Kubernetes type that does not contain itself.
    pub fn of<T: JsonSchema>() -> Self {
        let schema = schemars::schema_for!(T).to_value();
        Self::from_schema(&schema, &schema)
    }

    fn from_schema(schema: &Value, root: &Value) -> Self {
        if let Some(target) = schema["$ref"].as_str() {
            return match root.pointer(target.trim_start_matches('#')) {
                _ if target.ends_with(".Quantity") => Self::Text,
                _ if target.ends_with(".IntOrString") => Self::IntegerOrText,
                Some(schema) => Self::from_schema(schema, root),
                None => Self::Any,
            };
        }
        let nested = |schema| Self::from_schema(schema, root);
        match (schema["type"].as_str(), schema["properties"].as_object()) {
            (Some("string"), _) => Self::Text,
            (Some("integer"), _) => Self::Integer,
            (Some("boolean"), _) => Self::Boolean,
            (Some("array"), _) => nested(&schema["items"]).list(),
            (_, Some(fields)) => Self::Object(
                fields.iter().map(|(key, field)| (key.as_str().into(), nested(field))).collect(),
            ),
            _ => schema.get("additionalProperties").map_or(Self::Any, |value| nested(value).map()),
        }
    }
}

impl Document {
    /// The value in `shape`. A part that cannot be mended is left out and reported in `faults`.
    pub fn mend(self, shape: &Shape, place: &Location, faults: &mut Vec<Fault>) -> Value {
        let place = self.place(place);
        let mut mender = Mender { spellings: &self.spellings, path: String::new(), place, faults };
        mender.value(self.value, shape).unwrap_or_default()
    }

    /// The value of a top-level key, in any letter case.
    pub fn field(&self, key: &str) -> Option<&Value> {
        let fields = self.value.as_object()?;
        let other_case = || fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        fields.get(key).or_else(|| other_case().map(|(_, value)| value))
    }
}

/// The one of `names` that `written` looks like a slip of the finger for.
pub fn slip_for<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (written.len() / 5).min(2);
    let similar = names.into_iter().filter(|name| name.len().abs_diff(written.len()) <= allowed);
    let nearest = similar.map(|name| (strsim::osa_distance(written, name), name)).min();
    nearest.filter(|(edits, _)| (1..=allowed).contains(edits)).map(|(_, name)| name)
}

struct Mender<'a> {
    spellings: &'a BTreeMap<String, String>,
    path: String,
    place: Location,
    faults: &'a mut Vec<Fault>,
}

impl Mender<'_> {
    fn value(&mut self, value: Value, shape: &Shape) -> Option<Value> {
        match (shape, value) {
            (Shape::Any, value)
            | (Shape::Text, value @ Value::String(_))
            | (Shape::Boolean, value @ Value::Bool(_)) => Some(value),
            (Shape::Text, Value::Null) => Some("".into()),
            (_, Value::Null) => None,
            (Shape::Text, value @ (Value::Bool(_) | Value::Number(_))) => {
                Some(self.spellings.get(&self.path).cloned().unwrap_or(value.to_string()).into())
            }
            (Shape::Text, _) => self.refuse("a string"),
            (Shape::Integer, value) => {
                let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
                number.map(Value::from).or_else(|| self.refuse("a whole number"))
            }
            (Shape::IntegerOrText, value) => {
                let number = value.as_str().and_then(|text| text.parse::<i32>().ok());
                Some(number.map_or(value, Value::from))
            }
            (Shape::Boolean, value) => {
                let flag = value.as_str().and_then(|text| text.to_lowercase().parse::<bool>().ok());
                flag.map(Value::from).or_else(|| self.refuse("true or false"))
            }
            (Shape::List(item), Value::Array(items)) => Some(self.list(items, item)),
            (Shape::List(item), text @ Value::String(_)) if matches!(**item, Shape::Text) => {
                Some(Value::Array(if text == "" { Vec::new() } else { vec![text] }))
            }
            (Shape::List(_), Value::Object(fields)) if fields.is_empty() => None,
            (Shape::List(_), _) => self.refuse("a list"),
            (Shape::Map(item), Value::Object(fields)) => {
                let mend =
                    |(key, value): (String, _)| self.field(&key, value, item).map(|new| (key, new));
                Some(fields.into_iter().filter_map(mend).collect())
            }
            (Shape::Object(known), Value::Object(fields)) => Some(self.object(fields, known)),
            (_, Value::Array(items)) if items.is_empty() => None,
            (Shape::Map(_) | Shape::Object(_), _) => self.refuse("a map of keys to values"),
        }
    }

    fn list(&mut self, items: Vec<Value>, shape: &Shape) -> Value {
        let parent = self.path.len();
        let mended = items.into_iter().enumerate().filter_map(|(position, item)| {
            let _ = write!(self.path, "[{position}]");
            let item = self.value(item, shape);
            self.path.truncate(parent);
            item
        });
        mended.collect()
    }

    fn object(&mut self, fields: Map<String, Value>, known: &[(Box<str>, Shape)]) -> Value {
        let mut mended = Map::new();
        for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            let Some((name, shape)) =
                known.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key))
            else {
                if let Some(meant) = slip_for(&key, known.iter().map(|(name, _)| &**name)) {
                    let path = format!("{}.{key}", self.path);
                    let name = path.trim_start_matches('.');
                    let message = format!("{name} is not a field; did you mean {meant}?");
                    self.faults.push(self.place.at(&path).warning(message));
                }
                mended.insert(key, value);
                continue;
            };
            // Where a key is there in two spellings, the proper one counts.
            if (**name == key || !mended.contains_key(&**name))
                && let Some(value) = self.field(&key, value, shape)
            {
                mended.insert(name.to_string(), value);
            }
        }
        Value::Object(mended)
    }

    fn field(&mut self, key: &str, value: Value, shape: &Shape) -> Option<Value> {
        let parent = self.path.len();
        self.path.push('.');
        self.path.push_str(key);
        let value = self.value(value, shape);
        self.path.truncate(parent);
        value
    }

    fn refuse(&mut self, wanted: &str) -> Option<Value> {
        let name = self.path.strip_prefix('.').unwrap_or("the document");
        self.faults.push(self.place.at(&self.path).fatal(format!("{name} must be {wanted}")));
        None
    }
}
