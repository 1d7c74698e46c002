//! Manifests that a catalog carries itself, in `olm.bundle.object` properties.

use std::io::{self, Read, Write};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Entry;
use crate::content::document::{self, Object};
use crate::content::{bundle, property};

/// The manifests in the value of one `olm.bundle.object`, as JSON.
pub fn decode(value: &RawValue) -> Result<Vec<Box<RawValue>>, String> {
    let manifests = || {
        let data = Object::parse(value, "its value")?.required_text("data")?;
        let bytes = STANDARD
            .decode(data.as_bytes())
            .or_else(|_| STANDARD.decode(data.replace(['\r', '\n', ' '], "")))
            .map_err(|error| format!("data is not base64: {error}"))?;
        if let Ok(json) = serde_json::from_slice(&bytes) {
            return Ok(vec![json]);
        }
        let values = document::parse(&bytes).map_err(|error| format!("data, {error}"))?;
        values.iter().map(|value| to_raw_value(value).map_err(|e| e.to_string())).collect()
    };
    manifests().map_err(|cause: String| format!("property {}: {cause}", property::BUNDLE_OBJECT))
}

/// `manifests` in the form of [`Entry::inline`].
pub fn pack(manifests: &[Box<RawValue>]) -> io::Result<Arc<[u8]>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&serde_json::to_vec(manifests)?)?;
    Ok(encoder.finish()?.into())
}

impl Entry {
    /// The manifests that the catalog holds for this bundle.
    pub fn inline_manifests(&self) -> Result<Vec<Value>, String> {
        let packed = self.inline.as_deref().ok_or("the catalog holds no manifests for it")?;
        let mut json = String::new();
        GzDecoder::new(packed)
            .take(bundle::MAX_BYTES as u64)
            .read_to_string(&mut json)
            .map_err(|error| error.to_string())?;
        if document::count_values(&json) > document::MAX_VALUES {
            return Err(format!("it holds more than the limit of {} values", document::MAX_VALUES));
        }
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }
}
