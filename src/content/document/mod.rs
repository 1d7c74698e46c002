//! The one reader of YAML and JSON text.
//!
//! It gives the values that Kubernetes' own tools give, whatever editor saved the text, and holds
//! one document in memory at a time.

mod fault;
mod lines;
mod object;
mod objects;
mod shape;
mod stream;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::value::RawValue;
use serde_json::{Number, Value};

pub use fault::{Fault, Place, Severity, printable};
pub use lines::pinpoint;
pub use object::{Lazy, Object, Plan, Step};
pub use objects::objects;
pub use shape::{Shape, slip_for};
pub use stream::{Sink, decoded, make_utf8, stream};

/// The longest document, in bytes.
const MAX_BYTES: usize = 64 << 20;
/// The most values that are built from one text, copies made by YAML aliases included.
pub const MAX_VALUES: usize = 1_000_000;
/// The deepest nesting. It leaves room below the 128 levels that `serde_json` reads back.
const MAX_DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
pub struct Error {
    line: Option<usize>,
    message: String,
}

impl Error {
    fn at(line: usize, message: impl fmt::Display) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }

    fn whole(message: impl fmt::Display) -> Self {
        Self { line: None, message: message.to_string() }
    }

    fn too_many_values(line: usize) -> Self {
        Self::at(line, format!("it holds more than the limit of {MAX_VALUES} values"))
    }

    fn too_deep(line: usize) -> Self {
        Self::at(line, format!("it is nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    /// This error as a fault of `file`.
    pub fn in_file(self, file: &str) -> Fault {
        Place { file: file.into(), line: self.line, field: None }.fatal(self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&printable(&self.message))
    }
}

/// One document of a text.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub value: Value,
    /// The line that it starts on, from 1.
    pub line: usize,
    /// How many values it holds, at most.
    pub size: usize,
    /// By path, how unquoted numbers and booleans were written where the value does not tell:
    /// `4.10` is the number 4.1, yet as the name of a channel it must keep its zero.
    spellings: BTreeMap<String, String>,
    /// Where it is in the document that starts on `line`, if it is an item of a list.
    path: String,
}

impl Document {
    /// Where it is in `file`.
    pub fn place(&self, file: &Place) -> Place {
        file.line(self.line).at(&self.path)
    }

    /// The items of the list at the top-level `key`, or with no key of the document itself.
    pub fn into_items(mut self, key: &str) -> Vec<Self> {
        let (list, path) = match key {
            "" => (Some(&mut self.value), String::new()),
            key => (self.value.get_mut(key), format!(".{key}")),
        };
        let Some(Value::Array(items)) = list.map(Value::take) else {
            return Vec::new();
        };
        let item = |(position, value)| {
            let prefix = format!("{path}[{position}]");
            let own = self.spellings.range(prefix.clone()..).map_while(|(path, text)| {
                Some((path.strip_prefix(&prefix)?.to_owned(), text.clone()))
            });
            let path = format!("{}{prefix}", self.path);
            Self { value, line: self.line, size: 0, spellings: own.collect(), path }
        };
        items.into_iter().enumerate().map(item).collect()
    }
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

/// Every non-empty document in `bytes`.
pub fn parse(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    Ok(documents(bytes)?.into_iter().map(|document| document.value).collect())
}

/// As [`parse`], with what is known of each document's text.
pub fn documents(mut bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let mut collector = Collector::default();
    stream(&mut bytes, &mut collector).map_err(Error::whole)?;
    collector.error.map_or(Ok(collector.documents), Err)
}

/// `value` as one YAML document that reads back to the same value.
pub fn to_yaml(value: &Value) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(Error::whole)
}

/// An upper bound on the number of values in `json`, found without building them.
pub fn count_values(json: &str) -> usize {
    1 + memchr::memchr3_iter(b'{', b'[', b',', json.as_bytes()).count()
}

#[derive(Default)]
struct Collector {
    documents: Vec<Document>,
    size: usize,
    error: Option<Error>,
}

impl Collector {
    fn add_json(&mut self, json: &RawValue, line: usize) {
        let size = count_values(json.get());
        if self.size + size > MAX_VALUES {
            return self.error(Error::too_many_values(line));
        }
        match serde_json::from_str(json.get()) {
            Ok(value) if depth(&value) > MAX_DEPTH => self.error(Error::too_deep(line)),
            Ok(mut value) => {
                drop_zero_fractions(&mut value);
                self.yaml(Document { value, line, size, ..Document::default() });
            }
            Err(error) => self.error(stream::json_error(&error, line)),
        }
    }
}

impl Sink for Collector {
    fn json(&mut self, text: &[u8], line: usize) -> serde_json::Result<usize> {
        let (json, length) = stream::first(text)?;
        self.add_json(json, line);
        Ok(length)
    }

    fn yaml(&mut self, document: Document) {
        self.size += document.size;
        if self.size > MAX_VALUES {
            return self.error(Error::too_many_values(document.line));
        }
        self.documents.push(document);
    }

    fn error(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    fn is_done(&self) -> bool {
        self.error.is_some()
    }
}

/// Go's readers take `1.0` for the integer 1, which is what a typed field needs.
fn number(float: f64) -> Option<Number> {
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    match float.fract() == 0.0 && float.abs() <= LARGEST_EXACT {
        true => Some((float as i64).into()),
        false => Number::from_f64(float),
    }
}

fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Number(float) if float.is_f64() => *value = float.as_f64().and_then(number).into(),
        _ => {}
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
