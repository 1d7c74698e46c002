//! Builds JSON values from YAML events by the rules of Kubernetes' Go reader.
//!
//! Bundles were written and tested against that reader, and serde-saphyr's own mapping differs
//! from it on octal numbers, booleans, whole floats and the order of merge keys. One of its rules
//! is not followed: a key such as `on` or `n` stays as written, and does not become `"true"`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::{
    Document, Error, MAX_DEPTH, MAX_VALUES, VALUES_PER_MAPPING, count_lines, depth, number,
};

/// Anchors and aliases may copy this many bytes, plus a multiple of the length of the text.
const COPY_ALLOWANCE: usize = 16 << 10;
const COPY_FACTOR: usize = 50;
const MAX_COPIED: usize = 16 << 20;
const BYTES_PER_VALUE: usize = 64;
const MAX_SPELLINGS: usize = 1000;

/// The non-empty documents of `text`, which starts on `first_line` of its file.
pub fn read(text: &[u8], first_line: usize) -> Result<Vec<Document>, Error> {
    let not_text = |at: usize| {
        let line = first_line + count_lines(text.get(..at).unwrap_or_default());
        Error::at(line, "this is not UTF-8 text; save the file as UTF-8")
    };
    // YAML allows no zero byte.
    memchr::memchr(0, text).map_or(Ok(()), |at| Err(not_text(at)))?;
    let text = str::from_utf8(text).map_err(|error| not_text(error.valid_up_to()))?;
    // Text from a web page or a chat often has one, and YAML takes it for part of a word.
    let explain = |mut error: Error| {
        let at = error.line.unwrap_or(first_line).saturating_sub(first_line);
        if text.lines().skip(at.saturating_sub(1)).take(2).any(|line| line.contains('\u{a0}')) {
            error.message.push_str("; replace the no-break space nearby with a plain one");
        }
        error
    };
    build(text, first_line).map_err(explain)
}

fn build(text: &str, first_line: usize) -> Result<Vec<Document>, Error> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(text, options),
        first_line,
        line: first_line,
        anchors: HashMap::new(),
        built: Size::default(),
        may_copy: (COPY_ALLOWANCE + COPY_FACTOR * text.len()).min(MAX_COPIED),
        path: String::new(),
        spellings: BTreeMap::new(),
    };
    let mut documents = Vec::new();
    while let Some(event) = builder.next()? {
        if event.is_node() {
            let (line, before) = (builder.line, builder.built.values);
            let value = builder.node(event, 0)?;
            let size = builder.built.values - before;
            let spellings = std::mem::take(&mut builder.spellings);
            if !value.is_null() {
                documents.push(Document { value, line, size, spellings, path: String::new() });
            }
        }
    }
    Ok(documents)
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    first_line: usize,
    /// The line of the latest event.
    line: usize,
    anchors: HashMap<usize, (Value, Size)>,
    built: Size,
    may_copy: usize,
    path: String,
    spellings: BTreeMap<String, String>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<Option<Event<'a>>, Error> {
        match self.events.next_event() {
            None => Ok(None),
            Some(Ok((event, span))) => {
                self.line = self.first_line + span.start.line().saturating_sub(1);
                Ok(Some(event))
            }
            Some(Err(error)) => Err(Error::at(
                self.first_line + error.marker().line().saturating_sub(1),
                format!("not valid YAML: {} (column {})", error.info(), error.marker().col() + 1),
            )),
        }
    }

    /// The next node of the open list or map, or `None` at its end.
    fn child(&mut self) -> Result<Option<Event<'a>>, Error> {
        Ok(self.next()?.filter(Event::is_node))
    }

    fn node(&mut self, event: Event<'a>, level: usize) -> Result<Value, Error> {
        let (anchor, before) = (event.anchor_id(), self.built);
        self.grow(Size { values: 1, bytes: 1 })?;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.built.bytes += value.len();
                self.scalar(value.into_owned(), style, tag.as_deref())
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, level)?,
            _ if level >= MAX_DEPTH => return Err(Error::too_deep(self.line)),
            Event::SequenceStart { .. } => self.list(level + 1)?,
            _ => self.map(level + 1)?,
        };
        if let Some(anchor) = anchor {
            let size = Size {
                values: self.built.values - before.values,
                bytes: self.built.bytes - before.bytes,
            };
            self.copy(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn grow(&mut self, size: Size) -> Result<(), Error> {
        self.built.values += size.values;
        self.built.bytes += size.bytes;
        match self.built.values > MAX_VALUES {
            true => Err(Error::too_many_values(self.line)),
            false => Ok(()),
        }
    }

    fn copy(&mut self, size: Size) -> Result<(), Error> {
        self.may_copy = self.may_copy.checked_sub(size.bytes).ok_or_else(|| {
            let limit = format!("{COPY_FACTOR} times its length, or {} MiB", MAX_COPIED >> 20);
            Error::at(self.line, format!("aliases expand the document past the limit of {limit}"))
        })?;
        // Counting copied text as values bounds it across all the documents of a file or bundle.
        self.grow(Size { values: size.values + size.bytes / BYTES_PER_VALUE, ..size })
    }

    fn alias(&mut self, anchor: usize, level: usize) -> Result<Value, Error> {
        let Some((value, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(Error::at(self.line, "an alias refers to the value that contains it"));
        };
        if level + depth(&value) > MAX_DEPTH {
            return Err(Error::too_deep(self.line));
        }
        self.copy(size).map(|()| value)
    }

    fn list(&mut self, level: usize) -> Result<Value, Error> {
        let (mut items, parent) = (Vec::new(), self.path.len());
        while let Some(event) = self.child()? {
            let _ = write!(self.path, "[{}]", items.len());
            items.push(self.node(event, level)?);
            self.path.truncate(parent);
        }
        Ok(Value::Array(items))
    }

    /// Of equal keys the last wins, whether it is written out or merged in.
    fn map(&mut self, level: usize) -> Result<Value, Error> {
        let (mut fields, parent) = (Map::new(), self.path.len());
        self.grow(Size { values: VALUES_PER_MAPPING - 1, bytes: 0 })?;
        while let Some(event) = self.child()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, level)?;
            self.path.push('.');
            self.path.push_str(&key);
            let value = self.child()?.map_or(Ok(Value::Null), |event| self.node(event, level))?;
            self.path.truncate(parent);
            match value {
                Value::Array(maps) if merges => {
                    maps.into_iter().rev().try_for_each(|map| self.merge(&mut fields, map))?;
                }
                map if merges => self.merge(&mut fields, map)?,
                value => drop(fields.insert(key, value)),
            }
        }
        Ok(Value::Object(fields))
    }

    fn key(&mut self, event: Event<'a>, level: usize) -> Result<String, Error> {
        match event {
            Event::Scalar { value, anchor_id: 0, .. } => {
                self.built.bytes += value.len();
                Ok(value.into_owned())
            }
            event => match self.node(event, level)? {
                Value::String(key) => Ok(key),
                Value::Array(_) | Value::Object(_) => Err(Error::at(
                    self.line,
                    "a key is a list or map; if this is a {{ template }}, render it first",
                )),
                scalar => Ok(scalar.to_string()),
            },
        }
    }

    fn merge(&self, fields: &mut Map<String, Value>, map: Value) -> Result<(), Error> {
        let Value::Object(map) = map else {
            return Err(Error::at(self.line, "the merge key << needs a map or a list of maps"));
        };
        fields.extend(map);
        Ok(())
    }

    fn scalar(&mut self, text: String, style: ScalarStyle, tag: Option<&Tag>) -> Value {
        let is_typed = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        let Some(value) = is_typed.then(|| typed(&text)).flatten() else {
            return Value::String(text);
        };
        let may_keep = self.spellings.len() < MAX_SPELLINGS && self.path.len() < 1024;
        let usual = || value.to_string();
        if may_keep && !value.is_null() && usual() != text {
            self.spellings.insert(self.path.clone(), text);
        }
        value
    }
}

/// What an unquoted scalar stands for in YAML 1.1, unless that is its text.
fn typed(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(Value::Bool(false))
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| number(text.parse().ok()?)).map(Value::Number)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Number::from_i128(sign * i128::from(magnitude))
}
