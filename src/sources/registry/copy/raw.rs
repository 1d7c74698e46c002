//! A manifest with the very bytes that its digest is of.

use std::collections::BTreeSet;

use bytes::Bytes;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor};
use serde_json::{Value, json};

use crate::content::reference::is_digest;
use crate::json::{Json, compact};
use crate::sources::registry::error::Fault;
use crate::sources::registry::pull::Manifest;

pub struct Raw {
    pub digest: String,
    pub bytes: Bytes,
    pub json: Value,
    parsed: Manifest,
}

impl Raw {
    pub fn new(bytes: Bytes) -> Result<Self, Fault> {
        Ok(Self {
            digest: crate::digest::sha256(&bytes),
            parsed: Manifest::parse(&bytes)?,
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        })
    }

    pub fn of(json: &Value) -> Result<Self, Fault> {
        Self::new(json.to_string().into())
    }

    /// Only OCI's manifests may leave it out.
    pub fn media_type(&self) -> &str {
        match self.json.text("/mediaType") {
            "" if self.parsed.manifests.is_some() => OCI_IMAGE_INDEX_MEDIA_TYPE,
            "" => OCI_IMAGE_MEDIA_TYPE,
            given => given,
        }
    }

    /// The digests of the manifests that an index lists.
    pub fn children(&self) -> impl Iterator<Item = &str> {
        self.parsed.manifests.iter().flatten().map(|entry| entry.digest.as_str())
    }

    /// Each once, without the layers that by licence are in no registry, as some of Windows.
    pub fn blobs(&self) -> impl Iterator<Item = &OciDescriptor> {
        let (mut seen, layers) = (BTreeSet::new(), self.parsed.layers.iter().flatten());
        let is_foreign = |blob: &OciDescriptor| {
            let marks = [".foreign.", ".nondistributable."];
            marks.iter().any(|mark| blob.media_type.contains(mark))
        };
        let all = self.parsed.config.iter().chain(layers);
        all.filter(move |blob| !is_foreign(blob) && seen.insert(blob.digest.as_str()))
    }

    /// The digest of the image that this one signs or describes.
    pub fn subject(&self) -> Option<&str> {
        Some(self.json.text("/subject/digest")).filter(|digest| is_digest(digest))
    }

    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type(), "digest": self.digest, "size": self.bytes.len()})
    }

    /// As the referrers API would list it.
    pub fn as_referrer(&self) -> Value {
        let kind = self.json.get("artifactType");
        let kind = kind.unwrap_or(self.json.at("/config/mediaType"));
        let mut entry = self.descriptor();
        entry.set("/artifactType", kind.clone());
        entry.set("/annotations", self.json.at("/annotations").clone());
        compact(entry)
    }
}

pub fn index(manifests: &[Value]) -> Value {
    json!({"schemaVersion": 2, "mediaType": OCI_IMAGE_INDEX_MEDIA_TYPE, "manifests": manifests})
}
