//! Fetches manifests and blobs, from the cache if it can, and checks each against its digest.

use std::io::{Read, Seek};
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, RANGE};
use http::{Method, StatusCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::blob::{Blob, Digester};
use super::cache::Cache;
use super::error::Fault;
use super::limits;
use super::repository::Repository;
use super::retry::{Backoff, retrying};
use super::transport::Request;
use crate::content::reference::is_digest;

/// A download that got this much further has earned a new round of retries.
const HEADWAY: u64 = 1 << 20;

/// `version` is a checked tag or digest.
pub fn manifest_request(
    repository: &Repository<'_>,
    method: Method,
    version: &str,
) -> Result<Request, Fault> {
    let types = [
        OCI_IMAGE_MEDIA_TYPE,
        OCI_IMAGE_INDEX_MEDIA_TYPE,
        IMAGE_MANIFEST_MEDIA_TYPE,
        IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    ];
    let request = repository.request(method, &format!("manifests/{version}"));
    request.header(ACCEPT, &types.join(", "))
}

/// What `tag` names now. Never cached.
pub async fn manifest_by_tag(repository: &Repository<'_>, tag: &str) -> Result<Bytes, Fault> {
    let request = manifest_request(repository, Method::GET, tag)?;
    retrying(|| async {
        let response = repository.send(&request).await?;
        let claimed = response.header("docker-content-digest");
        let claimed = claimed.filter(|text| is_digest(text)).map(str::to_owned);
        // Schema 1 is digested without its signature; parsing gives the better refusal.
        let is_signed = response.header("content-type").is_some_and(|t| t.ends_with("prettyjws"));
        let manifest = response.bytes(limits::MANIFEST).await?;
        if let Some(claimed) = claimed.filter(|_| !is_signed) {
            expect_digest(&crate::digest::sha256(&manifest), &claimed)?;
        }
        Ok(manifest.into())
    })
    .await
}

/// `version` is a checked tag or digest.
pub async fn manifest(repository: &Repository<'_>, version: &str) -> Result<Bytes, Fault> {
    match is_digest(version) {
        true => manifest_by_digest(repository, version).await,
        false => manifest_by_tag(repository, version).await,
    }
}

pub async fn manifest_by_digest(repository: &Repository<'_>, digest: &str) -> Result<Bytes, Fault> {
    check_digest(digest)?;
    let request = manifest_request(repository, Method::GET, digest)?;
    let download = retrying(|| async {
        let response = repository.send(&request).await?;
        let manifest = response.bytes(limits::MANIFEST).await?;
        expect_digest(&crate::digest::sha256(&manifest), digest)?;
        Ok(manifest)
    });
    through_cache(repository, digest, download).await
}

/// A blob that is read whole: a configuration, a signature or a small layer.
pub async fn document(repository: &Repository<'_>, blob: &OciDescriptor) -> Result<Bytes, Fault> {
    limits::DOCUMENT.check(size_of(blob)?)?;
    check_digest(&blob.digest)?;
    let download = async {
        let mut content = Vec::new();
        transfer(repository, blob, &mut content).await?;
        Ok(content)
    };
    through_cache(repository, &blob.digest, download).await
}

/// A blob in memory if it has at most `in_memory` bytes, or else on disk.
pub async fn blob(
    repository: &Repository<'_>,
    blob: &OciDescriptor,
    in_memory: u64,
) -> Result<Blob, Fault> {
    if size_of(blob)? <= in_memory {
        return document(repository, blob).await.map(Blob::Memory);
    }
    check_digest(&blob.digest)?;
    let (key, digest) = (repository.cache_key(&blob.digest), blob.digest.clone());
    if let Some(file) = with_cache(repository, move |cache| cache.open(&key, &digest)).await? {
        return Ok(Blob::Disk(file.into()));
    }
    match layer_to_disk(repository, blob).await {
        Err(Fault::Disk(error)) => {
            tracing::warn!(%error, "emptying the cache to make room for a layer");
            with_cache(repository, Cache::clear).await?;
            layer_to_disk(repository, blob).await
        }
        outcome => outcome,
    }
}

pub fn size_of(blob: &OciDescriptor) -> Result<u64, Fault> {
    u64::try_from(blob.size).map_err(|_| Fault::invalid("its manifest gives a negative size"))
}

async fn layer_to_disk(repository: &Repository<'_>, blob: &OciDescriptor) -> Result<Blob, Fault> {
    let size = size_of(blob)?;
    let partial = with_cache(repository, move |cache| cache.reserve(size)).await?;
    let partial = partial.map_err(Fault::Disk)?;
    let file = tokio::fs::File::from_std(partial.file().try_clone().map_err(Fault::Disk)?);
    let mut file = tokio::io::BufWriter::with_capacity(1 << 18, file);
    transfer(repository, blob, &mut file).await?;
    file.flush().await.map_err(Fault::Disk)?;
    let key = repository.cache_key(&blob.digest);
    let file = with_cache(repository, move |cache| cache.keep(partial, &key)).await?;
    Ok(Blob::Disk(file.into()))
}

async fn through_cache(
    repository: &Repository<'_>,
    digest: &str,
    download: impl Future<Output = Result<Vec<u8>, Fault>>,
) -> Result<Bytes, Fault> {
    let (key, wanted) = (repository.cache_key(digest), digest.to_owned());
    let cached = with_cache(repository, move |cache| {
        let mut file = cache.open(&key, &wanted)?;
        // A manifest may understate the size of a large blob that is already here.
        limits::DOCUMENT.check(file.metadata().ok()?.len()).ok()?;
        let mut content = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut content)).ok()?;
        Some(content)
    });
    if let Some(content) = cached.await? {
        return Ok(content.into());
    }
    let content = Bytes::from(download.await?);
    remember(repository, digest, content.clone()).await?;
    Ok(content)
}

/// Caches `content`, which has `digest`.
pub async fn remember(
    repository: &Repository<'_>,
    digest: &str,
    content: Bytes,
) -> Result<(), Fault> {
    let key = repository.cache_key(digest);
    with_cache(repository, move |cache| cache.store(&key, &content)).await
}

async fn with_cache<T: Send + 'static>(
    repository: &Repository<'_>,
    work: impl FnOnce(&Cache) -> T + Send + 'static,
) -> Result<T, Fault> {
    let cache = Arc::clone(&repository.client.cache);
    tokio::task::spawn_blocking(move || work(&cache))
        .await
        .map_err(|error| Fault::Disk(error.into()))
}

#[derive(Default)]
struct Progress {
    received: u64,
    digester: Digester,
}

/// Writes the blob to `sink`, resuming where a connection breaks. The addresses that a
/// descriptor may list are ignored: only the registry is asked.
async fn transfer(
    repository: &Repository<'_>,
    blob: &OciDescriptor,
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(), Fault> {
    let mut progress = Progress::default();
    let mut backoff = Backoff::new();
    let size = size_of(blob)?;
    while progress.received < size {
        let before = progress.received;
        if let Err(fault) = transfer_rest(repository, blob, sink, &mut progress).await {
            if progress.received - before >= HEADWAY {
                backoff = Backoff::new();
            }
            backoff.pause(fault).await?;
        }
    }
    expect_digest(&progress.digester.digest(), &blob.digest)
}

async fn transfer_rest(
    repository: &Repository<'_>,
    blob: &OciDescriptor,
    sink: &mut (impl AsyncWrite + Unpin),
    progress: &mut Progress,
) -> Result<(), Fault> {
    let (digest, size) = (&blob.digest, size_of(blob)?);
    let mut request = repository.request(Method::GET, &format!("blobs/{digest}"));
    if progress.received > 0 {
        request = request.header(RANGE, &format!("bytes={}-", progress.received))?;
    }
    let mut response = repository.send(&request).await?;
    // A server that knows no ranges starts over.
    let mut repeated = match response.status() {
        StatusCode::PARTIAL_CONTENT => 0,
        _ => usize::try_from(progress.received).unwrap_or(usize::MAX),
    };
    while let Some(mut chunk) = response.chunk().await? {
        repeated -= chunk.split_to(repeated.min(chunk.len())).len();
        if progress.received + chunk.len() as u64 > size {
            return Err(Fault::invalid(format!(
                "the blob {digest} is longer than the {size} bytes that its manifest gives"
            )));
        }
        sink.write_all(&chunk).await.map_err(Fault::Disk)?;
        progress.digester.update(&chunk);
        progress.received += chunk.len() as u64;
    }
    if progress.received < size {
        return Err(Fault::Transfer(format!(
            "the blob {digest} is shorter than the {size} bytes that its manifest gives"
        )));
    }
    Ok(())
}

/// A digest goes into a URL, so it must be nothing else.
pub fn check_digest(digest: &str) -> Result<(), Fault> {
    is_digest(digest)
        .then_some(())
        .ok_or_else(|| Fault::invalid(format!("{digest} is no SHA-256 digest")))
}

fn expect_digest(actual: &str, expected: &str) -> Result<(), Fault> {
    (actual == expected).then_some(()).ok_or_else(|| {
        Fault::Transfer(format!("what the registry sent for {expected} does not match that digest"))
    })
}
