//! Finds the image that a reference names, and gathers its labels and layers.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use http::Method;
use oci_client::manifest::OciDescriptor;
use serde::Deserialize;
use serde_json::Value;

use super::download;
use super::error::Fault;
use super::image::{Image, Layer};
use super::limits;
use super::repository::Repository;
use super::retry::retrying;
use crate::content::catalog::CONFIGS_LABEL;
use crate::content::reference::is_digest;
use crate::digest::sha256;
use crate::interrupt::Interrupt;
use crate::json::Json;
use crate::quota::Share;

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
    if reference.digest.is_none() {
        // What was found by tag is usually asked for by digest next.
        download::remember(repository, &digest, top).await?;
    }
    let (config, survey) = (configuration(repository, &config), &repository.client.survey);
    let assemble = |config: &Value, (layers, space)| {
        Image::new(name, digest.clone(), labels(config), layers, Arc::clone(survey)).taking(space)
    };
    if layers.len() == 1 {
        let (config, fetched) = futures::try_join!(config, fetch(repository, layers))?;
        return Ok(assemble(&config, fetched));
    }
    let config = config.await?;
    if let Some(root) = labels(&config).remove(CONFIGS_LABEL)
        && let bearing = survey.bearing_on(&root, &layers, config.items("/history"))
        && bearing.len() < layers.len()
    {
        let (image, interrupt) =
            (assemble(&config, fetch(repository, bearing).await?), Interrupt::default());
        let (_waiter, image) = (interrupt.waiter(), image.until(&interrupt));
        let check = move || Ok::<_, Fault>(image.holds_all_of(&root)?.then_some(image));
        if let Some(image) = tokio::task::spawn_blocking(check).await.map_err(Fault::invalid)?? {
            return Ok(image.until(&Interrupt::default()));
        }
    }
    Ok(assemble(&config, fetch(repository, layers).await?))
}

async fn fetch(
    repository: &Repository<'_>,
    layers: Vec<OciDescriptor>,
) -> Result<(Vec<Layer>, Share), Fault> {
    let sizes = layers.iter().map(download::size_of).collect::<Result<Vec<_>, _>>()?;
    limits::DOWNLOAD.check(sizes.iter().fold(0_u64, |sum, size| sum.saturating_add(*size)))?;
    // Nearly all bundles are this small, and so need no disk.
    let in_memory = limits::DOCUMENT.max / (layers.len() as u64).max(1);
    let on_disk = sizes.into_iter().filter(|size| *size > in_memory).sum();
    let space = repository.client.cache.in_use.take(on_disk).await;
    let layers = futures::stream::iter(layers).map(|layer| async move {
        let blob = download::blob(repository, &layer, in_memory).await?;
        Ok::<_, Fault>(Layer::new(layer.digest, blob))
    });
    Ok((layers.buffered(CONCURRENT_LAYERS).try_collect().await?, space))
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

async fn configuration(
    repository: &Repository<'_>,
    config: &OciDescriptor,
) -> Result<Value, Fault> {
    serde_json::from_slice(&download::document(repository, config).await?)
        .map_err(|error| Fault::invalid(format!("its configuration is malformed: {error}")))
}

fn labels(config: &Value) -> BTreeMap<String, String> {
    let labels = config["config"]["Labels"].as_object().into_iter().flatten();
    labels.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
}
