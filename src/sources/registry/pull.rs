//! Finds the image that a reference names, and gathers its labels and layers.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use http::Method;
use oci_client::manifest::OciDescriptor;
use serde::Deserialize;

use super::download;
use super::error::Fault;
use super::image::{Image, Layer};
use super::limits;
use super::repository::Repository;
use super::retry::retrying;
use crate::content::reference::is_digest;
use crate::digest::sha256;

const CONCURRENT_LAYERS: usize = 4;

/// An image manifest or an index, in OCI's or Docker's format: the fields are the same.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u32,
    pub config: Option<OciDescriptor>,
    pub layers: Option<Vec<OciDescriptor>>,
    pub manifests: Option<Vec<IndexEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexEntry {
    pub digest: String,
    pub artifact_type: Option<String>,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

impl Manifest {
    pub fn parse(json: &[u8]) -> Result<Self, Fault> {
        let manifest: Self = serde_json::from_slice(json)
            .map_err(|error| Fault::invalid(format!("its manifest is malformed: {error}")))?;
        match manifest.schema_version {
            2 => Ok(manifest),
            old => Err(Fault::invalid(format!(
                "its manifest has schema version {old}; push it again with a current tool"
            ))),
        }
    }
}

pub async fn digest(repository: &Repository<'_>) -> Result<String, Fault> {
    let reference = &repository.reference;
    if let Some(digest) = &reference.digest {
        return Ok(digest.clone());
    }
    let request = download::manifest_request(repository, Method::HEAD, reference.version())?;
    let announced = match retrying(|| repository.send(&request)).await {
        Ok(response) => response.header("docker-content-digest").map(str::to_owned),
        Err(fault) if fault.status() == Some(http::StatusCode::METHOD_NOT_ALLOWED) => None,
        Err(fault) => return Err(fault),
    };
    match announced.filter(|digest| is_digest(digest)) {
        Some(digest) => Ok(digest),
        None => Ok(sha256(download::manifest_by_tag(repository, reference.version()).await?)),
    }
}

pub async fn image(repository: &Repository<'_>, name: &str) -> Result<Image, Fault> {
    let reference = &repository.reference;
    let top = download::manifest(repository, reference.version()).await?;
    let digest = sha256(&top);
    let manifest = platform_manifest(repository, Manifest::parse(&top)?).await?;
    let (Some(config), Some(layers)) = (manifest.config, manifest.layers) else {
        return Err(Fault::invalid("its manifest lacks a configuration or layers"));
    };
    limits::LAYERS.check(layers.len())?;
    let total = layers.iter().try_fold(0_u64, |sum, layer| {
        download::size_of(layer).map(|size| sum.saturating_add(size))
    });
    let total = total?;
    limits::DOWNLOAD.check(total)?;
    // Nearly all bundles are this small, and so need no disk.
    let in_memory = limits::DOCUMENT.max / (layers.len() as u64).max(1);
    let sizes = layers.iter().filter_map(|layer| download::size_of(layer).ok());
    let on_disk = sizes.filter(|size| *size > in_memory).sum();
    let space = repository.client.cache.in_use.take(on_disk).await;
    let layers = futures::stream::iter(layers)
        .map(|layer| async move {
            let blob = download::blob(repository, &layer, in_memory).await?;
            Ok(Layer::new(layer.digest, blob))
        })
        .buffered(CONCURRENT_LAYERS)
        .try_collect();
    let (labels, layers) = futures::try_join!(labels(repository, &config), layers)?;
    if reference.digest.is_none() {
        // What was found by tag is usually asked for by digest next.
        download::remember(repository, &digest, top).await?;
    }
    let survey = Arc::clone(&repository.client.survey);
    Ok(Image::new(name, digest, labels, layers, survey).taking(space))
}

/// Fails unless the image may be read with these logins.
pub async fn confirm(repository: &Repository<'_>) -> Result<(), Fault> {
    download::manifest(repository, repository.reference.version()).await.map(drop)
}

async fn platform_manifest(
    repository: &Repository<'_>,
    mut manifest: Manifest,
) -> Result<Manifest, Fault> {
    for _ in 0..=limits::INDEX_DEPTH.max {
        let Some(entries) = &manifest.manifests else {
            return Ok(manifest);
        };
        let entry = choose(entries).ok_or_else(|| Fault::invalid("its index lists no image"))?;
        manifest =
            Manifest::parse(&download::manifest_by_digest(repository, &entry.digest).await?)?;
    }
    Err(limits::INDEX_DEPTH.exceeded())
}

/// Bundles and catalogs are data, so any platform does. The choice never depends on this machine:
/// a preview on a laptop must see what the controller sees.
fn choose(entries: &[IndexEntry]) -> Option<&IndexEntry> {
    let rank = |entry: &IndexEntry| {
        let platform = entry.platform.as_ref();
        match platform.map(|platform| (platform.os.as_str(), platform.architecture.as_str())) {
            Some(("linux", "amd64")) => Some(0),
            Some(("linux", _)) => Some(1),
            // How BuildKit marks its attestations.
            Some(("unknown", _)) => None,
            None if entry.artifact_type.is_none() => Some(2),
            _ => Some(3),
        }
    };
    let ranked = entries.iter().filter_map(|entry| Some((rank(entry)?, entry)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}

async fn labels(
    repository: &Repository<'_>,
    config: &OciDescriptor,
) -> Result<BTreeMap<String, String>, Fault> {
    let json = download::document(repository, config).await?;
    let config: serde_json::Value = serde_json::from_slice(&json)
        .map_err(|error| Fault::invalid(format!("its configuration is malformed: {error}")))?;
    let labels = config["config"]["Labels"].as_object().into_iter().flatten();
    let labels =
        labels.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
    Ok(labels.collect())
}
