//! Packs files into a one-layer OCI image and uploads it.
//!
//! The image holds no time, owner or other trace of its maker: the same files and labels always
//! give the same digest.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::Method;
use http::header::CONTENT_TYPE;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::blob::{Blob, Digester};
use super::error::{Error, Fault, if_found};
use super::repository::Repository;
use super::retry::retrying;
use super::transport::Response;
use super::{charts, pull};
use crate::content::chart::Chart;
use crate::digest::sha256;

/// How long another writer is given to get from its look at a tag to its write.
const SETTLING: Duration = Duration::from_secs(2);

/// An image that is ready to be pushed.
pub struct Built {
    pub digest: String,
    pub(super) manifest: Bytes,
    pub(super) blobs: [(String, Arc<Blob>); 2],
}

/// How an attempt to move a tag ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swap {
    Done,
    /// Done, but so slowly that another writer's change may have been overwritten unseen.
    Slow,
    /// Someone else moved the tag, before or just after.
    Overtaken,
}

impl Built {
    pub fn new(
        files: &BTreeMap<String, Vec<u8>>,
        labels: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let packed = pack(files).map_err(Fault::invalid);
        let (layer, unpacked_digest) = packed.map_err(Error::during("pack", "the files"))?;
        // The files suit every platform, but runtimes and opm want one named.
        let config = json!({
            "architecture": "amd64",
            "config": { "Labels": labels },
            "os": "linux",
            "rootfs": { "diff_ids": [unpacked_digest], "type": "layers" },
        });
        Ok(Self::of((IMAGE_CONFIG_MEDIA_TYPE, &config), (IMAGE_LAYER_GZIP_MEDIA_TYPE, layer)))
    }

    /// As `helm push` would store it.
    pub fn of_chart(chart: &Chart) -> Self {
        Self::of(
            (charts::CONFIG_TYPE, &chart.metadata),
            (charts::LAYER_TYPES[0], chart.archive.to_vec()),
        )
    }

    fn of((config_type, config): (&str, &Value), (layer_type, layer): (&str, Vec<u8>)) -> Self {
        let (config, layer) = (Bytes::from(config.to_string()), Bytes::from(layer));
        let describe = |media_type, blob: &Bytes| json!({ "digest": sha256(blob), "mediaType": media_type, "size": blob.len() });
        let manifest = json!({
            "config": describe(config_type, &config),
            "layers": [describe(layer_type, &layer)],
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "schemaVersion": 2,
        })
        .to_string();
        Self {
            digest: sha256(&manifest),
            manifest: manifest.into(),
            blobs: [config, layer].map(|blob| (sha256(&blob), Arc::new(Blob::Memory(blob)))),
        }
    }

    async fn upload_blobs(&self, repository: &Repository<'_>) -> Result<(), Fault> {
        let [config, layer] = self.blobs.each_ref().map(|(digest, content)| async move {
            match has_blob(repository, digest).await? {
                true => Ok(()),
                false => blob(repository, digest, content).await,
            }
        });
        futures::try_join!(config, layer).map(drop)
    }

    async fn upload_manifest(&self, repository: &Repository<'_>) -> Result<(), Fault> {
        let reference = &repository.reference;
        let version = reference.tag.as_deref().unwrap_or(reference.version());
        manifest(repository, version, OCI_IMAGE_MEDIA_TYPE, &self.manifest).await.map(drop)
    }
}

pub async fn image(repository: &Repository<'_>, image: &Built) -> Result<(), Fault> {
    let named = repository.reference.digest.as_ref();
    if named.is_some_and(|named| *named != image.digest) {
        let why = format!("the image has the digest {}; push it to a tag", image.digest);
        return Err(Fault::invalid(why));
    }
    image.upload_blobs(repository).await?;
    image.upload_manifest(repository).await
}

/// Moves the tag from `expected` to `image`.
///
/// Registries have no conditional write. So the tag is read just before the write, and again once
/// every writer that saw the old value has had time to write: the last one wins, the others notice.
pub async fn swap(
    repository: &Repository<'_>,
    image: &Built,
    expected: Option<&str>,
) -> Result<Swap, Fault> {
    image.upload_blobs(repository).await?;
    let looked = Instant::now();
    if if_found(pull::digest(repository).await)?.as_deref() != expected {
        return Ok(Swap::Overtaken);
    }
    image.upload_manifest(repository).await?;
    let was_slow = looked.elapsed() > SETTLING;
    tokio::time::sleep(SETTLING).await;
    Ok(match pull::digest(repository).await? == image.digest {
        false => Swap::Overtaken,
        true if was_slow => Swap::Slow,
        true => Swap::Done,
    })
}

/// `version` is a checked tag or digest.
pub async fn manifest(
    repository: &Repository<'_>,
    version: &str,
    media_type: &str,
    content: &Bytes,
) -> Result<Response, Fault> {
    let request = repository
        .request(Method::PUT, &format!("manifests/{version}"))
        .header(CONTENT_TYPE, media_type)?
        .body(content.clone());
    retrying(|| repository.send(&request)).await
}

pub async fn has_blob(repository: &Repository<'_>, digest: &str) -> Result<bool, Fault> {
    let probe = repository.request(Method::HEAD, &format!("blobs/{digest}"));
    Ok(if_found(retrying(|| repository.send(&probe)).await)?.is_some())
}

/// In one request, which is the only way that every registry takes.
pub async fn blob(
    repository: &Repository<'_>,
    digest: &str,
    content: &Arc<Blob>,
) -> Result<(), Fault> {
    retrying(|| async {
        let mut request = repository.request(Method::POST, "blobs/uploads/");
        let location = repository.send(&request).await?.location();
        request.url =
            location.ok_or_else(|| Fault::invalid("the registry gave no upload address"))?;
        request.url.query_pairs_mut().append_pair("digest", digest);
        request.method = Method::PUT;
        request.body = Arc::clone(content);
        let request = request.header(CONTENT_TYPE, "application/octet-stream")?;
        repository.send(&request).await.map(drop)
    })
    .await
}

/// The gzipped archive, and the digest that it has unpacked.
fn pack(files: &BTreeMap<String, Vec<u8>>) -> io::Result<(Vec<u8>, String)> {
    let mut archive = tar::Builder::new(BufWriter::new(LayerWriter {
        compressed: GzEncoder::new(Vec::new(), Compression::default()),
        unpacked: Digester::default(),
    }));
    let mut folders = BTreeSet::new();
    for (path, content) in files {
        let path = path.trim_start_matches('/');
        let name = path.rsplit('/').next().unwrap_or_default();
        if name.starts_with(".wh.") {
            let why = format!("{path}: in an image, this name marks a deletion");
            return Err(io::Error::other(why));
        }
        let parents = path.match_indices('/').filter_map(|(end, _)| path.get(..=end));
        for folder in parents.filter(|folder| folders.insert(*folder)) {
            archive.append_data(&mut header(EntryType::Directory, 0), folder, io::empty())?;
        }
        let mut header = header(EntryType::Regular, content.len());
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    let layer = archive.into_inner()?.into_inner().map_err(|e| e.into_error())?;
    Ok((layer.compressed.finish()?, layer.unpacked.digest()))
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

struct LayerWriter {
    compressed: GzEncoder<Vec<u8>>,
    unpacked: Digester,
}

impl Write for LayerWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unpacked.update(bytes);
        self.compressed.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.compressed.flush()
    }
}
