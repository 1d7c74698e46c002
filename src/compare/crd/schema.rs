//! A structural schema, reduced to what decides whether a value is kept and accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde_json::Value;

use crate::compare::{items, strings};
use crate::content::expression::{self, Expression};

/// The fields of a Kubernetes object that the server keeps whatever the schema says.
const IMPLICIT_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
/// All that the server keeps of the metadata of an embedded resource.
const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

#[derive(Default)]
pub struct Schema {
    /// `int-or-string` counts as a type. None accepts any.
    pub kind: Option<String>,
    pub nullable: bool,
    pub default: Option<Value>,
    pub keeps_unknown: bool,
    /// No schema at all: any value is accepted, and each object in it is emptied.
    is_missing: bool,
    pub properties: BTreeMap<String, Schema>,
    pub additional: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,
    pub required: BTreeSet<String>,
    /// The `enum`, each value as JSON text. Empty allows any.
    pub allowed: BTreeSet<String>,
    pub bounds: Vec<Bound>,
    pub multiple_of: Option<f64>,
    pub pattern: Option<Compiled<Regex>>,
    pub format: Option<Format>,
    /// The fields that tell a list's items apart; none of them for a set.
    pub unique_by: Option<BTreeSet<String>>,
    pub junctions: Vec<Junction>,
    pub rules: Vec<Compiled<Expression>>,
}

#[derive(Clone, Copy)]
pub struct Bound {
    pub keyword: &'static str,
    pub measure: Measure,
    pub is_upper: bool,
    pub limit: f64,
    pub is_exclusive: bool,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Number,
    Characters,
    Items,
    Fields,
}

/// The string formats that CRDs commonly use and the server checks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Byte,
    Date,
    DateTime,
    Ipv4,
    Ipv6,
    Cidr,
    Uuid,
}

/// `allOf`, `anyOf`, `oneOf` or `not`.
pub struct Junction {
    pub keyword: &'static str,
    pub source: Value,
    pub branches: Vec<Schema>,
}

/// Compiled on first use. What cannot be compiled here cannot be judged.
pub struct Compiled<T> {
    pub source: String,
    compile: fn(&str) -> Option<T>,
    compiled: OnceLock<Option<T>>,
}

impl<T> Compiled<T> {
    fn new(source: &str, compile: fn(&str) -> Option<T>) -> Self {
        Self { source: source.to_owned(), compile, compiled: OnceLock::new() }
    }

    pub fn get(&self) -> Option<&T> {
        (self.compiled.get_or_init(|| (self.compile)(&self.source))).as_ref()
    }
}

impl Schema {
    pub fn root(source: &Value, never_pruned: bool) -> Self {
        Self::read(source, never_pruned, true)
    }

    /// The schema of a value that is kept and accepted whatever it is.
    pub fn anything() -> &'static Self {
        static ANYTHING: LazyLock<Schema> =
            LazyLock::new(|| Schema::read(&Value::Null, true, false));
        &ANYTHING
    }

    fn missing() -> Self {
        Self { nullable: true, is_missing: true, ..Self::default() }
    }

    fn read(source: &Value, never_pruned: bool, is_root: bool) -> Self {
        let child = |source| Self::read(source, never_pruned, false);
        let is_open = !source.is_object() || source["x-kubernetes-preserve-unknown-fields"] == true;
        let is_int_or_string = source["x-kubernetes-int-or-string"] == true;
        let kind = source["type"].as_str().filter(|kind| !kind.is_empty());
        let kind = is_int_or_string.then_some("int-or-string").or(kind);
        let properties = source["properties"].as_object().into_iter().flatten();
        let additional = &source["additionalProperties"];
        let mut schema = Self {
            kind: kind.map(str::to_owned),
            nullable: source["nullable"] == true || !source.is_object(),
            default: Some(&source["default"]).filter(|value| !value.is_null()).cloned(),
            keeps_unknown: never_pruned || is_open,
            is_missing: false,
            properties: properties.map(|(name, field)| (name.clone(), child(field))).collect(),
            additional: match additional {
                Value::Bool(true) if !never_pruned => Some(Self::missing().into()),
                Value::Bool(true) | Value::Object(_) => Some(child(additional).into()),
                _ => None,
            },
            items: source["items"].is_object().then(|| child(&source["items"]).into()),
            required: strings(&source["required"]).map(str::to_owned).collect(),
            allowed: items(&source["enum"]).iter().map(canonical).collect(),
            bounds: bounds(source),
            multiple_of: source["multipleOf"].as_f64().filter(|factor| *factor > 0.0),
            pattern: (source["pattern"].as_str())
                .map(|text| Compiled::new(text, expression::pattern)),
            format: source["format"].as_str().and_then(Format::named),
            unique_by: unique_by(source),
            junctions: junctions(source, is_int_or_string),
            rules: rules(source),
        };
        // On a list, the marker is about the fields of its items.
        if let Some(items) = &mut schema.items {
            items.keeps_unknown |= is_open;
        }
        if is_root || source["x-kubernetes-embedded-resource"] == true {
            schema.admit_implicit_fields(is_root || never_pruned);
        }
        schema
    }

    fn admit_implicit_fields(&mut self, keeps_all_metadata: bool) {
        for name in IMPLICIT_FIELDS {
            let field = self.properties.entry(name.to_owned()).or_default();
            // Of these fields, only the name can be restricted.
            let mut properties = std::mem::take(&mut field.properties);
            properties.retain(|name, field| name == "name" && field.restricts_text());
            let open = || Self::read(&Value::Null, true, false);
            let keeps_unknown = keeps_all_metadata || name != "metadata";
            for known in METADATA_FIELDS.into_iter().filter(|_| !keeps_unknown) {
                properties.entry(known.into()).or_insert_with(open);
            }
            *field = Self { properties, keeps_unknown, ..open() };
            self.required.remove(name);
        }
    }

    fn restricts_text(&self) -> bool {
        self.pattern.is_some() || !self.bounds.is_empty() || !self.allowed.is_empty()
    }

    /// The schema of a field of an object, or None if the server prunes it.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or_else(|| self.other_fields())
    }

    pub fn other_fields(&self) -> Option<&Self> {
        (self.additional.as_deref()).or_else(|| self.keeps_unknown.then(Self::anything))
    }

    pub fn item(&self) -> &Self {
        self.items.as_deref().unwrap_or(if self.is_missing { self } else { Self::anything() })
    }

    pub fn has_type_for(&self, value: &Value) -> bool {
        let is_integer = || value.as_f64().is_some_and(|number| number.fract() == 0.0);
        match self.kind.as_deref() {
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            Some("string") => value.is_string(),
            Some("boolean") => value.is_boolean(),
            Some("number") => value.is_number(),
            Some("integer") => is_integer(),
            Some("int-or-string") => value.is_string() || is_integer(),
            _ => true,
        }
    }

    /// Makes it accept every value that has the declared types.
    pub fn keep_only_types(&mut self) {
        *self = Self {
            kind: self.kind.take(),
            properties: std::mem::take(&mut self.properties),
            additional: self.additional.take(),
            items: self.items.take(),
            nullable: true,
            keeps_unknown: self.keeps_unknown,
            is_missing: self.is_missing,
            ..Self::default()
        };
        let children = self.items.as_deref_mut().into_iter().chain(self.additional.as_deref_mut());
        children.chain(self.properties.values_mut()).for_each(Self::keep_only_types);
    }

    /// Rules that both schemas have say nothing about the change, and are the dearest to check.
    pub fn drop_common_rules(old: &mut Self, new: &mut Self) {
        let known: BTreeSet<String> = old.rules.drain(..).map(|rule| rule.source).collect();
        new.rules.retain(|rule| !known.contains(&rule.source));
        for (name, after) in &mut new.properties {
            if let Some(before) = old.properties.get_mut(name) {
                Self::drop_common_rules(before, after);
            }
        }
        let items = old.items.as_mut().zip(new.items.as_mut());
        let others = old.additional.as_mut().zip(new.additional.as_mut());
        for (before, after) in items.into_iter().chain(others) {
            Self::drop_common_rules(before, after);
        }
    }
}

/// JSON text in which `1.0` and `1` are the same.
pub fn canonical(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if value.is_f64() => number.to_string(),
        _ => value.to_string(),
    }
}

impl Format {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "byte" => Self::Byte,
            "date" => Self::Date,
            "date-time" | "datetime" => Self::DateTime,
            "ipv4" => Self::Ipv4,
            "ipv6" => Self::Ipv6,
            "cidr" => Self::Cidr,
            "uuid" => Self::Uuid,
            _ => return None,
        })
    }
}

fn bounds(source: &Value) -> Vec<Bound> {
    let keywords = [
        ("minimum", Measure::Number, "exclusiveMinimum"),
        ("maximum", Measure::Number, "exclusiveMaximum"),
        ("minLength", Measure::Characters, ""),
        ("maxLength", Measure::Characters, ""),
        ("minItems", Measure::Items, ""),
        ("maxItems", Measure::Items, ""),
        ("minProperties", Measure::Fields, ""),
        ("maxProperties", Measure::Fields, ""),
    ];
    let bounds = keywords.into_iter().filter_map(|(keyword, measure, exclusive)| {
        let (limit, is_upper) = (source[keyword].as_f64()?, keyword.starts_with("max"));
        let is_void = !is_upper && limit <= 0.0 && !matches!(measure, Measure::Number);
        let is_exclusive = source[exclusive] == true;
        (!is_void).then_some(Bound { keyword, measure, is_upper, limit, is_exclusive })
    });
    bounds.collect()
}

fn unique_by(source: &Value) -> Option<BTreeSet<String>> {
    let keys = strings(&source["x-kubernetes-list-map-keys"]).map(str::to_owned);
    matches!(source["x-kubernetes-list-type"].as_str()?, "set" | "map").then(|| keys.collect())
}

fn junctions(source: &Value, is_int_or_string: bool) -> Vec<Junction> {
    let keywords = ["allOf", "anyOf", "oneOf", "not"].into_iter();
    // Generators spell int-or-string out once more, as `anyOf`.
    let keywords = keywords.filter(|keyword| !(is_int_or_string && *keyword == "anyOf"));
    let junctions = keywords.filter_map(|keyword| {
        let source = &source[keyword];
        let branches = match source {
            Value::Object(_) => std::slice::from_ref(source),
            list => items(list),
        };
        let branches = Vec::from_iter(branches.iter().map(|it| Schema::read(it, true, false)));
        (!branches.is_empty()).then(|| Junction { keyword, source: source.clone(), branches })
    });
    junctions.collect()
}

/// A rule about `oldSelf` restricts changes, and so cannot reject an object as it stands. One with
/// escaped field names (`__dash__`) would be misjudged here.
fn rules(source: &Value) -> Vec<Compiled<Expression>> {
    let compile =
        |rule: &str| Expression::compile(rule, &["self"]).ok().filter(|_| !rule.contains("__"));
    let rules = items(&source["x-kubernetes-validations"]).iter();
    (rules.filter_map(|rule| rule["rule"].as_str()))
        .filter(|rule| !rule.contains("oldSelf"))
        .map(|rule| Compiled::new(rule, compile))
        .collect()
}
