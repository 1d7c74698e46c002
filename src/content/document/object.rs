//! A JSON object whose values stay text until they are asked for.
//!
//! Most of a catalog is descriptions and icons, which are passed over without being copied.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// No object of the formats read here comes near this many keys.
const MAX_KEYS: usize = 1000;

/// Keys match in any letter case and null counts as absent, as in OLM's readers.
#[derive(Clone, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Field<'a>)>);

#[derive(Clone)]
enum Field<'a> {
    Text(&'a RawValue),
    Object(Object<'a>),
    List(Vec<Object<'a>>),
}

/// Serde borrows a `Cow` only where a field asks it to.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    /// `json` as an object. `name` is what a message calls it.
    pub fn parse(json: &'a RawValue, name: &str) -> Result<Self, String> {
        read(json, name, "an object")
    }

    fn find(&self, key: &str) -> Option<&Field<'a>> {
        let (_, field) = self.0.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(field)
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        match self.find(key)? {
            Field::Text(json) if json.get() != "null" => Some(json),
            _ => None,
        }
    }

    pub fn to_json(&self) -> String {
        let join = |parts: Vec<String>| parts.join(",");
        let fields = self.0.iter().map(|(key, field)| {
            let value = match field {
                Field::Text(json) => json.to_string(),
                Field::Object(object) => object.to_json(),
                Field::List(list) => {
                    format!("[{}]", join(list.iter().map(Self::to_json).collect()))
                }
            };
            format!("{}:{value}", Value::from(&**key))
        });
        format!("{{{}}}", join(fields.collect()))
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
        match self.find(key) {
            Some(Field::Object(object)) => Ok(object.clone()),
            _ => Ok(self.field(key, "an object")?.unwrap_or_default()),
        }
    }

    pub fn objects(&self, key: &str) -> Result<Vec<Self>, String> {
        match self.find(key) {
            Some(Field::List(objects)) => Ok(objects.clone()),
            _ => self.list(key, "a list of objects"),
        }
    }

    fn list<T: Deserialize<'a>>(&self, key: &str, wanted: &str) -> Result<Vec<T>, String> {
        // An item takes three bytes or more, so most lists need no counting.
        let text = self.get(key).map(RawValue::get).unwrap_or_default();
        if text.len() > super::MAX_VALUES / 8 && super::count_values(text) > super::MAX_VALUES {
            return Err(format!("{key} holds more than the limit of {} values", super::MAX_VALUES));
        }
        Ok(self.field(key, wanted)?.unwrap_or_default())
    }

    fn field<T: Deserialize<'a>>(&self, key: &str, wanted: &str) -> Result<Option<T>, String> {
        self.get(key).map(|json| read(json, key, wanted)).transpose()
    }
}

fn read<'a, T: Deserialize<'a>>(json: &'a RawValue, name: &str, wanted: &str) -> Result<T, String> {
    serde_json::from_str(json.get()).map_err(|_| {
        let found: String = json.get().chars().take(40).collect();
        let more = if found.len() < json.get().len() { "…" } else { "" };
        format!("{name} must be {wanted}, but is {found}{more}")
    })
}

/// Which values to take apart at once. That saves a second scan of those that are always needed.
pub trait Plan {
    /// The plan for the objects in a [`Descent::List`].
    type Items: Plan;

    /// What to do with the value of `key`, which follows the fields of `so_far`.
    fn descent(so_far: &Object<'_>, key: &str) -> Descent;
}

/// A value that was taken apart is found by [`Object::object`] or [`Object::objects`] only.
pub enum Descent {
    Keep,
    Object,
    List,
}

/// The plan that takes nothing apart.
pub struct Lazy;

impl Plan for Lazy {
    type Items = Self;

    fn descent(_: &Object<'_>, _: &str) -> Descent {
        Descent::Keep
    }
}

/// An object that is read by the plan `P`. That fails if a value is not what the plan expects.
pub(super) struct Planned<'a, P>(pub Object<'a>, PhantomData<P>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Planned::<Lazy>::deserialize(deserializer).map(|planned| planned.0)
    }
}

impl<'de, P: Plan> Deserialize<'de> for Planned<'de, P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Object::default(), PhantomData))
    }
}

impl<'de, P: Plan> Visitor<'de> for Planned<'de, P> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            let field = match P::descent(&self.0, &key) {
                Descent::Keep => Field::Text(map.next_value()?),
                Descent::Object => Field::Object(map.next_value()?),
                Descent::List => Field::List(map.next_value_seed(List::<P::Items>(PhantomData))?),
            };
            push(&mut self.0.0, (key, field))?;
        }
        Ok(self)
    }
}

struct List<P>(PhantomData<P>);

impl<'de, P: Plan> DeserializeSeed<'de> for List<P> {
    type Value = Vec<Object<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, P: Plan> Visitor<'de> for List<P> {
    type Value = Vec<Object<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut objects = Vec::new();
        while let Some(Planned::<P>(object, _)) = list.next_element()? {
            push(&mut objects, object)?;
        }
        Ok(objects)
    }
}

fn push<T, E: serde::de::Error>(parts: &mut Vec<T>, part: T) -> Result<(), E> {
    if parts.len() == MAX_KEYS {
        return Err(E::custom(format!("more than {MAX_KEYS} keys")));
    }
    parts.push(part);
    Ok(())
}
