//! The content of installed and kept revisions, in Secrets in the home namespace: compressed,
//! addressed by digest, checked on reading, and split to fit.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::encoding::{NEWER, compress, decompress, is_newer, secret_field};
use super::{Api, Error, Managed, Result};
use crate::api::{ErrorKind, HOME_NAMESPACE, ObjectId, kind, labels};
use crate::digest;
use crate::render::Content;

const FORMAT: &str = "1";
const NAME_PREFIX: &str = "keelson-revision-";
const PART_BYTES: usize = 900 * 1024;
/// Larger content is read from the cluster each time it is needed.
const MAX_CACHED_BYTES: usize = 2 << 20;

/// A [`Content`] as gzipped JSON.
#[derive(Clone)]
pub struct Packed {
    /// Of the JSON.
    pub digest: String,
    bytes: Arc<[u8]>,
}

impl Packed {
    pub fn of(content: &Content) -> Self {
        let json = serde_json::to_vec(content).unwrap_or_default();
        Self { digest: digest::sha256(&json), bytes: compress(&json).into() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn unpack(&self) -> Result<Content> {
        let damaged =
            |why: String| Error::other(format!("revision {} is damaged: {why}", self.digest));
        let json = decompress(&self.bytes).map_err(|error| damaged(error.to_string()))?;
        if digest::sha256(&json) != self.digest {
            return Err(damaged("its content has another digest".into()));
        }
        serde_json::from_slice(&json).map_err(|error| damaged(error.to_string()))
    }

    fn secrets(&self) -> impl Iterator<Item = Value> {
        let parts = self.bytes.len().div_ceil(PART_BYTES).to_string();
        self.bytes.chunks(PART_BYTES).enumerate().map(move |(index, chunk)| {
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {
                    "namespace": HOME_NAMESPACE,
                    "name": part_id(&self.digest, index).name,
                    "labels": {labels::MANAGED: "true", labels::STORE: "revision"},
                },
                "type": "keelson.dev/revision",
                "data": {
                    "format": BASE64_STANDARD.encode(FORMAT),
                    "parts": BASE64_STANDARD.encode(&parts),
                    "content": BASE64_STANDARD.encode(chunk),
                },
            })
        })
    }
}

fn part_id(digest: &str, index: usize) -> ObjectId {
    kind::SECRET.id(HOME_NAMESPACE, &format!("{NAME_PREFIX}{}-{index}", Revisions::key(digest)))
}

pub struct Revisions {
    api: Api,
    managed: Arc<Managed>,
    cache: Mutex<HashMap<String, Packed>>,
}

impl Revisions {
    pub fn new(api: &Api, managed: &Arc<Managed>) -> Self {
        Self { api: api.clone(), managed: managed.clone(), cache: Mutex::default() }
    }

    /// As much of a digest as the names of Secrets hold.
    pub fn key(digest: &str) -> &str {
        let hex = digest.trim_start_matches("sha256:");
        hex.get(..40).unwrap_or(hex)
    }

    /// The keys of all that is stored.
    pub fn stored(&self) -> BTreeSet<String> {
        let mut secrets = self.managed.peek_all(kind::SECRET);
        secrets.retain(|secret| {
            secret.namespace == HOME_NAMESPACE && secret.label(labels::STORE) == Some("revision")
        });
        let key = |name: &str| Some(name.strip_prefix(NAME_PREFIX)?.split_once('-')?.0.to_owned());
        secrets.iter().filter_map(|secret| key(&secret.name)).collect()
    }

    /// Writes over what is there, which may be damaged.
    pub async fn put(&self, packed: &Packed) -> Result<()> {
        for secret in packed.secrets() {
            self.api.apply::<serde::de::IgnoredAny>(&secret, false).await?;
        }
        self.remember(packed);
        // So that `restore` does not take a lagging watch for a deletion.
        let last = part_id(&packed.digest, packed.bytes.len().saturating_sub(1) / PART_BYTES);
        let store = self.managed.store(&last).await?;
        let seen = || store.peek(&last.namespace, &last.name).is_some();
        store.wait_until(std::time::Duration::from_secs(1), seen).await;
        Ok(())
    }

    fn remember(&self, packed: &Packed) {
        if packed.bytes.len() <= MAX_CACHED_BYTES {
            self.cache.lock().insert(packed.digest.clone(), packed.clone());
        }
    }

    /// Fails as "not found" if the content is missing or damaged.
    pub async fn get(&self, digest: &str) -> Result<Packed> {
        if let Some(packed) = self.cache.lock().get(digest) {
            return Ok(packed.clone());
        }
        let (mut bytes, mut parts, mut index) = (Vec::new(), 1, 0);
        while index < parts {
            let id = part_id(digest, index);
            self.managed.get(&id);
            let secret = self.api.get(&id).await?.ok_or_else(|| {
                ErrorKind::NotFound
                    .because(format!("{id}, which holds a stored revision, is missing"))
            })?;
            if is_newer(&secret, FORMAT) {
                return Err(Error::other(format!("{id} cannot be read: {NEWER}")));
            }
            parts = String::from_utf8_lossy(&secret_field(&secret, "parts")).parse().unwrap_or(1);
            bytes.extend(secret_field(&secret, "content"));
            index += 1;
        }
        let packed = Packed { digest: digest.into(), bytes: bytes.into() };
        packed.unpack().map_err(|error| {
            ErrorKind::NotFound.because(format!("{} cannot be read: {error}", part_id(digest, 0)))
        })?;
        self.remember(&packed);
        Ok(packed)
    }

    /// Writes `packed` again if any part of it has been deleted.
    pub async fn restore(&self, packed: &Packed) -> Result<()> {
        let mut parts = 0..packed.bytes.len().div_ceil(PART_BYTES);
        if parts.any(|index| self.managed.get(&part_id(&packed.digest, index)).is_none()) {
            self.put(packed).await?;
        }
        Ok(())
    }

    /// Takes a digest or its key.
    pub async fn delete(&self, digest: &str) -> Result<()> {
        self.cache.lock().retain(|cached, _| Self::key(cached) != Self::key(digest));
        let prefix = part_id(digest, 0).name;
        let prefix = prefix.trim_end_matches('0');
        for part in self.managed.peek_all(kind::SECRET) {
            if part.namespace == HOME_NAMESPACE && part.name.starts_with(prefix) {
                self.managed.delete(&kind::SECRET.id(HOME_NAMESPACE, &part.name), &part).await?;
            }
        }
        Ok(())
    }
}
