//! The one reader of YAML and JSON text.
//!
//! It gives the values that Kubernetes' own tools give, whatever editor saved the text, and holds
//! one document in memory at a time.

mod collect;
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

use serde_json::{Number, Value};

pub use collect::{documents, parse};
pub use fault::Location as Place;
pub use fault::{Fault, Location, Severity, printable};
pub use lines::pinpoint;
pub use object::{Descent, Lazy, Object, Plan};
pub use objects::{objects, objects_named};
pub use shape::{Shape, slip_for};
pub use stream::{Sink, decoded, make_utf8, stream};

/// The longest document, in bytes.
const MAX_BYTES: usize = 64 << 20;
/// The most values that are built from one text, copies made by YAML aliases included.
pub const MAX_VALUES: usize = 1_000_000;
/// About what one value takes in memory. A mapping takes as much as several, however few its keys.
pub const VALUE_BYTES: usize = 80;
const VALUES_PER_MAPPING: usize = 8;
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
        Self::at(
            line,
            format!(
                "it holds more than the limit of {MAX_VALUES} values, where a mapping counts as {VALUES_PER_MAPPING}"
            ),
        )
    }

    fn too_deep(line: usize) -> Self {
        Self::at(line, format!("it is nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// This error as a fault of `file`.
    pub fn in_file(self, file: &str) -> Fault {
        Location { file: file.into(), line: self.line, field: None }.fatal(self.message)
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
    pub fn place(&self, file: &Location) -> Location {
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

/// `value` as one YAML document that reads back to the same value.
pub fn to_yaml(value: &Value) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(Error::whole)
}

/// An upper bound on what the values in `json` count as, found without building them.
pub fn count_values(json: impl AsRef<[u8]>) -> usize {
    let mappings = memchr::memchr_iter(b'{', json.as_ref()).count();
    1 + mappings * VALUES_PER_MAPPING + memchr::memchr2_iter(b'[', b',', json.as_ref()).count()
}

/// Go's readers take `1.0` for the integer 1, which is what a typed field needs.
fn number(float: f64) -> Option<Number> {
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    match float.fract() == 0.0 && float.abs() <= LARGEST_EXACT {
        true => Some((float as i64).into()),
        false => Number::from_f64(float),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
