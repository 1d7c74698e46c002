//! The one reader of YAML and JSON text.

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Every non-empty document in `bytes`.
pub fn parse(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let _ = bytes;
    todo!()
}

/// `value` as one YAML document that reads back to the same value.
pub fn to_yaml(value: &Value) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|error| Error(error.to_string()))
}
