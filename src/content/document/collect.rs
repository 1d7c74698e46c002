//! Reads all documents of a text into memory, within the limits.

use serde_json::Value;
use serde_json::value::RawValue;

use super::stream::{self, Sink, stream};
use super::{Document, Error, MAX_DEPTH, MAX_VALUES, count_values, depth, number};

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

#[derive(Default)]
pub(super) struct Collector {
    documents: Vec<Document>,
    size: usize,
    pub error: Option<Error>,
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

fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Number(float) if float.is_f64() => *value = float.as_f64().and_then(number).into(),
        _ => {}
    }
}
