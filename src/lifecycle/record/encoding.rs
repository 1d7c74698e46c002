//! How records and revisions lie in their Secrets: gzipped, beside the number of their format.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::json::Json;

pub const NEWER: &str = "a newer Keelson wrote it. Run that version again";
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    // Writing to memory cannot fail, and an empty result would not read back.
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}

pub fn decoder(bytes: &[u8]) -> impl Read {
    GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES)
}

pub fn decompress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder(bytes).read_to_end(&mut plain)?;
    Ok(plain)
}

/// A key of a Secret, or nothing if it is missing.
pub fn secret_field(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(secret["data"][key].text("")).unwrap_or_default()
}

/// Whether a Secret is in a format that comes after `known`, as opposed to being damaged.
pub fn is_newer(secret: &Value, known: &str) -> bool {
    let found = String::from_utf8_lossy(&secret_field(secret, "format")).parse::<u32>();
    found.ok() > known.parse().ok()
}
