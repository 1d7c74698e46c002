//! The content of installed and kept revisions, in Secrets in the home namespace: compressed,
//! addressed by digest, checked on reading, and split to fit.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::encoding::{NEWER, compress, decoder, decompress, is_newer, secret_field};
use crate::api::{Error, ErrorKind, HOME_NAMESPACE, ObjectId, Result, kind, labels};
use crate::content::document::{VALUE_BYTES, count_values};
use crate::digest;
use crate::render::Content;

/// Format 1 is the same without charts.
const FORMAT: &str = "2";
const NAME_PREFIX: &str = "keelson-revision-";
const PART_BYTES: usize = 900 * 1024;

/// A [`Content`] as gzipped JSON.
#[derive(Clone)]
pub struct Packed {
    /// Of the JSON.
    pub digest: String,
    /// The memory that it takes once unpacked, by estimate, in bytes.
    pub weight: usize,
    bytes: Arc<[u8]>,
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

fn weigh(json: &[u8]) -> usize {
    json.len() + count_values(json) * VALUE_BYTES
}

impl Packed {
    pub fn of(content: &Content) -> Self {
        let json = serde_json::to_vec(content).unwrap_or_default();
        Self { digest: digest::sha256(&json), weight: weigh(&json), bytes: compress(&json).into() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn parts(&self) -> usize {
        self.size().div_ceil(PART_BYTES)
    }

    fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Error::other(format!("revision {} is damaged: {why}", self.digest))
    }

    /// Its digest has been checked, or is that of what was packed.
    pub fn unpack(&self) -> Result<Content> {
        let json = decompress(&self.bytes).map_err(|error| self.damaged(error))?;
        serde_json::from_slice(&json).map_err(|error| self.damaged(error))
    }

    /// Checks the digest and finds the weight, with no memory reserved.
    fn checked(self) -> Result<Self> {
        let (mut json, mut hash, mut weight) =
            (BufReader::new(decoder(&self.bytes)), Sha256::new(), 0);
        while let piece @ [_, ..] = json.fill_buf().map_err(|error| self.damaged(error))? {
            let length = piece.len();
            hash.update(piece);
            weight += weigh(piece);
            json.consume(length);
        }
        drop(json);
        match format!("sha256:{}", hex::encode(hash.finalize())) == self.digest {
            true => Ok(Self { weight, ..self }),
            false => Err(self.damaged("its content has another digest")),
        }
    }

    /// As much of a digest as the names of Secrets hold.
    pub fn key(digest: &str) -> &str {
        let hex = digest.trim_start_matches("sha256:");
        hex.get(..40).unwrap_or(hex)
    }

    /// The key of the revision that `id` is a part of, if it is one.
    pub fn key_in(id: &ObjectId) -> Option<&str> {
        let (key, _) = id.name.strip_prefix(NAME_PREFIX)?.split_once('-')?;
        (id.is(kind::SECRET) && id.namespace == HOME_NAMESPACE).then_some(key)
    }

    pub fn part_id(digest: &str, index: usize) -> ObjectId {
        kind::SECRET.id(HOME_NAMESPACE, &format!("{NAME_PREFIX}{}-{index}", Self::key(digest)))
    }

    pub fn secrets(&self) -> impl Iterator<Item = Value> {
        self.bytes.chunks(PART_BYTES).enumerate().map(|(index, chunk)| {
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {
                    "namespace": HOME_NAMESPACE,
                    "name": Self::part_id(&self.digest, index).name,
                    "labels": {labels::MANAGED: "true", labels::STORE: "revision"},
                },
                "type": "keelson.dev/revision",
                "data": {
                    "format": BASE64_STANDARD.encode(FORMAT),
                    "parts": BASE64_STANDARD.encode(self.parts().to_string()),
                    "content": BASE64_STANDARD.encode(chunk),
                },
            })
        })
    }

    /// Puts the parts that `read` gives together. Fails as "not found" if one is missing or damaged.
    pub async fn assemble<F>(digest: &str, read: impl Fn(ObjectId) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Option<Value>>>,
    {
        let (mut bytes, mut parts, mut index) = (Vec::new(), 1, 0);
        while index < parts {
            let id = Self::part_id(digest, index);
            let missing = format!("{id}, which holds a stored revision, is missing");
            let secret = read(id.clone()).await?.ok_or(ErrorKind::NotFound.because(missing))?;
            if is_newer(&secret, FORMAT) {
                return Err(ErrorKind::Unreadable.because(format!("{id} cannot be read: {NEWER}")));
            }
            parts = String::from_utf8_lossy(&secret_field(&secret, "parts")).parse().unwrap_or(1);
            bytes.extend(secret_field(&secret, "content"));
            index += 1;
        }
        let (packed, id) = (
            Self { digest: digest.into(), weight: 0, bytes: bytes.into() },
            Self::part_id(digest, 0),
        );
        packed
            .checked()
            .map_err(|error| ErrorKind::NotFound.because(format!("{id} cannot be read: {error}")))
    }
}
