//! A JSON object whose values stay text until they are asked for.
//!
//! Most of a catalog is descriptions and icons, which are passed over without being copied.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::ops::ControlFlow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, Error, Sink};

/// No object of the formats read here comes near this many keys.
const MAX_KEYS: usize = 1000;

/// Keys match in any letter case and null counts as absent, as in OLM's readers.
#[derive(Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

/// Serde borrows a `Cow` only where a field asks it to.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    /// `json` as an object. `name` is what a message calls it.
    pub fn parse(json: &'a RawValue, name: &str) -> Result<Self, String> {
        read(json, name, "an object")
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self
            .0
            .iter()
            .rfind(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(*value).filter(|value| value.get() != "null")
    }

    pub fn to_json(&self) -> String {
        let field = |(key, value): &(Cow<'_, str>, _)| format!("{}:{value}", Value::from(&**key));
        format!(
            "{{{}}}",
            self.0.iter().map(field).collect::<Vec<_>>().join(",")
        )
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }

    /// The string at `key`, which is empty if there is none.
    pub fn text(&self, key: &str) -> Result<Cow<'a, str>, String> {
        let text: Option<Text> = self.field(key, "a string in quotes")?;
        Ok(text.map(|text| text.0).unwrap_or_default())
    }

    pub fn required_text(&self, key: &str) -> Result<Cow<'a, str>, String> {
        Some(self.text(key)?)
            .filter(|text| !text.is_empty())
            .ok_or_else(|| format!("{key} is missing"))
    }

    pub fn texts(&self, key: &str) -> Result<Vec<Cow<'a, str>>, String> {
        let texts: Vec<Text> = self.list(key, "a list of strings")?;
        Ok(texts.into_iter().map(|text| text.0).collect())
    }

    pub fn object(&self, key: &str) -> Result<Self, String> {
        Ok(self.field(key, "an object")?.unwrap_or_default())
    }

    pub fn objects(&self, key: &str) -> Result<Vec<Self>, String> {
        self.list(key, "a list of objects")
    }

    fn list<T: Deserialize<'a>>(&self, key: &str, wanted: &str) -> Result<Vec<T>, String> {
        // An item takes three bytes or more, so most lists need no counting.
        let text = self.get(key).map(RawValue::get).unwrap_or_default();
        if text.len() > super::MAX_VALUES && super::count_values(text) > super::MAX_VALUES {
            return Err(format!(
                "{key} holds more than the limit of {} values",
                super::MAX_VALUES
            ));
        }
        Ok(self.field(key, wanted)?.unwrap_or_default())
    }

    fn field<T: Deserialize<'a>>(&self, key: &str, wanted: &str) -> Result<Option<T>, String> {
        self.get(key)
            .map(|json| read(json, key, wanted))
            .transpose()
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a RawValue, name: &str, wanted: &str) -> Result<T, String> {
    serde_json::from_str(json.get()).map_err(|_| {
        let found: String = json.get().chars().take(40).collect();
        let more = if found.len() < json.get().len() {
            "…"
        } else {
            ""
        };
        format!("{name} must be {wanted}, but is {found}{more}")
    })
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields)
    }
}

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((Text(key), value)) = map.next_entry()? {
            if fields.len() == MAX_KEYS {
                return Err(serde::de::Error::custom(format!(
                    "more than {MAX_KEYS} keys"
                )));
            }
            fields.push((key, value));
        }
        Ok(Object(fields))
    }
}

/// Hands each top-level object of a JSON or YAML stream to `visit`, with its line.
pub fn objects(
    reader: &mut dyn Read,
    visit: impl FnMut(Result<(&Object<'_>, usize), Error>) -> ControlFlow<()>,
) -> io::Result<()> {
    super::stream(
        reader,
        &mut Objects {
            visit,
            is_done: false,
        },
    )
}

struct Objects<F> {
    visit: F,
    is_done: bool,
}

impl<F: FnMut(Result<(&Object<'_>, usize), Error>) -> ControlFlow<()>> Sink for Objects<F> {
    type Json<'a> = Object<'a>;

    fn json(&mut self, object: Object<'_>, line: usize) {
        self.is_done |= (self.visit)(Ok((&object, line))).is_break();
    }

    fn yaml(&mut self, Document { value, line, .. }: Document) {
        let json = value.to_string();
        match serde_json::from_str(&json) {
            Ok(object) => self.json(object, line),
            Err(_) if value.is_array() => self.error(Error::at(
                line,
                "this is a list; write its objects one after another, in YAML with --- between",
            )),
            Err(_) => self.error(Error::at(line, "this is not a catalog object; list files that are not part of the catalog in .indexignore")),
        }
    }

    fn error(&mut self, error: Error) {
        self.is_done |= (self.visit)(Err(error)).is_break();
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}
